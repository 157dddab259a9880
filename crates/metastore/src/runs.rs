//! Workflow runs as they are stored. Times are milliseconds from 1970.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Of a run, a task or an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Waiting,
    Running,
    Succeeded,
    Failed,
    /// A task that it needs has failed.
    Blocked,
    /// It was not to run: a task by its `run_if`, or a due time by its trigger's policies.
    Skipped,
    /// A task outside the part of the workflow that was asked for.
    Excluded,
    Cancelled,
    /// Its process died.
    Interrupted,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    #[default]
    Manual,
    Trigger,
    Backfill,
    /// A statement that was not waited for.
    Job,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SqlJob {
    /// As OpenMLDB names it, such as `ImportOfflineData`.
    pub kind: String,
    pub sql: String,
    pub database: String,
    /// Those of its session.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    #[serde(skip)]
    pub id: i64,
    pub workflow: String,
    pub version: i64,
    /// Of all objects, when the run was made.
    pub revision: i64,
    pub cause: Cause,
    pub trigger: Option<String>,
    /// A job has no workflow, and one task that runs this.
    pub job: Option<SqlJob>,
    pub started_by: Option<String>,
    /// Whether `started_by` chose a parameter's value, and so had a hand in the SQL.
    pub has_given_parameters: bool,
    /// Whether it reuses no earlier result.
    #[serde(default)]
    pub is_full: bool,
    /// What the dates in its parameters are reckoned from.
    pub scheduled_at: i64,
    pub parameters: BTreeMap<String, String>,
    /// It waits while this many runs of the workflow are running.
    pub at_once: Option<u32>,
    /// The command line that drives it; `None` is the server.
    pub driver: Option<String>,
    pub state: State,
    pub is_cancelling: bool,
    /// Why it was skipped, or failed as a whole.
    pub reason: Option<String>,
    pub queued_at: i64,
    pub started_at: Option<i64>,
    /// Unknown if the run was interrupted.
    pub ended_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskKind {
    #[default]
    Worksheet,
    Notebook,
    Flow,
    Dashboard,
    Checks,
    Shell,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRun {
    /// In the workflow.
    #[serde(skip)]
    pub position: usize,
    pub name: String,
    pub kind: TaskKind,
    /// The worksheet or dashboard that it runs, and its version.
    pub object: Option<(String, i64)>,
    /// The run's, until a repair moves it on.
    pub revision: i64,
    pub cluster: String,
    pub state: State,
    /// Why it waits, or did not run.
    pub reason: Option<String>,
    /// When all that it needs had ended.
    pub ready_at: Option<i64>,
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
    pub attempts: u32,
    /// The attempts that count against its retries.
    pub failures: u32,
    /// Those that lost a race with other work, or were cut off with nothing done.
    pub mishaps: u32,
    pub retry_at: Option<i64>,
    pub rows_written: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reuses: Vec<crate::results::Reuse>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// Counts from 1.
    pub number: u32,
    pub state: State,
    /// Whose rights it had.
    pub user: String,
    pub started_at: i64,
    pub ended_at: Option<i64>,
    pub rows_written: u64,
    pub error: Option<String>,
    /// The statements as they ran, and what they printed.
    pub log: String,
}
