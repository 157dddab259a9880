//! The scripts that each user has run in the background.

use lakemill_types::fold;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::runs::State;
use crate::{Reader, Result, Writer};

const KEPT_OF_A_USER: i64 = 500;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PastQuery {
    pub sql: String,
    /// Whether `sql` is only the start of it.
    pub is_cut: bool,
    pub cluster: String,
    /// In milliseconds from 1970.
    pub started_at: i64,
    pub ran_ms: i64,
    pub state: State,
    /// Of its last statement.
    pub rows: u64,
    pub error: Option<String>,
}

impl Reader {
    /// Newest first.
    pub fn past_queries(&self, user: &str) -> Result<Vec<PastQuery>> {
        self.rows("SELECT record FROM past_queries WHERE user_key = ? ORDER BY id DESC", [fold(user)], |row| {
            Ok(serde_json::from_value(row.get(0)?)?)
        })
    }
}

impl Writer {
    pub fn add_past_query(&self, user: &str, query: &PastQuery) -> Result<()> {
        self.execute("INSERT INTO past_queries VALUES (NULL, ?, ?)", (fold(user), serde_json::to_string(query)?))?;
        let sql = "DELETE FROM past_queries WHERE id IN
                   (SELECT id FROM past_queries WHERE user_key = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
        self.execute(sql, (fold(user), KEPT_OF_A_USER)).map(drop)
    }
}
