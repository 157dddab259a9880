//! What committed transactions have yet to do to files. The storage layer says what an effect is.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Reader, Result, Writer};

impl Reader {
    /// Oldest first, each with the number that [`Writer::complete_effect`] takes.
    pub fn pending_effects<T: DeserializeOwned>(&self) -> Result<Vec<(i64, T)>> {
        self.rows("SELECT id, effect FROM outbox ORDER BY id", [], |row| {
            Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
        })
    }

    pub fn has_pending_effects(&self) -> Result<bool> {
        Ok(self.sql().prepare_cached("SELECT 1 FROM outbox")?.exists([])?)
    }
}

impl Writer {
    pub fn queue_effect(&self, effect: &impl Serialize) -> Result<i64> {
        self.execute("INSERT INTO outbox (effect) VALUES (?)", [serde_json::to_string(effect)?])?;
        Ok(self.sql().last_insert_rowid())
    }

    pub fn complete_effect(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM outbox WHERE id = ?", [id]).map(drop)
    }
}
