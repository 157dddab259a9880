"""The same results through the command line, HTTP, the PostgreSQL protocol, Python and downloads."""

import json
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import psycopg
from lakemill import Client
from pyarrow.parquet import read_metadata

from bench.measure import Bench, require_equal, run
from bench.peers import DUCKDB
from bench.server import Server, serving

ROWS = 1_000_000
TABLE = f"""create table t as select id, concat('customer ', id % 5000) name, cast(id / 7 as decimal(12, 2)) amount,
date_add('2020-01-01', cast(id % 2000 as int)) day from range({ROWS})"""
FIRST_SHEET = "xl/worksheets/sheet1.xml"
QUERIES = {"one row": ("select * from t where id = 7", 1), f"{ROWS:,} rows": ("select * from t", ROWS)}


def over_http(server: Server, sql: str) -> int:
    last_lines = server.send("POST", "/api/sql", {"sql": sql}).rsplit(b"\n", 3)
    return int(json.loads(last_lines[-3])["done"]["rows_returned"])


def download(server: Server, sql: str, form: str) -> bytes:
    path = "/api/queries/" + json.loads(server.send("POST", "/api/queries", {"sql": sql}))["id"]
    while json.loads(server.send("GET", path))["state"] == "running":
        time.sleep(0.002)
    return server.send("GET", f"{path}/results/0/file?format={form}")


def time_commands(bench: Bench, home: Path, suffix: str) -> None:
    for step, (sql, rows) in QUERIES.items():
        cost, output = bench.lakemill(home, "sql", "--format", "csv", "-e", sql)
        bench.record(step, f"Lakemill{suffix}", cost)
        cost, hives = run("env", f"LAKEMILL_HOME={home}", home / "hive", "-e", sql)
        bench.record(step, f"hive{suffix}", cost)
        require_equal(step, [[output.count("\n") - 1, hives.count("\n")]], [[rows, rows]])


def time_clients(bench: Bench, server: Server) -> None:
    with (
        psycopg.connect(host="127.0.0.1", port=server.postgres_port, dbname="default", password=server.token) as wire,
        Client(f"http://127.0.0.1:{server.port}", server.token) as client,
    ):
        counters: dict[str, Callable[[str], int]] = {
            "HTTP": lambda sql: over_http(server, sql),
            "PostgreSQL wire": lambda sql: wire.execute(sql.encode()).rowcount,
            "Python, to Arrow": lambda sql: len(client.sql(sql).arrow()),
            "download CSV": lambda sql: download(server, sql, "csv").count(b"\n") - 1,
            "download Parquet": lambda sql: read_metadata(BytesIO(download(server, sql, "parquet"))).num_rows,
        }
        for step, (sql, rows) in QUERIES.items():
            for system, count_rows in counters.items():
                started = time.perf_counter()
                count = count_rows(sql)
                bench.record(step, system, server.cost_since(started))
                require_equal(step, [[count]], [[rows]])
            started = time.perf_counter()
            workbook = download(server, sql, "xlsx")
            bench.record(step, "download xlsx", server.cost_since(started))
            require_equal(step, [[ZipFile(BytesIO(workbook)).read(FIRST_SHEET).count(b"<row ") - 1]], [[rows]])


def time_duckdb(bench: Bench, server: Server) -> None:
    """From the same rows in a Parquet file."""
    with bench.fresh_folder() as folder:
        (folder / "t.parquet").write_bytes(download(server, "select * from t", "parquet"))
        for step, (sql, _) in QUERIES.items():
            copies = {form: [f"copy ({sql}) to 'out.{form}'"] for form in ("csv", "parquet")}
            done = DUCKDB.run(folder, {"setup": [DUCKDB.attach("t", folder / "t.parquet")], **copies})
            for form in copies:
                bench.record(step, f"{DUCKDB.name} to {form}", done[form].cost)


def measure(bench: Bench) -> None:
    with bench.fresh_home() as home:
        bench.lakemill(home, "sql", "-e", TABLE)
        (home / "hive").symlink_to(bench.binary.resolve())
        for _ in range(bench.repeat):
            time_commands(bench, home, "")
            with serving(bench, home) as server:
                time_commands(bench, home, ", through a server")
                time_clients(bench, server)
                time_duckdb(bench, server)
    bench.report("a query, until the client has its last byte")
