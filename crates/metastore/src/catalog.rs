//! Reading the committed catalog.

use rusqlite::{Params, Row, params};
use serde::de::DeserializeOwned;

use crate::{DataFile, Database, Partition, Reader, Result, Table, TableId, Version};

/// A table's row, with the counters that a commit compares.
#[derive(Clone, Debug)]
pub(crate) struct TableRow {
    pub table: Table,
    pub defined_in: i64,
    pub next_position: i64,
    pub dropped: bool,
}

impl Reader {
    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.sql().prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }

    pub(crate) fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.sql().prepare_cached(sql)?.query_one(params, |row| row.get(0))?)
    }

    /// Of a query whose one column is JSON.
    pub(crate) fn records<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| json(row, 0))
    }

    pub(crate) fn databases(&self) -> Result<Vec<Database>> {
        self.records("SELECT definition FROM databases", [])
    }

    pub(crate) fn database(&self, key: &str) -> Result<Option<Database>> {
        Ok(self.records("SELECT definition FROM databases WHERE key = ?", [key])?.pop())
    }

    pub(crate) fn table_rows(&self, condition: &str, params: impl Params) -> Result<Vec<TableRow>> {
        let columns = "id, version, session != '', definition, defined_in, next_position, dropped_at IS NOT NULL";
        self.rows(&format!("SELECT {columns} FROM tables WHERE {condition}"), params, |row| {
            let table = Table {
                id: TableId(row.get(0)?),
                version: row.get(1)?,
                historical: false,
                temporary: row.get(2)?,
                definition: json(row, 3)?,
            };
            Ok(TableRow { table, defined_in: row.get(4)?, next_position: row.get(5)?, dropped: row.get(6)? })
        })
    }

    pub(crate) fn table_row(&self, id: &TableId) -> Result<Option<TableRow>> {
        Ok(self.table_rows("id = ?", [id.as_str()])?.pop())
    }

    pub(crate) fn partitions(&self, table: &Table) -> Result<Vec<Partition>> {
        let read = |row: &Row| Ok(Partition { name: row.get(0)?, location: row.get(1)? });
        if table.historical {
            let sql = "SELECT DISTINCT partition, NULL FROM data_files WHERE table_id = ?1 AND partition != ''
                       AND added_in <= ?2 AND (removed_in IS NULL OR removed_in > ?2) ORDER BY partition";
            return self.rows(sql, (table.id.as_str(), table.version), read);
        }
        self.rows("SELECT name, location FROM partitions WHERE table_id = ? ORDER BY name", [table.id.as_str()], read)
    }

    /// A partition, and the last version of its table that changed it.
    pub(crate) fn partition(&self, table: &TableId, name: &str) -> Result<Option<(Partition, i64)>> {
        let sql = "SELECT location, version FROM partitions WHERE table_id = ? AND name = ?";
        let read = |row: &Row| Ok((Partition { name: name.to_owned(), location: row.get(0)? }, row.get(1)?));
        Ok(self.rows(sql, [table.as_str(), name], read)?.pop())
    }

    pub(crate) fn files(&self, table: &Table, partition: &str) -> Result<Vec<DataFile>> {
        let sql = "SELECT path, size, rows, position_base, first_position, statistics, origin FROM data_files
                   WHERE table_id = ?1 AND partition = ?2 AND added_in <= ?3 AND (removed_in IS NULL OR removed_in > ?3)";
        self.rows(sql, params![table.id.as_str(), partition, table.version], |row| {
            Ok(DataFile {
                partition: partition.to_owned(),
                path: row.get(0)?,
                size: row.get::<_, i64>(1)?.cast_unsigned(),
                rows: row.get::<_, i64>(2)?.cast_unsigned(),
                position_base: row.get(3)?,
                first_position: row.get(4)?,
                statistics: row.get(5)?,
                origin: if row.get_ref(6)? == rusqlite::types::ValueRef::Null {
                    Default::default()
                } else {
                    json(row, 6)?
                },
            })
        })
    }

    /// The versions whose files are all kept, oldest first.
    pub(crate) fn history(&self, table: &TableId) -> Result<Vec<Version>> {
        let sql = "SELECT version, committed_at, operation FROM table_versions
                   WHERE table_id = ?1 AND version >= (SELECT oldest FROM tables WHERE id = ?1) ORDER BY version";
        self.rows(sql, [table.as_str()], |row| {
            Ok(Version { version: row.get(0)?, committed_at: row.get(1)?, operation: row.get(2)? })
        })
    }

    pub(crate) fn table_at(&self, table: &Table, version: i64) -> Result<Option<Table>> {
        let sql = "SELECT definition FROM table_versions
                   WHERE table_id = ? AND version <= ? AND definition IS NOT NULL ORDER BY version DESC LIMIT 1";
        let definition = self.rows(sql, params![table.id.as_str(), version], |row| json(row, 0))?.pop();
        Ok(definition.map(|definition| Table { version, historical: true, definition, ..table.clone() }))
    }

    /// Whether any version of the table, dropped or not, holds the file.
    pub fn holds_file(&self, table: &TableId, partition: &str, path: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM data_files WHERE table_id = ? AND partition = ? AND path = ?";
        Ok(self.sql().prepare_cached(sql)?.exists([table.as_str(), partition, path])?)
    }

    pub fn holds_table(&self, table: &TableId) -> Result<bool> {
        Ok(self.table_row(table)?.is_some())
    }
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row, index: usize) -> Result<T> {
    Ok(serde_json::from_str(&row.get::<_, String>(index)?)?)
}
