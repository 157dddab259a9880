"""Backups of a running home, `doctor`, and homes that earlier versions wrote."""

import itertools
import json
import stat
import subprocess
import tarfile
import threading

import pytest
from conftest import ROOT, Lakemill, Server, eventually
from deltalake import DeltaTable

HOMES = ROOT / "tests/homes"
QUESTIONS = [
    "select * from orders order by id",
    "select * from large order by id",
    "select * from orders version as of 1 order by id",
    "select * from notes",
]


def fill(mill):
    mill("sql", "-f", HOMES / "fill.sql")
    mill("apply", HOMES / "workspace")
    mill("run", "nightly")


def answers(mill):
    """Of all that `fill` stores."""
    server = Server(mill).start()
    try:
        request = {"input": [["mei", 5, 1_735_700_000_000]]}
        features = server.owner("POST", "/dbs/default/deployments/spend", request)["data"]["data"]
        runs = [own["state"] for own in server.owner("GET", "/api/runs")]
    finally:
        server.kill()
    mill("export", "exported")
    subprocess.run(["diff", "-r", HOMES / "workspace", mill.folder / "exported"], check=True)
    charts = [own["rows"] for own in json.loads(mill("dashboard", "sales", "--format", "json"))["charts"]]
    return {"tables": [mill.rows(sql) for sql in QUESTIONS], "features": features, "runs": runs, "charts": charts}


FILLED = {
    "tables": [
        [[1, "北京", "9.50"], [3, "上海", "30.00"]],
        [[3, "30.00"]],
        [[1, "北京", "9.50"], [2, "上海", "20.00"], [3, "上海", "30.00"]],
        [["kept"]],
    ],
    "features": [["mei", 12]],
    "runs": ["succeeded"],
    "charts": [[["30.00"]]],
}


@pytest.fixture
def other(tmp_path_factory):
    return Lakemill(tmp_path_factory.mktemp("other"))


def test_a_restored_backup_gives_the_same_answers(mill, other):
    fill(mill)
    mill("backup", other.folder / "backup")
    mill.rows("drop table orders purge")
    other("restore", "backup")
    assert answers(other) == FILLED
    assert DeltaTable(other.home / "warehouse/default/large").to_pyarrow_table(engine="datafusion")[
        "id"
    ].to_pylist() == [3]
    assert stat.S_IMODE((other.folder / "backup").stat().st_mode) == 0o700


def test_a_backup_beside_writes_is_of_one_moment(mill, server, other):
    owner, done, stop = server.owner, [], threading.Event()
    owner.rows("create table source (n int); create table a (n int); create table b (n int)")
    owner.rows("create table o (k string, n int, index (key=k))")

    def write():
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            owner.rows(f"insert into online table o values ('k', {n}); insert overwrite table source values ({n})")
            owner.rows("from source insert into a select n insert into b select n")
            done.append(n)

    (writer := threading.Thread(target=write)).start()
    try:
        before = eventually(lambda: len(done) > 3 and len(done))
        mill("backup", other.folder / "backup")
    finally:
        stop.set()
        writer.join()
    other("restore", "backup")
    [[a]], [[b]] = (other.rows(f"select count(*) from {table}") for table in "ab")
    [[online]] = other.rows("set @@execute_mode='online'; select count(*) from o")
    assert before <= a == b and online - a in (0, 1)


def test_restore_refuses_half_a_backup_and_a_home_in_use(mill, other):
    mill.rows("create table t as select 1 id")
    mill("backup", other.folder / "backup")
    assert "is not empty" in mill("restore", other.folder / "backup", status=1)
    (other.folder / "backup/backup-complete").unlink()
    assert "not a complete backup" in other("restore", "backup", status=1)


def test_doctor_names_each_damaged_or_missing_file(mill):
    mill.rows("create table a as select id from range(1000); create table b as select 1 id")
    assert mill("doctor") == ""
    (damaged,), (missing,) = ((mill.home / "warehouse/default" / name).glob("*.parquet") for name in "ab")
    data = damaged.read_bytes()
    damaged.write_bytes(data[:10] + bytes([data[10] ^ 1]) + data[11:])
    missing.unlink()
    first, second = sorted(mill.call("lakemill", "doctor", status=1)[0].splitlines())
    assert "table default.a" in first and damaged.name in first and "checksum" in first
    assert "table default.b" in second and missing.name in second


@pytest.mark.parametrize("archive", sorted(HOMES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_stored_home_opens_whole(mill, archive):
    with tarfile.open(archive) as stored:
        stored.extractall(mill.home, filter="data")
    assert answers(mill) == FILLED
    mill("run", "nightly")
    assert mill("doctor") == ""


def test_every_format_version_has_a_stored_home():
    versions = {int(path.name[:3]) for path in (ROOT / "crates/metastore/src/migrations").iterdir()}
    assert {int(path.name.split(".")[0]) for path in HOMES.glob("*.tar.xz")} == versions
