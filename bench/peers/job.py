"""A peer's side of `Peer.run`."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow

FILE = Path(sys.argv[1])
# Whatever an engine writes or spills goes with the job's folder.
os.chdir(FILE.parent)


def perform(execute: Callable[[str], pyarrow.Table | None]) -> None:
    """The clock stops when results are in Arrow: making Python's values of them is not the engine's work."""
    outcomes = {}
    for step, statements in json.loads(FILE.read_text()).items():
        started = time.perf_counter()
        tables = [execute(statement) for statement in statements]
        seconds = time.perf_counter() - started
        outcomes[step] = seconds, [[] if table is None else rows(table) for table in tables]
    print(json.dumps(outcomes, default=str))


def rows(table: pyarrow.Table) -> list[tuple[object, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
