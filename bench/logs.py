"""JSON log lines to a detail table and a summary table.

The script reads `ods.events` and fills partition 20240518 of `dwd.events` and `dws.goods_day`. The peers do the
same work in their own SQL and parse each line once: with their JSON readers, and DuckDB also as text with one call for
all paths.
"""

from pathlib import Path

import duckdb

from bench.measure import Bench, require_equal
from bench.peers import DUCKDB, SPARK, sql_peers

TABLES = """
create database ods; create database dwd; create database dws;
create external table ods.events (log string) partitioned by (dt string) location '/ods/events';
alter table ods.events add partition (dt = '20240518') location 'file://{folder}';
create table dwd.events (uid bigint, platform string, brand string, ver string, act int, goods_id bigint,
    price decimal(16, 2), happened string) partitioned by (dt string);
create table dws.goods_day (goods_id bigint, platform string, events bigint, users bigint, paid decimal(26, 2))
    partitioned by (dt string)
"""
DETAIL_CHECK = "select brand, ver, count(*), sum(uid), min(happened), max(happened) from {table} group by brand, ver"

DUCKDB_DETAILS = {
    "DuckDB, json_extract": """
        select v[1]::bigint uid, v[2] platform, v[3] brand, v[4] ver, v[5]::int act, v[6]::bigint goods_id,
            v[7]::decimal(16, 2) price, strftime(epoch_ms(v[8]::bigint), '%Y-%m-%d %H:%M:%S') happened
        from (select json_extract_string(log, ['$.uid', '$.device.platform', '$.device.brand', '$.device.ver', '$.act',
                '$.goods.id', '$.goods.price', '$.ts']) v
            from read_csv('{file}', columns = {{log: 'varchar'}}, delim = '\t', quote = '', auto_detect = false))
        where v[1] is not null""",
    "DuckDB, read_ndjson": """
        select uid, device.platform, device.brand, device.ver, act, goods.id goods_id, goods.price,
            strftime(epoch_ms(ts), '%Y-%m-%d %H:%M:%S') happened
        from read_ndjson('{file}', columns = {{uid: 'bigint', act: 'int', ts: 'bigint',
            device: 'struct(platform varchar, brand varchar, ver varchar)',
            goods: 'struct(id bigint, price decimal(16, 2))'}})
        where uid is not null""",
}
SPARK_DETAIL = """
    select uid, device.platform, device.brand, device.ver, act, goods.id goods_id, goods.price,
        date_format(timestamp_millis(ts), 'yyyy-MM-dd HH:mm:ss') happened
    from events where uid is not null"""
SPARK_SOURCE = """create temp view events (uid bigint, act int, ts bigint,
    device struct<platform string, brand string, ver string>, goods struct<id bigint, price decimal(16, 2)>)
    using json options (path '{file}')"""
# For each peer: what it needs first, and its ways to the detail table.
PEERS = {DUCKDB: ([], DUCKDB_DETAILS), SPARK: ([SPARK_SOURCE], {"Spark": SPARK_DETAIL})}
SUMMARY = """select goods_id, platform, count(*) events, count(distinct uid) users, sum(if(act = 2, price, 0)) paid
    from detail group by goods_id, platform"""

LINES = """create macro pick(n, salt, most) as cast(hash(n * 16 + salt) % most as bigint);
copy (select to_json({{
    uid: if(pick(n, 1, 50) > 0, pick(n, 2, 1000000), null), session: left(md5(n::text), 24),
    device: {{platform: ['android', 'ios', 'web'][1 + pick(n, 3, 3)],
        brand: ['华为', '小米', 'Apple', 'OPPO', 'vivo'][1 + pick(n, 4, 5)],
        ver: concat('3.', pick(n, 5, 10), '.', pick(n, 6, 4))}},
    act: 1 + pick(n, 7, 5), goods: {{id: pick(n, 8, 20000), price: (100 + pick(n, 9, 99900)) / 100}},
    page: concat('/goods/', pick(n, 10, 1000)), ts: 1715990400000 + pick(n, 11, 86400000)
}}) from range({lines}) t(n)) to '{file}' (format csv, header false, quote '', delimiter '\t')"""


def generate(bench: Bench, lines: int) -> Path:
    file = bench.data / f"logs-{lines}" / "events.json"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        unfinished = file.with_name(".unfinished")
        with duckdb.connect() as maker:
            maker.execute(LINES.format(lines=lines, file=unfinished))
        unfinished.rename(file)
    return file


def compare(bench: Bench, lines: int, script: Path) -> None:
    file = generate(bench, lines)
    for _ in range(bench.repeat):
        with bench.fresh_home() as home:
            bench.lakemill(home, "sql", "-e", TABLES.format(folder=file.parent))
            bench.settle(file)
            cost, _ = bench.lakemill(home, "sql", "--hiveconf", "hive.local.time.zone=UTC", "-f", script)
            bench.record("detail and summary", "Lakemill", cost)
            checks = f"{DETAIL_CHECK.format(table='dwd.events')}; select * except (dt) from dws.goods_day"
            ours = bench.query(home, "-e", checks).answers
        for peer in sql_peers(bench):
            setup, details = PEERS[peer]
            for system, query in details.items():
                steps = {
                    "setup": [statement.format(file=file) for statement in setup],
                    "work": peer.store("detail", query.format(file=file)) + peer.store("summary", SUMMARY),
                    "checks": [DETAIL_CHECK.format(table="detail"), "select * from summary"],
                }
                with bench.fresh_folder() as folder:
                    done = peer.run(folder, steps)
                bench.record("detail and summary", system, done["work"].cost)
                for own, answer in zip(ours, done["checks"].answers, strict=True):
                    require_equal(system, own, answer)
    bench.report(f"{script.name}, {lines:,} lines of {file.stat().st_size // lines} bytes")
