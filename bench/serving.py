"""Feature requests over HTTP, with a token, against PostgreSQL and Redis. Each holds the same million rows."""

import json
import re
import time
from pathlib import Path

import duckdb

from bench import serving_peers
from bench.backfill import TABLES, load
from bench.measure import Bench, require_equal, run
from bench.server import Server, serving
from bench.serving_peers import AMOUNT, CONNECTIONS, HOUR, MERCHANT, NOW, Served
from tests.servers import conda_program

ROWS = 1_000_000
SECONDS = 5
PATH = "/dbs/default/deployments/features"
BATCH = "select count(*) from (select id % 1000000, max(hash(id)) from range(100000000000000) group by 1) t"
WRK = """
local requests, turn = {{}}, 0
function init()
    for card = 1, {cards} do
        local body = string.format('{{"input":[[0,"%012d","{merchant}",{amount},{now}]]}}', card * 7919 % {cards})
        requests[card] = wrk.format("POST", "{path}", {{Authorization = "Bearer {token}"}}, body)
    end
end
function request()
    turn = turn % #requests + 1
    return requests[turn]
end
function done(summary, latency)
    io.write(string.format("[%f, %f]\\n", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000))
end
"""


def generate(folder: Path, window: int) -> None:
    """Each card has `window` rows, spread over the 30 days before the requests."""
    cards, step = ROWS // window, 720 * HOUR // ROWS
    duckdb.execute(f"""
        create or replace table txn as select i id, format('{{:012}}', i % {cards}) card,
            'm' || hash(i, 'm') % 1000 merchant, hash(i, 'a') % 50000 / 100 amount,
            {NOW - 720 * HOUR} + i * {step} ts from range({ROWS}) r(i);
        copy txn to '{folder}/txn.parquet'; copy txn to '{folder}/txn.csv' (header false);
        copy (select format('{{:012}}', i // 3) card, {NOW} - i % 3 * {240 * HOUR} since, i::double credit_limit
            from range({3 * cards}) r(i)) to '{folder}/profile.parquet'""")


def hammer(server: Server, folder: Path, cards: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    script = folder / "requests.lua"
    script.write_text(WRK.format(cards=cards, merchant=MERCHANT, amount=AMOUNT, now=NOW, path=PATH, token=server.token))
    command = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", str(script), f"http://127.0.0.1:{server.port}"]
    per_second, p99 = json.loads(run(conda_program("wrk", "4.2", "wrk"), *command)[1].splitlines()[-1])
    server.connection.close()
    if not re.search(rb"^lakemill_feature_requests_failed_total 0$", server.send("GET", "/metrics"), re.MULTILINE):
        raise RuntimeError("some requests failed")
    return per_second, p99


def lakemill(bench: Bench, folder: Path, cards: int, query: str) -> tuple[Served, tuple[float, float]]:
    """By itself, and then while a batch query runs. Its memory is how much the whole process has grown."""
    home = folder / "home"
    bench.lakemill(home, "sql", "-e", f"{TABLES}; deploy features\n{query}")
    request = {"input": [[0, "0" * 12, MERCHANT, AMOUNT, NOW]]}
    with serving(bench, home) as server:
        server.send("POST", PATH, request)
        empty = server.megabytes("VmRSS")
    bench.lakemill(home, "sql", "-e", f"set @@execute_mode='online'; {load(folder, ', mode=append')}")
    with serving(bench, home) as server:
        (first,) = json.loads(server.send("POST", PATH, request))["data"]["data"]
        per_second, p99 = hammer(server, folder, cards)
        size = (server.megabytes("VmRSS") - empty) * 2**20 / ROWS
        server.send("POST", "/api/queries", {"sql": BATCH})
        time.sleep(0.5)
        return Served(per_second, p99, first[1:-1], size), hammer(server, folder, cards)


def compare(bench: Bench, window: int, script: Path) -> None:
    """A window of all rows is served without `distinct_count`, and only by Lakemill: the peers take seconds."""
    cards, query, peers = ROWS // window, script.read_text(), dict[str, Served]()
    with bench.fresh_folder() as folder:
        generate(folder, window)
        if cards == 1:
            query = re.sub(r"distinct_count\(.*\n", "\n", query)
        else:
            peers["PostgreSQL"] = serving_peers.postgres(folder, folder / "txn.csv", cards, SECONDS)
            peers["Redis"] = serving_peers.redis(folder, folder / "txn.csv", cards, 1_000_000 * SECONDS // window)
        ours, beside_batch = lakemill(bench, folder, cards, query)
    print(f"\n{script.name}, {window:,} rows in the 30-day window, {CONNECTIONS} connections")
    print(f"{'system':<26}{'requests/s':>11}{'p99 ms':>9}{'bytes/row':>11}{'Lakemill / it':>15}")
    for system, served in ({"Lakemill": ours} | peers).items():
        require_equal(system, [ours.first_card], [served.first_card])
        ratio = ours.per_second / served.per_second
        print(f"{system:<26}{served.per_second:>11.0f}{served.p99_ms:>9.2f}{served.bytes_per_row:>11.0f}{ratio:>15.2f}")
    print(f"{'Lakemill, beside a batch':<26}{beside_batch[0]:>11.0f}{beside_batch[1]:>9.2f}")
