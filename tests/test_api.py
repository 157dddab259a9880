"""SQL, imports, objects and clusters over HTTP, and the command line beside a server."""

import gzip
import json
import signal
from pathlib import Path

from conftest import ENDLESS, Lakemill, Server, eventually


def test_results_are_streamed_statement_by_statement(server):
    sql = "create table 表 as select 9007199254740993 大, 0.10 d, array('a') a; select * from 表;\nselect nope from 表"
    lines = [json.loads(line) for line in server.owner.send("POST", "/api/sql", {"sql": sql}).content.splitlines()]
    assert [next(iter(line)) for line in lines] == ["done", "columns", "rows", "done", "error"]
    assert lines[2]["rows"] == [[9007199254740993, "0.10", ["a"]]]
    assert (lines[4]["error"]["line"], lines[4]["error"]["column"]) == (2, 8)
    assert server.owner("POST", "/api/sql", {"sql": "selct 1"}, status=400)["error"]["kind"] == "invalid"
    assert server.owner("GET", "/api/databases/default/tables/表")["columns"][0] == {"name": "大", "type": "bigint"}


def test_a_closed_connection_cancels_and_frees_the_place(server):
    for sql in ("select id from range(100000000000000)", f"select 1; {ENDLESS}"):
        with server.owner.send("POST", "/api/sql", {"sql": sql}, stream=True) as response:
            lines = response.iter_lines(chunk_size=None)
            assert b"columns" in next(lines) and len(server.owner.jobs("interactive")) == 1
        eventually(lambda: not server.owner.jobs("interactive"))


def test_results_are_paged(server):
    owner, other = server.owner, server.user("vera", "viewer")
    path = "/api/queries/" + owner("POST", "/api/queries", {"sql": "set a=b; select id from range(30000)"})["id"]
    query = eventually(lambda: (now := owner("GET", path))["state"] == "succeeded" and now)
    assert [result["rows"] for result in query["results"]] == [0, 30000]
    rows, offset = [], 0
    while offset is not None:
        page = owner("GET", f"{path}/results/1?offset={offset}&limit=7001")
        rows, offset = rows + page["rows"], page["next_offset"]
    assert rows == [[n] for n in range(30000)]
    assert owner("GET", f"{path}/results/1?offset=99999")["rows"] == []
    other("GET", path, status=404)


def test_a_session_keeps_its_state_and_is_its_user_s_own(mill, server):
    owner = server.owner
    session = owner("POST", "/api/sessions", {})["id"]
    owner.rows(
        "create database d; use d; create temporary table t as select ${n} n", session=session, variables={"n": "4"}
    )
    assert owner.rows("select n from t", session=session) == [[4]]
    assert "unknown table" in owner.error("select n from t", database="d")["message"]
    assert server.user("eddy", "editor").error("select 1", session=session)["kind"] == "unknown"
    owner("DELETE", f"/api/sessions/{session}", status=204)
    eventually(lambda: not list(mill.home.glob("data/*")))


def test_an_upload_is_imported_with_its_options(mill, server):
    body, path = gzip.compress("编号;金额\n00420;1,5\n7;无\n".encode("gbk")), "/api/imports?table=t&file=销售.csv.gz"
    assert (
        "销售.csv.gz" in (message := server.owner("POST", path, data=body, status=400)["error"]["message"])
        and "scratch" not in message
    )
    assert "encodng" in server.owner("POST", path + "&encodng=gbk", data=body, status=400)["error"]["message"]
    assert server.owner("POST", path + "&encoding=gbk&null=无&null=NA&decimal_mark=,", data=body)["rows"] == 2
    assert mill.rows("select * from t") == [["00420", "1.5"], ["7", None]]
    server.owner("POST", "/api/imports?table=u&file=../a.csv", data=body, status=400)


def test_a_stale_edit_is_refused_and_a_used_object_is_kept(mill, server):
    owner, path = server.owner, "/api/objects/worksheet/日报"
    assert [owner("PUT", path, {"text": f"select {n}", "base_version": n}) for n in (0, 1)] == [1, 2]
    owner("PUT", path, {"text": "stale", "base_version": 1}, status=409)
    assert [version["text"] for version in owner("GET", f"{path}/versions")] == ["select 0", "select 1"]
    flow = {"kind": "workflow", "name": "w", "text": "tasks: {a: {worksheet: 日报, cluster: c}}"}
    owner("POST", "/api/objects", [flow, {"kind": "cluster", "name": "c", "text": "size: small"}])
    assert "used by workflows/w.yaml" in mill("remove", "cluster", "c", status=1)
    owner("POST", "/api/objects", [flow | {"name": "../w"}], status=400)
    owner("DELETE", "/api/objects/workflow/w", status=204)
    mill("remove", "cluster", "c")


def test_a_cluster_bounds_threads_memory_and_queries(mill, server):
    mill.write({"w/clusters/one.yaml": "{size: x-small, threads: 1, queries: 2, memory: 40MB}"})
    mill("apply", "w")
    owner = server.owner
    queries = [owner("POST", "/api/queries", {"sql": ENDLESS, "cluster": "one"})["id"] for _ in range(4)]
    jobs = eventually(lambda: len(jobs := owner.jobs("one")) == 4 and jobs)
    assert [bool(job["started_at"]) for job in jobs] == [True, True, False, False]
    assert mill("cluster", "list").count("waiting") == 2

    def threads():
        found = (path.read_text() for path in Path(f"/proc/{server.process.pid}/task").glob("*/stat"))
        return [fields for stat in found if "(on one)" in stat and (fields := stat.rsplit(")")[1].split())]

    # One thread works, and at a lower priority than those that answer requests.
    assert [fields[16] for fields in eventually(threads) if fields[0] == "R"] == ["19"]
    assert owner.rows("select 1") == [[1]]

    owner("DELETE", f"/api/jobs/{jobs[0]['id']}", status=204)
    eventually(lambda: [bool(job["started_at"]) for job in owner.jobs("one")] == [True, True, False])
    mill("cluster", "stop", "one")
    for query in queries:
        owner("DELETE", f"/api/queries/{query}", status=204)
    eventually(lambda: not owner.jobs("one"))
    held = mill.start("lakemill", "sql", "--cluster", "one", "--format", "tsv", "-e", "select 5 n")
    assert eventually(lambda: owner.jobs("one"))[0]["started_at"] is None
    owner("POST", "/api/clusters/one/start", status=204)
    assert held.communicate(timeout=60)[0] == "n\n5\n"

    hog = "set lakemill.memory_limit=8GB; select size(collect_list(id)) from range(10000000)"
    assert "more memory than its cluster" in owner.error(hog, cluster="one")["message"]
    assert owner.rows(hog) == [[10000000]]


def test_the_command_line_works_through_the_server_as_it_does_alone(mill, server):
    mill.write({"a.txt": "1\n", "b.csv": "n\n2\n", "more.sql": "select sum(n), '${env:WHO}', from_unixtime(0) from t;"})
    mill.env |= {"WHO": "梅", "TZ": "Asia/Shanghai"}
    mill.rows("create table t (n int); load data local inpath 'a.txt' into table t")
    mill("import", "b.csv", "--table", "t", "--mode", "append")
    script = "set hive.cli.print.header=true; source more.sql; dfs -put -f a.txt /; dfs -cat /a.txt; !cat b.csv; "
    script += "select * from t; desc t; select x"
    through = mill.call("hive", "-S", "-e", script, status=1)
    assert "3\t梅\t1970-01-01 08:00:00\n1\nn\n2\nt.n\n" in through[0]

    for stop, message in ((signal.SIGINT, "cancelled"), (signal.SIGKILL, "")):
        process = mill.start("hive", "-e", ENDLESS)
        assert eventually(lambda: server.owner.jobs("interactive"))[0]["label"] == ENDLESS
        process.send_signal(stop)
        assert message in process.communicate(timeout=60)[1]
        eventually(lambda: not server.owner.jobs("interactive"))
    assert "already running" in mill("serve", "--listen", "127.0.0.1:0", status=1)
    server.kill()
    assert mill.call("hive", "-S", "-e", script, status=1) == through


def test_a_home_with_a_long_path_is_served_too(tmp_path):
    (tmp_path / ("深" * 50)).mkdir()
    mill = Lakemill(tmp_path / ("深" * 50))
    server = Server(mill).start()
    try:
        assert "interactive" in mill("cluster", "list")
    finally:
        server.kill()


def test_metrics_and_logs(mill, server):
    mill.write({"w/worksheets/a.sql": "select 1", 'w/workflows/a"b.yaml': "tasks: {a: {worksheet: a}}"})
    mill("apply", "w")
    mill("run", 'a"b')
    server.owner("GET", "/api/runs/9", status=404)
    metrics = eventually(lambda: "runs_ended_total" in (text := server.owner.send("GET", "/metrics").text) and text)
    assert 'lakemill_runs_ended_total{workflow="a\\"b",state="succeeded"} 1\n' in metrics
    assert 'lakemill_http_requests_total{route="/api/runs/{id}",status="404"} 1\n' in metrics
    logged = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert any({"path": "/api/runs/9", "status": 404, "user": "owner"}.items() <= line.items() for line in logged)
