"""DB-API 2.0. Each statement commits by itself."""

import datetime
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from lakemill import errors
from lakemill.client import Client

apilevel = "2.0"
threadsafety = 1
paramstyle = "qmark"

Binary = bytes
Date = datetime.date
Timestamp = datetime.datetime
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


class Types:
    """Equal to the type code of any of these SQL types."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def __eq__(self, code: object) -> bool:
        return isinstance(code, str) and code.partition("(")[0] in self.names

    def __hash__(self) -> int:
        return hash(self.names)


STRING = Types("string", "varchar", "char")
BINARY = Types("binary")
NUMBER = Types("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")
DATETIME = Types("date", "timestamp")
ROWID = Types()


class Cursor:
    def __init__(self, client: Client) -> None:
        self.arraysize = 1
        self.rowcount = -1
        self.description: list[tuple[str, str, None, None, None, None, bool]] | None = None
        self._client: Client | None = client
        self._rows: Iterator[tuple[Any, ...]] = iter(())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        if self.description is None:
            raise errors.ProgrammingError("no statement has given rows")
        return self._rows

    def close(self) -> None:
        self._client, self.description = None, None

    def execute(self, operation: str, parameters: Sequence[Any] = ()) -> Self:
        if self._client is None:
            raise errors.InterfaceError("the cursor is closed")
        self.description, self.rowcount = None, -1
        result = self._client.sql(operation, parameters)
        if result.table is not None:
            columns = zip(result.table.column_names, result.types, strict=True)
            self.description = [(name, code, None, None, None, None, True) for name, code in columns]
            self._rows, self.rowcount = iter(result.rows()), result.table.num_rows
        elif result.rows_written is not None:
            self.rowcount = result.rows_written
        return self

    def executemany(self, operation: str, each: Iterable[Sequence[Any]]) -> None:
        self.rowcount = sum(max(self.execute(operation, parameters).rowcount, 0) for parameters in each)

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[tuple[Any, ...]]:
        return list(itertools.islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return list(self)

    def setinputsizes(self, sizes: object) -> None:
        """A hint that DB-API lets a driver pass over."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """A hint that DB-API lets a driver pass over."""


class Connection:
    def __init__(self, client: Client) -> None:
        self.client = client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.client.close()

    def cursor(self) -> Cursor:
        return Cursor(self.client)

    def commit(self) -> None:
        """Every statement has been committed already."""

    def rollback(self) -> None:
        raise errors.NotSupportedError("each statement commits by itself; the PostgreSQL protocol has transactions")


def connect(url: str, token: str | None = None, database: str = "default", ca_file: str | None = None) -> Connection:
    return Connection(Client(url, token, database, ca_file))
