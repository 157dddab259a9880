"""CSV files through a bronze-silver-gold pipeline to charts.

The workspace reads `workflow_demo.orders_bronze` and `workflow_demo.customers_bronze`, and has one workflow,
whose tasks are listed in an order in which they can run. DuckDB runs the same SQL, writing each table to Parquet.
"""

import json
import re
from pathlib import Path
from typing import Any

from bench.measure import Bench, Cost, duckdb, require_equal, run

DATABASE = "workflow_demo"
TABLES = {"orders": f"{DATABASE}.orders_bronze", "customer": f"{DATABASE}.customers_bronze"}
STORED = re.compile(
    r"create (?:or replace )?(?:materialized view|table)(?: if not exists)? (\S+) as\s(.*)", re.I | re.S
)


def generate(bench: Bench, scale: float) -> Path:
    folder = bench.data / f"tpch-{scale:g}"
    if not (folder / "done").exists():
        run("tpchgen-cli", "csv", f"--scale-factor={scale}", f"--tables={','.join(TABLES)}", f"--output-dir={folder}")
        (folder / "done").touch()
    return folder


def statements(workspace: Path, worksheet: str) -> list[str]:
    text = re.sub(r"--.*", "", (workspace / "worksheets" / f"{worksheet}.sql").read_text())
    return [statement.strip() for statement in text.split(";") if statement.strip()]


def for_duckdb(statement: str, folder: Path) -> list[str]:
    if stored := STORED.match(statement):
        name, query = stored.groups()
        return [f"copy ({query}) to '{folder / name}.parquet'", f"create view {name} as from '{folder / name}.parquet'"]
    # Lakemill does not run a task's plain queries either.
    return [statement] if statement.lower().startswith("create") else []


def on_lakemill(bench: Bench, files: Path, workspace: Path, limit: str | None) -> tuple[Any, Any]:
    system = f"Lakemill, {limit} limit" if limit else "Lakemill"
    with bench.fresh_folder() as home:
        (home / "lakemill.toml").write_text(f'lakemill.memory_limit = "{limit}"' if limit else "")
        bench.lakemill(home, "sql", "-e", f"create database {DATABASE}")
        imports = [bench.lakemill(home, "import", files / f"{file}.csv", "--table", to) for file, to in TABLES.items()]
        bench.record("import", system, sum((cost for cost, _ in imports), Cost(0, 0)))
        bench.lakemill(home, "apply", workspace)
        workflow, dashboard = (next((workspace / kind).iterdir()).stem for kind in ("workflows", "dashboards"))
        cost, report = bench.lakemill(home, "run", workflow, "--format", "json")
        bench.record("first run", system, cost)
        _, charts = bench.lakemill(home, "dashboard", dashboard, "--format", "json")
        return json.loads(report)["tasks"], json.loads(charts)["charts"]


def on_duckdb(bench: Bench, files: Path, workspace: Path, tasks: Any, charts: Any) -> list[Any]:
    with bench.fresh_folder() as folder:
        copies = [f"copy (from '{files / file}.csv') to '{folder / name}.parquet'" for file, name in TABLES.items()]
        bench.record("import", "DuckDB", duckdb(folder, copies, [])[0])
        script = [f"create schema {DATABASE}"]
        script += [f"create view {name} as from '{folder / name}.parquet'" for name in TABLES.values()]
        for task in (task for task in tasks if task["kind"] == "worksheet"):
            script += [part for text in statements(workspace, task["object"]) for part in for_duckdb(text, folder)]
        queries = [
            f"select {chart['axis']}, {chart['value']} from ({statements(workspace, chart['worksheet'])[-1]})"
            " group by 1 order by 1"
            for chart in charts
        ]
        cost, answers = duckdb(folder, script + queries, queries)
        bench.record("first run", "DuckDB", cost)
        return answers


def compare(bench: Bench, scale: float, workspace: Path) -> None:
    files = generate(bench, scale)
    for _ in range(bench.repeat):
        tasks, charts = on_lakemill(bench, files, workspace, None)
        answers = on_duckdb(bench, files, workspace, tasks, charts)
        _, limited = on_lakemill(bench, files, workspace, "1GB")
        for chart, answer in zip(charts + limited, answers * 2, strict=True):
            require_equal(f"{chart['value']} by {chart['axis']}", chart["rows"], answer)
    bench.report(f"{workspace.name}, TPC-H scale {scale:g}")
