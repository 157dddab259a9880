"""Each fault gives an error that names its cause and place, loses nothing acknowledged, and passes with its cause."""

import json
import random
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import pytest
from conftest import ENDLESS, OPEN, eventually
from deltalake import DeltaTable
from servers import DATABASE_PASSWORD, LOOPBACK, Proxy, conda_program, mariadb_server, postgres_server, s3_server

ONLINE_TABLE = "create table o (k string, v bigint, ts timestamp, index (key=k, ts=ts))"
ONLINE_ROWS = "set @@execute_mode='online'; select count(*), sum(v) from o"
DAY = 86_400


def noise(rows):
    """A query whose rows take 32 bytes each, however they are compressed."""
    return f"select id, md5(cast(id as string)) s from range({rows})"


def totals(table):
    return f"select count(*), sum(id), sum(crc32(s)) from {table}"


def failure(mill, sql):
    message = mill("sql", "-e", sql, status=1)
    assert "panicked" not in message and "bug in" not in message, message
    return message


def says(message, *parts):
    assert all(str(part) in message for part in parts), message


def put(client, value):
    return client.send("PUT", "/dbs/default/tables/o", {"value": [["k", value, value]]}).json()


def apply(mill, workflow, script):
    mill.write({"w/workflows/flow.yaml": "tasks: {a: {worksheet: a}}\n" + workflow, "w/worksheets/a.sql": script})
    mill("apply", "w")


def contents(folder):
    """Without the empty write-ahead log and its index, which SQLite makes even to read."""
    files = [path for path in folder.rglob("*") if path.is_file() and not path.name.endswith("-shm")]
    return {path: data for path in files if (data := path.read_bytes()) or not path.name.endswith("-wal")}


def table_folder(mill, table):
    return (mill.home / "warehouse/default" / table).resolve()


def delta_ids(mill, table):
    return sorted(DeltaTable(table_folder(mill, table)).to_pyarrow_table(engine="datafusion")["id"].to_pylist())


def checkpoint(file):
    """Moves what SQLite's log holds into the file itself."""
    with closing(sqlite3.connect(file)) as database:
        database.execute("pragma wal_checkpoint(truncate)")


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x04]) + data[at + 1 :]


@contextmanager
def replaced(file, data):
    sound = file.read_bytes()
    file.write_bytes(data)
    try:
        yield
    finally:
        file.write_bytes(sound)


class Disk:
    """The home on a tmpfs of 8 MB, in namespaces that `lakemill` enters."""

    def __init__(self, mill, holder):
        self.enter = ["nsenter", "--preserve-credentials", "--user", "--mount", f"--target={holder.pid}"]
        self.mount("-t", "tmpfs", "-o", "size=8m", "tmpfs", mill.home)
        self.home = Path(f"/proc/{holder.pid}/root{mill.home}")
        link = mill.folder / "bin/lakemill"
        program = shlex.quote(str(link.resolve()))
        link.unlink()
        link.write_text(f'#!/bin/sh\nexec {shlex.join(self.enter)} env -C "$PWD" {program} "$@"\n')
        link.chmod(0o755)

    def mount(self, *arguments):
        subprocess.run([*self.enter, "mount", *arguments], check=True)

    @contextmanager
    def full(self):
        with suppress(OSError):
            (self.home / "ballast").write_bytes(bytes(8 << 20))
        yield
        (self.home / "ballast").unlink()

    @contextmanager
    def read_only(self, folder):
        self.mount("--bind", "-o", "ro", folder, folder)
        yield
        subprocess.run([*self.enter, "umount", "--lazy", folder], check=True)


@pytest.fixture
def disk(mill):
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this account may not make a user namespace")
        yield Disk(mill, holder)


@pytest.mark.parametrize(
    "kind", ["table t (id bigint, s string)", "external table t (id bigint, s string) location '/t'"]
)
def test_a_write_that_fills_the_disk_gives_the_space_back(mill, disk, kind):
    mill.rows(f"create {kind}; insert into t {noise(100)}")
    before = mill.rows(totals("t"))
    says(failure(mill, f"insert overwrite t {noise(400_000)}"), "No space left", mill.home)
    assert mill.rows(totals("t")) == before
    assert shutil.disk_usage(disk.home).free > 6 << 20
    mill.rows(f"insert into t {noise(100)}")
    assert mill.rows("select count(*) from t") == [[200]]


def test_a_server_outlasts_a_full_disk(mill, disk, unstarted):
    mill.rows(f"create table t (id bigint); create table due (at string); {ONLINE_TABLE}")
    dates = "dates: {at: {format: 'yyyy-MM-dd HH:mm:ss'}}\n"
    apply(mill, dates + "triggers: [{every: 1s, missed: all, enabled: true}]", "insert into due values ('${at}')")
    owner = unstarted.start().owner
    owner.rows("insert into t values (1)")
    assert put(owner, 1)["code"] == 0
    with disk.full():
        says(owner.error("insert into t values (2)")["message"], "No space left", mill.home)
        refused = eventually(lambda: (answer := put(owner, 0))["code"] and answer)
        says(refused["msg"], "full", "online")
        says(owner.send("POST", "/api/imports?table=u&file=u.csv", data="n\n" + "1\n" * 9999).text, "No space left")
        eventually(lambda: "the scheduler hit a fault" in unstarted.log.read_text())
        assert owner.rows("select id from t") == [[1]]
        assert owner.rows(ONLINE_ROWS)[0][1] == 1
    owner.rows("insert into t values (3)")
    assert put(owner, 2)["code"] == 0
    ran = len(owner.rows("select at from due"))
    eventually(lambda: len(owner.rows("select at from due")) > ran)
    mill("trigger", "pause", "flow")
    runs, online = settled_runs(owner), owner.rows(ONLINE_ROWS)
    unstarted.kill()
    assert mill.rows("select id from t") == [[1], [3]]
    assert mill.rows(ONLINE_ROWS) == online and online[0][1] == 3
    succeeded = sum(run["state"] == "succeeded" for run in runs)
    assert mill.rows("select count(*), count(distinct at) from due") == [[succeeded, succeeded]]


def test_a_read_only_folder(mill, disk):
    mill.rows("create table t as select 1 id; create external table e like t location '/e'; insert into e values (1)")
    for table, folder in (("t", "data"), ("e", "files")):
        with disk.read_only(mill.home / folder):
            place = "/e/" if table == "e" else mill.home / folder
            says(failure(mill, f"insert overwrite {table} values (2)"), "Read-only", place)
            assert mill.rows(f"select id from {table}") == [[1]]
        assert mill.rows(f"insert into {table} values (3); select id from {table} order by id") == [[1], [3]]


def test_a_read_only_home(mill, disk):
    mill.rows("create table t as select 1 id")
    with disk.read_only(mill.home):
        says(failure(mill, "insert into t values (2)"), "Read-only", mill.home)
    assert mill.rows("insert into t values (3); select id from t") == [[1], [3]]


def test_a_table_s_folder_vanishes_and_returns(mill, server):
    owner = server.owner
    owner.rows("create table t as select 1 id; create table other as select 2 id")
    folder = table_folder(mill, "t")
    folder.rename(mill.folder / "away")
    says(owner.error("select id from t")["message"], "No such file", folder)
    assert owner.rows("insert into other values (3); select id from other") == [[2], [3]]
    (mill.folder / "away").rename(folder)
    assert owner.rows("insert into t values (4); select id from t") == [[1], [4]]
    assert delta_ids(mill, "t") == [1, 4]


def test_a_mounted_folder_vanishes_and_returns(mill):
    mill.write({"lake/t/a": "1\n", "home/lakemill.toml": f'[mounts]\n"/lake" = "{mill.folder}/lake"'})
    mill.rows("create external table t (id int) location '/lake/t'")
    (mill.folder / "lake").rename(mill.folder / "away")
    says(failure(mill, "select id from t"), "is missing", "/lake")
    (mill.folder / "away").rename(mill.folder / "lake")
    assert mill.rows("select id from t") == [[1]]


def test_a_cut_s3_connection(mill, tmp_path_factory):
    with (
        s3_server(tmp_path_factory.mktemp("s3")) as s3,
        Proxy(int(s3.env["AWS_ENDPOINT_URL"].rsplit(":", 1)[1])) as proxy,
    ):
        (mill.home / "lakemill.toml").write_text(f'[mounts]\n"{s3.url}" = "{s3.url}"')
        mill.env |= s3.env | {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{proxy.port}"}
        mill.rows(
            f"create external table t (id bigint, s string) location 's3://lake/t'; insert into t {noise(10_000)}"
        )
        before = mill.rows(totals("t"))
        for left, sql in ((0, totals("t")), (100_000, totals("t")), (100_000, f"insert overwrite t {noise(12_000)}")):
            proxy.left = left
            says(failure(mill, sql), "s3://lake/t")
            proxy.left = float("inf")
            assert mill.rows(totals("t")) == before
        assert mill.rows(f"insert overwrite t {noise(7)}; select count(*) from t") == [[7]]


@pytest.mark.parametrize(
    ("start", "url", "schema"),
    [(postgres_server, "postgres://mill@{}/postgres", "public"), (mariadb_server, "mysql://mill@{}/shop", "shop")],
    ids=["postgres", "mysql"],
)
def test_a_database_connection_cut_in_a_read(mill, unstarted, start, url, schema):
    mill.env["DB_PASSWORD"] = DATABASE_PASSWORD
    target = {"kind": "target", "inputs": ["rows"], "connection": "db", "schema": schema, "table": "r", "create": True}
    with start(mill.folder) as port, Proxy(port) as proxy:
        mill.write(
            {
                "w/connections/db.yaml": f"url: {url.format(f'{LOOPBACK}:{proxy.port}')}\npassword_env: DB_PASSWORD",
                "w/flows/f.yaml": json.dumps({"nodes": {"rows": {"kind": "sql", "sql": noise(20_000)}, "out": target}}),
            }
        )
        mill("apply", "w")
        mill("flow", "f")
        owner, load = unstarted.start().owner, f"insert overwrite t select * from db.{schema}.r"
        before = owner.rows(f"create table t as {noise(5)}; {totals('t')}")
        for left, cause in ((0, "cannot connect"), (300_000, f"reading {schema}.r")):
            proxy.left = left
            says(owner.error(load)["message"], cause)
            assert owner.rows(totals("t")) == before
        proxy.left = float("inf")
        assert owner.rows(f"{load}; {totals('t')}") == owner.rows(totals(f"({noise(20_000)}) own"))


def test_a_truncated_data_file(mill):
    mill.rows(f"create table t as {noise(1000)}")
    before, (file,) = mill.rows(totals("t")), table_folder(mill, "t").glob("*.parquet")
    for kept in (0, file.stat().st_size // 2, -1):
        with replaced(file, file.read_bytes()[:kept]):
            says(failure(mill, totals("t")), file.name)
            says(failure(mill, "update t set id = id + 1"), file.name)
    assert mill.rows(totals("t")) == before


def test_a_damaged_delta_log_costs_lakemill_nothing(mill):
    mill.rows("create table t as select 1 id; insert into t values (2)")
    first, second = sorted(table_folder(mill, "t").glob("_delta_log/*.json"))
    with replaced(first, first.read_bytes()[:50]), replaced(second, flipped(second.read_bytes(), 0)):
        assert mill.rows("insert into t values (3); select id from t") == [[1], [2], [3]]
    assert delta_ids(mill, "t") == [1, 2, 3]


def test_a_delta_log_that_cannot_be_written_catches_up(mill):
    mill.rows("create table t as select 1 id")
    log = table_folder(mill, "t") / "_delta_log"
    log.rename(mill.folder / "away")
    log.touch()
    says(failure(mill, "insert into t values (2)"), "committed", log)
    log.unlink()
    (mill.folder / "away").rename(log)
    assert mill.rows("select id from t") == [[1], [2]]
    assert delta_ids(mill, "t") == [1, 2]


DAMAGE = {
    "halved": lambda data: data[: len(data) // 2],
    "header": lambda data: flipped(data, 3),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("name", "place"), [("metastore.db", "metastore"), ("online.db", "online")])
def test_a_damaged_store_is_refused(mill, name, place, damage):
    mill.rows(f"{ONLINE_TABLE}; insert into online table o select 'k', id, timestamp '2025-01-01' from range(900)")
    checkpoint(file := mill.home / name)
    with replaced(file, damaged := DAMAGE[damage](file.read_bytes())):
        says(failure(mill, ONLINE_ROWS), place)
        assert file.read_bytes() == damaged
    assert mill.rows(ONLINE_ROWS) == [[900, 404_550]]


@pytest.mark.parametrize(
    "command",
    [["sql", "-e", "insert into t values (2)"], ["serve", "--listen", "127.0.0.1:0"], ["token"]],
    ids=["sql", "serve", "token"],
)
def test_a_newer_metastore_is_refused_untouched(mill, command):
    refuse_newer(mill, "metastore.db", command)


def refuse_newer(mill, name, command):
    mill.rows(f"create table t as select 1 id; {ONLINE_TABLE}")
    mill.rows("insert into online table o values ('k', 7, timestamp '2025-01-01')")
    with closing(sqlite3.connect(mill.home / name)) as database:
        database.execute("pragma user_version = 999")
    before = contents(mill.home)
    says(mill(*command, status=1), "format version 999", "upgrade")
    assert contents(mill.home) == before


@pytest.fixture
def jump(mill):
    """Sets how many seconds the program's wall clock is ahead."""
    library = conda_program("libfaketime", "0.9.8", "faketime").parents[1] / "lib/faketime/libfaketimeMT.so.1"
    setting = mill.folder / "clock"

    def jump(seconds):
        setting.with_suffix(".new").write_text(f"{seconds:+}\n")
        setting.with_suffix(".new").rename(setting)

    jump(0)
    mill.env |= {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(setting)}
    mill.env |= {"FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1"}
    return jump


def settled_runs(client):
    """The last thousand, oldest first."""

    def settled():
        runs = client("GET", "/api/runs?limit=1000")
        return all(run["state"] not in OPEN for run in runs) and runs[::-1]

    return eventually(settled)


def due_times(client):
    return [datetime.fromisoformat(at).timestamp() for (at,) in client.rows("select at from due")]


def serve_a_trigger(mill, server):
    mill.rows("create table due (at string)")
    dates = "dates: {at: {format: 'yyyy-MM-dd HH:mm:ss'}}\n"
    apply(mill, dates + "triggers: [{every: 1s, enabled: true}]", "insert into due values ('${at}')")
    owner = server.start().owner
    eventually(lambda: due_times(owner))
    return owner


def test_a_clock_that_jumps_runs_no_time_twice_and_keeps_current_rows(mill, jump, unstarted):
    mill.rows("create table t as select 1 id; insert overwrite t values (2)")
    owner = serve_a_trigger(mill, unstarted)
    start = due_times(owner)[0]
    jump(30 * DAY)
    latest = eventually(lambda: (latest := due_times(owner)[-1]) > start + 29 * DAY and latest)
    assert len(due_times(owner)) < 200, "the missed times were run"
    jump(30 * DAY - 2)
    eventually(lambda: due_times(owner)[-1] > latest + 2)
    mill("trigger", "pause", "flow")
    runs = settled_runs(owner)
    assert {run["state"] for run in runs} == {"succeeded", "skipped"}
    assert len({run["scheduled_at"] for run in runs}) == len(runs)
    assert due_times(owner) == sorted(set(due_times(owner)))
    jump(-30 * DAY)
    assert owner.rows("insert into t values (3); select id from t") == [[2], [3]]
    assert delta_ids(mill, "t") == [2, 3]


def is_writing(mill, table):
    return len(list(table_folder(mill, table).glob("*.parquet"))) > 1


@pytest.mark.parametrize("is_served", [False, True], ids=["alone", "through a server"])
def test_sigterm_in_a_command_undoes_only_the_open_statement(mill, unstarted, is_served):
    mill.rows("create table t (id bigint)")
    if is_served:
        unstarted.start()
    process = mill.start("hive", "-e", "insert into t values (-1); insert into t select id from range(100000000000000)")
    try:
        eventually(lambda: is_writing(mill, "t"))
        process.terminate()
        process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode != 0
    if is_served:
        eventually(lambda: not unstarted.owner.jobs("interactive"))
    assert mill.rows("insert into t values (-2); select id from t") == [[-1], [-2]]

    def is_swept():
        """Any commit removes what was left, once its writer has let go of it."""
        mill.rows("create or replace view v as select 1 n")
        return len(list(table_folder(mill, "t").glob("*.parquet"))) == 2

    eventually(is_swept)


def test_sigterm_in_a_server_s_run_leaves_it_to_the_next(mill, server):
    mill.rows(f"create table t (id bigint); {ONLINE_TABLE}")
    # The task is endless for as long as the server's environment says so.
    apply(mill, "", "insert into t values (1); create table u as " + ENDLESS.replace("100000000000000", "${env:ROWS}"))
    server.kill()
    mill.env["ROWS"] = "100000000000000"
    owner = server.start().owner
    assert put(owner, 7)["code"] == 0
    run = owner("POST", "/api/workflows/flow/runs", {})["id"]
    eventually(lambda: list(table_folder(mill, "t").glob("*.parquet")))
    waiting = mill.start("lakemill", "sql", "-e", ENDLESS)
    eventually(lambda: owner.jobs("interactive"))
    server.process.terminate()
    assert server.process.wait(60) == 0
    says(server.log.read_text(), "the next server goes on")
    says(waiting.communicate(timeout=60)[1], "server")
    assert waiting.returncode == 1 and mill.rows("select id from t") == []
    mill.env["ROWS"] = "1"
    server.start()
    assert owner.ended(run)["state"] == "succeeded"
    assert owner.rows("select id from t") == [[1]] and owner.rows(ONLINE_ROWS) == [[1, 7]]


def test_a_write_does_not_make_a_vanished_table_s_folder_anew(mill):
    mill.rows("create table t as select 1 id")
    folder = table_folder(mill, "t")
    folder.rename(mill.folder / "away")
    says(failure(mill, "insert into t values (2)"), folder)
    (mill.folder / "away").rename(folder)
    assert mill.rows("select id from t") == [[1]]


def test_a_server_whose_home_has_vanished_acknowledges_nothing(mill, server):
    owner = server.owner
    owner.rows(f"create table t as select 1 id; {ONLINE_TABLE}")
    assert put(owner, 1)["code"] == 0
    shutil.rmtree(mill.home)
    assert put(owner, 2)["code"] != 0
    says(owner.error("insert into t values (2)")["message"], mill.home)


def test_flipped_bits_in_a_data_file_change_no_answer(mill):
    mill.rows(f"create table t as {noise(1000)}")
    before, (file,) = mill.rows(totals("t")), table_folder(mill, "t").glob("*.parquet")
    sound = file.read_bytes()
    for at in [
        *range(4, 64, 12),
        *random.Random(1).sample(range(len(sound)), 5),
        *range(len(sound) - 400, len(sound), 80),
    ]:
        with replaced(file, flipped(sound, at)):
            output, errors = mill.start("lakemill", "sql", "--format", "json", "-e", totals("t")).communicate()
            assert file.name in errors if errors else json.loads(output)["rows"] == before, (at, errors)
            assert "panicked" not in errors
    assert mill.rows(totals("t")) == before


@pytest.mark.parametrize("is_emptied", [False, True])
@pytest.mark.parametrize("name", ["metastore.db", "online.db"])
def test_a_lost_store_is_not_made_anew(mill, name, is_emptied):
    mill.rows(f"create table t as select 1 id; {ONLINE_TABLE}")
    mill.rows("insert into online table o values ('k', 7, timestamp '2025-01-01')")
    checkpoint(file := mill.home / name)
    file.rename(mill.folder / "away")
    if is_emptied:
        file.touch()
    says(failure(mill, ONLINE_ROWS), file)
    (mill.folder / "away").rename(file)
    assert mill.rows(ONLINE_ROWS) == [[1, 7]]


@pytest.mark.parametrize("name", ["metastore.db", "online.db"])
def test_a_damaged_write_ahead_log_does_not_undo_commits(mill, server, name):
    server.owner.rows(f"create table t (id int); {ONLINE_TABLE}")
    for value in range(5):
        server.owner.rows(f"insert into t values ({value})")
        assert put(server.owner, value)["code"] == 0
    server.process.terminate()
    server.process.wait()
    log = mill.home / f"{name}-wal"
    if log.exists() and log.stat().st_size:
        log.write_bytes(flipped(log.read_bytes(), log.stat().st_size * 3 // 4))
    assert mill.rows("select count(*) from t") == [[5]]
    assert mill.rows(ONLINE_ROWS) == [[5, 10]]


def test_a_flipped_bit_in_an_online_row_is_noticed(mill):
    value = 0x1122334455667788
    mill.rows(f"{ONLINE_TABLE}; insert into online table o values ('k', {value}, timestamp '2025-01-01')")
    checkpoint(file := mill.home / "online.db")
    with replaced(file, flipped(file.read_bytes(), file.read_bytes().rindex(value.to_bytes(8, "little")))):
        says(failure(mill, ONLINE_ROWS), "online")
    assert mill.rows(ONLINE_ROWS) == [[1, value]]


def test_a_newer_online_store_is_refused_untouched(mill):
    refuse_newer(mill, "online.db", ["sql", "-e", ONLINE_ROWS])


def test_triggers_go_on_when_a_clock_that_was_ahead_is_put_right(mill, jump, unstarted):
    owner = serve_a_trigger(mill, unstarted)
    start = due_times(owner)[0]
    jump(30 * DAY)
    eventually(lambda: due_times(owner)[-1] > start + 29 * DAY)
    jump(0)
    eventually(lambda: due_times(owner)[-1] < start + DAY, seconds=15)


def test_a_clock_that_is_briefly_ahead_expires_nothing(mill, jump, unstarted):
    owner = unstarted.start().owner
    owner.rows("create table t as select 1 id; drop table t; create table u (id int)")
    owner.rows("create table o (k string, v bigint, ts timestamp, index (key=k, ts=ts, ttl=7d))")
    owner.rows("insert into online table o values ('k', 7, current_timestamp())")
    jump(30 * DAY)
    owner.rows("insert into u values (1)")
    jump(0)
    assert owner.rows("undrop table t; select id from t") == [[1]]
    assert owner.rows(ONLINE_ROWS) == [[1, 7]]
