//! What is remembered of triggers: whether each is started, and when it is next due.

use lakemill_types::fold;
use rusqlite::Params;
use serde::{Deserialize, Serialize};

use crate::{Reader, Result, Writer};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggerState {
    pub workflow: String,
    pub name: String,
    /// What it fires on, as text, so that an edit can be noticed.
    pub event: String,
    /// The `enabled` of its definition.
    pub was_declared_started: bool,
    pub is_started: bool,
    /// For a table's update, the time of the first one that has had no run.
    #[serde(skip)]
    pub due_at: Option<i64>,
}

/// Something that a trigger waits for.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// As `database.table`.
    Table(&'a str),
    Workflow(&'a str),
}

impl Subject<'_> {
    fn key(self) -> String {
        match self {
            Self::Table(name) => format!("table {}", fold(name)),
            Self::Workflow(name) => format!("workflow {}", fold(name)),
        }
    }
}

const WAITS_FOR: &str = "(workflow_key, name) IN (SELECT workflow_key, name FROM trigger_subjects WHERE subject = ?1)";

impl Reader {
    pub fn triggers(&self, workflow: &str) -> Result<Vec<TriggerState>> {
        self.triggers_where("workflow_key = ?", [fold(workflow)])
    }

    pub fn due_triggers(&self, now: i64) -> Result<Vec<TriggerState>> {
        self.triggers_where("due_at <= ? ORDER BY due_at", [now])
    }

    pub fn triggers_waiting_for(&self, subject: Subject) -> Result<Vec<TriggerState>> {
        self.triggers_where(WAITS_FOR, [subject.key()])
    }

    fn triggers_where(&self, condition: &str, params: impl Params) -> Result<Vec<TriggerState>> {
        self.rows(&format!("SELECT record, due_at FROM triggers WHERE {condition}"), params, |row| {
            Ok(TriggerState { due_at: row.get(1)?, ..serde_json::from_value(row.get(0)?)? })
        })
    }
}

impl Writer {
    /// `subjects` count only while it is started.
    pub fn put_trigger(&self, trigger: &TriggerState, subjects: &[Subject]) -> Result<()> {
        let (key, name) = (fold(&trigger.workflow), &trigger.name);
        self.remove_trigger(trigger)?;
        let record = serde_json::to_string(trigger)?;
        self.execute("INSERT INTO triggers VALUES (?, ?, ?, ?)", (&key, name, trigger.due_at, record))?;
        for subject in subjects.iter().filter(|_| trigger.is_started) {
            self.execute("INSERT OR IGNORE INTO trigger_subjects VALUES (?, ?, ?)", (subject.key(), &key, name))?;
        }
        Ok(())
    }

    pub fn set_trigger_due(&self, trigger: &TriggerState, due_at: Option<i64>) -> Result<()> {
        let sql = "UPDATE triggers SET due_at = ? WHERE workflow_key = ? AND name = ?";
        self.execute(sql, (due_at, fold(&trigger.workflow), &trigger.name)).map(drop)
    }

    pub fn remove_trigger(&self, trigger: &TriggerState) -> Result<()> {
        let sql = "DELETE FROM triggers WHERE workflow_key = ? AND name = ?";
        self.execute(sql, (fold(&trigger.workflow), &trigger.name)).map(drop)
    }

    /// Part of the table's own commit, so that no update goes unnoticed, whichever process makes it.
    pub(crate) fn note_table_update(&self, table: &str, now: i64) -> Result<()> {
        let sql = format!("UPDATE triggers SET due_at = coalesce(due_at, ?2) WHERE {WAITS_FOR}");
        self.execute(&sql, (Subject::Table(table).key(), now)).map(drop)
    }
}
