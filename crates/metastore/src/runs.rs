//! The history of workflow runs. Times are milliseconds from 1970.

use std::collections::BTreeMap;
use std::fmt;

use lakemill_types::fold;
use rusqlite::Params;
use serde::{Deserialize, Serialize};

use crate::objects::ObjectKind;
use crate::{Reader, Result, Writer};

/// Of a run or a task. Only tasks wait or are skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    Running,
    Succeeded,
    Failed,
    /// A task that it needs did not succeed.
    Skipped,
    Cancelled,
    /// Its process died.
    Interrupted,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub id: i64,
    pub workflow: String,
    /// Of the workflow.
    pub version: i64,
    pub parameters: BTreeMap<String, String>,
    pub state: State,
    pub started_at: i64,
    /// Unknown if the run was interrupted.
    pub ended_at: Option<i64>,
    /// In the workflow's order.
    pub tasks: Vec<TaskRun>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRun {
    pub name: String,
    /// The worksheet or dashboard that it runs, at the version that was current when the run began.
    pub kind: ObjectKind,
    pub object: String,
    pub version: i64,
    pub cluster: Option<String>,
    pub state: State,
    /// When all that it needs had succeeded.
    pub ready_at: Option<i64>,
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
    pub attempts: u32,
    pub rows_written: u64,
    /// Why it failed or was skipped.
    pub error: Option<String>,
}

impl TaskRun {
    /// How long it waited for a free place on its cluster.
    pub fn queued_ms(&self) -> i64 {
        between(self.ready_at, self.started_at)
    }

    pub fn ran_ms(&self) -> i64 {
        between(self.started_at, self.ended_at)
    }
}

fn between(start: Option<i64>, end: Option<i64>) -> i64 {
    start.zip(end).map_or(0, |(start, end)| (end - start).max(0))
}

impl Reader {
    pub fn run(&self, id: i64) -> Result<Option<Run>> {
        Ok(self.runs_where("id = ?", [id])?.pop())
    }

    /// Newest first.
    pub fn runs(&self, workflow: Option<&str>, limit: u32) -> Result<Vec<Run>> {
        match workflow {
            Some(workflow) => self.runs_where("workflow_key = ? ORDER BY id DESC LIMIT ?", (fold(workflow), limit)),
            None => self.runs_where("true ORDER BY id DESC LIMIT ?", [limit]),
        }
    }

    /// The runs recorded as running.
    pub fn open_runs(&self) -> Result<Vec<i64>> {
        self.rows("SELECT id FROM runs WHERE state = 'running'", [], |row| Ok(row.get(0)?))
    }

    pub fn task_run(&self, run: i64, position: usize) -> Result<Option<TaskRun>> {
        Ok(self.tasks_where("run_id = ? AND position = ?", (run, position as i64))?.pop())
    }

    fn runs_where(&self, condition: &str, params: impl Params) -> Result<Vec<Run>> {
        let columns = "id, workflow, version, parameters, state, started_at, ended_at";
        self.rows(&format!("SELECT {columns} FROM runs WHERE {condition}"), params, |row| {
            let id = row.get(0)?;
            Ok(Run {
                id,
                workflow: row.get(1)?,
                version: row.get(2)?,
                parameters: serde_json::from_value(row.get(3)?)?,
                state: serde_json::from_value(row.get::<_, String>(4)?.into())?,
                started_at: row.get(5)?,
                ended_at: row.get(6)?,
                tasks: self.tasks_where("run_id = ? ORDER BY position", [id])?,
            })
        })
    }

    fn tasks_where(&self, condition: &str, params: impl Params) -> Result<Vec<TaskRun>> {
        let sql = format!("SELECT record FROM run_tasks WHERE {condition}");
        self.rows(&sql, params, |row| Ok(serde_json::from_value(row.get(0)?)?))
    }
}

impl Writer {
    /// Records a new run and its tasks, and sets its id.
    pub fn add_run(&self, run: &mut Run) -> Result<()> {
        let parameters = serde_json::to_string(&run.parameters)?;
        self.execute(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (
                fold(&run.workflow),
                &run.workflow,
                run.version,
                parameters,
                run.state.as_str(),
                run.started_at,
                run.ended_at,
            ),
        )?;
        run.id = self.sql().last_insert_rowid();
        run.tasks.iter().enumerate().try_for_each(|(position, task)| self.save_task_run(run.id, position, task))
    }

    /// Records how a run and its tasks ended.
    pub fn end_run(&self, run: &Run) -> Result<()> {
        self.execute(
            "UPDATE runs SET state = ?, ended_at = ? WHERE id = ?",
            (run.state.as_str(), run.ended_at, run.id),
        )?;
        run.tasks.iter().enumerate().try_for_each(|(position, task)| self.save_task_run(run.id, position, task))
    }

    pub fn save_task_run(&self, run: i64, position: usize, task: &TaskRun) -> Result<()> {
        let record = serde_json::to_string(task)?;
        self.execute("INSERT OR REPLACE INTO run_tasks VALUES (?, ?, ?)", (run, position as i64, record)).map(drop)
    }
}
