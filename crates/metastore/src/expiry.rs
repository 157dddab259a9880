//! Forgetting old versions and dropped tables. Callers delete the files that these methods return.

use std::collections::BTreeMap;

use crate::{Reader, Result, TableId, Writer};

const MAX_DROPPED_OF_A_NAME: i64 = 8;

impl Writer {
    /// Forgets the files that left one table, or any, by the time `before`, and the versions that held them.
    pub fn expire_files(&self, table: Option<&TableId>, before: i64) -> Result<BTreeMap<TableId, Vec<String>>> {
        let sql = "DELETE FROM data_files WHERE removed_at <= ?1 AND (?2 IS NULL OR table_id = ?2)
                   RETURNING table_id, path, removed_in";
        let rows = self.rows(sql, (before, table.map(TableId::as_str)), |row| {
            Ok((TableId(row.get(0)?), row.get::<_, String>(1)?, row.get::<_, i64>(2)?))
        })?;
        let mut expired = BTreeMap::<_, Vec<_>>::new();
        for (id, path, removed_in) in rows {
            self.execute("UPDATE tables SET oldest = ?1 WHERE id = ?2 AND oldest < ?1", (removed_in, id.as_str()))?;
            expired.entry(id).or_default().push(path);
        }
        for id in expired.keys() {
            let sql = "DELETE FROM table_versions WHERE table_id = ?1 AND definition IS NULL
                       AND version < (SELECT oldest FROM tables WHERE id = ?1)";
            self.execute(sql, [id.as_str()])?;
        }
        Ok(expired)
    }

    /// Forgets the tables dropped by `before`. A pipeline that drops and creates must not fill the disk, so one whose
    /// name has been dropped again goes by `superseded_before`, or as soon as that has happened often enough.
    pub fn expire_tables(&self, before: i64, superseded_before: i64) -> Result<Vec<TableId>> {
        let sql = "DELETE FROM tables WHERE id IN (SELECT id FROM (
                       SELECT id, dropped_at, rank() OVER (PARTITION BY database_key, key ORDER BY dropped_at DESC) AS age
                       FROM tables INDEXED BY dropped_tables WHERE dropped_at IS NOT NULL
                   ) WHERE dropped_at <= ? OR dropped_at <= ? AND age > 1 OR age > ?) RETURNING id";
        self.rows(sql, (before, superseded_before, MAX_DROPPED_OF_A_NAME), |row| Ok(TableId(row.get(0)?)))
    }

    pub fn expire_temporary_tables(&self, session: &str) -> Result<Vec<TableId>> {
        let sql = "DELETE FROM tables WHERE session = ? AND session != '' RETURNING id";
        self.rows(sql, [session], |row| Ok(TableId(row.get(0)?)))
    }
}

impl Reader {
    pub fn has_temporary_tables(&self, session: &str) -> Result<bool> {
        Ok(self.sql().prepare_cached("SELECT 1 FROM tables WHERE session = ? AND session != ''")?.exists([session])?)
    }
}
