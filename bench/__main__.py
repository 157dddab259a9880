"""The benchmark's command line; `scripts/bench` builds Lakemill and calls it."""

import argparse
from pathlib import Path

from bench import (
    backfill,
    chain,
    flows,
    interfaces,
    latency,
    loads,
    logs,
    medallion,
    reuse,
    serving,
    studio,
    tpch,
    workers,
)
from bench.measure import WORKLOADS, Bench
from bench.pipeline import Pipeline

AT_ANY_SIZE = ("medallion", "logs", "backfill", "tpch")
WITH_SPARK = (*AT_ANY_SIZE, "workers")
ALWAYS_WITH_PEERS = ("chain", "flows", "loads", "serving")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", allow_abbrev=False)
    parser.add_argument("--bin", type=Path, required=True, help="the lakemill program")
    parser.add_argument("--data", type=Path, required=True, help="where generated data is kept")
    parser.add_argument("--repeat", type=int, default=3, help="the median of this many runs is reported")
    parser.add_argument("--memory-limit", metavar="SIZE", help="Lakemill's, such as 4GB")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--alone", action="store_true", help="run no peers, and so compare no answers with theirs")
    peers.add_argument("--spark", action="store_true", help=f"add Spark to {', '.join(WITH_SPARK)}; it needs Java 17")
    parser.add_argument("--idle", action="store_true", help="with --alone: pause, then cache each run's input")
    workloads = parser.add_subparsers(dest="workload", required=True)
    pipeline = workloads.add_parser("medallion", help="import TPC-H orders and customers; run a pipeline to charts")
    pipeline.add_argument("--scale", type=float, nargs="+", default=[0.1, 3])
    again = workloads.add_parser("reuse", help="that pipeline again, with nothing changed and after appends")
    again.add_argument("--scale", type=float, nargs="+", help="3, or 0.1 with --appends")
    again.add_argument("--appends", type=int, help="run after each of this many small appends")
    queries = workloads.add_parser("tpch", help="TPC-H's 22 queries")
    queries.add_argument("--query", type=int, nargs="+", choices=tpch.NUMBERS, default=tpch.NUMBERS, metavar="N")
    cluster = workloads.add_parser("workers", help="TPC-H and the pipeline on one and two single-core workers")
    for scaled in (queries, cluster):
        scaled.add_argument("--scale", type=float, nargs="+", default=[3])
    for piped in (pipeline, again, cluster):
        piped.add_argument("--workspace", type=Path, default=WORKLOADS / "medallion")
    night = workloads.add_parser("logs", help="JSON log lines to a detail and a summary table")
    night.add_argument("--lines", type=int, nargs="+", default=[3_000_000])
    night.add_argument("--sql", type=Path, default=WORKLOADS / "logs.sql")
    formats = workloads.add_parser("loads", help="imports of other formats, online rows, and thousands of tables")
    formats.add_argument("--scale", type=float, default=1)
    workloads.add_parser("latency", help="whole small processes, also on a table with 10,000 partitions")
    tasks = workloads.add_parser("chain", help="a workflow of trivial tasks, one after another")
    tasks.add_argument("--tasks", type=int, nargs="+", default=[40])
    workloads.add_parser("interfaces", help="a small and a large result through each way in to a server")
    workloads.add_parser("studio", help="the first load, a large result and a large chart, in Chromium")
    workloads.add_parser("flows", help="a preview, a flow beside SQL by hand, PostgreSQL and a workbook")
    offline = workloads.add_parser("backfill", help="window features and a point-in-time join for every row")
    offline.add_argument("--rows", type=int, nargs="+", default=[3_000_000])
    online = workloads.add_parser("serving", help="the same features for one request at a time, over HTTP")
    online.add_argument("--window", type=int, nargs="+", default=[100, 10_000, 1_000_000], help="rows of each card")
    for features in (offline, online):
        features.add_argument("--sql", type=Path, default=WORKLOADS / "features.sql")
    args = parser.parse_args()
    if args.spark and args.workload not in WITH_SPARK:
        parser.error(f"{args.workload} does not run on Spark")
    if args.idle and not (args.alone and args.workload in AT_ANY_SIZE):
        parser.error(f"--idle needs --alone, and one of {', '.join(AT_ANY_SIZE)}")
    if args.alone and args.workload in ALWAYS_WITH_PEERS:
        parser.error(f"{args.workload} always runs its peers")

    args.data.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        args.bin.resolve(), args.data.resolve(), args.repeat, args.memory_limit, args.alone, args.spark, args.idle
    )
    if args.workload == "medallion":
        for scale in args.scale:
            medallion.compare(bench, Pipeline(bench, scale, args.workspace.resolve()))
    elif args.workload == "reuse" and args.appends:
        for scale in args.scale or [0.1]:
            reuse.grow(bench, Pipeline(bench, scale, args.workspace.resolve()), args.appends)
    elif args.workload == "reuse":
        for scale in args.scale or [3]:
            reuse.compare(bench, Pipeline(bench, scale, args.workspace.resolve()))
    elif args.workload == "tpch":
        for scale in args.scale:
            tpch.compare(bench, scale, args.query)
    elif args.workload == "workers":
        for scale in args.scale:
            workers.compare(bench, scale, args.workspace.resolve())
    elif args.workload == "logs":
        for lines in args.lines:
            logs.compare(bench, lines, args.sql.resolve())
    elif args.workload == "chain":
        for length in args.tasks:
            chain.compare(bench, length)
    elif args.workload == "backfill":
        for rows in args.rows:
            backfill.compare(bench, rows, args.sql.resolve())
    elif args.workload == "serving":
        for window in args.window:
            serving.compare(bench, window, args.sql.resolve())
    elif args.workload == "interfaces":
        interfaces.measure(bench)
    elif args.workload == "loads":
        loads.compare(bench, args.scale)
    elif args.workload == "flows":
        flows.compare(bench)
    elif args.workload == "studio":
        studio.measure(bench)
    else:
        latency.measure(bench)


main()
