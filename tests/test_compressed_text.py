"""Text files as Hadoop's codecs leave them."""

import base64
import bz2
import gzip
import struct
import zlib

import pyarrow as pa
import pytest

LINES = 60_000
TEXT = "".join(f"{n}\x01第{n}行\n" for n in range(LINES)).encode()


def blocks(text, pack):
    parts = (text[start : start + 100_000] for start in range(0, len(text), 100_000))
    return b"".join(struct.pack(">II", len(part), len(pack(part))) + pack(part) for part in parts)


CODECS = {
    "gz": lambda text: gzip.compress(text[:1000]) + gzip.compress(text[1000:]),
    "bz2": bz2.compress,
    "deflate": zlib.compress,
    "zst": lambda text: pa.compress(text, "zstd", asbytes=True),
    "snappy": lambda text: blocks(text, lambda part: pa.compress(part, "snappy", asbytes=True)),
}


@pytest.mark.parametrize("extension", CODECS)
def test_a_whole_file_is_read_and_one_cut_short_is_refused(mill, extension):
    mill.rows("create external table t (n int, line string) location '/t'")
    file, packed = mill.home / f"files/t/part.{extension}", CODECS[extension](TEXT)
    query = "select count(*), sum(n), count_if(line = concat('第', n, '行')) from t"
    file.write_bytes(packed)
    assert mill.rows(query) == [[LINES, sum(range(LINES)), LINES]]
    file.write_bytes(packed[: len(packed) // 2])
    assert f"cannot read /t/part.{extension}" in mill("sql", "-e", query, status=1)


def test_a_file_from_lzop(mill):
    mill.rows("create external table t (line string) location '/t'")
    made_by_lzop = (
        "iUxaTwANChoKEEAgoAlAAQUDAAANAAAAAGs3OnsAAAAAAClPAscAAA2sAAAALmLBiBEE6Iy25Y+2CiAAAAAAAAAAAAAAAAAAgBgA"
        "Do+2CuiMtuWPtgrojLblj7YKEQAAAAAAAA=="
    )
    (mill.home / "files/t/part.lzo").write_bytes(base64.b64decode(made_by_lzop))
    (mill.home / "files/t/part.lzo.index").write_bytes(bytes(8))
    assert mill.rows("select line, count(*) from t group by line") == [["茶叶", 500]]
