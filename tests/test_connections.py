"""Real PostgreSQL, MariaDB and SQLite: types, pushed filters, writes and passwords."""

import json
import socket
import sqlite3
import subprocess
import threading
from contextlib import suppress

import psycopg
import pytest
import trustme
from servers import DATABASE_PASSWORD, LOOPBACK, mariadb_server, mariadb_sql, postgres_server

TEXT = "中文😀 'q' \"d\" \\ \n\t,"
SOURCE = """select * from values
    (1, true, 9223372036854775807, cast('-12345678901234567890.123456789' as decimal(29, 9)), 0.1D + 0.2D,
     date '1969-12-31', timestamp '2025-03-01 08:00:00.000001', '中文😀 \\'q\\' "d" \\\\ \\n\\t,', unhex('00ff5c')),
    (2, false, -1, 0.05, -1e300, date '2999-01-01', timestamp '1960-01-01 00:00:00', '', unhex('')),
    (3, null, null, null, null, null, null, null, null)
    v (id, flag, big, exact, inexact, day, moment, `文 本`, bytes)"""


class Database:
    def __init__(self, url, schema, execute):
        self.url, self.schema, self.execute = url, schema, execute


@pytest.fixture(scope="module", params=["postgres", "mysql", "sqlite"])
def database(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "postgres":
        with (
            postgres_server(folder) as port,
            psycopg.connect(host=LOOPBACK, port=port, user="mill", dbname="postgres", autocommit=True) as own,
        ):
            yield Database(f"postgres://mill@{LOOPBACK}:{port}/postgres", "public", own.execute)
    elif request.param == "mysql":
        with mariadb_server(folder) as port:
            yield Database(f"mysql://mill@{LOOPBACK}:{port}/shop", "shop", lambda sql: mariadb_sql(port, sql))
    else:
        yield Database(f"sqlite://{folder}/own.db", "main", sqlite3.connect(folder / "own.db").executescript)


def connect(mill, url):
    mill.env |= {"DB_PASSWORD": DATABASE_PASSWORD, "TZ": "Asia/Shanghai"}
    mill.write({"w/connections/db.yaml": f"url: {url}\npassword_env: DB_PASSWORD"})
    mill("apply", "w")


def write(mill, database, sql, table, status=0, **settings):
    target = {
        "kind": "target",
        "inputs": ["rows"],
        "connection": "db",
        "schema": database.schema,
        "table": table,
        "create": True,
    }
    mill.write(
        {"w/flows/f.yaml": json.dumps({"nodes": {"rows": {"kind": "sql", "sql": sql}, "out": target | settings}})}
    )
    mill("apply", "w")
    return mill("flow", "f", status=status)


def test_types_make_the_round_trip_and_pushed_filters_change_nothing(mill, database):
    connect(mill, database.url)
    write(mill, database, SOURCE, "往 返")
    remote, columns = (
        f"db.{database.schema}.`往 返`",
        "id, cast(flag as int), big, exact, inexact, day, moment, `文 本`, bytes",
    )
    rows = mill.rows(f"select {columns} from {remote} order by id")
    assert rows == mill.rows(f"select {columns} from ({SOURCE}) own order by id") and rows[0][7] == TEXT
    tests = [
        "id > 1",
        "big in (-1, 4) or day is null",
        "exact <= 0.05",
        "day < '2000-01-01'",
        "`文 本` = ''",
        "`文 本` > 'a'",
    ]
    tests += [
        "`文 本` = ' '",
        "moment >= '2025-03-01 08:00:00.000001'",
        "moment < '1960-01-01 00:00:01'",
        "not (id = 2)",
    ]
    ids = [
        " union all ".join(f"select {at}, id from {rows} where {test}" for at, test in enumerate(tests))
        for rows in (remote, f"({SOURCE}) own")
    ]
    assert sorted(mill.rows(ids[0])) == sorted(mill.rows(ids[1]))
    assert ">= 1" in str(mill.rows(f"explain select big from {remote} where id > 1")[-1])
    assert mill.rows(f"select count(*) from {remote}") == [[3]]


def test_a_databases_own_types_arrive_intact(mill, database):
    declared, values, expected = {
        "public": (
            "a numeric, b timestamp, c timestamptz, d uuid, e int[], f real, g char(4)",
            "10000.00001, '2025-03-01 08:00', '2025-03-01 08:00+00', "
            "'00000000-0000-0000-0000-000000000001', '{1}', 0.1, 'x'",
            [
                "10000.000010000000000000",
                "2025-03-01 08:00:00",
                "2025-03-01 16:00:00",
                "00000000-0000-0000-0000-000000000001",
                "{1}",
                0.1,
                "x",
            ],
        ),
        "shop": (
            "a bigint unsigned, b int unsigned, c datetime, d timestamp, e date, f time, "
            "g varchar(9) character set gbk, h float",
            "18446744073709551615, 4294967295, '2025-03-01 08:00', from_unixtime(1740816000), "
            "'0000-00-00', '-100:01:02', '汉字', 1.2345678",
            [
                "18446744073709551615",
                4294967295,
                "2025-03-01 08:00:00",
                "2025-03-01 16:00:00",
                None,
                "-100:01:02",
                "汉字",
                1.2345678,
            ],
        ),
        "main": (
            "a decimal(9, 2), b datetime, c",
            "1.5, '2025-03-01 08:00:00', 7",
            ["1.50", "2025-03-01 08:00:00", "7"],
        ),
    }[database.schema]
    database.execute(f"create table own ({declared}); insert into own values ({values})")
    connect(mill, database.url)
    assert mill.rows(f"select * from db.{database.schema}.own") == [expected]
    assert "did you mean" in mill("sql", "-e", f"select * from db.{database.schema}.owm", status=1)


def test_append_upsert_and_overwrite_are_all_or_nothing(mill, database):
    connect(mill, database.url)
    remote = f"db.{database.schema}.modes"
    write(mill, database, "select concat('k', id) k, id n from range(20000)", "modes", mode="upsert", keys=["k"])
    write(mill, database, "select concat('k', id) k, 0L n from range(10000, 30000)", "modes", mode="upsert", keys=["k"])
    write(mill, database, "select 'other' k, 5L n", "modes", mode="append")
    write(mill, database, f"select k, n + 1 n from {remote}", "modes")
    totals = [[30001, 10000 * 9999 // 2 + 5 + 30001]]
    assert mill.rows(f"select count(*), sum(n) from {remote}") == totals
    assert "same in two" in write(
        mill, database, "select 'k1' k, id n from range(2)", "modes", status=1, mode="upsert", keys=["k"]
    )
    failing = "select concat('k', id) k, if(id < 25000, id, raise_error('late')) n from range(30000)"
    assert "late" in write(mill, database, failing, "modes", status=1)
    assert mill.rows(f"select count(*), sum(n) from {remote}") == totals


def test_a_connection_cut_in_a_write_leaves_the_target_as_it_was(mill, database):
    connect(mill, database.url)
    write(mill, database, "select 7L n", "cut")
    rows = "select id n from range(300000)"
    if database.schema == "main":
        # A file has no connection but the process.
        mill.write(
            {
                "w/flows/f.yaml": (mill.folder / "w/flows/f.yaml")
                .read_text()
                .replace("select 7L n", rows.replace("300000", "9" * 12))
            }
        )
        mill("apply", "w")
        process = mill.start("lakemill", "flow", "f")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(3)
        process.kill()
        process.communicate()
    else:
        port = int(database.url.rsplit(":")[-1].split("/")[0])
        with socket.create_server((LOOPBACK, 0)) as proxy:
            threading.Thread(target=relay, args=(proxy, port), daemon=True).start()
            connect(mill, database.url.replace(f":{port}/", f":{proxy.getsockname()[1]}/"))
            assert "node `out`" in write(mill, database, rows, "cut", status=1)
        connect(mill, database.url)
    assert mill.rows(f"select n from db.{database.schema}.cut") == [[7]]


def relay(proxy, port):
    """Passes one connection on, and cuts it after a megabyte."""
    client, server = proxy.accept()[0], socket.create_connection((LOOPBACK, port))

    def copy(source, sink, left):
        with suppress(OSError):
            while left > 0 and (data := source.recv(65536)):
                sink.sendall(data)
                left -= len(data)
            for own in (source, sink):
                own.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=copy, args=(server, client, 1 << 40), daemon=True).start()
    with client, server:
        copy(client, server, 1 << 20)


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_tls_trusts_only_known_authorities(mill, scheme):
    authority, pem, root = trustme.CA(), mill.folder / "server.pem", mill.folder / "root.pem"
    authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(root)
    pem.chmod(0o600)
    if scheme == "postgres":
        server, name = postgres_server(mill.folder, "ssl=on", f"ssl_cert_file={pem}", f"ssl_key_file={pem}"), "postgres"
    else:
        server, name = mariadb_server(mill.folder, f"ssl-cert={pem}", f"ssl-key={pem}"), "shop"
    with server as port:
        connect(mill, f"{scheme}://mill@{LOOPBACK}:{port}/{name}?sslmode=verify-full")
        assert "certificate" in mill("sql", "-e", "select * from db.s.t", status=1)
        mill.env["SSL_CERT_FILE"] = str(root)
        assert "there is no table" in mill("sql", "-e", "select * from db.s.t", status=1)


def test_a_password_is_never_stored_bare_shown_or_exported(mill, server):
    connect(mill, f"postgres://mill@{LOOPBACK}:{server.postgres_port}/default")
    server.owner("PUT", "/api/connections/db/password", {"password": DATABASE_PASSWORD}, status=204)
    refusal = server.owner("GET", "/api/connections/db/tables", status=400)
    bare = {"text": f"url: mysql://u:{DATABASE_PASSWORD}@localhost/d", "base_version": 0}
    said = [
        refusal,
        server.owner("PUT", "/api/objects/connection/bare", bare, status=400),
        server.owner("GET", "/api/objects"),
    ]
    server.user("eddy", "editor")(
        "PUT", "/api/objects/connection/own", {"text": "url: sqlite:///x", "base_version": 0}, status=403
    )
    mill("export", "out")
    files = [path for path in mill.folder.rglob("*") if path.is_file() and not path.is_symlink()]
    assert DATABASE_PASSWORD not in json.dumps(said)
    assert not [path for path in files if DATABASE_PASSWORD.encode() in path.read_bytes()]
    assert (mill.home / "secret.key").stat().st_mode & 0o077 == 0
