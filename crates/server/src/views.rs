//! What the API and the command line's JSON say of runs and charts.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use lakemill_metastore::results::{Reuse, Reused};
use lakemill_metastore::runs::{self, Cause, State, TaskKind};
use lakemill_workflows::{Chart, ChartView};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::Result;
use crate::error::fail;

const MAX_CHANGES_REPLAYED: i64 = 100_000;

pub(crate) fn time(milliseconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(milliseconds).unwrap_or_default()
}

fn between(start: Option<i64>, end: Option<i64>) -> i64 {
    start.zip(end).map_or(0, |(start, end)| (end - start).max(0))
}

#[derive(Serialize, ToSchema)]
pub struct Run {
    pub id: i64,
    pub workflow: String,
    pub version: i64,
    pub cause: Cause,
    pub trigger: Option<String>,
    pub started_by: Option<String>,
    pub scheduled_at: DateTime<Utc>,
    pub parameters: BTreeMap<String, String>,
    pub state: State,
    /// Why it waits, or was skipped.
    pub reason: Option<String>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub queued_ms: i64,
    pub ran_ms: i64,
    /// In an event, only those that have changed.
    pub tasks: Vec<Task>,
}

impl From<(runs::Run, Vec<runs::TaskRun>)> for Run {
    fn from((run, tasks): (runs::Run, Vec<runs::TaskRun>)) -> Self {
        let reason = match run.state {
            State::Waiting if run.at_once.is_some() => Some("waits for earlier runs of the workflow to end".to_owned()),
            State::Running if run.is_cancelling => Some("is being cancelled".to_owned()),
            _ => run.reason,
        };
        Self {
            id: run.id,
            workflow: run.workflow,
            version: run.version,
            cause: run.cause,
            trigger: run.trigger,
            started_by: run.started_by,
            scheduled_at: time(run.scheduled_at),
            parameters: run.parameters,
            state: run.state,
            reason,
            started_at: run.started_at.map(time),
            ended_at: run.ended_at.map(time),
            queued_ms: between(Some(run.queued_at), run.started_at),
            ran_ms: between(run.started_at, run.ended_at),
            tasks: tasks.into_iter().map(Task::from).collect(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Task {
    pub name: String,
    pub kind: TaskKind,
    /// The worksheet or dashboard that it runs.
    pub object: Option<String>,
    pub version: Option<i64>,
    pub cluster: String,
    pub state: State,
    /// Why it waits, or did not run.
    pub reason: Option<String>,
    /// How much of an earlier result it took over.
    pub reuse: Reused,
    /// The same for each table or chart that it made, with the reason.
    pub reuses: Vec<Reuse>,
    pub started_at: Option<DateTime<Utc>>,
    /// How long it waited for a place on its cluster.
    pub queued_ms: i64,
    pub ran_ms: i64,
    pub attempts: u32,
    pub rows_written: u64,
    pub error: Option<String>,
}

impl From<runs::TaskRun> for Task {
    fn from(task: runs::TaskRun) -> Self {
        let (object, version) = task.object.unzip();
        Self {
            name: task.name,
            kind: task.kind,
            object,
            version,
            cluster: task.cluster,
            state: task.state,
            reason: task.reason,
            reuse: Reused::of_all(&task.reuses),
            reuses: task.reuses,
            started_at: task.started_at.map(time),
            queued_ms: between(task.ready_at, task.started_at),
            ran_ms: between(task.started_at, task.ended_at),
            attempts: task.attempts,
            rows_written: task.rows_written,
            error: task.error,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Attempt {
    pub number: u32,
    pub state: State,
    /// Whose rights it had.
    pub user: String,
    pub started_at: DateTime<Utc>,
    pub ended_at: Option<DateTime<Utc>>,
    pub rows_written: u64,
    pub error: Option<String>,
    /// The statements as they ran, and what they printed.
    pub log: String,
}

impl From<runs::Attempt> for Attempt {
    fn from(
        runs::Attempt { number, state, user, started_at, ended_at, rows_written, error, log }: runs::Attempt,
    ) -> Self {
        Self {
            number,
            state,
            user,
            started_at: time(started_at),
            ended_at: ended_at.map(time),
            rows_written,
            error,
            log,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Charts {
    pub charts: Vec<ChartRows>,
}

#[derive(Serialize, ToSchema)]
pub struct ChartRows {
    #[serde(flatten)]
    pub chart: Chart,
    pub refreshed_at: Option<DateTime<Utc>>,
    /// Why the last refresh failed; the rows are then those of an earlier one.
    pub error: Option<String>,
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    pub rows: Box<RawValue>,
}

impl Charts {
    pub fn new(views: Vec<ChartView>) -> Result<Self> {
        let with_rows = |ChartView { chart, data }| {
            let rows = RawValue::from_string(data.rows.unwrap_or_else(|| "[]".to_owned()))?;
            Ok(ChartRows { chart, refreshed_at: data.refreshed_at.map(time), error: data.error, rows })
        };
        Ok(Self { charts: views.into_iter().map(with_rows).collect::<Result<_>>()? })
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub sql_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Column {
    pub fn all(columns: &[lakemill_types::Column]) -> Vec<Self> {
        let view = |column: &lakemill_types::Column| Self {
            name: column.name.clone(),
            sql_type: column.sql_type.to_string(),
            comment: column.comment.clone(),
        };
        columns.iter().map(view).collect()
    }
}

/// Follows the changes to runs, whichever process makes them.
pub struct Changes {
    metastore: lakemill_metastore::Metastore,
    pub(crate) seen: i64,
}

impl Changes {
    /// From now on.
    pub fn new(metastore: &lakemill_metastore::Metastore) -> Result<Self> {
        Ok(Self { metastore: metastore.clone(), seen: metastore.read()?.last_change()? })
    }

    pub(crate) fn resume_from(&mut self, seen: i64) -> Result<()> {
        if !(self.seen - MAX_CHANGES_REPLAYED..=self.seen).contains(&seen) {
            fail!(Conflict: "event {seen} is too long ago; list the runs, and watch from now on");
        }
        self.seen = seen;
        Ok(())
    }

    /// The runs that have changed since the last call, each as it is now and with the tasks that changed.
    pub fn take(&mut self) -> Result<Vec<Run>> {
        let reader = self.metastore.read()?;
        let mut changed: BTreeMap<_, Vec<_>> =
            reader.runs_changed_since(self.seen)?.iter().map(|run| (run.id, Vec::new())).collect();
        reader
            .tasks_changed_since(self.seen)?
            .into_iter()
            .for_each(|(run, task)| changed.entry(run).or_default().push(task));
        self.seen = reader.last_change()?;
        let view = |(id, tasks)| Ok(reader.run(id)?.map(|run| Run::from((run, tasks))));
        changed.into_iter().map(view).filter_map(Result::transpose).collect()
    }
}
