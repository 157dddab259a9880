"""The import of CSV files, and the pipeline's first run."""

import shlex

from bench.measure import Bench, Rows, require_equal
from bench.peers import DUCKDB, POLARS, sql_peers
from bench.pipeline import CUSTOMERS, ORDERS, Pipeline

IMPORT_CHECKS = {
    ORDERS: "select year(o_orderdate), count(*), sum(o_totalprice), sum(length(o_comment)) from {} group by 1",
    CUSTOMERS: "select c_nationkey, count(*), sum(c_acctbal), sum(length(c_address)) from {} group by 1",
}


def import_on_polars(bench: Bench, pipeline: Pipeline, expected: list[Rows]) -> None:
    imports = [shlex.join(["import_csv", str(file), table]) for table, file in pipeline.files.items()]
    with bench.fresh_folder() as folder:
        bench.record("import", POLARS.name, POLARS.run(folder, {"import": imports})["import"].cost)
        answers = DUCKDB.ask(folder, [check.format(f"'{table}.parquet'") for table, check in IMPORT_CHECKS.items()])
    for ours, theirs in zip(expected, answers, strict=True):
        require_equal(POLARS.name, ours, theirs)


def compare(bench: Bench, pipeline: Pipeline) -> None:
    for _ in range(bench.repeat):
        with bench.fresh_home() as home:
            bench.record("import", "Lakemill", pipeline.load(home))
            ours = pipeline.on_lakemill(home)
            bench.record("first run", "Lakemill", ours.cost)
            imported = bench.query(home, "-e", ";".join(check.format(table) for table, check in IMPORT_CHECKS.items()))
        for peer in sql_peers(bench):
            for step, cost in zip(("import", "first run"), pipeline.on_peer(peer, ours), strict=True):
                bench.record(step, peer.name, cost)
        if not bench.alone:
            import_on_polars(bench, pipeline, imported.answers)
    bench.report(pipeline.title)
