"""TPC-H's tables, made by tpchgen-cli and kept between runs."""

import sys
from collections.abc import Iterable
from pathlib import Path

from bench.measure import Bench, run


def generate(bench: Bench, scale: float, kind: str, tables: Iterable[str]) -> dict[str, Path]:
    """Gives each table's file. `kind` is csv or parquet."""
    folder = bench.data / f"tpch-{scale:g}"
    files = {table: folder / f"{table}.{kind}" for table in tables}
    if missing := ",".join(table for table, file in files.items() if not file.exists()):
        folder.mkdir(exist_ok=True)
        # Made elsewhere, so that an interrupted run leaves no part of a file here.
        with bench.fresh_folder() as unfinished:
            program = Path(sys.executable).with_name("tpchgen-cli")
            run(program, kind, f"--scale-factor={scale}", f"--tables={missing}", f"--output-dir={unfinished}")
            for file in unfinished.iterdir():
                file.rename(folder / file.name)
    return files
