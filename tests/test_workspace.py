"""Workspace objects, runs and dashboards."""

import json
import subprocess

import pytest
from conftest import ROOT, eventually

WORKSPACE = {
    "w/worksheets/load.sql": "create table if not exists t (day string, n int); insert into t values ('${dt}', ${n})",
    "w/worksheets/check.sql": "insert into t values ('never', 0); select assert_true(max(n) < 5, 'too big') from t",
    "w/worksheets/全部.sql": "-- 注释\nuse default;\nselect * from t order by n -- the end",
    "w/dashboards/d.yaml": "charts:\n- {worksheet: 全部, type: bar, axis: day, value: sum(n)}\n"
    "- {worksheet: 全部, type: number, value: 'max(if(n = 4, raise_error(\"four\"), n))'}\n",
    "w/clusters/c.yaml": "size: x-small\n",
    "w/workflows/flow.yaml": """
parameters: {n: 1}
tasks:
  load: {worksheet: load, cluster: c}
  charts: {dashboard: d, needs: [load]}
triggers:
  - {cron: "0 2 29 2 *", timezone: Asia/Shanghai}
""",
    "w/workflows/checked.yaml": """
parameters: {n: 9}
tasks:
  load: {worksheet: load}
  check: {worksheet: check, needs: [load], retries: 1}
  charts: {dashboard: d, needs: [check]}
""",
}


def charts(mill):
    return [
        (chart["rows"], chart["error"]) for chart in json.loads(mill("dashboard", "d", "--format", "json"))["charts"]
    ]


def test_objects_are_versioned_and_export_as_written(mill):
    mill.write(WORKSPACE)
    mill("apply", "w")
    mill.write({"w/clusters/c.yaml": "size: large # 大\n"})
    assert mill.call("lakemill", "apply", "w")[1] == "cluster c: version 2\n1 saved, 6 unchanged\n"
    mill("export", "out")
    subprocess.run(["diff", "-r", "w", "out"], cwd=mill.folder, check=True)


@pytest.mark.parametrize(
    ("workflow", "message"),
    [
        ("tasks: {a: {worksheet: load, needs: [b]}, b: {worksheet: load, needs: [a]}}", "cycle: a needs b needs a"),
        ("tasks: {a: {worksheet: laod}}", "task `a`: unknown worksheet `laod`; did you mean `load`?"),
        ("tasks: {a: {worksheet: load, needs: [z]}}", "needs the unknown task `z`"),
        ("tasks: {a: {worksheet: load, cluster: big}}", "unknown cluster `big`"),
        ("tasks: {a: {worksheet: load, need: []}}", "unknown field `need`"),
        ("tasks: {a: {worksheet: load}}\ntriggers: [{cron: '0 0 30 2 *', timezone: UTC}]", "never comes"),
        ("tasks: {a: {worksheet: load}}\ntriggers: [{cron: '* * * * *', timezone: Asia/Shanghi}]", "Asia/Shanghai"),
    ],
)
def test_an_invalid_workspace_is_refused_whole(mill, workflow, message):
    mill.write(WORKSPACE | {"w/workflows/bad.yaml": workflow})
    error = mill("apply", "w", status=1)
    assert "workflows/bad.yaml" in error and message in error
    assert "unknown workflow" in mill("run", "flow", status=1)


def test_a_failing_chart_keeps_its_rows_and_leaves_the_others_working(mill):
    mill.write(WORKSPACE)
    mill("apply", "w")
    mill("run", "flow", "--date", "2024-02-29")
    assert charts(mill) == [([["20240229", 1]], None), ([[1]], None)]
    mill("run", "flow", "--date", "2024-02-29", "--param", "n=4", status=1)
    [working, (old_rows, error)] = charts(mill)
    assert working == ([["20240229", 5]], None) and old_rows == [[1]] and "four" in error


def test_a_failed_task_is_rolled_back_and_skips_what_needs_it(mill):
    mill.write(WORKSPACE)
    mill("apply", "w")
    run = json.loads(mill.call("lakemill", "run", "checked", "--format", "json", status=1)[0])
    assert [(task["state"], task["attempts"]) for task in run["tasks"]] == [
        ("succeeded", 1),
        ("failed", 2),
        ("blocked", 0),
    ]
    assert "too big\n  at worksheet check, line 1" in run["tasks"][1]["error"]
    assert mill.rows("select n from t") == [[9]]


def test_independent_tasks_run_at_once_and_a_timeout_ends_one(mill):
    endless = "create table never as select max(id % 9) from range(100000000000000)"
    mill.write(
        {
            "w/worksheets/endless.sql": endless,
            "w/worksheets/quick.sql": "create table quick as select 1",
            "w/workflows/flow.yaml": "tasks: {a: {worksheet: endless, timeout_seconds: 5}, b: {worksheet: quick}}",
        }
    )
    mill("apply", "w")
    progress = [line for line in mill("run", "flow", status=1).splitlines() if not line.startswith(" ")]
    assert progress[:2] == ["b: succeeded", "a: failed: the task took longer than its timeout of 5 seconds"]
    assert mill.rows("show tables") == [["quick"]]


def test_the_demo_runs_and_is_the_example(mill, unstarted):
    unstarted.start(command="demo")
    assert eventually(lambda: unstarted.owner("GET", "/api/runs/1")["ended_at"])
    assert unstarted.owner("GET", "/api/runs/1")["state"] == "succeeded"
    mill("export", "out")
    subprocess.run(["diff", "-r", ROOT / "examples/demo", "out"], cwd=mill.folder, check=True)
