"""Logins, roles and what the OpenAPI description promises."""

import json
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import requests
import trustme
from conftest import Client

PUBLIC = {"GET /healthz": 200, "GET /signin": 400, "POST /api/login": 400}
# These touch only the viewer's own account, sessions and queries.
OWN_AFFAIRS = {
    "POST /api/logout",
    "PUT /api/me/password",
    "POST /api/tokens",
    "DELETE /api/tokens/{id}",
    "POST /api/sql",
    "POST /api/statements",
    "POST /api/flows/{name}/plan",
    "POST /api/chart-sql",
    "POST /api/missing-needs",
    "POST /api/next-times",
    "POST /api/dashboards/{name}/charts/{chart}",
    "POST /api/sessions",
    "DELETE /api/sessions/{id}",
    "POST /api/queries",
    "DELETE /api/queries/{id}",
    "DELETE /api/jobs/{id}",
    "POST /dbs/{db}",
    "POST /dbs/{db}/deployments/{name}",
    "POST /refresh",
}
HIDDEN_FROM_VIEWERS = {
    "GET /api/users",
    "GET /api/runs/{id}/tasks/{task}/attempts",
    "GET /api/runs/{id}/tasks/{task}/cells",
    "GET /api/uploads/{id}",
    "GET /api/uploads/{id}/preview",
}
WORKSPACE = {
    "w/worksheets/x.sql": "select n from t",
    "w/dashboards/x.yaml": "charts: [{worksheet: x, type: number, value: sum(n)}]",
    "w/clusters/x.yaml": "size: x-small",
    "w/workflows/x.yaml": "tasks: {x: {dashboard: x}}\ntriggers: [{name: x, every: 1 week}]",
}
WRITES = [
    "insert into t values (2)",
    "with c as (select 2) insert into t select * from c",
    "from t insert overwrite table t select 2",
    "update t set n = 2",
    "delete from t",
    "merge into t using (select 1 n) s on t.n = s.n when matched then delete",
    "truncate table t",
    "create table u as select 1",
    "create temporary table u (n int)",
    "create view u as select 1",
    "create database u",
    "create function u as 'upper'",
    "alter table t rename to u",
    "drop table t",
    "drop database default cascade",
    "undrop table t",
    "optimize t",
    "vacuum t retain 0 hours",
    "msck repair table t",
    "load data inpath '/u' into table t",
    "insert overwrite directory '/u' select 1",
    "dfs -mkdir /u",
    "select * from read_file('/u.csv')",
    "select 1 into outfile '/u'",
    "load data infile '/u' into table t",
    "insert into online table t values (2)",
    "set @@execute_mode=online; delete from t",
    "set global execute_mode=online",
    "create index i on t (n)",
    "deploy d select n from t",
    "stop job 1",
    "set hivevar:s=drop table t; ${s}",
    "reset; drop table t",
]


def stored(mill):
    """All that the home holds, but for its tokens."""
    with sqlite3.connect(mill.home / "metastore.db") as metastore:
        rows = [line for line in metastore.iterdump() if "tokens" not in line]
    return rows, sorted(mill.home.glob("files/**/*")), sorted(mill.home.glob("data/**/*"))


@pytest.fixture
def filled(mill, server):
    mill.rows("create table t as select 1 n")
    mill.write(WORKSPACE)
    mill("apply", "w")
    mill("run", "x")
    return server


def test_every_route_without_a_login_and_as_a_viewer(mill, filled):
    viewer, stranger = filled.user("vera", "viewer"), Client(filled, None)
    paths, before = filled.owner("GET", "/api/openapi.json")["paths"], stored(mill)
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert len(routes) > 40 and routes >= OWN_AFFAIRS | HIDDEN_FROM_VIEWERS | set(PUBLIC)
    known = {"id": "1", "kind": "worksheet", "database": "default", "table": "t", "result": "0", "chart": "0"}
    for route in sorted(routes):
        method, path = re.sub(r"\{(\w+)\}", lambda name: known.get(name[1], "x"), route).split()

        def status(client, method=method, path=path):
            with client.send(method, path, {} if method in ("POST", "PUT") else None, stream=True) as response:
                return response.status_code

        assert status(stranger) == status(Client(filled, "lakemill_wrong")) == PUBLIC.get(route, 401), route
        is_refused = route in HIDDEN_FROM_VIEWERS or (method != "GET" and route not in OWN_AFFAIRS | set(PUBLIC))
        assert status(viewer) in ((403,) if is_refused else (200, 204, 400, 404)), route
    assert stored(mill) == before


def test_a_viewer_cannot_write_by_sql(mill, filled):
    viewer, before = filled.user("vera", "viewer"), stored(mill)
    for sql in WRITES:
        assert viewer.error(sql)["kind"] == "denied", sql
    with psycopg.connect(
        host="127.0.0.1",
        port=filled.postgres_port,
        user="owner",
        dbname="default",
        password=viewer.token,
        autocommit=True,
    ) as wire:
        for sql in (sql for sql in WRITES if "${" not in sql):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                wire.execute(sql)
        with pytest.raises(psycopg.Error):
            wire.execute("select * into pg_catalog.u from pg_catalog.pg_class")
    assert viewer.rows("explain analyze insert into t values (2); select n from t")[-1] == [1]
    assert stored(mill) == before


def test_only_administrators_reach_the_machine(mill, filled):
    mill.write({"own/secret/a": "7\n"})
    editor, own = filled.user("eddy", "editor"), mill.folder / "own"
    mill.rows(f"create external table e (n int) partitioned by (p int) location 'file://{own}/e'")
    for sql in [
        f"create external table u (n int) location 'file://{own}/secret'",
        f"create external table u (n int) location 'FILE:{own}/secret'",
        f"create database u location 'file://{own}'",
        f"alter table e set location 'file://{own}/secret'",
        "alter table e add partition (p = 1) location '../secret'",
        f"load data local inpath '{own}/secret' into table t",
        f"load data inpath 'file://{own}/secret' into table t",
        f"insert overwrite local directory '{own}/u' select 1",
        f"insert overwrite directory 'file://{own}/u' select 1",
        f"load data infile 'file://{own}/secret' into table t options (mode='append', header=false)",
        f"alter table t add offline_path 'file://{own}/secret'",
        f"create table u like parquet 'file://{own}/secret'",
        f"select 1 into outfile 'file://{own}/u'",
        f"select * from read_file('file://{own}/secret/a', '--format=csv')",
        f"dfs -cat file://{own}/secret/a",
        f"dfs -put {own}/secret/a /",
        f"dfs -get / {own}/u",
        f"source {own}/secret/a",
        f"!touch {own}/u",
    ]:
        assert "only administrators" in editor.error(sql)["message"], sql
    assert not (own / "u").exists()
    assert editor.rows("select '${env:HOME}'; set env:HOME") == [["${env:HOME}"], ["env:HOME is undefined"]]
    assert editor.rows("insert into e values (1, 2); dfs -mkdir /u; select n, current_user() from e") == [[1, "eddy"]]

    # Whoever starts the run, the editor's worksheet has the editor's rights.
    editor("PUT", "/api/objects/worksheet/y", {"text": f"!touch {own}/u", "base_version": 0})
    filled.owner("PUT", "/api/objects/workflow/y", {"text": "tasks: {y: {worksheet: y}}", "base_version": 0})
    assert "rights of eddy (editor)" in mill("run", "y", status=1) and not (own / "u").exists()
    editor("PUT", "/api/objects/workflow/z", {"text": "tasks: {z: {shell: 'true'}}", "base_version": 0}, status=403)
    editor("PUT", "/api/objects/cluster/x", {"text": "size: x-large", "base_version": 1}, status=403)


def test_the_first_link_signs_in_once_and_sessions_end(mill, server):
    link, browser = server.process.stdout.readline().split()[-1].removeprefix(server.url), Client(server, None)
    browser("POST", "/api/login", {"name": "owner", "password": ""}, status=401)
    assert "HttpOnly" in browser.send("GET", link).headers["set-cookie"]
    assert browser("GET", "/api/me") == {"name": "owner", "role": "administrator", "python": False}
    assert Client(server, None).send("GET", link).status_code == 401

    browser("PUT", "/api/me/password", {"new": "很长的 password"}, status=204)
    browser("GET", "/api/me", status=401)
    browser("POST", "/api/login", {"name": "Owner", "password": "很长的 password"})
    login, proxied = {"name": "owner", "password": "很长的 password"}, Client(server, None)
    assert "Secure" not in proxied.send("POST", "/api/login", login).headers["set-cookie"]
    proxied.http.headers["X-Forwarded-Proto"] = "https"
    assert "Secure" in proxied.send("POST", "/api/login", login).headers["set-cookie"]
    token = browser("POST", "/api/tokens", {"name": "nightly"})
    Client(server, token["secret"])("GET", "/api/me")
    kept = b"".join(path.read_bytes() for path in [server.log, *mill.home.glob("metastore.db*")])
    secrets = [token["secret"], "很长的 password", link.split("=")[1], browser.http.cookies["lakemill_session"]]
    assert b"$argon2id$" in kept and not any(secret.encode() in kept for secret in secrets)

    browser("DELETE", f"/api/tokens/{token['id']}", status=204)
    Client(server, token["secret"])("GET", "/api/me", status=401)
    cookies = browser.http.cookies.get_dict()
    browser("POST", "/api/logout", status=204)
    browser("GET", "/api/me", status=401, cookies=cookies)
    server.kill()
    server.start().owner("GET", "/api/me")
    server.kill()
    assert server.process.stdout.read() == ""


def test_other_sites_and_guessers_are_kept_out(server):
    login, browser = {"name": "mei", "password": "correct horse"}, Client(server, None)
    server.owner("PUT", "/api/users/mei", {"role": "editor", "password": login["password"]})
    browser("POST", "/api/login", login)
    for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        browser("POST", "/api/sql", {"sql": "create table u (n int)"}, status=403, headers=headers)
        browser("POST", "/api/login", login, status=403, headers=headers)
    browser("POST", "/api/sessions", {}, headers={"Origin": server.url})

    statuses = [browser.send("POST", "/api/login", login | {"password": f"guess {n}"}).status_code for n in range(12)]
    assert statuses == [401] * 10 + [429] * 2
    with pytest.raises(psycopg.OperationalError, match="too many wrong passwords"):
        psycopg.connect(host="127.0.0.1", port=server.postgres_port, user="mei", password=login["password"])
    server.owner("PUT", "/api/users/mei", {"role": "viewer"})
    assert browser.error("create table u (n int)")["kind"] == "denied"


def test_tls_on_both_listeners(mill, unstarted):
    authority, files = trustme.CA(), {name: str(mill.folder / name) for name in ("ca", "cert", "key")}
    certificate = authority.issue_cert("127.0.0.1")
    for name, pem in zip(
        files, (authority.cert_pem, certificate.cert_chain_pems[0], certificate.private_key_pem), strict=True
    ):
        pem.write_to_path(files[name])
    assert "unencrypted" in mill("serve", "--listen", "0.0.0.0:0", status=1)
    server = unstarted.start("--tls-cert", files["cert"], "--tls-key", files["key"])
    assert server.url.startswith("https://") and server.owner("GET", "/api/me", verify=files["ca"])["name"] == "owner"
    with pytest.raises(requests.exceptions.SSLError):
        server.owner("GET", "/api/me")
    address = {"host": "127.0.0.1", "port": server.postgres_port, "dbname": "default", "password": server.owner.token}
    with psycopg.connect(**address, sslmode="verify-full", sslrootcert=files["ca"]) as wire:
        assert wire.execute("select 1").fetchall() == [(1,)]
    with pytest.raises(psycopg.OperationalError, match="only TLS"):
        psycopg.connect(**address, sslmode="disable")


def test_input_past_the_limits_is_refused(server):
    owner = server.owner
    assert "nested" in owner.error("select " + "(" * 5000 + "1" + ")" * 5000)["message"]
    assert "16 MB" in owner.error("select '" + "x" * (17 << 20) + "'")["message"]
    owner("POST", "/api/sql", {"sql": " " * (33 << 20)}, status=413)
    owner("POST", "/api/login", {"name": "x" * 10_000, "password": ""}, status=413)
    owner("POST", "/api/sql", data="[" * 100_000, headers={"Content-Type": "application/json"}, status=400)
    for text in (
        "tasks: " + "[" * 100_000,
        "a: &a [x, x]\n"
        + "".join(f"{'a' * (n + 1)}: &{'a' * (n + 1)} [*{'a' * n}, *{'a' * n}]\n" for n in range(1, 40)),
    ):
        owner("PUT", "/api/objects/workflow/w", {"text": text, "base_version": 0}, status=400)
    assert owner.rows("select 1") == [[1]]


# Generated SQL must not run as an administrator, for whom `!…` starts a program. Tokens are tried with a cookie,
# since the fuzzer finds and revokes them. The stream of events never ends.
@pytest.mark.parametrize(
    ("login", "routes"),
    [
        ("editor", "--exclude-path-regex=^/api/(events|users|tokens)"),
        ("owner", "--include-path-regex=^/api/(users|clusters|jobs)"),
        ("cookie", "--include-path-regex=^/api/tokens"),
    ],
)
def test_schemathesis_finds_no_server_error(mill, filled, login, routes):
    client = {"editor": filled.user("eddy", "editor"), "owner": filled.owner, "cookie": Client(filled, None)}[login]
    header = f"Authorization: Bearer {client.token}"
    if login == "cookie":
        client.send("GET", filled.process.stdout.readline().split()[-1].removeprefix(filled.url))
        header = f"Cookie: lakemill_session={client.http.cookies['lakemill_session']}"
    description = mill.folder / "openapi.json"
    description.write_text(json.dumps(client("GET", "/api/openapi.json")))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--url", filled.url, "--header", header, "--checks", checks, routes]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        description,
        *options,
        "--seed=4",
        "--max-examples=25",
    ]
    ran = subprocess.run(
        command, cwd=mill.folder, env=mill.env | {"NO_PROXY": "127.0.0.1"}, capture_output=True, text=True, timeout=900
    )
    assert ran.returncode == 0, ran.stdout[-6000:]
    client("GET", "/api/me")
    assert '"level":"ERROR"' not in filled.log.read_text()
