"""psql, psycopg and SQLAlchemy, against the server's PostgreSQL listener."""

import subprocess
import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest
import sqlalchemy
from conftest import ENDLESS, eventually
from servers import conda_program

TABLES = """
create database shop;
create table shop.订单 (id int, 城市 string, amount decimal(10, 2), day date);
insert into shop.订单 values (1, '上海', 1.5, '2025-03-01'), (2, null, 20, '2025-03-02');
create view shop.big as select * from shop.订单 where amount > 10;
create table elsewhere (n int)
"""


@pytest.fixture
def address(mill, server):
    mill.rows(TABLES)
    return {
        "host": "127.0.0.1",
        "port": server.postgres_port,
        "user": "any",
        "password": server.owner.token,
        "dbname": "shop",
    }


def test_psql(mill, address):
    program = conda_program("postgresql", "17", "psql")

    def psql(*commands, **changed):
        target = psycopg.conninfo.make_conninfo(**address | changed)
        ran = subprocess.run(
            [program, "-XAt", target, *(f"--command={command}" for command in commands)],
            capture_output=True,
            text=True,
            timeout=120,
        )
        return ran.stdout + ran.stderr

    assert [line.split("|")[:3] for line in psql(r"\dt").splitlines()] == [["shop", "订单", "table"]]
    assert psql(r"\dv").startswith("shop|big|view") and psql(r"\dt default.*").startswith("default|elsewhere|table")
    assert [line.split("|")[0] for line in psql(r"\d 订单").splitlines()] == ["id", "城市", "amount", "day"]
    assert {"default", "shop"} <= {line.split("|")[0] for line in psql(r"\dn").splitlines()}
    assert psql('select "城市", amount, id = 1 from 订单; show tables') == "上海|1.50|t\n|20.00|f\nbig\n订单\n"
    assert psql("insert into 订单 (id) values (3), (4)", "delete from 订单 where id > 3") == "INSERT 0 2\nDELETE 1\n"
    assert "did you mean `amount`" in psql("select amont from 订单")
    assert "unknown database `shpo`" in psql("select 1", dbname="shpo")
    assert "password is wrong" in psql("select 1", password="not the token")
    subprocess.run(["lakemill", "user", "set", "mei", "--password"], input=b"her password\n", env=mill.env, check=True)
    assert psql("select current_user()", user="mei", password="her password") == "mei\n"


VALUES = [
    True,
    -7,
    2**40,
    9007199254740993,
    1.5e300,
    float("-inf"),
    Decimal("-12345678901234567890123456789012.345600"),
    Decimal("0.00001"),
    Decimal("10000"),
    "it's \\ ${x} $1 ; -- 中\n",
    b"\x00\xff",
    date(1969, 12, 31),
    datetime(2025, 3, 1, 8, 0, 0, 1200),
    None,
]


@pytest.mark.parametrize("marker", ["%t", "%b"])
@pytest.mark.parametrize("binary", [False, True])
def test_values_arrive_whole_both_ways(address, marker, binary):
    with psycopg.connect(**address) as wire:
        for prepare in (False, True, True):
            row = wire.execute(
                "select " + ", ".join([marker] * len(VALUES)), VALUES, prepare=prepare, binary=binary
            ).fetchone()
            assert list(map(repr, row)) == list(map(repr, VALUES))
        wire.execute("set timezone = 'Asia/Shanghai'")
        row = wire.execute(
            f"select {marker}, map('a', array(1)), 1y", [datetime(2025, 3, 1, tzinfo=UTC)], binary=binary
        ).fetchone()
        assert row == (datetime(2025, 3, 1, 8), {"a": [1]}, 1)
        assert wire.execute("select '2025-03-01T00:00:00.000001+01:00'::timestamptz").fetchone() == (
            datetime(2025, 3, 1, 7, 0, 0, 1),
        )


def test_transactions(mill, address):
    with psycopg.connect(**address) as wire:

        def ids():
            return [row[0] for row in wire.execute("select id from 订单 order by id limit %s", [10])]

        assert ids() == [1, 2]
        mill.rows("insert into shop.订单 (id) values (3)")
        wire.cursor().executemany("insert into 订单 (id) values (%s)", [[4], [5]])
        assert ids() == [1, 2, 3, 4, 5] and mill.rows("select count(*) from shop.订单") == [[3]]
        wire.rollback()
        wire.execute("delete from 订单 where id = %s", [1])
        with pytest.raises(psycopg.ProgrammingError):
            wire.execute("select nope")
        with pytest.raises(psycopg.errors.InFailedSqlTransaction):
            ids()
        wire.commit()
        assert wire.execute("update 订单 set id = id * 10 where id > %s", [1]).rowcount == 2
        wire.commit()
        assert mill.rows("select id from shop.订单 order by id") == [[1], [20], [30]]

        wire.execute("delete from 订单")
        mill.rows("update shop.订单 set id = 0")
        with pytest.raises(psycopg.errors.SerializationFailure):
            wire.commit()
        assert ids() == [0, 0, 0]


def test_cancel_streaming_and_revocation(mill, server, address):
    with psycopg.connect(**address, autocommit=True) as wire:
        threading.Thread(
            target=lambda: eventually(lambda: server.owner.jobs("interactive")) and wire.cancel_safe()
        ).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            wire.execute(ENDLESS)
        rows = wire.cursor().stream("select id from range(100000000000000)")
        assert [next(rows), next(rows)] == [(0,), (1,)]
        rows.close()
        assert wire.execute("select 1").fetchone() == (1,) and not server.owner.jobs("interactive")
        with pytest.raises(psycopg.NotSupportedError):
            wire.execute("set statement_timeout = 5")
        mill("token", "--user", "owner", "--revoke", "1")
        with pytest.raises(psycopg.OperationalError):
            wire.execute("select 1")


def test_sqlalchemy_lists_reflects_and_queries(address):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=address)
    inspector = sqlalchemy.inspect(engine)
    assert (inspector.get_table_names(), inspector.get_view_names()) == (["订单"], ["big"])
    assert inspector.get_table_names("default") == ["elsewhere"] and {"default", "shop"} <= set(
        inspector.get_schema_names()
    )
    assert inspector.has_table("订单") and not inspector.has_table("elsewhere")
    orders = sqlalchemy.Table("订单", sqlalchemy.MetaData(), autoload_with=engine)
    assert [column.type.python_type for column in orders.columns] == [int, str, Decimal, date]
    with engine.begin() as connection:
        connection.execute(orders.insert().values(id=3, 城市="O'Hare", amount=Decimal("0.25"), day=date(2025, 3, 3)))
        query = (
            orders.select()
            .where(orders.c.城市.is_not(None), orders.c.day > date(2025, 1, 1))
            .order_by(orders.c.id)
            .limit(5)
            .offset(1)
        )
        assert connection.execute(query).all() == [(3, "O'Hare", Decimal("0.25"), date(2025, 3, 3))]
    engine.dispose()
