"""Timing processes, and reporting what was timed."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).parent / "workloads"
# A virtual machine hands free memory back to its host within this time, and then pays for touching it again.
IDLE_SECONDS = 15

Rows = list[list[Any]]


@dataclass
class Cost:
    seconds: float
    peak_mb: float

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, max(self.peak_mb, other.peak_mb))


@dataclass
class Outcome:
    cost: Cost
    answers: list[Rows]


def run(*command: str | Path) -> tuple[Cost, str]:
    """Runs a whole process, and gives its standard output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)), output.read()


def require_equal(what: str, ours: Rows, theirs: Rows, rounding: float = 0) -> None:
    """Rows in any order. DuckDB imports money as doubles, so its sums may be off in their last digits."""

    def comparable(value: Any) -> tuple[str, float]:
        try:
            return "", float(value)
        except (TypeError, ValueError):
            return str(value), 0.0

    left, right = (sorted([comparable(value) for value in row] for row in rows) for rows in (ours, theirs))
    if not left or len(left) != len(right):
        sys.exit(f"{what}: the answers have {len(left)} and {len(right)} rows")
    for own, other in zip(left, right, strict=True):
        pairs = zip(own, other, strict=True)
        if not all(a[0] == b[0] and math.isclose(a[1], b[1], rel_tol=1e-11, abs_tol=rounding) for a, b in pairs):
            sys.exit(f"{what}: the answers differ: {own} and {other}")


@dataclass
class Bench:
    binary: Path
    data: Path
    repeat: int
    memory_limit: str | None
    alone: bool
    spark: bool
    idle: bool
    costs: dict[tuple[str, str], list[Cost]] = field(default_factory=dict)

    @contextmanager
    def fresh_folder(self) -> Iterator[Path]:
        """No run finds anything of an earlier one, nor waits for its unwritten pages."""
        with tempfile.TemporaryDirectory(dir=self.data) as folder:
            os.sync()
            yield Path(folder)

    @contextmanager
    def fresh_home(self, reuse: bool = False) -> Iterator[Path]:
        with self.fresh_folder() as home:
            self.configure(home, reuse=reuse)
            if self.memory_limit:
                self.configure(home, memory_limit=self.memory_limit)
            yield home

    def settle(self, *inputs: Path) -> None:
        """With --idle, starts a run of any size alike: its input in the file cache, and no memory just freed."""
        if self.idle:
            # The pause comes first, since the host also takes back cached files that lie unread.
            time.sleep(IDLE_SECONDS)
            files = (file for path in inputs for file in (path, *path.rglob("*")) if file.is_file())
            subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)

    def configure(self, home: Path, **settings: str | bool) -> None:
        with (home / "lakemill.toml").open("a") as file:
            file.writelines(f"lakemill.{key} = {json.dumps(value)}\n" for key, value in settings.items())

    def lakemill(self, home: Path, *args: str | Path) -> tuple[Cost, str]:
        return run(self.binary, "--home", home, *args)

    def query(self, home: Path, *args: str | Path) -> Outcome:
        cost, output = self.lakemill(home, "sql", "--format", "json", *args)
        return Outcome(cost, [json.loads(line)["rows"] for line in output.splitlines()])

    def record(self, step: str, system: str, cost: Cost) -> None:
        self.costs.setdefault((step, system), []).append(cost)

    def report(self, title: str) -> dict[tuple[str, str], float]:
        """Prints and forgets what was recorded. Gives the seconds of each step and system."""
        limit = f"; Lakemill within {self.memory_limit}" if self.memory_limit else ""
        print(f"\n{title}{limit}; median of {self.repeat}, on {os.cpu_count()} cores")
        print(f"{'step':<24}{'system':<26}{'seconds':>9}{'peak MB':>9}{'time / Lakemill':>17}")
        seconds = {key: statistics.median(cost.seconds for cost in costs) for key, costs in self.costs.items()}
        steps = list(dict.fromkeys(step for step, _ in self.costs))
        for step, system in sorted(self.costs, key=lambda key: steps.index(key[0])):
            peak = max(cost.peak_mb for cost in self.costs[step, system])
            ratio = seconds[step, system] / seconds[step, "Lakemill"]
            print(f"{step:<24}{system:<26}{seconds[step, system]:>9.3f}{peak:>9.0f}{ratio:>17.2f}")
        self.costs.clear()
        return seconds
