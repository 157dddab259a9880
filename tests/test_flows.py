"""Every kind of node, by its rows; and what a run promises."""

import json

import pytest
from conftest import Lakemill, Server

TABLES = """
create table t as select * from values
    (1, 'a', 10, 'x,y'), (2, 'a', null, 'z'), (3, 'b', 30, ' '), (4, 'b', 30, null), (5, null, 50, '7') v (id, k, n, s);
create table u as select * from values (1, 'one'), (1, 'uno'), (3, 'b'), (9, 'nine') v (id, k);
create table j as select '{"a": {"b": 2}}' as doc, '01/02/2025' as day, 'abcde' as word
"""
SOURCES = {name: {"kind": "table", "schema": "default", "table": name} for name in "tuj"}
BY_ID = [{"column": "id"}]
ODD = "it's `${x}`\\; --"


def node(kind, *inputs, **settings):
    return {"kind": kind, "inputs": list(inputs or "t"), **settings}


def filled(action, **more):
    return node("nulls", columns=["n"], action=action, **more), "n", "where id = 2"


def joined(how):
    return node("join", "t", "u", type=how, keys=[{"left": "id", "right": "id"}]), "count(*)", ""


def compared(test, value=None):
    return node("filter", conditions=[{"column": "s", "test": test, "value": value}]), "id", ""


# A node, a select list over its output, what follows, and the rows.
CASES = [
    (
        node("table", schema="default", table="t", columns=["k"], filter="n > 30 -- few") | {"inputs": []},
        "*",
        "",
        [[None]],
    ),
    (node("file", path="/f.csv", delimiter=";", type=["a=string"]) | {"inputs": []}, "*", "", [["1", "甲"]]),
    (node("sql", "t", "u", names=["own"], sql="select max(id) m from own join t2 using (id);"), "*", "", [[3]]),
    (node("incremental", column="n"), "count(*)", "", [[4]]),
    (node("nulls", columns=["k", "s"], blank=True), "id", "", [[1], [2]]),
    (*filled("constant", value="-1"), [[-1]]),
    (*filled("mean"), [[30.0]]),
    (*filled("median"), [[30.0]]),
    (*filled("mode"), [[30]]),
    (*filled("min"), [[10]]),
    (*filled("max"), [[50]]),
    (*filled("previous"), [[10]]),
    (node("nulls", columns=["s"], action="constant", value=ODD), "s", "where id = 4", [[ODD]]),
    (
        node("derive", columns=[{"name": "n", "expression": "n + 1"}, {"name": "a`b", "expression": "id * ${p}"}]),
        "*",
        "limit 1",
        [[1, "a", 11, "x,y", 3]],
    ),
    (node("select", columns=["k", "ID"]), "*", "limit 1", [["a", 1]]),
    (node("select", action="drop", columns=["k", "n", "s"]), "*", "limit 1", [[1]]),
    (
        node("metadata", columns=[{"column": "s", "name": "v", "type": "int"}], on_error="reject"),
        "id, v",
        "",
        [[4, None], [5, 7]],
    ),
    (
        node("metadata", "j", columns=[{"column": "day", "type": "date", "format": "dd/MM/yyyy"}]),
        "day",
        "",
        [["2025-02-01"]],
    ),
    (
        node("sequence", name="no", start=10, step=5, groups=["k"], order=[{"column": "id", "direction": "desc"}]),
        "no",
        "order by id",
        [[15], [10], [15], [10], [10]],
    ),
    (node("sequence", name="no"), "count(*)", "where no = id", [[5]]),
    (node("split_column", column="s", separator=",", names=["p", "q"]), "p, q", "limit 2", [["x", "y"], ["z", None]]),
    (node("split_column", "j", column="word", by="width", width=2, into="rows"), "word", "", [["ab"], ["cd"], ["e"]]),
    (
        node("split_column", "j", column="word", by="pattern", separator="[bd]", into="rows"),
        "word",
        "",
        [["a"], ["c"], ["e"]],
    ),
    (
        node("replace", column="k", pairs=[{"from": "a", "to": "b"}, {"from": "b", "to": "c"}]),
        "k",
        "",
        [["b"], ["b"], ["c"], ["c"], [None]],
    ),
    (
        node("replace", "j", column="word", by="pattern", pairs=[{"from": "^(.)b", "to": "$1$1"}]),
        "word",
        "",
        [["aacde"]],
    ),
    (node("json", "j", column="doc", paths=[{"path": "$.a.b", "name": "b", "type": "int"}]), "b", "", [[2]]),
    (
        node(
            "window",
            order=[{"column": "n"}],
            columns=[
                {"name": "r"},
                {"function": "sum", "column": "n", "name": "c"},
                {"function": "lag", "column": "n", "name": "l"},
            ],
        ),
        "r, c, l",
        "where id = 5",
        [[4, 120, 30]],
    ),
    (*compared("=", ODD), []),
    (*compared("contains", ","), [[1]]),
    (*compared("is null"), [[4]]),
    (
        node(
            "filter",
            match="or",
            conditions=[{"column": "id", "test": ">=", "value": 4.5}, {"column": "id", "value": 1}],
        ),
        "id",
        "",
        [[1], [5]],
    ),
    (node("deduplicate", keys=["k"], keep="last", order=BY_ID), "id", "order by id", [[2], [4], [5]]),
    (node("deduplicate", keys=["n"]), "id", "order by id", [[1], [2], [3], [5]]),
    (node("sort", order=[{"column": "n", "direction": "desc", "nulls": "first"}], limit=2), "id", "", [[2], [5]]),
    (node("sample", by="count", count=1, strata=["k"]), "count(*), count(distinct k)", "", [[3, 2]]),
    *(
        (*joined(how), [[rows]])
        for how, rows in {"inner": 3, "left": 6, "right": 4, "full": 7, "semi": 2, "anti": 3, "cross": 20}.items()
    ),
    (joined("inner")[0], "k, k_2", "where id_2 = 1 order by 2", [["a", "one"], ["a", "uno"]]),
    (node("append_rows", "u", "t"), "*", "where id = 9", [[9, "nine", None, None]]),
    (node("append_rows", "t", "u", by="shared", distinct=True), "count(*)", "", [[8]]),
    (node("append_rows", "u", "u", by="position"), "count(*)", "", [[8]]),
    (node("append_columns", "u", "t"), "k, id_2", "", [["one", 1], ["uno", 2], ["b", 3], ["nine", 4], [None, 5]]),
    (
        node("compare", "t", "u", keys=["id"]),
        "change, id",
        "where id in (1, 3, 4, 9) order by 2",
        [["changed", 1], ["changed", 1], ["removed", 4], ["added", 9]],
    ),
    (
        node(
            "aggregate",
            groups=["k"],
            columns=[
                {"column": "n"},
                {"function": "count"},
                {"function": "distinct", "column": "n", "name": "d"},
                {"function": "list", "column": "id"},
            ],
        ),
        "n_sum, count, d, id_list",
        "where k = 'b'",
        [[60, 2, 1, "3, 4"]],
    ),
    (node("pivot", names_from="k", names=["a", "b"], column="n"), "a, b", "", [[10, 60]]),
    (
        node("unpivot", columns=["id", "n"], name="what", value="v"),
        "what, v",
        "where k = 'a'",
        [["id", 1], ["n", 10], ["id", 2]],
    ),
    (
        node(
            "check",
            action="reject",
            rules=[
                {"column": "k"},
                {"rule": "unique", "column": "n"},
                {"rule": "range", "column": "id", "min": 2},
                {"rule": "pattern", "column": "s", "pattern": "z"},
            ],
        ),
        "id",
        "",
        [[2]],
    ),
    (
        node("target", schema="default", table="new", create=True, mapping=[{"column": "k", "name": "key"}]),
        "key",
        "limit 1",
        [["a"]],
    ),
    (node("file_target", path="/out"), "count(*)", "", [[5]]),
]


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    mill = Lakemill(tmp_path_factory.mktemp("flows"))
    mill.write({"f.csv": "a;b\n1;甲\n"})
    mill.rows(f"{TABLES}; dfs -put f.csv /f.csv")
    server = Server(mill).start()
    yield server.owner
    server.kill()


def planned(owner, **nodes):
    text = json.dumps({"parameters": {"p": "3"}, "nodes": SOURCES | nodes})
    return owner("POST", "/api/flows/f/plan", {"text": text})


def test_each_kind_gives_its_rows(owner):
    assert {case[0]["kind"] for case in CASES} == {kind["name"] for kind in owner("GET", "/api/node-kinds")}
    wrong = []
    for own, columns, rest, expected in CASES:
        plan = planned(owner, own=own)["own"]
        query = plan["error"] or f"select {columns} from ({plan['outputs'][0]['sql']}) own {rest}"
        reply = owner.send("POST", "/api/sql", {"sql": query}).text
        rows = [row for line in reply.splitlines() for row in json.loads(line).get("rows", [])]
        if rows != expected or not reply.endswith('{"end":true}\n'):
            wrong.append(f"{own}: {plan['error'] or reply[-300:]}")
    assert not wrong, "\n".join(wrong)
    assert owner.rows("show tables") == [["j"], ["t"], ["u"]], "planning and previews write nothing"


def test_two_outputs_share_the_rows_out_and_order_holds_on_many_threads(owner):
    many = {"kind": "sql", "sql": "select id, if(id % 3 = 0, null, id) as n from range(60000)"}
    plan = planned(
        owner,
        many=many,
        sample=node("sample", "many", fraction=0.25, seed=7),
        odd=node("filter", "many", match="sql", expression="n % 2 = 1"),
        sorted=node("sort", "many", order=[{"column": "id", "direction": "desc"}]),
        numbered=node("sequence", "sorted", name="no"),
    )
    for name, size in {"sample": 15000, "odd": 20000}.items():
        main, rest = ({row[0] for row in owner.rows(output["sql"])} for output in plan[name]["outputs"])
        assert len(main) == size and not main & rest and len(main | rest) == 60000
    assert owner.rows(f"select count(*) from ({plan['numbered']['outputs'][0]['sql']}) o where no + id = 60000") == [
        [60000]
    ]


def test_a_mistake_shows_on_its_own_node(owner):
    plan = planned(
        owner,
        bad=node("derive", columns=[{"name": "x", "expression": "nn + 1"}]),
        after=node("select", "bad", columns=["x"]),
        escape=node("filter", match="sql", expression="true) union all select * from (select 1"),
        empty=node("sort"),
        join=joined("inner")[0],
    )
    assert "nn" in plan["bad"]["error"] and not plan["bad"]["is_unconfigured"]
    assert plan["escape"]["error"] and plan["after"]["is_unconfigured"] and plan["empty"]["is_unconfigured"]
    assert [owner.rows(finding["sql"]) for finding in plan["join"]["findings"]] == [[[3]], [[1]], [[1]]]
    for text, fault in {
        "nodes: {a: {kind: sort, inputs: [a]}}": "cycle",
        "nodes: {a: {kind: sort, limt: 1}}": "`limit`",
    }.items():
        assert (
            fault
            in owner("PUT", "/api/objects/flow/f", {"text": text, "base_version": 0}, status=400)["error"]["message"]
        )


def save(mill, **nodes):
    mill.write(
        {
            "w/flows/f.yaml": json.dumps({"nodes": {"t": SOURCES["t"], **nodes}}),
            "w/workflows/w.yaml": "tasks: {load: {flow: f}}",
        }
    )
    mill("apply", "w")


def target(*inputs, **settings):
    return node("target", *inputs, **{"schema": "default", "table": "out", "create": True, **settings})


def test_targets_overwrite_upsert_and_replace_partitions(mill):
    mill.rows(TABLES)
    parts = {"mode": "partition", "partitions": ["k"], "table": "parts"}
    save(
        mill,
        a=target(),
        b=target(table="up", mode="upsert", keys=["id"]),
        c=target(**parts),
        d=node("file_target", path="/out"),
    )
    mill("flow", "f")
    mill.rows("delete from t where id > 1; update t set n = 11; insert into t values (6, 'a', 1, '')")
    mill("run", "w")
    counts = ", ".join(f"(select concat(count(*), ' ', sum(n)) from {name})" for name in ("out", "up", "parts"))
    assert mill.rows(f"select {counts}") == [["2 12", "6 122", "5 122"]]
    assert len(mill.call("hadoop", "fs", "-cat", "/out/*")[0].splitlines()) == 3

    mill.rows("truncate table t")
    save(mill, a=target(keep_when_empty=True), c=target(table="parts"))
    mill("flow", "f")
    assert mill.rows("select (select count(*) from out), (select count(*) from parts)") == [[2, 0]]


def test_a_watermark_moves_only_on_success_and_nothing_is_lost_to_a_cast(mill):
    mill.rows(f"{TABLES}; create table out (id int, k string, n tinyint, s string)")
    rule = {"rule": "range", "column": "id", "max": 90}
    save(
        mill,
        new=node("incremental", column="id"),
        sound=node("check", "new", rules=[rule]),
        out=target("sound", mode="append"),
    )
    assert "5 rows written" in mill("flow", "f") and "0 rows written" in mill("flow", "f")
    mill.rows("insert into t values (6, 'c', 300, ''), (99, 'c', 1, '')")
    assert "`sound`" in mill("flow", "f", status=1)
    mill.rows("delete from t where id = 99")
    assert "does not fit tinyint" in mill("flow", "f", status=1)
    mill.rows("update t set n = 3 where id = 6")
    mill("run", "w")
    assert mill.rows("select count(*), count(distinct id) from out") == [[6, 6]]
    assert "6 rows written" in mill("flow", "f", "--full")
