"""Reuse and lineage as workflows show them. Random pipelines are in the Rust tests."""

import json
import re

import pytest

ORDERS = "create table orders as select id, cast(id % 5 as string) city, id * 2 amount from range(1000)"
WORKSPACE = {
    "w/worksheets/clean.sql": "drop table if exists clean; create table clean as select distinct * from orders",
    "w/worksheets/totals.sql": "drop table if exists totals;"
    "create table totals as select city, sum(amount) total from clean group by city",
    "w/worksheets/shown.sql": "select * from totals",
    "w/dashboards/d.yaml": "charts:\n- {worksheet: shown, type: number, value: sum(total)}",
    "w/workflows/w.yaml": """
tasks:
  clean: {worksheet: clean}
  totals: {worksheet: totals, needs: [clean]}
  charts: {dashboard: d, needs: [totals]}
""",
}
FULL, PART, NONE = "reused", "partly reused", "computed in full"


@pytest.fixture
def pipeline(mill):
    mill.write(WORKSPACE)
    mill("apply", "w")
    mill.rows(ORDERS)
    assert run(mill) == ([NONE, NONE, NONE], 999_000)


def run(mill, *options):
    """What each task reused, and the chart's number."""
    said = mill.call("lakemill", "run", "w", *options)[1]
    (chart,) = json.loads(mill("dashboard", "d", "--format", "json"))["charts"]
    return re.findall(f" ({PART}|{FULL}|{NONE}): ", said), chart["rows"][0][-1]


def test_a_workflow_reuses_down_to_its_chart(mill, pipeline):
    assert run(mill) == ([FULL, FULL, FULL], 999_000)
    mill.rows("insert into orders values (1000, '0', 7), (1, '1', 2)")
    verdicts, total = run(mill)
    assert (verdicts[:2], total) == ([PART, PART], 999_007)
    assert run(mill, "--full") == ([NONE, NONE, NONE], 999_007)
    mill.rows("optimize orders")
    assert run(mill) == ([FULL, FULL, FULL], 999_007)


def test_a_result_that_was_changed_is_computed_again(mill, pipeline):
    mill.rows("update totals set total = 0")
    verdicts, total = run(mill)
    assert verdicts[1] != FULL and total == 999_000


def test_results_past_the_budget_are_let_go(mill, pipeline):
    (mill.home / "lakemill.toml").write_text('lakemill.reuse_budget = "1B"\nlakemill.retention_hours = 0')
    mill.rows("drop table clean; drop table totals; create table other (id int)")
    verdicts, total = run(mill)
    assert (verdicts[0], total) == (NONE, 999_000)


def test_explain_says_what_would_be_reused(mill, pipeline):
    def explained(query):
        return mill("sql", "--format", "tsv", "-e", f"explain create table again as {query}")

    assert "its inputs are unchanged" in explained("select distinct * from orders")
    assert "it reads the clock" in explained("select id, current_date() day from orders")


def test_lineage_reaches_from_a_table_to_a_dashboard(pipeline, server):
    graph = server.owner("GET", "/api/databases/default/tables/orders/lineage")
    assert graph["dependants"] == ["table:default.clean", "table:default.totals", "dashboard:d"]
    (edge,) = (own for own in graph["edges"] if own["to"] == "table:default.totals")
    assert edge["writers"] == ["worksheet totals"]
    links = {(own["source_column"], own["column"]) for own in edge["columns"]}
    assert links == {("city", "city"), ("amount", "total")}


def test_a_missing_edge_is_proposed(pipeline, server):
    whole = WORKSPACE["w/workflows/w.yaml"]
    assert server.owner("POST", "/api/missing-needs", {"text": whole}) == []
    missing = server.owner("POST", "/api/missing-needs", {"text": whole.replace(", needs: [clean]", "")})
    assert missing == [{"task": "totals", "needs": "clean", "table": "default.clean"}]


SOURCES = """
create table m (id int, v decimal(9,2), s string, seen timestamp);
insert into m values (1, 1.5, 'a', '2024-01-01 23:00:00'), (2, null, 'b', null);
create external table e (a string, b string) row format delimited fields terminated by ',' location '/e';
create external table p (a string) partitioned by (dt string) location '/p';
alter table p add partition (dt='1') location '/e';
create function f as 'upper';
create database other; create table other.m as select 9 id
"""
# What changes, the query, and the query afterwards if that differs.
CHANGES = [
    ("alter table e set serdeproperties ('field.delim'=';')", "select * from e"),
    ("alter table e set tblproperties ('skip.header.line.count'='1')", "select * from e"),
    ("alter table e set serdeproperties ('serialization.null.format'='x')", "select * from e"),
    ("alter table e change a a int", "select cast(a as string) a from e"),
    ("alter table e replace columns (b string, a string)", "select a from e"),
    ("alter table e set location '/e/_deeper'", "select * from e"),
    ("alter table p partition (dt='1') rename to partition (dt='2')", "select * from p"),
    ("alter table p add partition (dt='2') location '/e'", "select * from p"),
    ("alter table p add partition (dt='2') location '/e'", "select count(*) from p"),
    ("alter table p partition (dt='1') set location '/e/_deeper'", "select * from p"),
    ("alter table p drop partition (dt='1')", "select count(*) from p"),
    ("alter table m change v v decimal(9,0)", "select cast(v as string) v from m"),
    ("alter table m drop column s; alter table m add columns (s string)", "select s from m"),
    ("alter table m rename column s to t; alter table m rename column id to s", "select concat(s, '') s from m"),
    ("drop function f; create function f as 'lower'", "select f(s) s from m"),
    ("set time zone 'Asia/Shanghai'", "select cast(to_date(seen) as string) day from m"),
    ("use other", "select id from m"),
    ("use other", "select current_database() name from default.m"),
    ("create temporary table m as select 7 id", "select id from m"),
    ("truncate table m; insert into m (id) values (3), (4)", "select id from m"),
    ("", "select id from m version as of 0", "select id from m version as of 1"),
    ("", "select id / 3.0 v from m", "select id / 3.000000000 v from m"),
    ("", "select string(id * 0.0d) v from m", "select string(id * -0.0d) v from m"),
    ("", "select cast('abc' || s as varchar(2)) s from m", "select cast('abc' || s as varchar(3)) s from m"),
    ("", "select s rlike 'a' x from m", "select s rlike 'A' x from m"),
    ("", "select to_json(named_struct('k', id)) j from m", "select to_json(named_struct('K', id)) j from m"),
    ("", "select id from m order by v nulls first limit 1", "select id from m order by v nulls last limit 1"),
    ("", "select id from m where id in (select 1)", "select id from m where id not in (select 1)"),
    ("", "select count(*) n from range(3)", "select count(*) n from range(4)"),
]


@pytest.mark.parametrize("case", CHANGES, ids=lambda case: case[0] or case[-1])
def test_whatever_changes_a_result_is_in_its_key(mill, case):
    change, query, later = case[0], case[1], case[-1]
    mill.write({"home/files/e/rows": "x,y;z\n01,2\n", "home/files/e/_deeper/rows": "p,q\n"})
    build = "create table default.r as {}; select * from default.r"
    before = mill.rows(f"{SOURCES}; {build.format(query)}")
    script = f"drop table r; {change}; {build.format(later)}; {later}"
    stored, fresh = (json.loads(line)["rows"] for line in mill("sql", "--format", "json", "-e", script).splitlines())
    assert sorted(stored, key=repr) == sorted(fresh, key=repr) != sorted(before, key=repr)
