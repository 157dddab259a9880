"""The benchmark's command line; `scripts/bench` builds Lakemill and calls it."""

import argparse
from pathlib import Path

from bench import backfill, chain, flows, interfaces, latency, logs, medallion, serving, studio
from bench.measure import Bench

WORKLOADS = Path(__file__).parent / "workloads"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--bin", type=Path, required=True, help="the lakemill program")
    parser.add_argument("--data", type=Path, required=True, help="where generated data is kept")
    parser.add_argument("--repeat", type=int, default=3, help="the median of this many runs is reported")
    workloads = parser.add_subparsers(dest="workload", required=True)
    pipeline = workloads.add_parser("medallion", help="import TPC-H orders and customers; run a pipeline to charts")
    pipeline.add_argument("--scale", type=float, nargs="+", default=[0.1, 3])
    pipeline.add_argument("--workspace", type=Path, default=WORKLOADS / "medallion")
    night = workloads.add_parser("logs", help="JSON log lines to a detail and a summary table")
    night.add_argument("--lines", type=int, nargs="+", default=[3_000_000])
    night.add_argument("--sql", type=Path, default=WORKLOADS / "logs.sql")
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

    args.data.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.bin.resolve(), args.data.resolve(), args.repeat)
    if args.workload == "medallion":
        for scale in args.scale:
            medallion.compare(bench, scale, args.workspace.resolve())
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
    elif args.workload == "flows":
        flows.compare(bench)
    elif args.workload == "studio":
        studio.measure(bench)
    else:
        latency.measure(bench)


main()
