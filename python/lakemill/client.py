"""SQL, uploads and feature requests over HTTP."""

import base64
import io
import json
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self
from urllib.parse import quote, urlencode

import pyarrow as pa
import pyarrow.parquet as pq
import urllib3

from lakemill import errors
from lakemill.values import parameter, plain

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Row = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Result:
    """Of a script's last statement."""

    table: pa.Table | None
    types: list[str]
    rows_written: int | None

    def arrow(self) -> pa.Table:
        if self.table is None:
            raise errors.ProgrammingError("the statement gives no rows")
        return self.table

    def pandas(self) -> "pd.DataFrame":
        return self.arrow().to_pandas()

    def polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.arrow())

    def rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.arrow().columns), strict=True))


def failure(kind: str, message: str) -> errors.Error:
    kinds = {"invalid": errors.ProgrammingError, "unknown": errors.ProgrammingError, "internal": errors.InternalError}
    return kinds.get(kind, errors.OperationalError)(message)


class Client:
    """One session on a server. Threads may share its feature requests; its SQL runs one script at a time."""

    def __init__(
        self, url: str, token: str | None = None, database: str = "default", ca_file: str | None = None
    ) -> None:
        """`token` is one that `lakemill token` prints, and by default that of LAKEMILL_TOKEN."""
        headers = {"Authorization": f"Bearer {token or os.environ.get('LAKEMILL_TOKEN', '')}"}
        tls = {"ca_certs": ca_file} if ca_file else {}
        self.database = database
        self._headers = headers | {"Content-Type": "application/json"}
        self._prefix = (urllib3.util.parse_url(url).path or "").rstrip("/")
        self._pool = urllib3.connection_from_url(url, maxsize=16, retries=False, **tls)
        self._session: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            self._pool.request("DELETE", f"{self._prefix}/api/sessions/{session}", headers=self._headers)
        self._pool.close()

    def _send(self, method: str, path: str, body: Any, streams: bool = False) -> urllib3.BaseHTTPResponse:
        content = body if isinstance(body, io.IOBase) else json.dumps(body, default=plain).encode()
        try:
            response = self._pool.urlopen(
                method, self._prefix + path, content, self._headers, preload_content=not streams
            )
        except urllib3.exceptions.HTTPError as error:
            raise errors.OperationalError(str(error)) from error
        if response.status != 200:
            reply = response.json() if "json" in response.headers.get("Content-Type", "") else {}
            refusal = reply.get("error", {"kind": "", "message": reply.get("msg", f"HTTP {response.status}")})
            raise failure(refusal["kind"], refusal["message"])
        return response

    def sql(self, script: str, parameters: Sequence[Any] = ()) -> Result:
        """Each `?` stands for one of `parameters`. Notices become warnings."""
        typed = [parameter(value) for value in parameters]
        given = {"types": [sql_type for sql_type, _ in typed], "values": [value for _, value in typed]}
        body: dict[str, Any] = {"sql": script, "parameters": given, "arrow": True}
        if self._session is None:
            self._session, body["database"] = self._send("POST", "/api/sessions", {}).json()["id"], self.database
        response = self._send("POST", "/api/sql", body | {"session": self._session}, streams=True)
        result, parts, types = Result(None, [], None), [], list[str]()
        try:
            for line in response:
                match json.loads(line):
                    case {"columns": columns}:
                        types = [column["type"] for column in columns]
                    case {"arrow": stream}:
                        parts.append(pa.ipc.open_stream(base64.b64decode(stream)).read_all())
                    case {"done": done}:
                        result = Result(joined(parts) if parts else None, types, done["rows_written"])
                        parts, types = [], []
                    case {"notice": notice}:
                        warnings.warn(notice, errors.Warning, stacklevel=2)
                    case {"error": error}:
                        raise failure(error["kind"], error["message"])
                    case {"end": _}:
                        response.drain_conn()
                        return result
        except urllib3.exceptions.HTTPError as cause:
            raise errors.OperationalError(str(cause)) from cause
        finally:
            response.close()
        raise errors.OperationalError("the server's answer was cut off")

    def upload(
        self, source: Any, table: str, mode: Literal["create", "append", "replace"] = "create", **options: str
    ) -> int:
        """Imports a file, or an Arrow, pandas or Polars table. `options` are `lakemill import`'s. Gives the rows."""
        target = {"table": table if "." in table else f"{self.database}.{table}", "mode": mode, **options}
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as file:
                return self._import(file, target | {"file": Path(source).name})
        with tempfile.TemporaryFile() as file:
            pq.write_table(pa.table(source), file)
            file.seek(0)
            return self._import(file, target | {"file": "upload.parquet"})

    def _import(self, file: BinaryIO, query: Mapping[str, str]) -> int:
        imported = self._send("POST", f"/api/imports?{urlencode(query)}", file).json()
        for note in imported["notes"]:
            warnings.warn(note, errors.Warning, stacklevel=3)
        return int(imported["rows"])

    def _openmldb(self, method: str, kind: str, name: str, body: Any) -> Any:
        reply = self._send(method, f"/dbs/{quote(self.database, '')}/{kind}/{quote(name, '')}", body).json()
        if reply["code"] != 0:
            raise errors.ProgrammingError(reply["msg"])
        return reply.get("data")

    def features(self, deployment: str, *rows: Row) -> list[dict[str, Any]]:
        """The features of each row, by name. The rows are not stored. Timestamps come back in milliseconds."""
        is_named = all(isinstance(row, Mapping) for row in rows)
        given = [dict(row) if isinstance(row, Mapping) else list(row) for row in rows]
        data = self._openmldb("POST", "deployments", deployment, {"input": given, "need_schema": not is_named})
        names = [column["name"] for column in data.get("schema", [])]
        return [row if isinstance(row, dict) else dict(zip(names, row, strict=True)) for row in data["data"]]

    def put(self, table: str, row: Sequence[Any]) -> None:
        """Stores one online row, which is on disk and visible to requests when this returns."""
        self._openmldb("PUT", "tables", table, {"value": [list(row)]})


def joined(parts: list[pa.Table]) -> pa.Table:
    """The first part has the columns' names and no rows."""
    return pa.concat_tables(parts[1:] or parts).rename_columns(parts[0].column_names)
