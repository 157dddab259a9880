"""The real server's scheduler: kills, crowds, events, and the kinds of task."""

import fcntl
import http.server
import json
import random
import signal
import threading
import time
from datetime import datetime

from conftest import ENDLESS, OPEN, eventually


def all_runs(client):
    runs = []
    while page := client("GET", "/api/runs?limit=1000" + (f"&before={runs[-1]['id']}" if runs else "")):
        runs += page
    return runs[::-1]


def settled_runs(client):
    eventually(lambda: time.sleep(0.5) or all(run["state"] not in OPEN for run in all_runs(client)), 600)
    return all_runs(client)


def second(run):
    return int(datetime.fromisoformat(run["scheduled_at"]).timestamp())


def apply(mill, workflow, **worksheets):
    mill.write(
        {"w/workflows/flow.yaml": workflow} | {f"w/worksheets/{name}.sql": sql for name, sql in worksheets.items()}
    )
    mill("apply", "w")


def test_fifty_kills_lose_and_double_no_row(mill, unstarted):
    mill.rows("create table m (due bigint, n bigint); create external table e like m; create table totals (due bigint)")
    rows = "select unix_timestamp('${due}'), id from range(50)"
    apply(
        mill,
        """
dates: {due: {format: "yyyy-MM-dd HH:mm:ss"}}
tasks:
  both: {worksheet: both}
  total: {worksheet: total, needs: [both]}
triggers: [{every: 1 second, missed: all, enabled: true}]
""",
        both=f"insert into m {rows}; insert into e {rows}",
        total="insert into totals values (unix_timestamp('${due}'))",
    )
    chance, server = random.Random(4), unstarted
    for _ in range(50):
        server.start()
        # Each kill comes while a run is under way.
        eventually(lambda: any(run["state"] == "running" for run in server.owner("GET", "/api/runs?limit=1000")))
        time.sleep(chance.random() * 0.08)
        server.kill()
    mill("trigger", "pause", "flow")
    server.start()
    runs = settled_runs(server.owner)

    times = list(range(second(runs[0]), second(runs[-1]) + 1))
    assert [(second(run), run["state"]) for run in runs] == [(due, "succeeded") for due in times]
    assert sum(task["attempts"] - 1 for run in runs for task in run["tasks"]) >= 10, "few kills cut a task off"
    for table in ("m", "e"):
        assert mill.rows(f"select due, count(*), count(distinct n) from {table} group by 1 order by 1") == [
            [due, 50, 50] for due in times
        ]
    assert mill.rows("select due from totals") == [[due] for due in times]


def test_500_workflows_due_in_one_second_each_run_once(mill, server):
    mill.rows("create table t (n int)")
    workflow = "parameters: {n: %d}\ntasks: {a: {worksheet: add}}\ntriggers: [{every: 10s, enabled: true}]"
    mill.write(
        {f"w/workflows/w{n}.yaml": workflow % n for n in range(500)}
        | {"w/worksheets/add.sql": "insert into t values (${n})"}
    )
    mill("apply", "w")
    eventually(lambda: server.owner("GET", "/api/runs?limit=1"))
    mill.write({f"w/workflows/w{n}.yaml": workflow.replace("true", "false") % n for n in range(500)})
    mill("apply", "w")
    runs = settled_runs(server.owner)
    assert sorted(run["workflow"] for run in runs) == sorted(f"w{n}" for n in range(500))
    assert {(second(run), run["state"]) for run in runs} == {(second(runs[0]), "succeeded")}
    assert mill.rows("select n from t order by n") == [[n] for n in range(500)]


def test_events_show_a_run_as_it_goes_and_a_repair_mends_it(mill, server):
    apply(
        mill,
        "tasks: {a: {worksheet: a}, b: {worksheet: b, needs: [a]}}",
        a="insert into t values (${dt})",
        b="select 1",
    )
    with server.owner.send("GET", "/api/events?workflow=flow", stream=True) as response:
        run = server.owner("POST", "/api/workflows/flow/runs", {"date": "2025-03-01"})["id"]
        events = (json.loads(line[5:]) for line in response.iter_lines(chunk_size=None) if line.startswith(b"data:"))
        tasks = {}
        for event in events:
            tasks |= {task["name"]: task["state"] for task in event["tasks"]}
            if event["state"] == "failed":
                break
    assert tasks == {"a": "failed", "b": "blocked"}
    mill.rows("create table t (n int)")
    mill("repair", str(run))
    failed, mended = server.owner("GET", f"/api/runs/{run}/tasks/a/attempts")
    assert (
        "unknown table" in failed["error"]
        and "insert into t values (20250301);" in mended["log"]
        and mended["rows_written"] == 1
    )


def test_a_table_s_update_fires_once_even_if_no_server_saw_it(mill, unstarted):
    mill.rows("create table t (n int); insert into t values (1); create table seen (n bigint)")
    apply(
        mill,
        "tasks: {a: {worksheet: a}}\ntriggers: [{tables: [Default.T], enabled: true}]",
        a="insert into seen select count(*) from t",
    )
    mill.rows("insert into t values (2); insert into t values (3)")
    owner = unstarted.start().owner
    eventually(lambda: mill.rows("select n from seen"))
    mill.rows("optimize t; alter table t set tblproperties ('a' = 'b'); create table u (n int)")
    mill.rows("create or replace table t as select 1 n")
    eventually(lambda: len(mill.rows("select n from seen")) > 1)
    assert mill.rows("select n from seen") == [[3], [1]] and len(all_runs(owner)) == 2


def test_data_checks_stop_what_follows_and_a_webhook_tells(mill, unstarted):
    bodies = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    mill.rows("create table t as select 1 id, 5 amount union all select 1, null union all select 2, -1")
    workflow = """
on_failure: [oncall]
tasks:
  sound:
    checks:
      - {table: t, not_null: [id, amount], unique: [id], holds: [amount > 0], min_rows: 5}
      - {no_rows: "select * from t where id > 1; -- none"}
      - {table: t, where: id = 2, unique: [id], min_rows: 1}
  publish: {worksheet: a, needs: [sound]}
"""
    mill.write({"w/workflows/flow.yaml": workflow, "w/worksheets/a.sql": "drop table t"})
    assert "no webhook `oncall`" in mill("apply", "w", status=1)
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        mill.write({"home/lakemill.toml": f'[webhooks]\noncall = "http://127.0.0.1:{hook.server_port}/secret"'})
        mill.env["NO_PROXY"] = "127.0.0.1"
        mill("apply", "w")
        assert "publish: blocked" in mill("run", "flow", status=1) and len(bodies) == 1
        assert "secret" not in str(unstarted.start().owner.rows("set"))
        mill("run", "flow", status=1)
        eventually(lambda: len(bodies) == 2)
        hook.shutdown()
    assert bodies[1]["failed_tasks"][0]["error"].splitlines()[1:] == [
        "rows of t where amount is NULL: 1",
        "rows of t where amount > 0 is not true: 2",
        "values of id that repeat in t: 1",
        "rows that t lacks of 5: 2",
        "rows from select * from t where id > 1: 1",
    ]


def test_shell_tasks_get_their_parameters_as_text_and_never_starve_their_sql(mill, server):
    script = """'hive -S -e "insert into t values ($dt)"; echo "[$note]"'"""
    mill.rows("create table t (n int)")
    mill.write({"w/clusters/one.yaml": "{size: x-small, queries: 1}"})
    apply(
        mill,
        "parameters: {note: ''}\ntasks:\n" + "".join(f"  t{n}: {{shell: {script}, cluster: one}}\n" for n in range(10)),
    )
    mill("run", "flow", "--date", "2025-03-01", "--param", 'note=$(exit 1)"; 中')
    assert mill.rows("select n, count(*) from t group by n") == [[20250301, 10]]
    assert '\n[$(exit 1)"; 中]\n' in mill("logs", "1", "t3")


def test_a_task_s_log_does_not_show_the_environment(mill):
    mill.env["SALT"] = "pepper"
    script = "set hivevar:key=${env:SALT}!; create table t as select length('${env:SALT}${key}') n, '${dt}' dt"
    apply(mill, "tasks: {a: {worksheet: s}}", s=script)
    mill("run", "flow", "--date", "2025-03-01")
    assert mill.rows("select n from t") == [[13]]
    log = mill("logs", "1", "a")
    assert "length('${env:SALT}${key}') n, '20250301' dt" in log
    assert "pepper" not in log


def test_a_shell_task_dies_with_its_server_and_then_fails(mill, server):
    lock = mill.folder / "lock"
    apply(mill, f"tasks: {{a: {{shell: 'exec 9>{lock}; flock 9; echo begun; sleep 600 & sleep 600'}}}}")

    def is_free():
        with lock.open() as file:
            try:
                return not fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False

    for run, stop, state in (
        (1, lambda: mill("cancel", "1"), "cancelled"),
        (2, lambda: server.kill() or server.start(), "failed"),
    ):
        server.owner("POST", "/api/workflows/flow/runs", {})
        eventually(lambda run=run: "\nbegun\n" in mill("logs", str(run)))
        assert not is_free()
        stop()
        assert server.owner.ended(run)["state"] == state
        eventually(is_free)
    assert "may have done part of its work" in server.owner.ended(2)["tasks"][0]["error"]


def test_a_waiting_command_line_outlasts_a_restart_and_cancels_on_ctrl_c(mill, server):
    apply(mill, "tasks: {a: {worksheet: a}}", a=f"create table t as {ENDLESS}")
    waiting = mill.start("lakemill", "run", "flow")
    eventually(lambda: server.owner.jobs("default"))
    server.process.terminate()
    assert server.process.wait(60) == 0 and "the server has stopped" in waiting.stderr.readline()
    server.start()
    eventually(lambda: server.owner("GET", "/api/runs/1")["tasks"][0]["attempts"] == 2)
    waiting.send_signal(signal.SIGINT)
    assert "run 1 cancelled" in waiting.communicate(timeout=60)[1] and waiting.returncode == 1
