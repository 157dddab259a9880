//! Earlier results that may be reused. The engine says what a record is.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::json;
use crate::{Result, Table, TableId, Transaction, Writer};

/// Owns the tables of subtotals, which no user's session sees.
pub const SUBTOTALS_SESSION: &str = "subtotals";

/// Long enough for a monthly job.
const UNUSED_MS: i64 = 35 * 24 * 3600 * 1000;
/// A few subtotals that were just replaced stay, for the queries that are still reading them.
const LINGERING_MS: i64 = 60_000;
const LINGERING_TABLES: i64 = 16;

/// How much of an earlier result was taken over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reused {
    #[default]
    None,
    Partial,
    Full,
}

impl Reused {
    pub fn of_all(parts: &[Reuse]) -> Self {
        let mut amounts = parts.iter().map(|part| part.amount);
        let first = amounts.next().unwrap_or_default();
        if amounts.all(|other| other == first) { first } else { Self::Partial }
    }
}

impl fmt::Display for Reused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reuse {
    /// The table or chart.
    pub target: String,
    pub amount: Reused,
    /// What was computed, or why all had to be.
    pub reason: String,
}

impl fmt::Display for Reuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.amount {
            Reused::None => "computed in full",
            Reused::Partial => "partly reused",
            Reused::Full => "reused",
        };
        write!(f, "{} {verdict}: {}", self.target, self.reason)
    }
}

/// A table, and the position after its last row.
type TableAndEnd = (Table, i64);

impl Transaction {
    /// With its table, which may have been dropped.
    pub fn result<T: DeserializeOwned>(&self, key: &str) -> Result<Option<(T, Option<TableAndEnd>)>> {
        let read = |row: &rusqlite::Row| Ok((json(row, 0)?, row.get::<_, Option<String>>(1)?));
        let found = self.snapshot.rows("SELECT record, table_id FROM results WHERE key = ?", [key], read)?.pop();
        let Some((record, id)) = found else { return Ok(None) };
        let table = match id.map(TableId) {
            Some(id) if let Some(staged) = self.tables.get(&id) => Some((staged.table.clone(), staged.next_position)),
            Some(id) => self.snapshot.table_row(&id)?.map(|row| (row.table, row.next_position)),
            None => None,
        };
        Ok(Some((record, table)))
    }
}

impl Writer {
    /// Does nothing if the table has gone.
    pub fn save_result(&self, key: &str, table: Option<&TableId>, bytes: u64, record: &str, now: i64) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO results SELECT ?1, ?2, ?3, ?4, ?5
                   WHERE ?2 IS NULL OR EXISTS (SELECT 1 FROM tables WHERE id = ?2)";
        self.execute(sql, (key, table.map(TableId::as_str), bytes.cast_signed(), now, record)).map(drop)
    }

    /// Forgets unused results, and the oldest subtotals beyond `budget` bytes. Callers delete the tables' files.
    pub fn expire_results(&self, budget: u64) -> Result<Vec<TableId>> {
        let now = crate::cautious_now();
        self.execute("DELETE FROM results WHERE used_at <= ?", [now - UNUSED_MS])?;
        let sql = "DELETE FROM results WHERE rowid IN (SELECT rowid FROM (
                       SELECT rowid, sum(bytes) OVER (ORDER BY used_at DESC, rowid DESC) AS total FROM results WHERE bytes > 0
                   ) WHERE total > ?)";
        self.execute(sql, [i64::try_from(budget).unwrap_or(i64::MAX)])?;
        let sql = "UPDATE tables SET dropped_at = ?2 WHERE session = ?1 AND session != '' AND dropped_at IS NULL
                   AND NOT EXISTS (SELECT 1 FROM results WHERE table_id = id)";
        self.execute(sql, (SUBTOTALS_SESSION, now))?;
        let sql = "DELETE FROM tables WHERE id IN (SELECT id FROM (
                       SELECT id, dropped_at, row_number() OVER (ORDER BY dropped_at DESC) AS age FROM tables
                       WHERE session = ?1 AND session != '' AND dropped_at IS NOT NULL
                   ) WHERE dropped_at <= ?2 OR age > ?3) RETURNING id";
        self.rows(sql, (SUBTOTALS_SESSION, now - LINGERING_MS, LINGERING_TABLES), |row| Ok(TableId(row.get(0)?)))
    }
}
