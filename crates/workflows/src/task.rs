//! One task of a run, through its attempts.

use std::sync::Arc;
use std::time::Duration;

use lakemill_metastore::Record;
use lakemill_metastore::runs::{State, TaskRun};
use tokio::sync::Semaphore;

use crate::dashboard::PinnedDashboard;
use crate::definitions::Task;
use crate::{Failure, Job, Result, Workspace, now};

/// Attempts that lose a race with other work do not count as retries, up to this many.
const MAX_CONFLICTS: u32 = 10;

pub(crate) struct PinnedTask {
    pub definition: Task,
    /// For a dashboard, only its variables and cancellation matter.
    pub job: Job,
    pub dashboard: Option<PinnedDashboard>,
    pub cluster: Arc<Semaphore>,
}

/// Where a task's state is recorded.
#[derive(Clone)]
pub(crate) struct Slot {
    pub workspace: Workspace,
    pub run: i64,
    pub position: usize,
}

impl Slot {
    fn record(&self, state: TaskRun) -> Record {
        let (run, position) = (self.run, self.position);
        Box::new(move |writer| writer.save_task_run(run, position, &state))
    }

    fn save(&self, state: &TaskRun) -> Result<()> {
        Ok(self.workspace.metastore.write(self.record(state.clone()))?)
    }

    fn succeeded(&self) -> Result<Option<TaskRun>> {
        Ok(self
            .workspace
            .metastore
            .read()?
            .task_run(self.run, self.position)?
            .filter(|saved| saved.state == State::Succeeded))
    }
}

impl PinnedTask {
    pub async fn run(self, slot: Slot, mut state: TaskRun) -> Result<TaskRun> {
        let cancel = &self.job.cancel;
        state.ready_at = Some(now());
        let Some(_place) = cancel.run_until_cancelled(self.cluster.acquire()).await else {
            return Ok(TaskRun { state: State::Cancelled, ..state });
        };
        (state.state, state.started_at) = (State::Running, Some(now()));
        let mut conflicts = 0;
        let failure = loop {
            state.attempts += 1;
            slot.save(&state)?;
            let outcome = self.attempt(&slot, &state).await;
            // The record decides: a task whose commit went through must never run again.
            let failure = match (slot.succeeded()?, outcome) {
                (Some(saved), outcome) => {
                    return Ok(TaskRun { error: outcome.err().map(|failure| failure.message), ..saved });
                }
                (None, outcome) => outcome
                    .err()
                    .unwrap_or(Failure { message: "the task ended without a record".to_owned(), is_conflict: false }),
            };
            if failure.is_conflict && conflicts < MAX_CONFLICTS {
                conflicts += 1;
                continue;
            }
            let delay = tokio::time::sleep(Duration::from_secs(self.definition.retry_delay_seconds));
            if state.attempts - conflicts > self.definition.retries || cancel.run_until_cancelled(delay).await.is_none()
            {
                break failure;
            }
        };
        state.state = if cancel.is_cancelled() { State::Cancelled } else { State::Failed };
        (state.ended_at, state.error) = (Some(now()), Some(failure.message));
        slot.save(&state).map(|()| state)
    }

    async fn attempt(&self, slot: &Slot, state: &TaskRun) -> Result<(), Failure> {
        let job = Job { cancel: self.job.cancel.child_token(), ..self.job.clone() };
        let mut work = std::pin::pin!(self.work(slot, state.clone(), job.clone()));
        let Some(seconds) = self.definition.timeout_seconds else { return work.await };
        if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(seconds), &mut work).await {
            return outcome;
        }
        job.cancel.cancel();
        work.await.map_err(|_| Failure {
            message: format!("the task took longer than its timeout of {seconds} seconds"),
            is_conflict: false,
        })
    }

    async fn work(&self, slot: &Slot, state: TaskRun, job: Job) -> Result<(), Failure> {
        let own = slot.clone();
        let success = move |rows_written| {
            own.record(TaskRun { state: State::Succeeded, ended_at: Some(now()), rows_written, ..state })
        };
        let Some(dashboard) = &self.dashboard else { return slot.workspace.runner.write(job, Box::new(success)).await };
        let (charts, error) = dashboard.compute(&slot.workspace, &job).await;
        let stored = slot
            .workspace
            .metastore
            .write(|writer| charts(writer).and_then(|()| if error.is_none() { success(0)(writer) } else { Ok(()) }));
        stored
            .err()
            .map(|error| error.to_string())
            .or(error)
            .map_or(Ok(()), |message| Err(Failure { message, is_conflict: false }))
    }
}
