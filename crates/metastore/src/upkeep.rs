//! Copying and checking a home's SQLite files.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use rusqlite::backup::Backup;
use rusqlite::{Connection, OpenFlags};

use crate::{DataFile, Reader, Result, Table, Writer};

fn wall_clock() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// The time by which things expire. It does not follow a clock that jumps ahead while the process lives.
pub fn cautious_now() -> i64 {
    static START: LazyLock<(i64, Instant)> = LazyLock::new(|| (wall_clock() + SLACK_MS, Instant::now()));
    /// So that rounding, and a clock that is being slewed, never hold back what is due now.
    const SLACK_MS: i64 = 60_000;
    wall_clock().min(START.0 + START.1.elapsed().as_millis() as i64)
}

/// An SQLite file as it was when this was made, whatever is written to it afterwards.
pub struct Frozen(Connection);

impl Frozen {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.execute_batch("BEGIN")?;
        connection.query_one("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        Ok(Self(connection))
    }

    pub fn copy_to(&self, path: &Path) -> Result<()> {
        Ok(Backup::new(&self.0, &mut Connection::open(path)?)?.run_to_completion(i32::MAX, Default::default(), None)?)
    }

    /// What SQLite finds wrong with it.
    pub fn faults(&self) -> Result<Vec<String>> {
        let mut check = self.0.prepare("PRAGMA integrity_check(5)")?;
        let found: Vec<String> = check.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(found.into_iter().filter(|line| line != "ok").collect())
    }

    pub fn connection(&self) -> &Connection {
        &self.0
    }
}

impl Reader {
    /// All but the temporary ones, each with whether it has been dropped.
    pub fn managed_tables(&self) -> Result<Vec<(Table, bool)>> {
        let rows = self.table_rows("session = ''", [])?.into_iter();
        Ok(rows.filter(|row| row.table.definition.is_managed()).map(|row| (row.table, row.dropped)).collect())
    }

    /// Of all of its versions. Only their paths, sizes and rows are filled in.
    pub fn held_files(&self, table: &crate::TableId) -> Result<Vec<DataFile>> {
        self.rows("SELECT path, size, rows FROM data_files WHERE table_id = ?", [table.as_str()], |row| {
            let (size, rows) = (row.get::<_, i64>(1)?.cast_unsigned(), row.get::<_, i64>(2)?.cast_unsigned());
            Ok(DataFile { path: row.get(0)?, size, rows, ..DataFile::default() })
        })
    }
}

impl Writer {
    /// In a copy, no session is left to own them.
    pub fn forget_temporary_tables(&self) -> Result<()> {
        self.execute("DELETE FROM tables WHERE session != ''", []).map(drop)
    }
}
