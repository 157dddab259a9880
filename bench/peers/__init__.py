"""The engines that Lakemill is timed against. Each job gets a process of its own, so that its peak memory is known."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.measure import Bench, Cost, Outcome, Rows, run
from tests.servers import CACHE


@dataclass(frozen=True)
class Peer:
    name: str
    python: str | Path = sys.executable

    def run(self, folder: Path, steps: dict[str, list[str]]) -> dict[str, Outcome]:
        """Runs each step's statements, working in `folder`. Starting the engine is not held against it."""
        job = folder / "job.json"
        job.write_text(json.dumps(steps))
        process, output = run(self.python, "-m", f"bench.peers.on_{self.name.lower()}", job)
        return {
            step: Outcome(Cost(seconds, process.peak_mb), answers)
            for step, (seconds, answers) in json.loads(output).items()
        }

    def ask(self, folder: Path, statements: list[str]) -> list[Rows]:
        return self.run(folder, {"untimed": statements})["untimed"].answers


@dataclass(frozen=True)
class SqlPeer(Peer):
    attaching: str = ""
    storing: tuple[str, ...] = ()

    def attach(self, table: str, parquet: Path) -> str:
        return self.attaching.format(table=table, parquet=parquet)

    def store(self, table: str, query: str) -> list[str]:
        """Writes the query's rows as Parquet, to be read as `table`."""
        return [statement.format(table=table, query=query) for statement in self.storing]


DUCKDB = SqlPeer(
    "DuckDB",
    attaching="create view {table} as from '{parquet}'",
    storing=("copy ({query}) to '{table}.parquet'", "create view {table} as from '{table}.parquet'"),
)
SPARK = SqlPeer(
    "Spark",
    CACHE / "venv-spark/bin/python",
    attaching="create table {table} using parquet location '{parquet}'",
    storing=("create table {table} using parquet as {query}",),
)
POLARS = Peer("Polars")


def sql_peers(bench: Bench) -> list[SqlPeer]:
    return [] if bench.alone else [DUCKDB, SPARK] if bench.spark else [DUCKDB]
