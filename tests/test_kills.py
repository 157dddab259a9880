"""SIGKILL at seeded random moments. Every row carries the generation that wrote it."""

import json
import random
import time

from deltalake import DeltaTable

ROWS = 30_000
KILLS = 25


def kill_at_random_moments(mill, command, check):
    """`command` is a function of the generation. The moments cover a whole run, as timed on this machine."""
    chance, started = random.Random(7), time.monotonic()
    mill.call(*command(1))
    duration, killed = time.monotonic() - started, 0
    for generation in range(2, 2 + KILLS):
        process = mill.start(*command(generation))
        # Commits come late, so the later moments get more of the kills.
        time.sleep(duration * 1.1 * chance.random() ** 0.5)
        process.kill()
        process.communicate()
        killed += process.returncode != 0
        check()
    assert killed, "no process was still running when it was killed"
    mill.call(*command(99))


def test_a_killed_run_leaves_each_task_wholly_old_or_wholly_new(mill):
    rows = f"select id, ${{g}} g, id % 3 p from range({ROWS})"
    mill.write(
        {
            "w/worksheets/first.sql": f"drop table if exists a; create table a as {rows};"
            f"create or replace materialized view b as {rows}; insert overwrite table e {rows}",
            "w/worksheets/second.sql": "insert overwrite table c select * from a; insert into log values (${g})",
            "w/workflows/flow.yaml": "parameters: {g: '0'}\n"
            "tasks: {first: {worksheet: first}, second: {worksheet: second, needs: [first]}}",
        }
    )
    columns = "(id bigint, g int) partitioned by (p int)"
    mill.rows(f"create external table e {columns} location '/e'; create table c {columns}; create table log (g int)")
    mill("apply", "w")

    def generations():
        sql = " union all ".join(f"select '{name}', count(*), min(g), max(g) from {name}" for name in "abec")
        found = {name: rest for name, *rest in mill.rows(sql)}
        assert all(count == ROWS and least == most for count, least, most in found.values()), found
        assert found["a"] == found["b"] == found["e"], "one task's tables are of different runs"
        logged = [g for (g,) in mill.rows("select g from log")]
        assert logged[-1] == found["c"][1] and len(logged) == len(set(logged))
        runs = json.loads(mill("runs", "--limit", "99", "--format", "json"))["runs"]
        assert all(run["state"] in ("succeeded", "interrupted") for run in runs)
        assert [int(run["parameters"]["g"]) for run in runs if run["tasks"][1]["state"] == "succeeded"] == logged[::-1]
        return found["a"][1], found["c"][1]

    kill_at_random_moments(mill, lambda g: ["lakemill", "run", "flow", "--param", f"g={g}"], generations)
    assert generations() == (99, 99)
    assert (
        DeltaTable(mill.home / "warehouse/default/c").to_pyarrow_table(engine="datafusion")["g"].to_pylist()
        == [99] * ROWS
    )
    assert not list((mill.home / "scratch").iterdir())


def test_a_killed_self_overwrite_leaves_the_old_rows_or_the_new(mill):
    mill.rows(
        "create external table t (id bigint, g int) partitioned by (p int) location '/t';"
        f"insert into t select id, 0, id % 20 from range({ROWS})"
    )

    def generation():
        [[count, ids, least, most]] = mill.rows("select count(*), count(distinct id), min(g), max(g) from t")
        assert (count, ids, least) == (ROWS, ROWS, most)
        return least

    kill_at_random_moments(mill, lambda g: ["hive", "-e", f"insert overwrite t select id, {g}, p from t"], generation)
    assert generation() == 99
    files = [path for path in (mill.home / "files/t").rglob("*") if path.is_file()]
    assert sum(len(path.read_text().splitlines()) for path in files) == ROWS, "a hidden file was left behind"


def test_processes_that_write_at_once_lose_nothing(mill):
    mill.rows("create table counter as select 0 n; create table log (n int); create external table e like counter")
    mill.rows("insert into e values (0)")
    script = "update counter set n = n + 1; insert into log values (1); insert overwrite e select n + 1 from e;" * 5
    for process in [mill.start("hive", "-S", "-e", script) for _ in range(4)]:
        assert process.communicate(timeout=120)[1] == ""
    assert mill.rows("select counter.n, e.n, (select sum(n) from log) from counter, e") == [[20, 20, 20]]
