"""Seeded mutations of sound inputs get an answer or a plain error. `FUZZ_ROUNDS=20000` tries more."""

import io
import json
import os
import random
import re

import openpyxl
import pytest
from conftest import ROOT

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
TOKEN = re.compile(r"'[^']*'|`[^`]*`|\w+|\S")
EDGES = ["null", "''", "-1", "0", "2147483647", "-9223372036854775808", "1e308", "'中'", "'9999-12-31'", "(", ")", "*"]
PIECES = [b'"', b",", b"\n", b"\r", b"\\", b"\0", b"\xff", b"\x01", b"{", b"[", b"-", b"e999", b"9" * 40, "中".encode()]
CSV = '标题\nid,名称,price,day\n1,"a, ""b""","1,234.5",2024/1/2 3:04:05 PM\n2,茶,(7),3 Feb 2024\n'.encode()
JSON = b'{"id": 1, "name": "\\u4e2d", "tags": ["a", null], "more": {"k": 1.5e3}, "day": "2024-01-02"}\n' * 2


def require_plain(response, cause):
    assert response.status_code < 500 and "bug in" not in response.text, (cause, response.text)


def mutated(data, chance):
    for _ in range(chance.randint(1, 3)):
        at, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
        piece = chance.choice([chance.choice(PIECES), chance.randbytes(1), data[other : other + 9], b""])
        data = data[:at] + piece + data[at + chance.choice([0, len(piece), 3]) :]
    return data


def statements():
    for file in sorted((ROOT / "crates/lakemill/tests/sql").glob("*.slt")):
        yield from re.findall(r"^(?:query|statement ok).*\n((?:(?!----).+\n)+)", file.read_text(), re.MULTILINE)


def test_sql(server):
    """As an editor, whose statements cannot reach the machine."""
    editor, chance, sound = server.user("mei", "editor"), random.Random(1), list(statements())
    for text in sound:
        if text.startswith(("create", "insert")):
            editor.send("POST", "/api/sql", {"sql": text})
    words = sorted({word for text in sound for word in TOKEN.findall(text) if "://" not in word})
    for _ in range(ROUNDS):
        tokens = TOKEN.findall(chance.choice(sound))
        at = chance.randrange(len(tokens))
        if tokens[at].startswith("'"):
            tokens[at] = f"'{mutated(tokens[at][1:-1].encode(), chance).decode(errors='ignore')}'"
        else:
            tokens[at : at + chance.randint(0, 2)] = [chance.choice(chance.choice([EDGES, words, tokens, [""]]))]
        text = re.sub(r"(?<=[<>=!|@]) (?=[=>|@])| ?(\.) ?", r"\1", " ".join(tokens))
        # A mutated range could be endless.
        require_plain(editor.send("POST", "/api/sql", {"sql": f"explain {text}" if "range (" in text else text}), text)


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["id", "名称"])
    book.active.append([1, "茶"])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(("name", "sound"), [("a.csv", CSV), ("a.jsonl", JSON), ("a.xlsx", workbook())], ids=range(3))
def test_imports(server, name, sound):
    chance = random.Random(name)
    for number in range(ROUNDS // 3):
        data = mutated(sound, chance)
        require_plain(server.owner.send("POST", f"/api/imports?table=t{number}&file={name}", data=data), data)


FORMATS = {
    "text": "",
    "json": "row format serde 'org.apache.hive.hcatalog.data.JsonSerDe'",
    "csv": "row format serde 'org.apache.hadoop.hive.serde2.OpenCSVSerde'",
    "orc": "stored as orc",
    "parquet": "stored as parquet",
}


@pytest.mark.parametrize("kind", FORMATS)
def test_external_files(mill, server, kind):
    columns = "id int, name string" + ", day date, price decimal(9,2), more map<string,array<int>>" * (kind != "csv")
    values = "id, repeat('茶', id)" + ", date '2024-01-02', id / 4, map('k', array(id, 2))" * (kind != "csv")
    server.owner.rows(f"create external table e ({columns}) {FORMATS[kind]} location '/e'")
    server.owner.rows(f"insert into e select {values} from (select cast(id as int) id from range(9)) ids")
    (file,) = (mill.home / "files/e").iterdir()
    sound, chance = file.read_bytes(), random.Random(kind)
    for _ in range(ROUNDS // 3):
        file.write_bytes(data := mutated(sound, chance))
        last = json.loads(server.owner.send("POST", "/api/sql", {"sql": "select * from e"}).content.splitlines()[-1])
        assert last == {"end": True} or file.name in last["error"]["message"], (data, last)
    if kind in ("orc", "parquet"):
        # Their libraries' panics are logged, though each became an error above.
        server.log.write_text("")
