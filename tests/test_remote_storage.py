"""The steps of an ODS layer, on real servers: logs are put, partitions are added over them, and queries read them."""

import gzip

import pytest
from servers import hdfs_server, s3_server

CLUSTER = "hdfs://master:9000"


@pytest.fixture(params=[s3_server, hdfs_server], ids=["s3", "hdfs"])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server")) as started:
        yield started


def test_an_ods_layer(mill, server):
    (mill.home / "lakemill.toml").write_text(f'[mounts]\n"{CLUSTER}" = "{server.url}/data"\n')
    mill.env |= server.env
    logs = f"{CLUSTER}/ods/actions"

    def hive(sql):
        return mill.call("hive", "-S", "--database", "ods", "-e", sql)[0]

    def fs(*args, status=0):
        return mill.call("hadoop", "fs", *args, status=status)[0]

    mill.rows("create database ods")
    for table in ("opens", "clicks"):
        hive(f"create external table {table} (log string) partitioned by (dt string) location '{logs}/'")
    for day in ("20250101", "20250102"):
        (mill.folder / "open.log").write_text(f'{{"day":{day},"城市":"杭州"}}\n')
        (mill.folder / "click.log.gz").write_bytes(gzip.compress(b'{"n":1}\n' * 50_000))
        for kind, file, table in ((1, "open.log", "opens"), (2, "click.log.gz", "clicks")):
            fs("-mkdir", "-p", f"{logs}/{day}/{kind}")
            fs("-put", file, f"{logs}/{day}/{kind}")
            hive(f"alter table {table} add if not exists partition (dt = '{day}') location '{day}/{kind}';" * 2)
    assert hive("select * from opens where dt = '20250102'") == '{"day":20250102,"城市":"杭州"}\t20250102\n'
    assert hive("select dt, count(*) from clicks group by dt order by dt") == "20250101\t50000\n20250102\t50000\n"

    hive(f"create external table totals (n bigint) stored as orc location '{CLUSTER}/ads/totals'")
    hive("insert overwrite table totals select * from totals union all select count(*) from clicks;" * 2)
    hive("insert overwrite table clicks partition (dt = '20250101') select 'only' from totals limit 1")
    assert hive("select sum(n) from totals") == "200000\n"
    assert fs("-cat", f"{logs}/20250101/2/*") == "only\n"

    hive(f"load data inpath '{logs}/20250102/2' into table opens partition (dt = 'moved')")
    assert hive("select count(*) from opens; select count(*) from clicks") == "50002\n1\n"
    hive("drop table opens")
    fs("-test", "-e", f"{logs}/20250101/1/open.log")
    fs("-rm", "-r", "-f", f"{logs}/20250101")
    fs("-test", "-e", f"{logs}/20250101/1/open.log", status=1)
