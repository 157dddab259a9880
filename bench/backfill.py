"""Features for every row of a table with skewed keys, written to a new table.

The script reads `txn` and `profile`, and gives the columns of `workloads/features.sql`. No two rows have the same
time, so the peers' RANGE frames hold the same rows as ROWS_RANGE does.
"""

import shlex
from pathlib import Path

import duckdb

from bench.measure import Bench, Outcome, Rows, require_equal
from bench.peers import DUCKDB, POLARS, SPARK, SqlPeer, sql_peers

TABLES = """create table txn (id bigint, card string, merchant string, amount double, ts timestamp);
    create table profile (card string, since timestamp, credit_limit double)"""
CARDS = 100_000
# Polars takes rows out of a running variance, which leaves a little behind.
DRIFT = 1e-6
WINDOWS = """sum(amount) over h a, count(amount) over h b, avg(amount) over w c, max(amount) over w d,
    count(case when amount > 400 then 1 end) over w e, sum(amount) over m f, min(amount) over m g,
    stddev_samp(amount) over m h"""
FRAMES = ", ".join(
    f"{name} as (partition by t.card order by ts range between interval {length} preceding and current row)"
    for name, length in {"h": "1 hour", "w": "7 day", "m": "30 day"}.items()
)
QUERIES = {
    DUCKDB: f"""select id, {WINDOWS}, count(distinct merchant) over m i, credit_limit j
        from txn t asof left join profile p on t.card = p.card and p.since <= t.ts window {FRAMES}""",
    # Spark has no DISTINCT in windows, and would join each payment to all earlier profiles. So both come from one pass
    # over a card's events: a new profile, a payment, and the moment when that stops standing for its merchant.
    SPARK: f"""with events as (
            select card, ts, id, amount, 1 change, null credit_limit from txn
            union all select card, least(lead(ts) over (partition by card, merchant order by ts),
                ts + interval 30 day + interval 1 microsecond), null, null, -1, null from txn
            union all select card, since, null, null, 0, credit_limit from profile),
        running as (select *, sum(change) over so_far i, last(credit_limit, true) over so_far j from events
            window so_far as (partition by card order by ts, change rows unbounded preceding))
        select id, {WINDOWS}, i, j from running t where id is not null window {FRAMES}""",
}
FEATURES = "features t(id, a, b, c, d, e, f, g, h, i, j)"
CHECKS = [
    f"select * from {FEATURES} where id % 997 = 0",
    f"select count(*), sum(b), sum(e), sum(i), count(h), count(j) from {FEATURES}",
]


def generate(bench: Bench, rows: int) -> Path:
    """90 days. The busiest card has a tenth of the rows, and most have a handful."""
    folder = bench.data / f"features-{rows}"
    if not (folder / "profile.parquet").exists():
        folder.mkdir(exist_ok=True)
        duckdb.execute(f"""
            copy (select i id, 'c' || floor({CARDS} * (hash(i, 'c') % 1000003 / 1000003) ^ 5)::bigint card,
                    'm' || hash(i, 'm') % 1000 merchant, hash(i, 'a') % 50000 / 100 amount,
                    epoch_ms(1735689600000 + i * (7776000000 // {rows})) ts
                from range({rows}) r(i)) to '{folder}/txn.parquet';
            copy (select 'c' || i // 3 card, epoch_ms(1735689600000 + i % 3 * 2592000000 + i * 1000) since,
                    (hash(i) % 90 * 1000)::double credit_limit
                from range({3 * CARDS}) r(i)) to '{folder}/profile.parquet'""")
    return folder


def load(folder: Path, options: str = "") -> str:
    loads = (f"load data infile 'file://{folder}/{table}.parquet' into table {table}" for table in ("txn", "profile"))
    return ";".join(f"{statement} options (format='parquet'{options})" for statement in loads)


def on_sql_peer(peer: SqlPeer, folder: Path, scratch: Path) -> Outcome:
    setup = [peer.attach(table, folder / f"{table}.parquet") for table in ("txn", "profile")]
    done = peer.run(scratch, {"setup": setup, "work": peer.store("features", QUERIES[peer]), "checks": CHECKS})
    return Outcome(done["work"].cost, done["checks"].answers)


def on_polars(folder: Path, scratch: Path) -> Outcome:
    done = POLARS.run(scratch, {"work": [shlex.join(["backfill", str(folder), "features"])]})
    _, *answers = DUCKDB.ask(scratch, [DUCKDB.attach("features", scratch / "features.parquet"), *CHECKS])
    return Outcome(done["work"].cost, answers)


def compare(bench: Bench, rows: int, script: Path) -> None:
    folder = generate(bench, rows)

    def record(system: str, theirs: Outcome, ours: list[Rows]) -> None:
        bench.record("backfill", system, theirs.cost)
        for own, answer in zip(ours, theirs.answers, strict=True):
            require_equal(system, own, answer, DRIFT)

    for _ in range(bench.repeat):
        with bench.fresh_home() as home:
            bench.lakemill(home, "sql", "-e", f"set time zone 'UTC'; {TABLES}; {load(folder)}")
            bench.settle(home)
            cost, _ = bench.lakemill(home, "sql", "-e", f"create table features as\n{script.read_text()}")
            bench.record("backfill", "Lakemill", cost)
            ours = bench.query(home, "-e", ";".join(CHECKS)).answers
        for peer in sql_peers(bench):
            with bench.fresh_folder() as scratch:
                record(peer.name, on_sql_peer(peer, folder, scratch), ours)
        if not bench.alone:
            with bench.fresh_folder() as scratch:
                record(POLARS.name, on_polars(folder, scratch), ours)
    bench.report(f"{script.name}, {rows:,} rows")
