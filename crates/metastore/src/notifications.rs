//! Webhook calls, queued with the end of the run that they tell of.

use crate::{Reader, Result, Writer};

#[derive(Clone, Debug)]
pub struct Notification {
    pub id: i64,
    pub webhook: String,
    /// JSON.
    pub body: String,
    pub attempts: u32,
}

impl Reader {
    pub fn due_notifications(&self, now: i64) -> Result<Vec<Notification>> {
        let sql = "SELECT id, webhook, body, attempts FROM notifications WHERE due_at <= ? ORDER BY id LIMIT 16";
        self.rows(sql, [now], |row| {
            Ok(Notification { id: row.get(0)?, webhook: row.get(1)?, body: row.get(2)?, attempts: row.get(3)? })
        })
    }
}

impl Writer {
    pub fn queue_notification(&self, webhook: &str, body: &str, now: i64) -> Result<()> {
        self.execute("INSERT INTO notifications VALUES (NULL, ?, ?, 0, ?)", (webhook, body, now)).map(drop)
    }

    /// Counts an attempt, and keeps others from making one before `again_at`.
    pub fn claim_notification(&self, id: i64, again_at: i64) -> Result<()> {
        self.execute("UPDATE notifications SET attempts = attempts + 1, due_at = ? WHERE id = ?", (again_at, id))
            .map(drop)
    }

    pub fn remove_notification(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM notifications WHERE id = ?", [id]).map(drop)
    }
}
