"""The same results through the command line, HTTP and the PostgreSQL protocol."""

import json
import time

import psycopg

from bench.measure import Bench, require_equal
from bench.server import Server, serving

ROWS = 1_000_000
TABLE = f"""create table t as select id, concat('customer ', id % 5000) name, cast(id / 7 as decimal(12, 2)) amount,
date_add('2020-01-01', cast(id % 2000 as int)) day from range({ROWS})"""
QUERIES = {"one row": ("select * from t where id = 7", 1), f"{ROWS:,} rows": ("select * from t", ROWS)}


def over_http(server: Server, sql: str) -> int:
    last_lines = server.send("POST", "/api/sql", {"sql": sql}).rsplit(b"\n", 3)
    return int(json.loads(last_lines[-3])["done"]["rows_returned"])


def measure(bench: Bench) -> None:
    with bench.fresh_home() as home:
        bench.lakemill(home, "sql", "-e", TABLE)

        def command_line(system: str) -> None:
            for step, (sql, rows) in QUERIES.items():
                cost, output = bench.lakemill(home, "sql", "--format", "csv", "-e", sql)
                require_equal(step, [[output.count("\n") - 1]], [[rows]])
                bench.record(step, system, cost)

        for _ in range(bench.repeat):
            command_line("Lakemill")
            with (
                serving(bench, home) as server,
                psycopg.connect(
                    host="127.0.0.1", port=server.postgres_port, dbname="default", password=server.token
                ) as wire,
            ):
                command_line("Lakemill, through a server")
                for step, (sql, rows) in QUERIES.items():
                    for system in ("HTTP", "PostgreSQL wire"):
                        started = time.perf_counter()
                        count = over_http(server, sql) if system == "HTTP" else wire.execute(sql.encode()).rowcount
                        bench.record(step, system, server.cost_since(started))
                        require_equal(step, [[count]], [[rows]])
    bench.report("a query, until the client has its last byte")
