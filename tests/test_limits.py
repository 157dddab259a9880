"""Past each limit comes a quick refusal from a server that stays small, and answers afterwards."""

import gzip
import http.client
import io
import json
import socket
import struct
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest
from conftest import ENDLESS, Client, Lakemill, Server, eventually
from servers import LOOPBACK

MEMORY_CAP_MB = 1500
SECONDS_CAP = 60
MANY = 20_000


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    mill = Lakemill(tmp_path_factory.mktemp("limits"))
    (mill.home / "lakemill.toml").write_text('"lakemill.memory_limit" = "256MB"')
    server = Server(mill)
    yield server
    server.kill()


@pytest.fixture
def owner(shared):
    """A client of a server that is killed if it passes a cap. RLIMIT_AS would count its threads' unused stacks."""
    if not shared.process or shared.process.poll() is not None:
        shared.start()
    ended, passed, logged = threading.Event(), [], len(shared.log.read_text())

    def watch():
        for _ in range(SECONDS_CAP * 50):
            if ended.wait(0.02) or shared.process.poll() is not None:
                return
            if int(Path(f"/proc/{shared.process.pid}/statm").read_text().split()[1]) * 4096 > MEMORY_CAP_MB << 20:
                passed.append(f"{MEMORY_CAP_MB} MB")
                break
        else:
            passed.append(f"{SECONDS_CAP} s")
        shared.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield shared.owner
    ended.set()
    watcher.join()
    assert not passed, f"the server took more than {passed[0]}"
    assert shared.owner.rows("select 1") == [[1]]
    assert "panicked" not in shared.log.read_text()[logged:]


def nested(before, inside, after, depth=MANY):
    return before * depth + inside + after * depth


def chain(link, between, count=MANY):
    """`#` stands for the link's number, and `@` for the next one's."""
    return between.join(link.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def layers(query, count):
    return f"with c0 as (select 1 a), {chain(f'c@ as ({query})', ', ', count)} select count(a) from c{count}"


REFUSED = {
    "length": ("select '" + "x" * (16 << 20) + "'", "16 MB"),
    "doubling variables": ("set hivevar:a0=xxxxxxxx;" + chain("set hivevar:a@=${a#}${a#}", ";", 40), "16 MB"),
    "brackets": ("select " + nested("(", "1", ")", 201), "200 deep"),
    "open brackets": ("select " + "(" * MANY, "200 deep"),
    "calls": ("select " + nested("abs(", "1", ")"), "200 deep"),
    "subqueries": (nested("select * from (", "select 1", ") t"), "200 deep"),
    "scalar subqueries": ("select " + nested("(select ", "1", ")"), "200 deep"),
    "and": ("select " + chain("true", " and "), "5000 operators"),
    "plus": ("select " + chain("1", " + ", 1002), "1000 of arithmetic"),
    "concatenation": ("select " + chain("'a'", " || "), "5000 operators"),
    "not": ("select " + "not " * MANY + "true", "5000 operators"),
    "minus": ("select " + "- " * MANY + "1", "1000 of arithmetic"),
    "is null": ("select 1" + " is null" * MANY, "5000 operators"),
    "fields": ("select a" + ".a" * MANY, "5000 operators"),
    "subscripts": ("select a" + "[0]" * MANY, "5000 operators"),
    "case in then": ("select " + nested("case when true then ", "1", " end"), "at most"),
    "case in when": ("select " + nested("case when ", "true", " then true end"), "at most"),
    "open cases": ("select " + "case when " * MANY, "nested"),
    "union": (chain("select 1, #", " union all ", 5002), "5000"),
    "joins": ("select 1 from " + chain("range(1) t#", ", ", 130), "128 tables"),
    "lateral views": ("select 1 from range(1) " + chain("lateral view explode(array(1)) t# as c#", " ", 130), "128"),
    "doubling queries": (layers("select a from c# union all select a from c#", 40), "20000 queries"),
    "cube": (f"select 1 from range(1) group by cube({chain('id + #', ', ', 13)})", "4096 grouping sets"),
    "type": (f"select cast(null as {nested('array<', 'int', '>', 100)})", "24"),
    "column's type": (f"create table t (a {nested('struct<a:', 'int', '>')})", "at most"),
    "columns": (f"create table t ({chain('c# int', ', ', 10_001)})", "10000 columns"),
    "views": ("create view v0 as select 1 a;" + chain("create view v@ as select a from v#", ";", 66), "64"),
    "string": ("select repeat('x', 2000000000)", "256 MB"),
    "sequence": ("select sequence(1, 2000000000)", "10000000"),
    "pattern": ("select 'a' rlike '" + nested("(", "a", ")") + "'", "regular expression"),
    "pattern's repeats": ("select 'a' rlike '((a{1000}){1000}){1000}'", "regular expression"),
}

ANSWERED = {
    "brackets": ("select " + nested("(", "7", ")", 200), 7),
    "calls": ("select " + nested("abs(", "id", ")", 50) + " from range(7, 8)", 7),
    "subqueries": (nested("select * from (", "select 7", ") t", 200), 7),
    "plus": ("select " + chain("id", " + ", 200) + " from range(1, 2)", 200),
    "or": ("select count(*) from range(9) where " + chain("id = #", " or ", 500), 9),
    "case": ("select " + nested("case when id = 1 then 0 else ", "7", " end", 150) + " from range(1)", 7),
    "in": (f"select count(*) from range(9) where id in ({chain('#', ', ')})", 9),
    "union": (f"select count(*) from ({chain('select #', ' union all ', 500)}) t", 500),
    "deep JSON": ("select get_json_object(concat(repeat('[', 1000000), repeat(']', 1000000)), '$[0]')", None),
}


@pytest.mark.parametrize("shape", REFUSED)
def test_sql_past_a_limit_is_refused(owner, shape):
    sql, limit = REFUSED[shape]
    assert limit in owner.error(sql)["message"].split("\n")[0]


@pytest.mark.parametrize("shape", ANSWERED)
def test_sql_within_the_limits_is_answered(owner, shape):
    sql, value = ANSWERED[shape]
    assert owner.rows(sql) == [[value]]


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("/api/sql", '{"sql": "select ?", "parameters": '),
        ("/api/objects", ""),
        ("/dbs/default", '{"mode": "online", "sql": "select ?", "input": {"schema": ["Int32"], "data": '),
    ],
)
def test_deep_json_is_refused(owner, path, start):
    body = start + nested("[", "", "]", 1_000_000) + "}" * start.count("{")
    response = owner.send("POST", path, data=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 400 or response.json()["code"] != 0


YAML = {
    "lists": "a: " + nested("[", "", "]"),
    "maps": nested("{a: ", "1", "}"),
    "blocks": "- " * MANY + "a",
    "aliases": "nodes: {n: {kind: sql, a0: &a0 [x, x], " + chain("a@: &a@ [*a#, *a#]", ", ", 40) + "}}",
    "merges": "parameters: {<<: [&a0 {a: b}, " + chain("&a@ {<<: [*a#, *a#]}", ", ", 40) + "]}",
    "length": "#" * (17 << 20),
}


@pytest.mark.parametrize("shape", YAML)
def test_deep_or_swelling_yaml_is_refused(owner, shape):
    for kind in ("workflow", "flow"):
        owner("PUT", f"/api/objects/{kind}/o", {"text": YAML[shape], "base_version": 0}, status=400)


def test_a_body_without_a_stated_length_is_cut_off(owner):
    body = (b" " * (1 << 20) for _ in range(33))
    owner("POST", "/api/sql", data=body, headers={"Content-Type": "application/json"}, status=413)


@pytest.mark.parametrize("path", ["/api/imports?table=t&file=a.csv", "/api/uploads?file=a.csv"])
def test_too_large_an_upload_is_refused_before_it_is_sent(owner, path):
    connection = http.client.HTTPConnection(owner.server.url.removeprefix("http://"), timeout=SECONDS_CAP)
    connection.request("POST", path, headers={"Authorization": f"Bearer {owner.token}", "Content-Length": 101 << 30})
    response = connection.getresponse()
    assert response.status == 413 and b"100 GB" in response.read()


def test_too_large_a_postgres_message_is_refused_before_it_is_sent(owner):
    with socket.create_connection((LOOPBACK, owner.server.postgres_port), timeout=SECONDS_CAP) as connection:
        connection.sendall(struct.pack("!ii", 2**31 - 1, 3 << 16))
        assert connection.recv(1) in (b"E", b"")


def workbook(rows, strings=b"<sst/>"):
    """An xlsx that declares the largest sheet. `rows` are pieces of XML that follow the header."""
    plain, packed = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(plain)
    sheet, shared = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name in set(source.namelist()) - {sheet, shared}:
            book.writestr(name, source.read(name))
        book.writestr(shared, strings)
        with book.open(sheet, "w") as xml:
            xml.write(b'<worksheet><dimension ref="A1:XFD1048576"/><sheetData>')
            xml.writelines([b'<row><c t="inlineStr"><is><t>a</t></is></c></row>', *rows, b"</sheetData></worksheet>"])
    return packed.getvalue()


def repeated_cells(rows, columns):
    """An ods of a few hundred bytes."""
    cell = f'<table:table-cell table:number-columns-repeated="{columns}" office:value-type="float" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<document><table:table table:name="s">{row}</table:table></document>')
    return packed.getvalue()


def test_a_workbook_costs_what_its_cells_do_whatever_it_declares(owner):
    rows = [b'<row><c t="s"><v>0</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>']
    body = workbook(rows, b'<sst count="99999999999" uniqueCount="99999999999"><si><t>x</t></si></sst>')
    assert owner("POST", "/api/imports?table=corners&file=a.xlsx", data=body)["rows"] == 2


FILES = {
    "beyond.xlsx": (lambda: workbook([b'<row r="99999999999"><c r="A99999999999"><v>1</v></c></row>']), "row number"),
    "vast.ods": (lambda: repeated_cells(1_000_000, 16_000), "memory_limit"),
    "long.csv.gz": (lambda: gzip.compress(b"a\n") + gzip.compress(b"x" * (1 << 20), 1) * 300, "128 MB"),
    "deep.jsonl": (lambda: '{"a": ' + nested("[", "", "]", 1_000_000) + "}", "limit"),
    "keys.jsonl": (lambda: chain('{"k#": 1}', "\n"), "10000 different keys"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused(owner, name):
    body, limit = FILES[name]
    assert limit in owner("POST", f"/api/imports?table=t&file={name}", data=body(), status=400)["error"]["message"]


@pytest.mark.parametrize(
    ("path", "body", "most"),
    [("/api/sessions", {}, 100), ("/api/uploads?file=a.csv", None, 32), ("/api/queries", {"sql": ENDLESS}, 32)],
    ids=["sessions", "uploads", "queries"],
)
def test_one_user_can_hold_only_so_much(owner, path, body, most):
    user = owner.server.user("holder", "editor")
    held = [user("POST", path, body)["id"] for _ in range(most)]
    assert str(most) in user("POST", path, body, status=429)["error"]["message"]
    for own in held:
        user("DELETE", f"{path.split('?')[0]}/{own}", status=204)
    eventually(lambda: not owner.jobs("interactive"))


def test_a_flood_of_scripts_is_refused_past_a_user_s_share(owner):
    token = owner.server.user("flooder", "viewer").token
    owner("POST", "/api/clusters/interactive/stop", status=204)
    with ThreadPoolExecutor(80) as pool:
        try:
            sent = [
                pool.submit(Client(owner.server, token).send, "POST", "/api/sql", {"sql": "select 1"})
                for _ in range(80)
            ]
            eventually(lambda: sum(own.done() for own in sent) == 16)
            assert owner.rows("select 2", cluster="default") == [[2]]
        finally:
            owner("POST", "/api/clusters/interactive/start", status=204)
    assert sorted(own.result().status_code for own in sent) == [200] * 64 + [429] * 16


def test_an_endless_result_waits_for_its_reader(owner):
    sql = "select repeat(cast(id as string), 100) from range(100000000000000)"
    with owner.send("POST", "/api/sql", {"sql": sql}, stream=True) as response:
        lines = response.iter_lines(chunk_size=None)
        assert "columns" in json.loads(next(lines))
        assert owner.rows("select count(*) from range(10000000) where id % 2 = 0") == [[5_000_000]]
    eventually(lambda: not owner.jobs("interactive"))


def test_a_page_has_at_most_100000_rows(owner):
    path = "/api/queries/" + owner("POST", "/api/queries", {"sql": "select id from range(100001)"})["id"]
    eventually(lambda: owner("GET", path)["state"] == "succeeded")
    assert "100000" in owner("GET", f"{path}/results/0?limit=100001", status=400)["error"]["message"]
    page = owner("GET", f"{path}/results/0?limit=100000")
    assert len(page["rows"]) == page["next_offset"] == 100_000


HUNGRY = {
    "scalar subqueries": "select " + nested("(select ", "1", ")", 199),
    "subqueries in IN": nested("select id from range(2) where id in (", "select 1", ")", 199),
    "intersect": chain("select #", " intersect ", 4999),
    "layers": layers("select a from c#", 20_000),
    "layers of arrays": layers("select array(a) a from c#", 3000),
    "stored arrays": f"create table deep as select {nested('array(', '1', ')', 199)} a",
    "long strings": "select sum(length(repeat('x', 200000000 + cast(id as int)))) from range(100)",
    "long arrays": "select sum(size(sequence(id, 9000000))) from range(1000)",
}


@pytest.mark.parametrize("shape", HUNGRY)
def test_costly_sql_is_answered_or_refused_within_the_caps(owner, shape):
    response = owner.send("POST", "/api/sql", {"sql": HUNGRY[shape]})
    assert response.status_code in (200, 400) and "bug in" not in response.text


SWELLING = {
    "shared.xlsx": (
        lambda: workbook(
            [b'<row><c t="s"><v>0</v></c></row>' * 100_000], b"<sst><si><t>%s</t></si></sst>" % (b"x" * 32_000)
        ),
        "memory",
    ),
    "text.xlsx": (
        lambda: workbook([b'<row><c t="inlineStr"><is><t>', *[b"x" * (1 << 20)] * 800, b"</t></is></c></row>"]),
        "memory",
    ),
    "cells.xlsx": (lambda: workbook([(b"<row>" + b"<c><v>1</v></c>" * 100 + b"</row>") * 1000] * 400), "memory"),
    "fields.csv.gz": (lambda: gzip.compress(b"x," * (1 << 19)) * 12, "10000"),
    "wide.csv": (lambda: chain("c#", ",", 200_000) + "\n" + chain("#", ",", 200_000), "10000"),
}


@pytest.mark.parametrize("name", SWELLING)
def test_a_file_that_swells_is_refused(owner, name):
    body, limit = SWELLING[name]
    assert limit in owner("POST", f"/api/imports?table=t&file={name}", data=body(), status=400)["error"]["message"]


def test_a_user_s_requests_past_the_rate_are_refused_and_others_go_on(mill, unstarted):
    (mill.home / "lakemill.toml").write_text("lakemill.requests_per_second = 2")
    other, flooder = unstarted.user("mei", "viewer"), unstarted.start().owner
    refusal = eventually(lambda: (sent := flooder.send("GET", "/api/me")).status_code == 429 and sent.text)
    assert "2 requests a second" in refusal
    assert other("GET", "/api/me")["name"] == "mei"
    eventually(lambda: flooder.send("GET", "/api/me").ok)
