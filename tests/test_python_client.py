"""The client in `python/`, and the example that uses it."""

import math
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import lakemill
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT


@pytest.fixture
def client(server):
    with lakemill.Client(server.url, server.owner.token) as client:
        yield client


def test_values_go_there_and_back(client):
    values = (None, True, 7, 2**60, -math.inf, "'; -- ${x} ? 数", Decimal("-0.10"), date(2024, 2, 29))
    values += (datetime(2024, 1, 2, 3, 4, 5, 678901, tzinfo=UTC),)
    assert client.sql(f"select {','.join('?' * len(values))}", values).rows() == [values]
    with pytest.raises(lakemill.ProgrammingError, match=r"no value is given for the parameter \?1"):
        client.sql("select ?")


def test_frames_and_files(client, mill):
    mill.write({"a.csv": "n;名\n3;丙\n"})
    assert client.upload(pd.DataFrame({"n": [1], "名": ["甲"]}), "t") == 1
    assert client.upload(pl.DataFrame({"n": [2], "名": ["乙"]}), "t", "append") == 1
    assert client.upload(mill.folder / "a.csv", "t", "append") == 1
    result, expected = client.sql("select * from t order by n"), {"n": [1, 2, 3], "名": ["甲", "乙", "丙"]}
    assert result.arrow().to_pydict() == result.pandas().to_dict("list") == result.polars().to_dict(as_series=False)
    assert result.arrow().to_pydict() == expected
    assert client.sql("select * from t where n < 0").arrow().column_names == ["n", "名"]
    assert client.sql("select id, repeat('x', 20) from range(100000)").polars()["id"].sum() == 4999950000
    with pytest.warns(lakemill.Warning, match="cut at 1 rows"):
        client.sql("insert into online table t select * from t; set @@preview_rows=1; set @@execute_mode=online")
        assert len(client.sql("select * from t").rows()) == 1


def test_db_api(server):
    with lakemill.connect(server.url, server.owner.token) as connection, connection.cursor() as cursor:
        cursor.execute("create temporary table t (n int, s string)")
        cursor.executemany("insert into t values (?, ?)", [(1, "a"), (2, None), (3, "c")])
        assert (cursor.rowcount, cursor.description) == (3, None)
        cursor.execute("select * from t where n >= ? order by n", [1])
        assert [column[:2] for column in cursor.description] == [("n", lakemill.NUMBER), ("s", lakemill.STRING)]
        assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchall()) == ((1, "a"), [(2, None)], [(3, "c")])
        with pytest.raises(lakemill.ProgrammingError, match="unknown column"):
            cursor.execute("select 1; select x from t")
        assert cursor.execute("select 5").fetchall() == [(5,)]
    with pytest.raises(lakemill.OperationalError, match="unknown, revoked or expired"):
        lakemill.connect(server.url, "wrong").cursor().execute("select 1")


def test_the_fraud_example(mill, server):
    mill.env |= {"LAKEMILL_TOKEN": server.owner.token, "PYTHONPATH": str(ROOT / "python")}
    printed, _ = mill.call(sys.executable, ROOT / "examples/fraud/train_and_score.py", server.url)
    assert float(printed.split()[-1]) > 0.9
