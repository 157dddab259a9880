"""Runs a job on Spark, on two cores."""

import os
from pathlib import Path

import pyarrow
from pyspark.sql import SparkSession

from bench.peers.job import perform

# As much as Lakemill takes by default.
HALF_THE_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": f"{HALF_THE_MEMORY >> 20}m",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.local.dir": str(Path.cwd()),
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "4",
    "spark.sql.autoBroadcastJoinThreshold": "64m",
    "spark.sql.join.preferSortMergeJoin": "false",
    # Without it, each row's sliding frame is summed from its start.
    "spark.sql.window.segmentTree.enabled": "true",
}

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
spark = SparkSession.builder.master("local[2]").config(map=dict(SETTINGS)).getOrCreate()


def execute(statement: str) -> pyarrow.Table | None:
    result = spark.sql(statement)
    return result.toArrow() if result.columns else None


# Spark loads much of itself on first use.
execute("create table warm_up using parquet as select id % 10 k from range(1000)")
execute("select k, count(*) from warm_up group by k")
perform(execute)

# The JVM's peak memory counts as this process's only once it has been waited for.
jvm = spark.sparkContext._gateway.proc
spark.stop()
jvm.stdin.close()
jvm.wait()
