"""What a workflow costs when its tasks cost nothing."""

import json
import sys
import time
from pathlib import Path

from bench.measure import Bench, Cost, require_equal, run
from bench.server import serving


def compare(bench: Bench, length: int) -> None:
    step = f"{length} tasks"

    def record(system: str, cost: Cost, succeeded: int) -> None:
        require_equal(system, [[succeeded]], [[length]])
        bench.record(step, system, cost)

    def successes(output: str | bytes) -> int:
        return sum(task["state"] == "succeeded" for task in json.loads(output)["tasks"])

    for _ in range(bench.repeat):
        with bench.fresh_folder() as folder, bench.fresh_home() as home:
            tasks = {f"t{n}": {"worksheet": "one", "needs": [f"t{n - 1}"][:n]} for n in range(length)}
            for name, text in {
                "worksheets/one.sql": "select 1",
                "workflows/chain.yaml": json.dumps({"tasks": tasks}),
            }.items():
                (folder / name).parent.mkdir()
                (folder / name).write_text(text)
            bench.lakemill(home, "apply", folder)
            cost, output = bench.lakemill(home, "run", "chain", "--format", "json")
            record("Lakemill", cost, successes(output))

            with serving(bench, home) as server:
                cost, output = bench.lakemill(home, "run", "chain", "--format", "json")
                record("Lakemill, through a server", cost, successes(output))
                started = time.perf_counter()
                path = f"/api/runs/{json.loads(server.send('POST', '/api/workflows/chain/runs', {}))['id']}"
                while json.loads(state := server.send("GET", path))["ended_at"] is None:
                    time.sleep(0.005)
                record("Lakemill, over HTTP", server.cost_since(started), successes(state))

            cost, output = run(sys.executable, Path(__file__).with_name("dagster_peer.py"), folder, str(length))
            result = json.loads(output)
            record("Dagster, in process", Cost(result["seconds"], cost.peak_mb), result["succeeded"])
    bench.report("a chain of trivial tasks, with its state on disk")
