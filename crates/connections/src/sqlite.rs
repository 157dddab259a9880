//! SQLite files. A column's type is the one that it declares, and a value of another is an error.

use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use lakemill_types::{Column, SqlType};
use rusqlite::types::{Value as Stored, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};

use crate::batcher::Batcher;
use crate::dialect::decimal_of;
use crate::link::{Link, Value, pairs};
use crate::{Dialect, RemoteColumn, Result};

pub(crate) struct Sqlite {
    path: String,
    connection: Connection,
}

fn connect(path: &str, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::from_secs(10)).map(|()| connection)
}

impl Sqlite {
    pub fn open(path: &str, writes: bool) -> Result<Self> {
        let flags = if writes {
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE
        } else {
            OpenFlags::SQLITE_OPEN_READ_ONLY
        };
        Ok(Self { connection: connect(path, flags)?, path: path.to_owned() })
    }
}

#[async_trait]
impl Link for Sqlite {
    async fn execute(&mut self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    async fn texts(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let mut statement = self.connection.prepare(sql)?;
        let width = statement.column_count();
        Ok(statement.query_map([], |row| (0..width).map(|at| row.get::<_, String>(at)).try_collect())?.try_collect()?)
    }

    async fn tables(&mut self) -> Result<Vec<(String, String)>> {
        let sql = "SELECT 'main', name FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 2";
        self.texts(sql).await.map(pairs)
    }

    async fn columns(&mut self, _: &str, table: &str) -> Result<Vec<RemoteColumn>> {
        let sql = format!(
            "SELECT name, upper(type) FROM pragma_table_xinfo({}) WHERE hidden <> 1",
            Dialect::Sqlite.text(table)
        );
        Ok(pairs(self.texts(&sql).await?).into_iter().map(column).collect())
    }

    async fn read(&mut self, sql: &str, batcher: Batcher<'_>) -> Result<()> {
        // A statement cannot move between threads, so it gets one of its own.
        let (path, sql, runtime) = (self.path.clone(), sql.to_owned(), tokio::runtime::Handle::current());
        let (columns, zone, sender) = (batcher.columns.to_vec(), batcher.zone, batcher.sender);
        let read = move || {
            let (connection, mut batcher) =
                (connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?, Batcher::new(&columns, zone, sender));
            let mut statement = connection.prepare(&sql)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                (0..batcher.columns.len()).try_for_each(|at| push(&mut batcher, at, row.get_ref(at)?))?;
                if batcher.end_row() {
                    runtime.block_on(batcher.send())?;
                }
            }
            runtime.block_on(batcher.send())
        };
        tokio::task::spawn_blocking(read).await?
    }

    async fn insert(&mut self, target: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        let mut statement = self
            .connection
            .prepare(&format!("INSERT INTO {target} VALUES ({})", first.iter().map(|_| "?").join(", ")))?;
        // The column's own type turns text into a number.
        let stored = |value| match value {
            Value::Null => Stored::Null,
            Value::Number(text) | Value::Text(text) => Stored::Text(text),
            Value::Bytes(bytes) => Stored::Blob(bytes),
        };
        Ok(rows
            .into_iter()
            .try_for_each(|row| statement.execute(params_from_iter(row.into_iter().map(stored))).map(drop))?)
    }
}

fn column((name, declared): (String, String)) -> RemoteColumn {
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    let sql_type = match () {
        () if has(&["BOOL"]) => SqlType::Boolean,
        () if has(&["INT"]) => SqlType::BigInt,
        () if has(&["DECIMAL", "NUMERIC"]) => decimal_of(&declared),
        () if has(&["REAL", "FLOA", "DOUB"]) => SqlType::Double,
        () if has(&["DATETIME", "TIMESTAMP"]) => SqlType::Timestamp,
        () if has(&["DATE"]) => SqlType::Date,
        () if has(&["BLOB"]) => SqlType::Binary,
        () => SqlType::String,
    };
    let is_comparable = sql_type == SqlType::BigInt || sql_type == SqlType::String && has(&["CHAR", "CLOB", "TEXT"]);
    RemoteColumn { is_wall_time: sql_type == SqlType::Timestamp, is_comparable, column: Column::new(name, sql_type) }
}

fn push(batcher: &mut Batcher, at: usize, value: ValueRef) -> Result<()> {
    let digits = match value {
        ValueRef::Null => return batcher.push(at, None),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => return batcher.push(at, Some(bytes)),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
    };
    // A number there may count seconds, milliseconds or days.
    if matches!(batcher.columns[at].column.sql_type, SqlType::Timestamp | SqlType::Date) {
        return batcher.unfit(at, digits);
    }
    batcher.push(at, Some(digits.as_bytes()))
}
