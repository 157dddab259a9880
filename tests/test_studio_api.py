"""What the studio's routes promise beyond what a browser shows: rights, files, filters and kernels."""

import io
import json
from datetime import datetime
from pathlib import Path

import nbformat
import openpyxl
import pyarrow.parquet
import pytest
import requests
from conftest import eventually


def save_notebook(client, *cells, name="n", base=0, **more):
    text = json.dumps({"cells": cells, **more})
    return client("PUT", f"/api/objects/notebook/{name}", {"text": text, "base_version": base})


def run_cell(client, cell, version=1):
    return client("POST", "/api/notebooks/n/cells", {"cell": str(cell), "version": version})[-1]


def test_downloads_keep_text_as_text_and_numbers_exact(server):
    sql = "select '=1+1' as `=a`, 9007199254740993 as big, -2 as n, date '2025-03-01' as day, '中文' as c"
    query = server.owner("POST", "/api/queries", {"sql": sql})["id"]
    eventually(lambda: server.owner("GET", f"/api/queries/{query}")["state"] == "succeeded")

    def file(options):
        return server.owner.send("GET", f"/api/queries/{query}/results/0/file?format={options}").content

    header, row = openpyxl.load_workbook(io.BytesIO(file("xlsx"))).active.rows
    assert [cell.value for cell in row] == ["=1+1", "9007199254740993", -2, datetime(2025, 3, 1), "中文"]
    assert header[0].data_type == row[0].data_type == "s"
    lines = file("csv&encoding=gb18030").decode("gb18030").splitlines()
    assert lines == ["'=a,big,n,day,c", "'=1+1,9007199254740993,-2,2025-03-01,中文"]
    (record,) = pyarrow.parquet.read_table(io.BytesIO(file("parquet"))).to_pylist()
    assert (record["=a"], record["big"]) == ("=1+1", 9007199254740993)


def test_a_filter_is_a_value_whatever_it_holds(mill, server):
    odd = ["a') or true --", "${date}", "back\\", "two\nlines;", None]
    mill.write(
        {"t.json": "".join(json.dumps({"k": k, "day": f"2025-03-0{at + 1}"}) + "\n" for at, k in enumerate(odd))}
    )
    mill("import", "t.json", "--table", "t")
    chart = "{worksheet: w, type: bar, axis: day, bucket: week, value: count(*)}"
    mill.write({"w/worksheets/w.sql": "select * from t -- all", "w/dashboards/d.yaml": f"charts: [{chart}]"})
    mill("apply", "w")
    viewer = server.user("vera", "viewer")

    def rows(**own):
        return viewer("POST", "/api/dashboards/d/charts/0", {"filters": [own]})["rows"]

    for value, monday in zip(odd, ["2025-02-24"] * 2 + ["2025-03-03"] * 3, strict=True):
        assert rows(column="K", values=[value]) == [[monday, 1]]
    assert rows(column="day", bucket="day", to="2025-03-03") == [["2025-02-24", 2], ["2025-03-03", 1]]
    assert rows(column="k", values=[]) == []


def test_python_needs_an_administrators_leave_by_hand_and_as_a_task(mill, server):
    editor, mark = server.user("eddy", "editor"), mill.folder / "mark"
    save_notebook(editor, {"python": f"open({str(mark)!r}, 'w').write(parameters['p'])"}, parameters={"p": "own"})
    mill.write({"w/workflows/f.yaml": "parameters: {p: given}\ntasks: {t: {notebook: n}}"})
    mill("apply", "w")
    assert "not allowed eddy" in run_cell(editor, 1)["error"]
    mill("run", "f", status=1)
    assert not mark.exists()
    mill("user", "set", "eddy", "--python", "true")
    assert run_cell(editor, 1)["error"] is None and mark.read_text() == "own"
    mill("run", "f")
    assert mark.read_text() == "given"


def test_a_notebook_task_is_all_or_nothing(mill, server):
    mill.rows("create table t (n int)")
    save_notebook(
        server.owner, {"sql": "insert into t values (1)"}, {"python": "sql('insert into t values (2)'); 1 / 0"}
    )
    mill.write({"w/workflows/f.yaml": "tasks: {t: {notebook: n}}"})
    mill("apply", "w")
    mill("run", "f", status=1)
    assert mill.rows("select count(*) from t") == [[0]]
    assert "ZeroDivisionError" in server.owner("GET", "/api/runs/1/tasks/t/cells")[1]["error"]
    assert [run["state"] for run in server.owner("GET", "/api/last-runs")] == ["failed"]


def test_a_kernel_survives_a_stop_and_dies_with_its_server(server):
    save_notebook(server.owner, {"python": "import os; print(os.getpid())"}, {"python": "while True: pass"})
    pid = run_cell(server.owner, 1)["outputs"][0]["text"].strip()
    with pytest.raises(requests.Timeout):
        server.owner.http.post(f"{server.url}/api/notebooks/n/cells", json={"cell": "2", "version": 1}, timeout=2)
    assert run_cell(server.owner, 1)["outputs"][0]["text"].strip() == pid
    server.kill()
    stat = Path(f"/proc/{pid}/stat")

    def is_dead():
        try:
            return ") Z " in stat.read_text()
        except OSError:
            return True

    eventually(is_dead)


def test_jupyter_accepts_an_exported_notebook_and_it_comes_back(server):
    cells = [
        {"id": "a", "markdown": "# 标题"},
        {"id": "b", "name": "few", "sql": "select id\nfrom range(3)"},
        {"id": "c", "source": "few", "chart": {"type": "number", "value": "sum(id)"}},
        {"id": "d", "python": "print(1)"},
    ]
    save_notebook(server.owner, *cells)
    assert run_cell(server.owner, "c")["outputs"][0]["rows"] == [["3"]]
    server.owner("POST", "/api/notebooks/n/cells", {"cell": "b", "version": 7}, status=409)
    exported = server.owner("GET", "/api/notebooks/n/ipynb")
    nbformat.validate(exported)
    server.owner("PUT", "/api/notebooks/copy/ipynb", exported, status=204)
    again = server.owner("GET", "/api/notebooks/copy/ipynb")
    for part in ("cell_type", "source"):
        assert [cell[part] for cell in again["cells"]] == [cell[part] for cell in exported["cells"]]
    assert again["cells"][2]["metadata"]["lakemill"]["chart"] == cells[2]["chart"]
