"""Loads that are not CSV: imports of the other formats, online rows with a restart, and thousands of tables."""

import json
import time
from pathlib import Path

from bench import backfill, tpch_data
from bench.measure import Bench, require_equal
from bench.peers import DUCKDB
from bench.server import serving

FILES = {
    "orders.parquet": "parquet",
    "orders.jsonl": "json",
    "orders.tsv": "csv, delimiter '\t'",
    "orders.csv.gz": "csv",
}
CHECK = "select count(*), sum(o_custkey), max(o_comment) from orders"
ONLINE_ROWS = 3_000_000
TABLES = 3000


def compare_import(bench: Bench, file: Path) -> None:
    with bench.fresh_home() as home:
        bench.record(file.name, "Lakemill", bench.lakemill(home, "import", file, "--table", "orders")[0])
        (ours,) = bench.query(home, "-e", CHECK).answers
    with bench.fresh_folder() as folder:
        done = DUCKDB.run(folder, {"import": DUCKDB.store("orders", f"from '{file}'"), "check": [CHECK]})
    bench.record(file.name, DUCKDB.name, done["import"].cost)
    require_equal(file.name, ours, done["check"].answers[0])


def load_online(bench: Bench) -> None:
    load = backfill.load(backfill.generate(bench, ONLINE_ROWS), ", mode=append")
    deploy = "deploy d select sum(amount) over (partition by card order by ts rows 9 preceding) total from txn"
    online = "set @@execute_mode='online'"
    with bench.fresh_home() as home:
        bench.lakemill(home, "sql", "-e", f"{backfill.TABLES}; {deploy}")
        bench.record("online load", "Lakemill", bench.lakemill(home, "sql", "-e", f"{online}; {load}")[0])
        started = time.perf_counter()
        with serving(bench, home) as server:
            server.send("POST", "/dbs/default/deployments/d", {"input": [[0, "0" * 12, "m", 1, 0]]})
            bench.record("restart, first request", "Lakemill", server.cost_since(started))
        counted = bench.query(home, "-e", f"{online}; select count(*) from txn")
        require_equal("online rows", counted.answers[-1], [[ONLINE_ROWS]])


def list_tables(bench: Bench) -> None:
    with bench.fresh_home() as home:
        (script := home / "tables.sql").write_text("".join(f"create table t{n} (id int);" for n in range(TABLES)))
        bench.record(f"create {TABLES} tables", "Lakemill", bench.lakemill(home, "sql", "-f", script)[0])
        with serving(bench, home) as server:
            for step, path in (("list them", "databases/default/tables"), ("search them", "search?text=t2999")):
                started = time.perf_counter()
                found = json.loads(server.send("GET", f"/api/{path}"))
                bench.record(step, "Lakemill", server.cost_since(started))
                require_equal(step, [[sum(own["name"] == "t2999" for own in found)]], [[1]])


def compare(bench: Bench, scale: float) -> None:
    source = tpch_data.generate(bench, scale, "parquet", ["orders"])["orders"]
    with bench.fresh_folder() as folder:
        DUCKDB.ask(folder, [f"copy (from '{source}') to '{name}' (format {form})" for name, form in FILES.items()])
        for _ in range(bench.repeat):
            for name in FILES:
                compare_import(bench, folder / name)
            load_online(bench)
            list_tables(bench)
    bench.report(f"loads, TPC-H scale {scale:g}")
