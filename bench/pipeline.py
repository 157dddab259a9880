"""A bronze-silver-gold pipeline from TPC-H's orders and customers to charts, on Lakemill and on a peer.

The workspace reads `workflow_demo.orders_bronze` and `workflow_demo.customers_bronze`, and has one workflow,
whose tasks are listed in an order in which they can run. A peer runs the same SQL, writing each table to Parquet.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import Bench, Cost, Rows, require_equal
from bench.peers import SPARK, SqlPeer
from bench.tpch_data import generate

DATABASE = "workflow_demo"
ORDERS, CUSTOMERS = f"{DATABASE}.orders_bronze", f"{DATABASE}.customers_bronze"
# Spark would read each file twice to find these.
COLUMNS = {
    ORDERS: """o_orderkey bigint, o_custkey bigint, o_orderstatus string, o_totalprice decimal(15, 2), o_orderdate date,
        o_orderpriority string, o_clerk string, o_shippriority int, o_comment string""",
    CUSTOMERS: """c_custkey bigint, c_name string, c_address string, c_nationkey int, c_phone string,
        c_acctbal decimal(15, 2), c_mktsegment string, c_comment string""",
}
STORED = re.compile(
    r"create (?:or replace )?(?:materialized view|table)(?: if not exists)? (\S+) as\s(.*)", re.I | re.S
)


@dataclass
class Run:
    """A run of the workflow on Lakemill."""

    cost: Cost
    tasks: list[dict[str, Any]]
    charts: list[dict[str, Any]]

    @property
    def answers(self) -> list[Rows]:
        return [chart["rows"] for chart in self.charts]

    def require_charts(self, system: str, answers: list[Rows]) -> None:
        for chart, answer in zip(self.charts, answers, strict=True):
            require_equal(f"{system}: {chart['value']} by {chart['axis']}", chart["rows"], answer)


class Pipeline:
    def __init__(self, bench: Bench, scale: float, workspace: Path) -> None:
        self.bench, self.workspace, self.title = bench, workspace, f"{workspace.name}, TPC-H scale {scale:g}"
        files = generate(bench, scale, "csv", ("orders", "customer"))
        self.files = {ORDERS: files["orders"], CUSTOMERS: files["customer"]}

    def load(self, home: Path) -> Cost:
        """Gives the cost of the imports."""
        self.bench.lakemill(home, "sql", "-e", f"create database {DATABASE}")
        self.bench.settle(*self.files.values())
        imports = [self.bench.lakemill(home, "import", file, "--table", to)[0] for to, file in self.files.items()]
        self.bench.lakemill(home, "apply", self.workspace)
        return sum(imports, Cost(0, 0))

    def on_lakemill(self, home: Path, *options: str) -> Run:
        workflow, dashboard = (next((self.workspace / kind).iterdir()).stem for kind in ("workflows", "dashboards"))
        self.bench.settle(home)
        cost, report = self.bench.lakemill(home, "run", workflow, "--format", "json", *options)
        _, charts = self.bench.lakemill(home, "dashboard", dashboard, "--format", "json")
        return Run(cost, json.loads(report)["tasks"], json.loads(charts)["charts"])

    def on_peer(self, peer: SqlPeer, like: Run, more_orders: Sequence[Path] = ()) -> tuple[Cost, Cost]:
        """Imports and builds everything, and requires the charts of `like`. Gives the cost of each of the two."""
        imports = import_csv(peer, ORDERS, [self.files[ORDERS], *more_orders])
        imports += import_csv(peer, CUSTOMERS, [self.files[CUSTOMERS]])
        worksheets = (task["object"] for task in like.tasks if task["kind"] == "worksheet")
        script = [part for name in worksheets for text in self.statements(name) for part in translate(peer, text)]
        charts = [
            f"select {chart['axis']}, {chart['value']} from ({self.statements(chart['worksheet'])[-1]})"
            " group by 1 order by 1"
            for chart in like.charts
        ]
        steps = {"setup": [f"create schema {DATABASE}"], "import": imports, "tables": script, "charts": charts}
        with self.bench.fresh_folder() as folder:
            done = peer.run(folder, steps)
        like.require_charts(peer.name, done["charts"].answers)
        return done["import"].cost, done["tables"].cost + done["charts"].cost

    def statements(self, worksheet: str) -> list[str]:
        text = re.sub(r"--.*", "", (self.workspace / "worksheets" / f"{worksheet}.sql").read_text())
        return [statement.strip() for statement in text.split(";") if statement.strip()]


def import_csv(peer: SqlPeer, table: str, files: list[Path]) -> list[str]:
    if peer is SPARK:
        (file,) = files
        view = f"create or replace temp view text ({COLUMNS[table]}) using csv options (path '{file}', header true)"
        return [view, *peer.store(table, "select * from text")]
    return peer.store(table, f"from read_csv({[str(file) for file in files]})")


def translate(peer: SqlPeer, statement: str) -> list[str]:
    if stored := STORED.match(statement):
        return peer.store(*stored.groups())
    # Lakemill does not run a task's plain queries either.
    return [statement] if statement.lower().startswith("create") else []
