"""Flows: a preview, a run beside the same SQL by hand, a read of PostgreSQL, and an import of a workbook."""

import json
import sys
import time
from pathlib import Path

import polars
import psycopg

from bench.measure import Bench, Cost, require_equal, run
from bench.server import serving
from tests.servers import LOOPBACK, postgres_server

ROWS, REMOTE_ROWS, SHEET_ROWS = 10_000_000, 1_000_000, 500_000
TABLES = f"""create table sales as select id, if(id % 50 = 0, null, concat('产品', id % 9000)) product,
cast(id % 100000 / 7 as decimal(12, 2)) amount, id % 1000 shop from range({ROWS});
create table shops as select id shop, concat('city ', id % 30) city from range(1000)"""
DERIVED = [{"name": "whole", "expression": "round(amount)"}, {"name": "label", "expression": "concat(product, '!')"}]
NODES = {
    "sales": {"kind": "table", "schema": "default", "table": "sales"},
    "shops": {"kind": "table", "schema": "default", "table": "shops"},
    "named": {"kind": "nulls", "inputs": ["sales"], "columns": ["product"]},
    "derived": {"kind": "derive", "inputs": ["named"], "columns": DERIVED},
    "large": {"kind": "filter", "inputs": ["derived"], "conditions": [{"column": "whole", "test": ">", "value": 9000}]},
    "joined": {"kind": "join", "inputs": ["large", "shops"], "keys": [{"left": "shop", "right": "shop"}]},
    "kept": {"kind": "select", "inputs": ["joined"], "columns": ["id", "label", "whole", "city"]},
    "out": {"kind": "target", "inputs": ["kept"], "schema": "default", "table": "by_flow", "create": True},
}
BY_HAND = """create or replace table by_hand as select id, concat(product, '!') label, round(amount) whole, city
from sales join shops using (shop) where product is not null and round(amount) > 9000"""
REMOTE = f"""create table orders as select i::bigint id, 'customer ' || i % 5000 name,
(i % 100000 / 7.0)::numeric(12, 2) amount,
i / 3.0::float8 share, date '2020-01-01' + i % 2000 as day, timestamptz '2020-01-01' + i * interval '1 s' moment
from generate_series(1, {REMOTE_ROWS}) i"""


def in_python(setup: str, expression: str) -> tuple[Cost, int]:
    """Times only the expression, and gives its length."""
    script = f"import time; {setup}; t = time.perf_counter(); n = len({expression}); print(time.perf_counter() - t, n)"
    cost, output = run(sys.executable, "-c", script)
    return Cost(float(output.split()[0]), cost.peak_mb), int(output.split()[1])


def measure_flow(bench: Bench, home: Path) -> None:
    bench.lakemill(home, "sql", "-e", TABLES)
    text = json.dumps({"nodes": NODES})
    with serving(bench, home) as server:
        server.send("POST", "/api/objects", [{"kind": "flow", "name": "f", "text": text}])
        for _ in range(bench.repeat):
            started = time.perf_counter()
            sql = json.loads(server.send("POST", "/api/flows/f/plan", {"text": text}))["large"]["outputs"][0]["sql"]
            server.send("POST", "/api/sql", {"sql": f"select * from ({sql}) own limit 200"})
            bench.record("plan and preview", "Lakemill", server.cost_since(started))
    for _ in range(3 * bench.repeat):
        bench.record("run", "Lakemill", bench.lakemill(home, "flow", "f")[0])
        bench.record("run", "the same SQL by hand", bench.lakemill(home, "sql", "-e", BY_HAND)[0])
    totals = [f"select count(*), sum(whole), max(label) from {table}" for table in ("by_flow", "by_hand")]
    ours, theirs = (json.loads(bench.lakemill(home, "sql", "--format", "json", "-e", own)[1])["rows"] for own in totals)
    require_equal("the flow", ours, theirs)


def measure_postgres(bench: Bench, folder: Path, home: Path) -> None:
    with postgres_server(folder, "shared_buffers=1GB") as port:
        url = f"postgres://mill@{LOOPBACK}:{port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(REMOTE.encode())
            connection.execute("vacuum (freeze, analyze) orders")
        with serving(bench, home) as server:
            server.send("POST", "/api/objects", [{"kind": "connection", "name": "pg", "text": f"url: {url}"}])
        # Each column is counted, so that each is read.
        counts = ", ".join(f"count({name})" for name in ("id", "name", "amount", "share", "day", "moment"))
        for _ in range(bench.repeat):
            cost, output = bench.lakemill(
                home, "sql", "--format", "json", "-e", f"select {counts} from pg.public.orders"
            )
            bench.record("read PostgreSQL", "Lakemill", cost)
            for system, more in {
                "connectorx": "",
                "connectorx, 2 partitions": ", partition_on='id', partition_num=2",
            }.items():
                cost, rows = in_python(
                    "import connectorx, pyarrow",
                    f"connectorx.read_sql({url!r}, 'select * from orders', return_type='arrow'{more})",
                )
                bench.record("read PostgreSQL", system, cost)
                require_equal(system, json.loads(output)["rows"], [[rows] * 6])


def measure_workbook(bench: Bench, home: Path) -> None:
    path, number = bench.data / f"sales-{SHEET_ROWS}.xlsx", polars.int_range(SHEET_ROWS)
    if not path.exists():
        day = polars.date(2020, 1, 1) + polars.duration(days=number % 2000)
        polars.select(
            id=number, product=polars.format("产品{}", number % 9000), amount=number % 100000 / 100, day=day
        ).write_excel(path)
    for _ in range(bench.repeat):
        bench.record(
            "a workbook", "Lakemill", bench.lakemill(home, "import", path, "--table", "sheet", "--mode", "replace")[0]
        )
        cost, rows = in_python("import polars, fastexcel", f"polars.read_excel({str(path)!r})")
        bench.record("a workbook", "Polars", cost)
        require_equal(
            "the workbook",
            json.loads(bench.lakemill(home, "sql", "--format", "json", "-e", "select count(*) from sheet")[1])["rows"],
            [[rows]],
        )


def compare(bench: Bench) -> None:
    with bench.fresh_folder() as folder, bench.fresh_home() as home:
        measure_flow(bench, home)
        measure_postgres(bench, folder, home)
        measure_workbook(bench, home)
    bench.report(f"a flow on {ROWS:,} rows; {REMOTE_ROWS:,} rows of PostgreSQL; {SHEET_ROWS:,} of a workbook")
