//! Writing rows to a table, in one transaction.

use arrow::array::{AsArray, RecordBatch};
use futures::{Stream, TryStreamExt};
use itertools::Itertools;
use lakemill_types::render::Printer;
use lakemill_types::{Column, SqlType, WriteMode, Zone, did_you_mean, same_name};

use crate::link::{Link, Value};
use crate::{Connection, Dialect, RemoteColumn, RemoteTable, Result, fail, find};

const STAGE: &str = "lakemill_stage";

pub struct Write<'a> {
    pub schema: &'a str,
    pub table: &'a str,
    /// Matched with the table's by name.
    pub columns: &'a [Column],
    pub mode: &'a WriteMode,
    /// Whether a missing table is made.
    pub creates: bool,
    /// For columns whose times have none.
    pub zone: Zone,
}

impl Write<'_> {
    /// Gives the number of rows.
    pub async fn run(
        &self,
        connection: &Connection,
        mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<u64> {
        let (dialect, mut link) = (connection.address.dialect, connection.open(true).await?);
        link.execute("BEGIN").await?;
        let found = self.table(dialect, &mut *link).await?;
        let columns: Vec<_> = self.columns.iter().map(|own| column_of(&found, &own.name)).try_collect()?;
        let (table, names) = (
            dialect.table(&found.schema, &found.name),
            columns.iter().map(|own| dialect.name(&own.column.name)).collect_vec(),
        );
        let list = names.join(", ");
        // SQLite cannot be written while the same file is being read for the rows.
        let is_staged = matches!(self.mode, WriteMode::Upsert(_)) || dialect == Dialect::Sqlite;
        let emptying = (*self.mode == WriteMode::Overwrite).then(|| format!("DELETE FROM {table}"));
        let staging =
            is_staged.then(|| format!("CREATE TEMPORARY TABLE {STAGE} AS SELECT {list} FROM {table} LIMIT 0"));
        if let Some(first) = staging.as_ref().or(emptying.as_ref()) {
            link.execute(first).await?;
        }
        let (target, mut rows) = (format!("{} ({list})", if is_staged { STAGE } else { &table }), 0);
        while let Some(batch) = batches.try_next().await? {
            let values = self.values(&batch, &columns)?;
            link.insert(&target, values).await?;
            rows += batch.num_rows() as u64;
        }
        let copying = format!("INSERT INTO {table} ({list}) SELECT {list} FROM {STAGE} s");
        let last = match self.mode {
            WriteMode::Upsert(keys) => {
                let keys: Vec<_> = keys
                    .iter()
                    .map(|key| column_of(&found, key).map(|own| dialect.name(&own.column.name)))
                    .try_collect()?;
                upsert(dialect, &mut *link, &table, &names, &keys, copying).await?
            }
            _ if is_staged => emptying.into_iter().chain([copying]).collect(),
            _ => Vec::new(),
        };
        for statement in last {
            link.execute(&statement).await?;
        }
        link.execute("COMMIT").await.map(|()| rows)
    }

    async fn table(&self, dialect: Dialect, link: &mut dyn Link) -> Result<RemoteTable> {
        let mut found = find(link, self.schema, self.table).await?;
        if found.is_none() && self.creates {
            link.execute(&self.definition(dialect)?).await?;
            if dialect == Dialect::Mysql {
                // There, CREATE TABLE has ended the transaction.
                link.execute("BEGIN").await?;
            }
            found = find(link, self.schema, self.table).await?;
        }
        let Some(found) = found else { fail!("there is no table `{}.{}`", self.schema, self.table) };
        if dialect == Dialect::Mysql {
            let sql = format!(
                "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) \
                 WHERE table_schema = {} AND table_name = {} AND transactions <> 'YES'",
                dialect.text(&found.schema),
                dialect.text(&found.name)
            );
            if let Some(engine) = link.texts(&sql).await?.concat().first() {
                fail!("`{}` is a {engine} table, which cannot be written all or nothing", found.name);
            }
        }
        Ok(found)
    }

    fn definition(&self, dialect: Dialect) -> Result<String> {
        let keys = if let WriteMode::Upsert(keys) = self.mode { &keys[..] } else { &[] };
        let declared = |own: &Column| {
            let is_key = keys.iter().any(|key| same_name(key, &own.name));
            dialect.column_type(&own.sql_type, is_key).map(|spelled| format!("{} {spelled}", dialect.name(&own.name)))
        };
        let mut parts: Vec<_> = self.columns.iter().map(declared).try_collect()?;
        parts.extend(
            (!keys.is_empty())
                .then(|| format!("PRIMARY KEY ({})", keys.iter().map(|key| dialect.name(key)).join(", "))),
        );
        let options =
            if dialect == Dialect::Mysql { " ENGINE InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin" } else { "" };
        Ok(format!("CREATE TABLE {} ({}){options}", dialect.table(self.schema, self.table), parts.join(", ")))
    }

    fn values(&self, batch: &RecordBatch, targets: &[&RemoteColumn]) -> Result<Vec<Vec<Value>>> {
        let mut rows = (0..batch.num_rows()).map(|_| Vec::with_capacity(targets.len())).collect_vec();
        for ((array, own), target) in batch.columns().iter().zip(self.columns).zip(targets) {
            let is_instant = target.column.sql_type == SqlType::Timestamp && !target.is_wall_time;
            let printer = Printer::new(array, if is_instant { Zone::UTC } else { self.zone })?;
            for (at, row) in rows.iter_mut().enumerate() {
                let text = || {
                    let mut text = String::new();
                    printer.text(at, &mut text);
                    text
                };
                row.push(match &own.sql_type {
                    _ if printer.is_null(at) => Value::Null,
                    SqlType::Binary => Value::Bytes(array.as_binary_view().value(at).to_vec()),
                    SqlType::Boolean => Value::Number(u8::from(array.as_boolean().value(at)).to_string()),
                    exact if exact.is_integer() || matches!(exact, SqlType::Decimal(..)) => Value::Number(text()),
                    _ => Value::Text(text()),
                });
            }
        }
        Ok(rows)
    }
}

fn column_of<'a>(table: &'a RemoteTable, name: &str) -> Result<&'a RemoteColumn> {
    let found =
        table.columns.iter().filter(|own| same_name(&own.column.name, name)).max_by_key(|own| own.column.name == name);
    let hint = || did_you_mean(name, table.columns.iter().map(|own| &own.column.name));
    found.map_or_else(|| fail!("`{}` has no column `{name}`{}", table.name, hint()), Ok)
}

/// The statements that merge the staged rows. The table needs no constraint for it.
async fn upsert(
    dialect: Dialect,
    link: &mut dyn Link,
    table: &str,
    names: &[String],
    keys: &[String],
    copying: String,
) -> Result<Vec<String>> {
    let (list, has_null) = (keys.join(", "), keys.iter().map(|key| format!("{key} IS NULL")).join(" OR "));
    if !link
        .texts(&format!("SELECT 'x' FROM {STAGE} GROUP BY {list} HAVING count(*) > 1 OR {has_null} LIMIT 1"))
        .await?
        .is_empty()
    {
        fail!("the key ({list}) is NULL in a row, or the same in two; nothing was written");
    }
    let matching = keys.iter().map(|key| format!("t.{key} = s.{key}")).join(" AND ");
    let own = if dialect == Dialect::Mysql { "t." } else { "" };
    let changes =
        names.iter().filter(|name| !keys.contains(name)).map(|name| format!("{own}{name} = s.{name}")).join(", ");
    let updating = match dialect {
        Dialect::Mysql => format!("UPDATE {table} t JOIN {STAGE} s ON {matching} SET {changes}"),
        _ => format!("UPDATE {table} AS t SET {changes} FROM {STAGE} s WHERE {matching}"),
    };
    let adding = format!("{copying} WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {matching})");
    Ok((!changes.is_empty()).then_some(updating).into_iter().chain([adding]).collect())
}
