"""Runs a job on Polars. A statement is the name of a function here, and its arguments, quoted as for a shell."""

import shlex
from collections.abc import Callable
from datetime import timedelta

import polars
from polars import col

from bench.peers.job import perform

HOUR, WEEK, MONTH = timedelta(hours=1), timedelta(days=7), timedelta(days=30)


def store(frame: polars.LazyFrame, table: str) -> None:
    # The default, zstd, is slower to write.
    frame.sink_parquet(f"{table}.parquet", compression="snappy", maintain_order=False)


def import_csv(file: str, table: str) -> None:
    store(polars.scan_csv(file, try_parse_dates=True), table)


def backfill(folder: str, table: str) -> None:
    """`n_unique` would read each row's whole window. So a payment stands for its merchant until it leaves the window
    or the card pays there again, and the merchants are the payments so far less those that have lapsed."""
    txn = polars.scan_parquet(f"{folder}/txn.parquet").sort("ts")
    profile = polars.scan_parquet(f"{folder}/profile.parquet").sort("since")
    amount, one = col("amount"), col("amount").is_not_null().cast(polars.Int64)
    so_far = col("ts").cum_count().over("card")
    lapse = polars.min_horizontal(
        col("ts").shift(-1).over("card", "merchant"), col("ts") + MONTH + timedelta.resolution
    )
    lapses = txn.select("card", ts=lapse).sort("ts").with_columns(lapsed=so_far)
    windows = {
        "a": amount.rolling_sum_by("ts", HOUR, closed="both"),
        "b": one.rolling_sum_by("ts", HOUR, closed="both"),
        "c": amount.rolling_mean_by("ts", WEEK, closed="both"),
        "d": amount.rolling_max_by("ts", WEEK, closed="both"),
        "e": (amount > 400).cast(polars.Int64).rolling_sum_by("ts", WEEK, closed="both"),
        "f": amount.rolling_sum_by("ts", MONTH, closed="both"),
        "g": amount.rolling_min_by("ts", MONTH, closed="both"),
        "h": amount.rolling_std_by("ts", MONTH, closed="both"),
    }
    features = (
        txn.join_asof(lapses, on="ts", by="card", check_sortedness=False)
        .join_asof(profile, left_on="ts", right_on="since", by="card", check_sortedness=False)
        .select(
            "id",
            *(window.over("card").alias(name) for name, window in windows.items()),
            i=so_far - col("lapsed").fill_null(0),
            j="credit_limit",
        )
    )
    store(features, table)


FUNCTIONS: dict[str, Callable[[str, str], None]] = {"import_csv": import_csv, "backfill": backfill}


def execute(statement: str) -> None:
    name, *arguments = shlex.split(statement)
    FUNCTIONS[name](*arguments)


perform(execute)
