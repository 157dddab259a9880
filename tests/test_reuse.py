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
