//! Statements that run as jobs, on the same records as workflows' runs.

use std::time::{Duration, Instant};

use lakemill_metastore::runs::{Run, SqlJob, State};
use lakemill_metastore::users::{OWNER, Role};
use lakemill_syntax::{FeatureStatement, Statement};
use lakemill_types::SqlType;

use super::files::variables_among;
use crate::Session;
use crate::bind::Binder;
use crate::command::Rows;
use crate::error::{Result, fail};
use crate::options::Options;
use crate::work::Work;

/// A session that has none waits for every statement.
pub trait Jobs: Send + Sync {
    /// Gives its id.
    fn submit(&self, job: SqlJob, user: &str) -> Result<i64>;
    /// Of one that its session has run by itself, from this time until now.
    fn record(&self, job: SqlJob, user: &str, started_at: i64, error: Option<String>) -> Result<()>;
    fn stop(&self, id: i64) -> Result<()>;
    /// Marks those whose process has died.
    fn find_lost(&self) -> Result<()>;
}

pub(super) const COLUMNS: &[(&str, SqlType)] = &[
    ("job_id", SqlType::Int),
    ("job_type", SqlType::String),
    ("state", SqlType::String),
    ("start_time", SqlType::Timestamp),
    ("end_time", SqlType::Timestamp),
    ("parameter", SqlType::String),
    ("cluster", SqlType::String),
    ("application_id", SqlType::String),
    ("error", SqlType::String),
    ("db", SqlType::String),
    ("name", SqlType::String),
    ("pid", SqlType::Int),
    ("cur_task", SqlType::String),
    ("component", SqlType::String),
];
pub(super) const LOG_COLUMN: &str = "log";
const INDEX_BUILD: &str = "kDeployOP";

/// If the statement counts as a job: that, and whether its session waits for it.
pub(crate) fn job_of(session: &Session, statement: &Statement, sql: &str) -> Result<Option<(SqlJob, bool)>> {
    use FeatureStatement as F;
    let (feature, query) = match statement {
        _ if session.jobs.is_none() || session.is_in_transaction() => return Ok(None),
        Statement::Query(query) => (None, Some(query)),
        Statement::Feature(own) if let F::Query { query, .. } = &**own => (Some(&**own), Some(query)),
        Statement::Feature(own) if matches!(**own, F::Load { .. } | F::Deploy { .. }) => (Some(&**own), None),
        _ => return Ok(None),
    };
    let work = session.work()?.configured(&match feature {
        Some(F::Query { config, .. }) => config.clone(),
        Some(F::Load { options, .. }) => variables_among(options),
        _ => Default::default(),
    })?;
    let waits = work.variable("sync_job")? == "true";
    let (kind, waits) = match (feature, work.is_online()?) {
        (Some(F::Deploy { options, .. }), _) if !Options(options).flag("sync", true)? => (INDEX_BUILD, false),
        (Some(F::Load { options, .. }), is_online) => {
            let is_local = Options(options).choice("load_mode", &["cluster", "local"])? == "local";
            (if is_online { "ImportOnlineData" } else { "ImportOfflineData" }, waits || is_local)
        }
        (Some(F::Query { outfile: Some(_), .. }), false) => ("ExportOfflineData", waits),
        (Some(F::Query { .. }) | None, false) if !waits => ("RunBatchAndShow", false),
        _ => return Ok(None),
    };
    let mut binder = Binder::new(&work);
    query.filter(|_| !waits).map(|query| binder.query(query)).transpose()?;
    if binder.temporary_table.is_some() || !waits && !work.parameters.is_empty() {
        fail!(
            "a job runs in a session of its own, without this one's temporary tables and parameters; SET @@sync_job=true"
        );
    }
    let settled = [
        ("hive.local.time.zone".to_owned(), work.context.zone.to_string()),
        ("@@execute_mode".to_owned(), work.variable("execute_mode")?),
    ];
    let own = work
        .settings
        .all()
        .filter(|(key, _)| !key.contains(':') && !key.ends_with("timeZone"))
        .map(|(key, value)| (key.clone(), value.clone()));
    Ok(Some((
        SqlJob {
            kind: kind.to_owned(),
            sql: sql.to_owned(),
            database: work.context.database.clone(),
            settings: own.chain(settled).collect(),
        },
        waits,
    )))
}

pub(crate) fn submit(session: &Session, jobs: &dyn Jobs, job: SqlJob) -> Result<Rows> {
    show(session, &session.work()?, jobs.submit(job, session.settings.caller.user.as_deref().unwrap_or(OWNER))?)
}

/// A viewer sees only their own, since a log may show what an administrator read.
fn may_see(work: &Work, run: &Run) -> bool {
    work.settings.caller.role >= Role::Editor || run.started_by == work.settings.caller.user
}

fn find(session: &Session, work: &Work, id: i64) -> Result<Run> {
    session.jobs.as_ref().map(|jobs| jobs.find_lost()).transpose()?;
    let found = work.transaction.warehouse().metastore().read()?.run(id)?;
    found.filter(|run| run.job.is_some() && may_see(work, run)).map_or_else(|| fail!("there is no job {id}"), Ok)
}

fn rows(work: &Work, runs: Vec<Run>) -> Result<Rows> {
    let reader = work.transaction.warehouse().metastore().read()?;
    let row = |run: Run| {
        let (job, task) = (run.job.unwrap_or_default(), reader.task_run(run.id, 0)?.unwrap_or_default());
        let state = match run.state {
            State::Waiting => "Submitted",
            State::Running => "Running",
            State::Succeeded => "Finished",
            State::Cancelled => "Stopped",
            State::Interrupted => "Lost",
            _ => "Failed",
        };
        let (component, time) =
            (if job.kind == INDEX_BUILD { "NameServer" } else { "TaskManager" }, |time: i64| time.to_string());
        let known = [
            Some(run.id.to_string()),
            Some(job.kind),
            Some(state.to_owned()),
            Some(time(run.queued_at)),
            run.ended_at.map(time),
            Some(job.sql),
        ];
        Ok(known
            .into_iter()
            .chain([
                Some(task.cluster),
                None,
                task.error,
                Some(job.database),
                None,
                None,
                None,
                Some(component.to_owned()),
            ])
            .collect())
    };
    Rows::of_cells(COLUMNS, runs.into_iter().map(row).collect::<Result<_>>()?)
}

pub(super) fn list(session: &Session, work: &Work, of_name_server: bool, id: Option<i64>) -> Result<Rows> {
    session.jobs.as_ref().map(|jobs| jobs.find_lost()).transpose()?;
    let mut all = work.transaction.warehouse().metastore().read()?.jobs()?;
    all.retain(|run| {
        may_see(work, run)
            && id.is_none_or(|id| id == run.id)
            && run.job.as_ref().is_some_and(|job| (job.kind == INDEX_BUILD) == of_name_server)
    });
    rows(work, all)
}

pub(super) fn show(session: &Session, work: &Work, id: i64) -> Result<Rows> {
    rows(work, vec![find(session, work, id)?])
}

pub(super) fn log(session: &Session, work: &Work, id: i64) -> Result<Rows> {
    let attempts = work.transaction.warehouse().metastore().read()?.attempts(find(session, work, id)?.id, 0)?;
    Ok(Rows::of_lines(
        LOG_COLUMN,
        [attempts.into_iter().map(|attempt| attempt.log + &attempt.error.unwrap_or_default()).collect()],
    ))
}

pub(super) async fn stop(session: &Session, work: &Work, id: i64) -> Result<Rows> {
    let Some(jobs) = &session.jobs else { fail!("a workflow's task cannot stop jobs") };
    let (started, patience) = (Instant::now(), Duration::from_millis(work.number_variable("job_timeout")?.into()));
    // It may end by itself at any moment.
    let stopping = find(session, work, id).map(|_| jobs.stop(id))?;
    while !find(session, work, id)?.state.has_ended() && started.elapsed() < patience {
        stopping.clone()?;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    show(session, work, id)
}
