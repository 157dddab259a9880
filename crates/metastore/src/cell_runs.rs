//! What notebooks' cells have given. The workflows crate says what a record is.

use lakemill_types::fold;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Reader, Result, Writer};

#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Notebook(&'a str),
    /// A run's id, and a task's position.
    Task(i64, usize),
}

impl Owner<'_> {
    pub(crate) fn key(self) -> String {
        match self {
            Self::Notebook(name) => format!("notebook {}", fold(name)),
            Self::Task(run, position) => format!("task {run} {position}"),
        }
    }
}

impl Reader {
    /// In the order in which they ran.
    pub fn cell_runs<T: DeserializeOwned>(&self, owner: Owner) -> Result<Vec<T>> {
        self.rows("SELECT record FROM cell_runs WHERE owner = ? ORDER BY rowid", [owner.key()], |row| {
            Ok(serde_json::from_str(&row.get::<_, String>(0)?)?)
        })
    }
}

impl Writer {
    pub fn save_cell_run(&self, owner: Owner, cell: &str, record: &impl Serialize) -> Result<()> {
        let values = (owner.key(), cell, serde_json::to_string(record)?);
        self.execute("INSERT OR REPLACE INTO cell_runs VALUES (?, ?, ?)", values).map(drop)
    }

    /// Forgets those of the other cells.
    pub fn retain_cell_runs(&self, owner: Owner, cells: &[&str]) -> Result<()> {
        let sql = "DELETE FROM cell_runs WHERE owner = ? AND cell NOT IN (SELECT value FROM json_each(?))";
        self.execute(sql, (owner.key(), serde_json::to_string(cells)?)).map(drop)
    }
}
