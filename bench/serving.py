"""Feature requests over HTTP, with a token, against PostgreSQL and Redis. Each holds the same million rows.

The systems take turns, so that a slow spell of the machine falls on all alike. Each figure is the median of its rounds.
"""

import json
import re
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import duckdb

from bench import serving_peers
from bench.backfill import TABLES, load
from bench.measure import Bench, require_equal, run
from bench.server import Server, megabytes, serving
from bench.serving_peers import AMOUNT, CONNECTIONS, HOUR, MERCHANT, NOW, SECONDS, Served
from tests.servers import conda_program

ROWS = 1_000_000
ROUNDS = 9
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


def lakemill(server: Server, folder: Path, cards: int) -> Served:
    (first,) = json.loads(server.send("POST", PATH, {"input": [[0, "0" * 12, MERCHANT, AMOUNT, NOW]]}))["data"]["data"]
    (size,) = re.findall(rb"^lakemill_online_memory_bytes ([0-9]+)", server.send("GET", "/metrics"), re.MULTILINE)
    return Served(lambda: hammer(server, folder, cards), first[1:-1], int(size) / ROWS)


def medians(*loads: Callable[[], tuple[float, float]]) -> list[list[float]]:
    rounds = [[load() for load in loads] for _ in range(ROUNDS)]
    return [[statistics.median(figure) for figure in zip(*own, strict=True)] for own in zip(*rounds, strict=True)]


def compare(bench: Bench, window: int, script: Path) -> None:
    """A window of all rows is served without `distinct_count`, and only by Lakemill: the peers take seconds."""
    cards, query = ROWS // window, script.read_text()
    query = re.sub(r"distinct_count\(.*\n", "\n", query) if cards == 1 else query
    with bench.fresh_folder() as folder, bench.fresh_home() as home, ExitStack() as running:
        generate(folder, window)
        script_of_load = (
            f"{TABLES}; deploy features\n{query}; set @@execute_mode='online'; {load(folder, ', mode=append')}"
        )
        bench.lakemill(home, "sql", "-e", script_of_load)
        server = running.enter_context(serving(bench, home))
        systems = {"Lakemill": (ours := lakemill(server, folder, cards))}
        if cards > 1:
            systems["PostgreSQL"] = running.enter_context(serving_peers.postgres(folder, folder / "txn.csv", cards))
            systems["Redis"] = running.enter_context(serving_peers.redis(folder, folder / "txn.csv", cards))
        figures, held = medians(*(served.load for served in systems.values())), megabytes(server.pid, "RssAnon")
        server.send("POST", "/api/queries", {"sql": BATCH})
        time.sleep(0.5)
        (beside_batch,) = medians(ours.load)
    print(f"\n{script.name}, {window:,} rows in the 30-day window, {CONNECTIONS} connections")
    print(f"{'system':<26}{'requests/s':>11}{'p99 ms':>9}{'bytes/row':>11}{'Lakemill / it':>15}")
    for (system, served), (per_second, p99) in zip(systems.items(), figures, strict=True):
        require_equal(system, [ours.first_card], [served.first_card])
        ratio = figures[0][0] / per_second
        print(f"{system:<26}{per_second:>11.0f}{p99:>9.2f}{served.bytes_per_row:>11.0f}{ratio:>15.2f}")
    print(f"{'Lakemill, beside a batch':<26}{beside_batch[0]:>11.0f}{beside_batch[1]:>9.2f}")
    print(f"Lakemill's whole process held {held:.0f} MB")
