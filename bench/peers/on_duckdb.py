"""Runs a job on DuckDB."""

import duckdb

from bench.peers.job import perform

connection = duckdb.connect()
connection.execute("set preserve_insertion_order = false; set TimeZone = 'UTC'; set enable_progress_bar = false")
perform(lambda statement: connection.execute(statement).to_arrow_table())
