"""What every kernel starts with: `sql()`, and data frames shown as tables."""

from typing import Any


def sql(script: str) -> Any:
    """Runs SQL in the notebook's session. Gives the last query's rows as a pandas DataFrame."""
    import json
    from pathlib import Path

    answer = json.loads(input("lakemill sql:" + script))
    if "error" in answer:
        raise RuntimeError(answer["error"])
    if not answer["path"]:
        return None
    import pandas
    import pyarrow

    table = pyarrow.ipc.open_stream(Path(answer["path"]).read_bytes()).read_all()
    # Without this, integers beside a NULL would become doubles and lose digits.
    return table.to_pandas(types_mapper={pyarrow.int64(): pandas.Int64Dtype()}.get)


def _show_frames_as_tables() -> None:
    from IPython import get_ipython

    def as_table(frame: Any) -> dict[str, Any]:
        first = frame.head(1000)
        if any(first.index.names) or first.index.dtype.kind != "i":
            first = first.reset_index(allow_duplicates=True)
        rows = zip(first.itertuples(index=False), first.isna().itertuples(index=False), strict=True)
        table = {
            "names": [str(name) for name in first.columns],
            "types": [str(own) for own in first.dtypes],
            "rows": [[None if gap else str(value) for value, gap in zip(*row, strict=True)] for row in rows],
            "total": len(frame),
        }
        return {"application/vnd.lakemill.table+json": table}

    for module in ("pandas", "pandas.core.frame"):
        get_ipython().display_formatter.mimebundle_formatter.for_type_by_name(module, "DataFrame", as_table)


_show_frames_as_tables()
