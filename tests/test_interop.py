"""Other programs read our files, and we read theirs."""

import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from pyarrow import orc, parquet

COLUMNS = """id int, price decimal(16,2), huge decimal(38,10), `名称` string, day date, seen timestamp, paid boolean,
    items array<struct<sku:bigint,tags:array<string>>>, amounts map<string,decimal(5,1)>"""
SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "price": pa.decimal128(16, 2),
        "huge": pa.decimal128(38, 10),
        "名称": pa.string(),
        "day": pa.date32(),
        "seen": pa.timestamp("us"),
        "paid": pa.bool_(),
        "items": pa.list_(pa.struct({"sku": pa.int64(), "tags": pa.list_(pa.string())})),
        "amounts": pa.map_(pa.string(), pa.decimal128(5, 1)),
    }
)
COUNT = 20_000


def row(n):
    values = {
        "price": Decimal(n * 7919 % 100_000 - 50_000) / 100,
        "huge": Decimal(f"{n}1234567890123456.0123456789"),
        "名称": f"茶{n % 50 if n < 10_000 else n}",
        "day": date.fromordinal(700_000 + n * 13),
        "seen": datetime(1950 + n % 100, 1 + n % 12, 2, 3, 4, 5, n * 37),
        "paid": n % 3 == 0,
        "items": [{"sku": n * k, "tags": [None, "x"][:k]} if k != 2 else None for k in range(n % 4)],
        "amounts": [(f"k{k}", Decimal(k) / 2 if k else None) for k in range(n % 3)],
    }
    return {"id": n} | {name: None if n % 11 == at else value for at, (name, value) in enumerate(values.items())}


ROWS = [row(n) for n in range(COUNT)]


def plain(table):
    rows = sorted(table.select(SCHEMA.names).to_pylist(), key=lambda row: row["id"])
    naive = lambda seen: seen.astimezone(UTC).replace(tzinfo=None) if seen and seen.tzinfo else seen  # noqa: E731
    return [row | {"seen": naive(row["seen"])} for row in rows]


def declare(mill, name, stored_as, properties=""):
    (mill.folder / name).mkdir()
    place = f"stored as {stored_as} location 'file://{mill.folder / name}'"
    mill.rows(f"create external table {name} ({COLUMNS}) {place} {properties}")
    return mill.folder / name


@pytest.mark.parametrize(
    ("theirs", "ours", "codec"),
    [("orc", "parquet", "snappy"), ("parquet", "orc", "snappy"), ("orc", "orc", "zlib"), ("orc", "orc", "none")],
)
def test_pyarrow_and_lakemill_read_each_other(mill, theirs, ours, codec):
    library = {"orc": orc, "parquet": parquet}
    library[theirs].write_table(pa.Table.from_pylist(ROWS, SCHEMA), declare(mill, "theirs", theirs) / "data")
    folder = declare(mill, "ours", ours, f"tblproperties ('orc.compress' = '{codec}')")
    mill.rows("insert into ours select * from theirs")
    assert plain(pa.concat_tables(library[ours].read_table(path) for path in folder.iterdir())) == ROWS


def test_deltalake_and_duckdb_read_a_managed_table(mill):
    parquet.write_table(pa.Table.from_pylist(ROWS, SCHEMA), mill.folder / "rows.parquet")
    mill("import", "rows.parquet", "--table", "t")
    link = mill.home / "warehouse/default/t"
    assert plain(DeltaTable(link).to_pyarrow_table(engine="datafusion")) == ROWS
    assert plain(duckdb.sql(f"set TimeZone = 'UTC'; from '{link}/*.parquet'").to_arrow_table()) == ROWS
    mill.rows("delete from t where id % 2 = 1; update t set `名称` = 'new' where id = 2")
    assert plain(DeltaTable(link).to_pyarrow_table(engine="datafusion")) == [
        ROWS[0],
        ROWS[2] | {"名称": "new"},
        *ROWS[4::2],
    ]
    assert DeltaTable(link, version=0).to_pyarrow_table(engine="datafusion").num_rows == COUNT


def test_deltalake_follows_partitions_and_new_columns(mill):
    mill.rows(
        "create table t (`unit price` int) partitioned by (city string, day date);"
        "insert into t values (1, '北京/朝阳', '2024-01-02'), (2, null, null), (3, 'gone', '2024-01-03');"
        "alter table t add columns (note string); alter table t drop partition (city = 'gone');"
        "insert into t values (4, 'n', 'a b', '2024-01-04'); alter table t rename to u"
    )
    rows = DeltaTable(mill.home / "warehouse/default/u").to_pyarrow_table(engine="datafusion").to_pylist()
    assert sorted(list(row.values()) for row in rows) == [
        [1, None, "北京/朝阳", date(2024, 1, 2)],
        [2, None, None, None],
        [4, "n", "a b", date(2024, 1, 4)],
    ]


def test_a_sheet_that_is_read_in_pieces_has_each_row_once_and_in_order(mill):
    book = openpyxl.Workbook(write_only=True)
    large, small = book.create_sheet("large"), book.create_sheet("small")
    large.append(["id", "text", "day"])
    for number in range(40000):
        large.append([number, f'<row r="{number % 7}', date(2025, 1, 1 + number % 28)])
    small.append(["only"])
    small.append([1])
    book.save(mill.folder / "b.xlsx")
    mill("import", "b.xlsx", "--table", "large")
    mill("import", "b.xlsx", "--table", "small", "--sheet", "small")
    is_right = """id = n - 1 and text = concat('<row r="', id % 7) and day = date_add('2025-01-01', int(id % 28))"""
    numbered = "select *, row_number() over () n from large"
    assert mill.rows(f"select count(*), count_if({is_right}) from ({numbered}) own") == [[40000, 40000]]
    assert mill.rows("select * from small") == [[1]]


def imported(mill, values, *options, status=0, **writing):
    parquet.write_table(pa.table({"c": values}), mill.folder / "a.parquet", **writing)
    said = mill("import", "a.parquet", "--table", "t", *options, status=status)
    return said if status else mill.rows("select c from t")


def test_hive_s_far_timestamps_are_imported_as_they_are(mill):
    rows = imported(mill, [datetime(9999, 12, 31)], use_deprecated_int96_timestamps=True, store_schema=False)
    assert rows == [["9999-12-31 00:00:00"]]


def test_a_struct_with_a_field_of_nulls_is_imported(mill):
    assert imported(mill, [{"a": 1, "n": None}]) == [[{"a": 1, "n": None}]]


def test_a_time_of_day_is_imported_as_text(mill):
    assert imported(mill, [datetime(2025, 1, 1, 1, 2, 3).time()]) == [["01:02:03"]]


def test_a_tsv_of_commas_is_not_one_column(mill):
    mill.write({"a.tsv": "id,city\n1,x\n2,y\n"})
    assert "--delimiter" in mill("import", "a.tsv", "--table", "t", status=1)


def test_a_uuid_is_imported_as_text(mill):
    assert imported(mill, [uuid.UUID(int=255)]) == [["00000000-0000-0000-0000-0000000000ff"]]


def test_a_changed_value_in_a_parquet_page_is_caught_by_its_checksum(mill):
    file, plain = mill.folder / "a.parquet", {"compression": "none", "write_statistics": False}
    assert imported(mill, ["north", "south"], write_page_checksum=True, **plain) == [["north"], ["south"]]
    file.write_bytes(file.read_bytes().replace(b"north", b"worth"))
    assert "checksum" in mill("import", file.name, "--table", "u", status=1)


def test_a_struct_s_fields_are_not_appended_by_their_places(mill):
    mill.rows("create table t (c struct<x:int,y:int>)")
    assert "same order" in imported(mill, [{"y": 2, "x": 1}], "--mode", "append", status=1)


def test_a_workbook_s_missing_values_are_pointed_out(mill):
    book = openpyxl.Workbook()
    for row in (["area", "n", "twice"], ["north", 1, "=B2*2"], [None, 2, 4]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(mill.folder / "a.xlsx")
    _, notes = mill.call("lakemill", "import", "a.xlsx", "--table", "t")
    assert "formulas, the first on line 2" in notes and "merged cells, such as on lines 2 to 3" in notes
    assert mill.rows("select * from t") == [["north", 1, None], [None, 2, 4]]
