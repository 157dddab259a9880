//! Where a session's jobs go.

use lakemill_engine::{Error, Jobs, Result};
use lakemill_metastore::runs::SqlJob;
use lakemill_workflows::{Driver, Scheduler, Workspace};
use parking_lot::Mutex;
use tokio::task::JoinSet;

pub struct JobQueue {
    workspace: Workspace,
    /// A command line drives its jobs itself, and a server's scheduler drives the server's.
    own: Option<Mutex<JoinSet<lakemill_workflows::Result<()>>>>,
}

fn failed(error: lakemill_workflows::Error) -> Error {
    Error::new(error.to_string())
}

impl JobQueue {
    pub(crate) fn new(workspace: Workspace, is_server: bool) -> Self {
        Self { workspace, own: (!is_server).then(Mutex::default) }
    }

    /// Waits for the jobs that would be lost with this process.
    pub async fn finish(&self) -> Result<()> {
        let running = self.own.as_ref().map(|own| std::mem::take(&mut *own.lock())).unwrap_or_default();
        running.join_all().await.into_iter().try_for_each(|outcome| outcome.map_err(failed))
    }
}

impl Jobs for JobQueue {
    fn submit(&self, job: SqlJob, user: &str) -> Result<i64> {
        let Some(own) = &self.own else { return self.workspace.submit_job(job, user, &Driver::Server).map_err(failed) };
        let driver = self.workspace.this_process().map_err(failed)?;
        let id = self.workspace.submit_job(job, user, &driver).map_err(failed)?;
        own.lock().spawn(Scheduler::new(self.workspace.clone(), driver).finish());
        Ok(id)
    }

    fn record(&self, job: SqlJob, user: &str, started_at: i64, error: Option<String>) -> Result<()> {
        self.workspace.record_job(job, user, started_at, error).map_err(failed)
    }

    fn stop(&self, id: i64) -> Result<()> {
        self.workspace.cancel(id).map_err(failed)
    }

    fn find_lost(&self) -> Result<()> {
        self.workspace.end_orphans().map_err(failed)
    }
}
