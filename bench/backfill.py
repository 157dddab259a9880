"""Features for every row of a table with skewed keys, written to a new table.

The script reads `txn` and `profile`, and gives the columns of `workloads/features.sql`. No two rows have the same
time, so DuckDB's RANGE frames hold the same rows as ROWS_RANGE does.
"""

import json
from pathlib import Path

import duckdb as generator

from bench.measure import Bench, duckdb, require_equal

TABLES = """create table txn (id bigint, card string, merchant string, amount double, ts timestamp);
    create table profile (card string, since timestamp, credit_limit double)"""
CARDS = 100_000
DUCKDB = """
select t.id, sum(amount) over h, count(amount) over h, avg(amount) over w, max(amount) over w,
    count(*) filter (amount > 400) over w, sum(amount) over m, min(amount) over m, stddev_samp(amount) over m,
    count(distinct merchant) over m, p.credit_limit
from '{folder}/txn.parquet' t asof left join '{folder}/profile.parquet' p on t.card = p.card and p.since <= t.ts
window h as (partition by t.card order by ts range interval 1 hour preceding),
    w as (partition by t.card order by ts range interval 7 day preceding),
    m as (partition by t.card order by ts range interval 30 day preceding)"""
NAMES = "id, a, b, c, d, e, f, g, h, i, j"
CHECKS = [
    "select * from {table} t({names}) where id % 997 = 0",
    "select count(*), sum(b), sum(e), sum(i), count(h), count(j) from {table} t({names})",
]


def generate(bench: Bench, rows: int) -> Path:
    """90 days. The busiest card has a tenth of the rows, and most have a handful."""
    folder = bench.data / f"features-{rows}"
    if not (folder / "profile.parquet").exists():
        folder.mkdir(exist_ok=True)
        generator.execute(f"""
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


def compare(bench: Bench, rows: int, script: Path) -> None:
    folder = generate(bench, rows)
    for _ in range(bench.repeat):
        with bench.fresh_folder() as home:
            bench.lakemill(home, "sql", "-e", f"set time zone 'UTC'; {TABLES}; {load(folder)}")
            cost, _ = bench.lakemill(home, "sql", "-e", f"create table features as\n{script.read_text()}")
            bench.record("backfill", "Lakemill", cost)
            checks = ";".join(check.format(table="features", names=NAMES) for check in CHECKS)
            ours = bench.lakemill(home, "sql", "--format", "json", "-e", checks)[1].splitlines()
        with bench.fresh_folder() as scratch:
            file = f"'{scratch}/features.parquet'"
            work = [f"copy ({DUCKDB.format(folder=folder)}) to {file}"]
            cost, theirs = duckdb(scratch, work, [check.format(table=file, names=NAMES) for check in CHECKS])
            bench.record("backfill", "DuckDB", cost)
        for result, answer in zip(ours, theirs, strict=True):
            require_equal("DuckDB", json.loads(result)["rows"], answer)
    bench.report(f"{script.name}, {rows:,} rows")
