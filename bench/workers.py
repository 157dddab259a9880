"""TPC-H and the pipeline's first run on single-core workers, beside local execution and the peers.

Everything shares two cores, the server included. With workers, peak memory is the sum of theirs and the server's.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import tpch
from bench.measure import Bench, Cost
from bench.peers import sql_peers
from bench.pipeline import Pipeline, Run
from bench.server import megabytes, serving, started
from tests.servers import LOOPBACK, free_ports

SYSTEMS = {0: "Lakemill", 1: "Lakemill, 1 worker", 2: "Lakemill, 2 workers"}
QUERIES, FIRST_RUN = "TPC-H, total", "pipeline, first run"


@contextmanager
def workers(bench: Bench, home: Path, cores: list[int]) -> Iterator[Callable[[Cost], Cost]]:
    """A server, and a worker on each of the cores. Gives a function that puts their memory in a client's cost."""
    if not cores:
        yield lambda cost: cost
        return
    bench.configure(home, distribute="always")
    with ExitStack() as stack:
        pids = [stack.enter_context(serving(bench, home, f"--workers={LOOPBACK}:{free_ports(1)[0]}")).pid]
        url = bench.lakemill(home, "token", "--worker")[1].strip()
        for core in cores:
            own = stack.enter_context(bench.fresh_folder())
            command: list[str | Path] = ["taskset", "--cpu-list", str(core), bench.binary, "--home", own]
            command += ["worker", "--join", url, "--threads", "1"]
            pids.append(stack.enter_context(started(command, own / "worker.log", "joined"))[0])
        yield lambda cost: Cost(cost.seconds, sum(megabytes(pid) for pid in pids))


def compare(bench: Bench, scale: float, workspace: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("two cores are needed")
    os.sched_setaffinity(0, cores)
    queries, pipeline = tpch.Queries(bench, scale), Pipeline(bench, scale, workspace)

    def on_lakemill(count: int) -> tuple[tpch.Outcomes, Run]:
        with bench.fresh_home() as home:
            queries.load(home)
            pipeline.load(home)
            with workers(bench, home, cores[:count]) as whole:
                outcomes = queries.on_lakemill(home)
                bench.record(QUERIES, SYSTEMS[count], whole(tpch.total(outcomes)))
                run = pipeline.on_lakemill(home)
                bench.record(FIRST_RUN, SYSTEMS[count], whole(run.cost))
        return outcomes, run

    for _ in range(bench.repeat):
        local, local_run = on_lakemill(0)
        for count in (1, 2):
            outcomes, run = on_lakemill(count)
            tpch.require_same(SYSTEMS[count], local, outcomes)
            local_run.require_charts(SYSTEMS[count], run.answers)
        for peer in sql_peers(bench):
            tpch.require_same(peer.name, local, outcomes := queries.on_peer(peer))
            bench.record(QUERIES, peer.name, tpch.total(outcomes))
            bench.record(FIRST_RUN, peer.name, pipeline.on_peer(peer, local_run)[1])
    seconds = bench.report(f"{pipeline.title}, pinned to two cores")
    for (step, system), own in seconds.items():
        if system != SYSTEMS[2]:
            print(f"{step}: {system} takes {own / seconds[step, SYSTEMS[2]]:.2f} times as long as 2 workers")
