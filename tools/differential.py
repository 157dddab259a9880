"""Runs generated queries on Lakemill and on Spark, and reports where the rows differ."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

from pyspark.sql import SparkSession

from tools.queries import Generator

SPARK_SETTINGS = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.legacy.timeParserPolicy": "LEGACY",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def comparable(value: Any) -> str:
    """As Lakemill's JSON would give it, with doubles cut to the digits that the order of a sum cannot change."""
    if isinstance(value, list):
        return f"[{', '.join(map(comparable, value))}]"
    if isinstance(value, float):
        return f"{value + 0.0:.10g}" if math.isfinite(value) else json.dumps(value)
    return str(value)


def on_lakemill(binary: Path, home: str, sql: str) -> list[str]:
    command: list[str | Path] = [binary, "--home", home, "sql", "--format", "json"]
    done = subprocess.run(command, input=sql, capture_output=True, text=True, env=os.environ | {"TZ": "UTC"})
    if done.returncode != 0:
        return [done.stderr.strip()]
    return sorted(comparable(row) for line in done.stdout.splitlines() for row in json.loads(line)["rows"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the lakemill program")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--copies", type=int, default=1, help="of the main table's 40 rows; over 500 runs in parallel")
    args = parser.parse_args()

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    generator, differing, refused = Generator(Random(args.seed)), 0, 0
    with tempfile.TemporaryDirectory() as home:
        settings = SPARK_SETTINGS | {"spark.sql.warehouse.dir": f"{home}/spark"}
        spark = SparkSession.builder.master("local[1]").config(map=dict(settings)).getOrCreate()
        spark.sparkContext.setLogLevel("OFF")
        for name, rows in (("t", generator.table(40, args.copies)), ("u", generator.table(15, 1))):
            spark.sql(f"create table {name} using parquet as {rows}")
            if errors := on_lakemill(args.bin, home, f"create table {name} as {rows}"):
                sys.exit(errors[0])
        for query in (generator.query() for _ in range(args.queries)):
            try:
                theirs = sorted(comparable(list(row)) for row in spark.sql(query).collect())
            except Exception as error:
                refused += 1
                print(f"Spark failed: {str(error).splitlines()[0][:150]}")
                continue
            if (ours := on_lakemill(args.bin, home, query)) != theirs:
                differing += 1
                print(f"{query}\n  only Lakemill: {sorted(set(ours) - set(theirs))[:3]} ({len(ours)} rows)")
                print(f"  only Spark:    {sorted(set(theirs) - set(ours))[:3]} ({len(theirs)} rows)")
    print(f"{args.queries} queries: {differing} differ, {refused} failed on Spark")
    return int(differing > 0 or refused == args.queries)


if __name__ == "__main__":
    sys.exit(main())
