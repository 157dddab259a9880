"""PostgreSQL and Redis as feature stores. Each computes the window features for a request row, and skips the join."""

import csv
import json
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from bench.measure import run
from tests.servers import LOOPBACK, conda_program, free_ports, postgres_server, running

CONNECTIONS = 8
SECONDS = 2
NOW = 1_738_281_600_000
HOUR = 3_600_000
MERCHANT, AMOUNT = "m1", 12.5

QUERY = f"""
select sum(amount) filter (where ts >= {NOW - HOUR}), count(*) filter (where ts >= {NOW - HOUR}),
    avg(amount) filter (where ts >= {NOW - 168 * HOUR}), max(amount) filter (where ts >= {NOW - 168 * HOUR}),
    count(*) filter (where ts >= {NOW - 168 * HOUR} and amount > 400),
    sum(amount), min(amount), stddev_samp(amount), count(distinct merchant)
from (select ts, amount, merchant from txn
    where card = lpad(:card::text, 12, '0') and ts between {NOW - 720 * HOUR} and {NOW}
    union all select {NOW}, {AMOUNT}, '{MERCHANT}') w"""

LUA = f"""
local now, hour, hours, week, weeks, most, large = {NOW}, 0, 0, 0, 0, 0, 0
local sum, squares, least, seen, merchants = 0, 0, math.huge, {{}}, 0
local rows = redis.call('zrangebyscore', KEYS[1], now - {720 * HOUR}, now)
rows[#rows + 1] = cmsgpack.pack(0, now, {AMOUNT}, '{MERCHANT}')
for i = 1, #rows do
    local _, ts, amount, merchant = cmsgpack.unpack(rows[i])
    sum, squares = sum + amount, squares + amount * amount
    if amount < least then least = amount end
    if not seen[merchant] then seen[merchant], merchants = true, merchants + 1 end
    if ts >= now - {168 * HOUR} then
        week, weeks = week + amount, weeks + 1
        if amount > most then most = amount end
        if amount > 400 then large = large + 1 end
        if ts >= now - {HOUR} then hour, hours = hour + amount, hours + 1 end
    end
end
local spread = math.sqrt((squares - sum * sum / #rows) / (#rows - 1))
return cjson.encode({{hour, hours, week / weeks, most, large, sum, least, spread, merchants}})"""
LUA_INSERT = "redis.call('zadd', KEYS[1], ARGV[2], cmsgpack.pack(ARGV[1] + 0, ARGV[2] + 0, ARGV[3] + 0, ARGV[4]))"


@dataclass
class Served:
    """A system that holds the rows, and waits for requests."""

    load: Callable[[], tuple[float, float]]
    """Sends requests for about `SECONDS`. Gives how many a second, and the 99th percentile in milliseconds."""
    first_card: list[Any]
    """The window features of card 0."""
    bytes_per_row: float
    """By the system's own count."""


@contextmanager
def postgres(folder: Path, rows: Path, cards: int) -> Iterator[Served]:
    with postgres_server(folder, "shared_buffers=1GB", "jit=off", "max_parallel_workers_per_gather=0") as port:
        address = f"host={LOOPBACK} port={port} user=mill dbname=postgres"
        with psycopg.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute("create table txn (id bigint, card text, merchant text, amount float8, ts bigint)")
            with cursor.copy("copy txn from stdin (format csv)") as copy:
                copy.write(rows.read_bytes())
            cursor.execute("create index on txn (card, ts) include (amount, merchant)")
            cursor.execute("vacuum (freeze, analyze) txn")
            cursor.execute("checkpoint")
            (first,) = cursor.execute(QUERY.replace(":card", "0")).fetchall()
            ((size,),) = cursor.execute("select pg_total_relation_size('txn') / count(*) from txn").fetchall()
        (folder / "query.sql").write_text(f"\\set card random(0, {cards - 1})\n{QUERY};")

        def load() -> tuple[float, float]:
            options = ["-n", "-M", "prepared", f"-c{CONNECTIONS}", f"-T{SECONDS}", "-l", f"--log-prefix={folder}/times"]
            report = run(conda_program("postgresql", "17", "pgbench"), *options, "-f", folder / "query.sql", address)[1]
            (log,) = folder.glob("times.*")
            times = [int(line.split()[2]) for line in log.read_text().splitlines()]
            log.unlink()
            return float(re.findall(r"tps = ([0-9.]+)", report)[0]), statistics.quantiles(times, n=100)[98] / 1000

        yield Served(load, list(first), size)


@contextmanager
def redis(folder: Path, rows: Path, cards: int) -> Iterator[Served]:
    programs, (port,), log = conda_program("redis-server", "8.8", ""), free_ports(1), folder / "redis.log"
    command: list[str | Path] = [programs / "redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", ""]

    def ask(*words: str) -> str:
        return run(programs / "redis-cli", "-p", str(port), *words)[1].strip()

    def memory() -> int:
        return int(re.findall(r"used_memory:(\d+)", ask("info", "memory"))[0])

    with running(command, log, lambda: "Ready to accept" in log.read_text()):
        insert, script, before = ask("script", "load", LUA_INSERT), ask("script", "load", LUA), memory()
        with rows.open() as lines:
            inserts = [
                f"evalsha {insert} 1 {card} {id} {ts} {amount} {merchant}\r\n"
                for id, card, merchant, amount, ts in csv.reader(lines)
            ]
        (folder / "inserts").write_text("".join(inserts))
        run("sh", "-c", '"$0" -p "$1" --pipe < "$2"', programs / "redis-cli", str(port), folder / "inserts")
        size, first = (memory() - before) / len(inserts), json.loads(ask("evalsha", script, "1", "0" * 12))

        def load() -> tuple[float, float]:
            # It reads about a million rows a second.
            options = ["-p", str(port), "-c", str(CONNECTIONS), "-n", str(cards * SECONDS), "-r", str(cards), "--csv"]
            report = run(programs / "redis-benchmark", *options, "evalsha", script, "1", "__rand_int__")[1]
            measured = next(csv.DictReader(report.splitlines()))
            return float(measured["rps"]), float(measured["p99_latency_ms"])

        yield Served(load, first, size)
