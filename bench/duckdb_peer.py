"""Runs a job on DuckDB in a process of its own, so that its peak memory can be measured."""

import json
import sys
import time
from pathlib import Path

import duckdb
import pyarrow  # noqa: F401 (loaded before the clock starts)

job = json.loads(Path(sys.argv[1]).read_text())
connection = duckdb.connect()
connection.execute("set preserve_insertion_order = false; set TimeZone = 'UTC'")
started = time.perf_counter()
for statement in job["statements"]:
    connection.execute(statement).to_arrow_table()
seconds = time.perf_counter() - started
answers = [connection.execute(query).fetchall() for query in job["answers"]]
print(json.dumps({"seconds": seconds, "answers": answers}, default=str))
