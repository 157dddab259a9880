"""Two worker processes over a real S3 server."""

import http.client
import json
import re
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
import trustme
from conftest import ENDLESS, ROOT, eventually
from servers import s3_server

WORKLOADS = ROOT / "bench/workloads"
HERE = "set lakemill.distribute=never;"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as started:
        yield started


class Crew:
    def __init__(self, server):
        self.server, self.mill, self.processes = server, server.mill, {}
        self.url = self.mill("token", "--worker").strip()

    def add(self):
        process = self.mill.start("lakemill", "worker", "--join", self.url, "--threads", "1", "--scratch", ".")
        line = process.stderr.readline()
        assert "joined" in line, line
        self.processes[json.loads(line)["address"]] = process

    def loads(self):
        return {own["address"]: own["load"] for own in self.server.owner("GET", "/api/workers")}

    def same(self, sql):
        """The rows, which must come from the workers and be those that the server alone gives."""
        assert self.mill.rows(f"explain {sql}")[0][0].startswith("Runs on workers: 2 joined"), self.mill.rows(
            f"explain {sql}"
        )
        there, here = (sorted(self.mill.rows(prefix + sql), key=repr) for prefix in ("", HERE))
        assert there == here
        return here

    def require_both_worked(self):
        def counts():
            text = self.server.owner.send("GET", "/metrics").text
            return [int(count) for count in re.findall(r"worker_tasks_ended_total\{.*\} (\d+)", text)]

        eventually(lambda: len(found := counts()) == 2 and all(found), seconds=10)


@pytest.fixture
def crew(mill, unstarted, s3):
    place = f"{s3.url}/{mill.folder.name}"
    settings = f'lakemill.distribute = "always"\nlakemill.reuse = false\nlakemill.tables = "{place}/tables"\n'
    (mill.home / "lakemill.toml").write_text(f'{settings}[mounts]\n"/" = "{place}/files"\n')
    mill.env |= s3.env
    own = Crew(unstarted.start("--workers", "127.0.0.1:0"))
    try:
        own.add()
        own.add()
        yield own
    finally:
        for process in own.processes.values():
            process.kill()
            assert "panicked" not in process.communicate()[1]


def test_tpch(crew, mill):
    subprocess.run(["tpchgen-cli", "parquet", "--scale-factor=0.02", f"--output-dir={mill.folder}/tpch"], check=True)
    for file in (mill.folder / "tpch").glob("*.parquet"):
        mill("import", str(file), "--table", file.stem)
    queries = sorted((WORKLOADS / "tpch").glob("*.sql"))
    assert sum(bool(crew.same(query.read_text().strip().rstrip(";"))) for query in queries) >= 21
    crew.require_both_worked()


def test_functions_formats_and_writes(crew, mill):
    mill.rows("""
        create external table lines (log string) partitioned by (dt string);
        insert into lines select concat('{"n":', id, ',"城":"c', id % 7, '"}'), concat('d', id % 3) from range(60000);
        create external table parsed (n int, city string, at string) partitioned by (dt string) stored as orc;
        insert overwrite table parsed select get_json_object(log, '$.n'), get_json_object(log, '$.城'),
            from_unixtime(int(get_json_object(log, '$.n')), 'yyyy-MM-dd HH'), dt from lines;
        create table counted partitioned by (dt) as select city, count(*) n, dt from parsed group by city, dt;
        update counted set n = -n where city = 'c1'""")
    assert mill.rows("select count(*), sum(abs(n)), sum(sign(n)) from counted") == [[21, 60000, 15]]
    crew.same("select city, max(sha1(at)), count_if(n / 7 > 5 and at rlike '0$') from parsed group by city")
    crew.same(
        "select dt, sort_array(collect_set(city))[2], percentile(n, 0.5), avg(cast(n as decimal(9, 2)))"
        " from parsed group by dt"
    )
    crew.same(
        "select n, rank() over w, sum(n) over (partition by city) from parsed where n % 999 = 0"
        " window w as (order by n)"
    )
    crew.same("select part, count(*) from parsed lateral view explode(split(at, ' ')) t as part group by part")
    crew.same(
        "select count(*) from parsed where n > (select avg(n) from parsed)"
        " and city not in (select city from counted where n < 0)"
    )
    assert "n is 59999" in mill(
        "sql", "-e", "select max(if(n = 59999, raise_error(concat('n is ', n)), 0)) from parsed", status=1
    )
    crew.require_both_worked()


def test_a_feature_backfill(crew, mill):
    mill.rows("""
        create table txn as select id, concat('c', id * id % 101) card, concat('m', id % 13) merchant,
            cast(id % 512 as double) amount, timestamp_millis(id div 2 * 90000) ts from range(40000);
        create table profile as select concat('c', id % 101) card, timestamp_millis(id * 4000000) since,
            cast(id as double) credit_limit from range(400)""")
    query = (WORKLOADS / "features.sql").read_text().split("\n", 1)[1]
    assert len(crew.same(query)) == 40000
    crew.require_both_worked()


def test_what_cannot_be_shipped_says_so(crew, mill):
    mill.write({"own/rows": "1\n2\n"})
    mill.rows(f"create external table own (n int) location 'file://{mill.folder}/own'")
    assert re.fullmatch(
        "Runs on the server: .*rows is not on shared storage", mill.rows("explain select * from own")[0][0]
    )
    assert mill.rows("select sum(n) from own") == [[3]]
    mill.write({"space/clusters/wide.yaml": "{size: small, distributed: true}"})
    mill("apply", "space")
    for rows, place in ((1000, "the server: it reads too few rows"), (10**8, "workers: 2 joined")):
        sql = f"set lakemill.distribute=auto; explain select sum(id) from range({rows})"
        assert f"Runs on {place}" in mill("sql", "--cluster", "wide", "--format", "tsv", "-e", sql)


def test_a_worker_is_killed_in_the_middle_of_a_write(crew, mill):
    rows = 1_500_000
    mill.rows("create table t (id bigint, text string)")
    writing = mill.start("lakemill", "sql", "-e", f"insert into t select id, md5(string(id)) from range({rows})")
    busy = eventually(lambda: [address for address, load in crew.loads().items() if load["running_tasks"]])
    crew.processes[busy[0]].kill()
    assert writing.poll() is None, "it ended before the kill"
    assert writing.wait(timeout=120) == 0, writing.stderr.read()
    assert mill.rows("select count(*), sum(id), max(id) from t") == [[rows, rows * (rows - 1) // 2, rows - 1]]
    assert len(crew.loads()) == 1
    assert mill("doctor") == ""


def test_cancelling_reaches_the_workers(crew, mill):
    running = mill.start("lakemill", "sql", "-e", ENDLESS)
    eventually(lambda: all(load["running_tasks"] for load in crew.loads().values()))
    crew.server.owner("DELETE", f"/api/jobs/{crew.server.owner.jobs('interactive')[0]['id']}", status=204)
    assert running.wait(timeout=60) == 1
    eventually(lambda: not any(load["running_tasks"] for load in crew.loads().values()), seconds=30)


def listening(pid):
    sockets = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_symlink()}
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    lines = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    return {int(line[1].split(":")[1], 16) for line in lines if line[3] == "0A" and f"socket:[{line[9]}]" in sockets}


def http2_answer(port, context):
    """What comes back for HTTP/2's greeting. A server that lets the client in sends its settings."""
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=10) as plain:
            channel = context.wrap_socket(plain) if context else plain
            channel.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            return channel.recv(9)
    except (ssl.SSLError, ConnectionError):
        return b""


def test_strangers_are_refused_on_every_port(crew, mill):
    web = int(crew.server.url.rsplit(":", 1)[1])
    ports = listening(crew.server.process.pid) - {web, crew.server.postgres_port}
    ports |= {port for process in crew.processes.values() for port in listening(process.pid)}
    assert len(ports) == 3
    contexts = [ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2)]
    for context in contexts:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols(["h2"])
    trustme.CA().issue_cert("lakemill").configure_cert(contexts[1])
    for port in ports:
        assert [http2_answer(port, context)[3:4] == b"\4" for context in (None, *contexts)] == [False] * 3
    assert http2_answer(web, None)[3:4] == b"\4", "the probe must tell a port that answers"
    connection = http.client.HTTPConnection("127.0.0.1", web)
    connection.request("GET", "/api/workers")
    assert connection.getresponse().status == 401
    forged = re.sub("//.{8}", "//AAAAAAAA", crew.url)
    assert "another secret" in mill("worker", "--join", forged, status=1)
    assert len(crew.loads()) == 2
