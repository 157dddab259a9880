"""OpenMLDB's REST API, jobs, and online rows through kills."""

import itertools
import json
import random
import threading
import time
from collections import Counter

import pytest
import requests
from confluent_kafka import Producer
from conftest import ENDLESS, eventually

TABLE = (
    "create table t (k string not null, v double, d date, ts timestamp, index(key=k, ts=ts, ttl=9, ttl_type=latest))"
)
DEPLOY = "deploy d select k, d, ts, sum(v) over (partition by k order by ts rows 2 preceding) total from t"
CALL = "/dbs/default/deployments/d"


def sql(client, text, mode="online", **more):
    reply = client("POST", "/dbs/default", {"mode": mode, "sql": text, **more})
    assert reply["code"] == 0, reply
    return reply.get("data", {}).get("data")


def raw(client, method, path, body):
    return client.send(method, path, data=body).text


def test_requests_and_puts(server):
    api = server.owner
    sql(api, f"{TABLE}; {DEPLOY}")
    assert api("PUT", "/dbs/default/tables/t", {"value": [["卡", 1, "2021-5-2", 1000]]}) == {"code": 0, "msg": "ok"}
    rows = [["卡", 2, "2021-5-2", 2000], ["NaN", None, None, None]]
    schema = [
        {"name": name, "type": kind}
        for name, kind in zip(["k", "d", "ts", "total"], ["string", "date", "timestamp", "double"], strict=True)
    ]
    assert api("POST", CALL, {"input": rows, "need_schema": True})["data"] == {
        "schema": schema,
        "data": [["卡", "2021-05-02", 2000, 3], ["NaN", None, None, None]],
    }
    named = {"k": "卡", "V": 5, "d": None, "ts": 500, "extra": 1}
    assert api("POST", CALL, {"input": [named]})["data"]["data"] == [{"k": "卡", "d": None, "ts": 500, "total": 5}]
    endless = '{"input":[["a",-Inf,null,1],["a",NaN,null,1]]'
    assert raw(api, "POST", CALL, endless + "}").endswith('[["a",null,1,-Infinity],["a",null,1,NaN]]}}')
    assert raw(api, "POST", CALL, endless + ',"write_nan_and_inf_null":true}').endswith('1,null],["a",null,1,null]]}}')
    assert api("GET", CALL)["data"]["output_schema"] == schema
    (index,) = api("GET", "/dbs/default/tables/t")["table"]["column_key"]
    assert (index["col_name"], index["ttl"]) == (["k"], {"ttl_type": "latest", "abs_ttl": 0, "lat_ttl": 9})
    given = {"schema": ["String", "Int32"], "data": ["'; --", 1]}
    assert api("POST", "/dbs/default", {"mode": "ONSYNC", "sql": "select ?, ?", "input": given})["data"] == {
        "schema": ["String", "Int32"],
        "data": [["'; --", 1]],
    }
    assert api("POST", "/dbs/new", {"mode": "offsync", "sql": "create database new"}) == {"code": 0, "msg": "ok"}
    assert api("GET", "/dbs")["dbs"] == ["default", "new"]
    sql(api, "drop deployment d")
    assert "unknown deployment" in api("POST", CALL, {"input": rows})["msg"]


def test_refusals(server):
    api, put = server.owner, "/dbs/default/tables/t"
    sql(api, f"{TABLE}; {DEPLOY}")
    for method, path, body, message in [
        ("POST", CALL, "{", "Request body json parse failed"),
        ("POST", CALL, '{"input":[]}', "Field input is invalid"),
        ("POST", CALL, '{"input":[["a"]]}', "Invalid input data size in row 0"),
        ("POST", CALL, '{"input":[1]}', "Must be array or map, row 0"),
        ("POST", CALL, '{"input":[["a","1",null,1]]}', '"1" does not fit column `v`, of type double, in row 0'),
        ("POST", CALL, '{"input":[{"k":"a"}]}', "column `v` is missing in row 0"),
        ("PUT", put, '{"value":[]}', "Invalid value in body, only support to put one row"),
        ("PUT", put, '{"value":[[1]]}', "column size != schema size"),
        ("PUT", put, '{"value":[[null,1,null,1]]}', "column `k` is NOT NULL, and a value for it is NULL"),
        ("POST", "/dbs/default", '{"mode":"x","sql":""}', "Invalid mode x"),
        ("GET", "/dbs/none/tables", None, "DB not found"),
        ("GET", "/dbs/default/tables/none", None, "Table not found"),
        ("GET", "/dbs/default/procedures/p", None, "no match method"),
        ("DELETE", CALL, None, "no match method"),
    ]:
        assert json.loads(raw(api, method, path, body)) == {"code": -1, "msg": message}
    assert api("POST", "/dbs/default", {"mode": "offsync", "sql": ENDLESS, "timeout": 200})["code"] == 2000

    viewer, row = server.user("vi", "viewer"), ["a", 1, None, 1]
    assert viewer("POST", CALL, {"input": [row]})["code"] == 0
    viewer("PUT", put, {"value": [row]}, status=403)
    viewer("POST", "/dbs/default", {"mode": "online", "sql": "delete from t"}, status=403)
    stream = "create stream s into table t options (brokers='127.0.0.1:1', topic='t')"
    server.user("ed", "editor")("POST", "/dbs/default", {"mode": "online", "sql": stream}, status=403)
    api("DELETE", "/api/users/vi", status=204)
    viewer("POST", CALL, {"input": [row]}, status=401)


def test_a_full_store_refuses_writes_and_goes_on_serving(mill, unstarted):
    (mill.home / "lakemill.toml").write_text('lakemill.online_memory_limit = "1MB"')
    api = unstarted.start().owner
    sql(api, f"{TABLE}; {DEPLOY}")
    insert = {"mode": "online", "sql": "insert into t select id % 9, rand(), null, id from range(10000)"}
    refusal = next(reply for _ in range(50) if (reply := api("POST", "/dbs/default", insert))["code"])
    assert "lakemill.online_memory_limit" in refusal["msg"]
    assert api("POST", CALL, {"input": [["1", 0, None, 99999]]})["data"]["data"][0][3] > 0
    reply = api("POST", "/dbs/default", {"mode": "online", "sql": "set @@preview_rows=2; select * from t"})
    assert len(reply["data"]["data"]) == 2 and "cut at 2 rows" in reply["notices"][0]
    sql(api, "truncate table t")
    assert api("POST", "/dbs/default", insert)["code"] == 0


def test_jobs(mill, server):
    def submit(text):
        return sql(server.owner, text, "offasync")[0][0]

    def reaches(job, state):
        return eventually(lambda: (row := sql(server.owner, f"show job {job}")[0])[2] == state and row)

    shown, failed, stopped = (
        submit("select 6 * 7 answer"),
        submit("select assert_true(id < 0) from range(1)"),
        submit(ENDLESS),
    )
    assert reaches(shown, "Finished")[1] == "RunBatchAndShow"
    assert "answer\n42\n" in sql(server.owner, f"show joblog {shown}")[0][0]
    assert reaches(failed, "Failed")[8]
    reaches(stopped, "Running")
    assert sql(server.owner, f"stop job {stopped}")[0][2] == "Stopped"
    assert sql(server.user("vi", "viewer"), "show jobs") == []
    mill.rows(TABLE)
    reaches(built := mill.rows(DEPLOY.replace("d ", "d options (sync='false') ", 1))[0][0], "Finished")
    assert [row[0] for row in mill.rows("show jobs from nameserver")] == [built]

    lost = submit(ENDLESS)
    eventually(lambda: server.owner("GET", f"/api/runs/{lost}")["tasks"][0]["state"] == "running")
    server.kill()
    # With no server, the command line sees its own jobs through.
    exported = mill.rows("set @@sync_job=false; select 1 into outfile '/out'")[0][0]
    assert mill.rows(f"show job {exported}")[0][1:3] == ["ExportOfflineData", "Finished"]
    server.start()
    reaches(lost, "Lost")


def test_kills_under_concurrent_writes_lose_and_double_nothing(unstarted):
    server, numbers, sent, acknowledged, chance = unstarted, itertools.count(), set(), set(), random.Random(1)
    server.mill.rows("create table t (k int, n bigint, part int, index(key=k), index(key=part, ts=n))")

    def write(url, puts):
        with requests.Session() as http:
            http.trust_env, http.headers["Authorization"] = False, f"Bearer {server.owner.token}"
            for n in numbers:
                sent.add(n)
                three = f"insert into t values ({n % 7}, {n}, 1), ({n % 5}, {n}, 2), ({n % 3}, {n}, 3)"
                try:
                    if puts:
                        reply = http.put(f"{url}/dbs/default/tables/t", json={"value": [[n % 7, n, 0]]})
                    else:
                        reply = http.post(f"{url}/dbs/default", json={"mode": "online", "sql": three})
                except requests.RequestException:
                    return
                acknowledged.update([n] if reply.json()["code"] == 0 else [])

    for _ in range(10):
        server.start()
        writers, before = (
            [threading.Thread(target=write, args=(server.url, n < 4)) for n in range(6)],
            len(acknowledged),
        )
        for writer in writers:
            writer.start()
        eventually(lambda before=before: len(acknowledged) > before + 30)
        time.sleep(chance.random() / 5)
        server.kill()
        for writer in writers:
            writer.join()
    stored = dict(
        server.mill.rows(
            "set @@execute_mode=online; set @@preview_rows=999999;"
            " select n, sort_array(collect_list(part)) from t group by n"
        )
    )
    assert acknowledged <= set(stored) <= sent and len(sent) > len(acknowledged)
    assert {tuple(parts) for parts in stored.values()} == {(0,), (1, 2, 3)}


@pytest.fixture
def kafka():
    """librdkafka's own broker, which speaks Kafka's protocol over TCP on the loopback address."""
    producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 1, "log_level": 0})
    (broker,) = producer.list_topics("events", timeout=30).brokers.values()
    return producer, f"{broker.host}:{broker.port}"


def test_kills_during_kafka_ingest_lose_and_double_nothing(unstarted, kafka):
    (producer, broker), server, chance, total = kafka, unstarted, random.Random(2), 0
    server.mill.rows(f"""create table t (k string, n bigint not null, ts timestamp, index(key=k, ts=ts));
        create stream s into table t options (brokers='{broker}', topic='events')""")
    stop, cut_off = threading.Event(), 0

    def produce():
        nonlocal total
        while not stop.wait(0.002):
            for n in range(total, total + 3):
                good = json.dumps({"k": f"k{n % 9}", "n": n, "ts": "2025-01-01T08:00:00+08:00"})
                producer.produce(
                    "events", good if n % 100 else chance.choice(["{", '{"n":"x"}', '{"k":"a"}']), partition=n % 4
                )
            total += 3

    def progress():
        return sum(sql(server.owner, "show streams")[0][3:5])

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        for _ in range(8):
            server.start()
            before = progress()
            eventually(lambda before=before: progress() > before)
            time.sleep(chance.random() / 10)
            cut_off += progress() < total
            server.kill()
    finally:
        stop.set()
        thread.join()
    assert producer.flush(60) == 0 and cut_off >= 4
    server.start()
    eventually(lambda: progress() >= total)
    stored = sql(server.owner, "set @@preview_rows=9999999; select n, ts from t")
    assert Counter(map(tuple, stored)) == Counter((n, 1735689600000) for n in range(total) if n % 100)
    rejects = sql(server.owner, "show rejects in stream s")
    assert len(rejects) == sql(server.owner, "show streams")[0][4] == len(range(0, total, 100))
    assert {message for *_, message in rejects} == {"{", '{"n":"x"}', '{"k":"a"}'}
