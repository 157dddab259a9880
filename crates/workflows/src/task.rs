//! One task of a run, through its attempts.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use lakemill_metastore::runs::{Attempt, State, TaskRun};

use crate::definitions::Task;
use crate::drive::Context;
use crate::runs::close_attempt;
use crate::work::Work;
use crate::{Error, Failure, Place, Result, Success};

/// Attempts that lost a race, or were cut off with nothing done, do not count as retries, up to this many.
const MAX_MISHAPS: u32 = 20;
const LOG_SAVED_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Attempts {
    context: Arc<Context>,
    task: TaskRun,
}

/// How an attempt went wrong.
enum Setback {
    Mishap,
    Failure,
    /// No retry could help, or is wanted.
    Final,
}

impl Attempts {
    pub fn new(context: Arc<Context>, task: TaskRun) -> Self {
        Self { context, task }
    }

    pub async fn run(mut self) -> Result<TaskRun> {
        let context = Arc::clone(&self.context);
        self.task.ready_at.get_or_insert(self.now());
        while !self.task.state.has_ended() {
            match Work::new(&context, &self.task, context.cancel.child_token()) {
                Err(Error::Metastore(fault)) => return Err(fault.into()),
                Err(refusal) => self.set_back(Setback::Final, refusal.to_string(), None)?,
                Ok(work) if self.task.state == State::Running => self.recover(&work)?,
                Ok(work) => match self.wait_for_turn(&work).await? {
                    Ok(place) => self.attempt(&work, &*place).await?,
                    Err(failure) => self.set_back(Setback::Final, failure.message, None)?,
                },
            }
        }
        Ok(self.task)
    }

    fn definition(&self) -> &Task {
        &self.context.workflow.tasks[self.task.position]
    }

    fn now(&self) -> i64 {
        self.context.workspace.clock.now()
    }

    fn save(&self, attempt: Option<&Attempt>) -> Result<()> {
        let Context { workspace, run, .. } = &*self.context;
        workspace.metastore.write(|writer| {
            attempt.map(|attempt| writer.save_attempt(run.id, self.task.position, attempt)).transpose()?;
            Ok(writer.save_task_run(run.id, &self.task)?)
        })
    }

    /// Its success would have been committed with its writes, so it has written nothing to the warehouse.
    fn recover(&mut self, work: &Work) -> Result<()> {
        self.context.workspace.metastore.write(|writer| close_attempt(writer, self.context.run.id, &self.task))?;
        match work.acts_outside() {
            true => self.set_back(
                Setback::Failure,
                "the server stopped while it ran, and it may have done part of its work".into(),
                None,
            ),
            false => self.set_back(Setback::Mishap, "the server stopped while it ran".into(), None),
        }
    }

    async fn wait_for_turn(&mut self, work: &Work) -> Result<Result<Arc<dyn Place>, Failure>> {
        let context = Arc::clone(&self.context);
        let delay = context.workspace.clock.sleep_until(self.task.retry_at.unwrap_or(0));
        if self.task.retry_at.take().is_some() && context.cancel.run_until_cancelled(delay).await.is_none() {
            return Ok(Err(Failure::new("cancelled")));
        }
        let mut admission = context.workspace.runner.admit(work.queue(), &work.job);
        if let Poll::Ready(outcome) = futures::poll!(&mut admission) {
            return Ok(outcome);
        }
        self.task.reason = Some(format!("waits for a place on cluster {}", work.queue()));
        self.save(None)?;
        Ok(admission.await)
    }

    async fn attempt(&mut self, work: &Work, place: &dyn Place) -> Result<()> {
        let (context, started_at, task) = (Arc::clone(&self.context), self.now(), &mut self.task);
        (task.state, task.reason, task.attempts) = (State::Running, None, task.attempts + 1);
        task.started_at.get_or_insert(started_at);
        let user = work.job.user.name.clone();
        let attempt = Attempt { number: task.attempts, state: State::Running, user, started_at, ..Attempt::default() };
        self.save(Some(&attempt))?;

        let (outcome, has_timed_out) = self.supervise(work, place, &attempt).await;
        // The record decides: a task whose commit went through must never run again.
        let saved = context.workspace.metastore.read()?.task_run(context.run.id, self.task.position)?;
        if let Some(saved) = saved.filter(|saved| saved.state == State::Succeeded) {
            self.task = TaskRun { error: outcome.err().map(|failure| failure.message), ..saved };
            return if self.task.error.is_some() { self.save(None) } else { Ok(()) };
        }
        let failure = outcome.err().unwrap_or_else(|| Failure::new("the task ended without a record"));
        let (setback, message) = match self.definition().timeout_seconds {
            Some(seconds) if has_timed_out => {
                (Setback::Failure, format!("the task took longer than its timeout of {seconds} seconds"))
            }
            _ if work.job.cancel.is_cancelled() => (Setback::Final, failure.message),
            _ if failure.is_conflict && !work.acts_outside() => (Setback::Mishap, failure.message),
            _ => (Setback::Failure, failure.message),
        };
        self.set_back(setback, message, Some(Attempt { log: work.job.log.text(), ..attempt }))
    }

    /// Keeps the stored log up to date, and cancels the work at its timeout.
    async fn supervise(&self, work: &Work, place: &dyn Place, attempt: &Attempt) -> (Result<(), Failure>, bool) {
        let (Context { workspace, run, .. }, log) = (&*self.context, &work.job.log);
        let timeout = self.definition().timeout_seconds.map(|seconds| attempt.started_at + i64::from(seconds) * 1000);
        let mut deadline = workspace.clock.sleep_until(timeout.unwrap_or_default());
        let mut performing = pin!(work.perform(workspace, place, self.success(work, attempt)));
        let (mut has_timed_out, mut saved_bytes) = (false, 0);
        loop {
            tokio::select! {
                outcome = &mut performing => return (outcome, has_timed_out),
                () = &mut deadline, if timeout.is_some() && !has_timed_out => {
                    has_timed_out = true;
                    work.job.cancel.cancel();
                }
                () = tokio::time::sleep(LOG_SAVED_EVERY) => if std::mem::replace(&mut saved_bytes, log.written()) != saved_bytes {
                    let so_far = Attempt { log: log.text(), ..attempt.clone() };
                    // The whole log is saved with the attempt's end.
                    workspace.metastore.write(|writer| writer.save_attempt(run.id, self.task.position, &so_far)).ok();
                }
            }
        }
    }

    fn success(&self, work: &Work, attempt: &Attempt) -> Success {
        let (context, task, attempt) = (Arc::clone(&self.context), self.task.clone(), attempt.clone());
        let (log, reuses) = (work.job.log.clone(), Arc::clone(&work.job.reuses));
        Box::new(move |rows_written| {
            Box::new(move |writer| {
                let (state, ended_at, run) = (State::Succeeded, Some(context.workspace.clock.now()), context.run.id);
                writer.save_attempt(
                    run,
                    task.position,
                    &Attempt { state, ended_at, rows_written, log: log.text(), ..attempt },
                )?;
                let reuses = reuses.lock().clone();
                writer.save_task_run(run, &TaskRun { state, ended_at, rows_written, reuses, error: None, ..task })
            })
        })
    }

    /// Records the setback, and whether the task ends with it or waits to try again.
    fn set_back(&mut self, setback: Setback, message: String, attempt: Option<Attempt>) -> Result<()> {
        let (now, &Task { retries, retry_delay_seconds, .. }) = (self.now(), self.definition());
        let (ending, task) =
            (if self.context.cancel.is_cancelled() { State::Cancelled } else { State::Failed }, &mut self.task);
        let attempt = attempt.map(|attempt| Attempt {
            state: ending,
            ended_at: Some(now),
            error: Some(message.clone()),
            ..attempt
        });
        (task.state, task.reason, task.error) = (State::Waiting, None, Some(message));
        match setback {
            Setback::Mishap if ending == State::Failed && task.mishaps < MAX_MISHAPS => task.mishaps += 1,
            Setback::Mishap | Setback::Failure if ending == State::Failed && task.failures < retries => {
                task.failures += 1;
                task.retry_at = Some(now + i64::from(retry_delay_seconds) * 1000);
                task.reason =
                    Some(format!("waits {retry_delay_seconds} seconds for retry {} of {retries}", task.failures));
            }
            _ => (task.state, task.ended_at) = (ending, Some(now)),
        }
        self.save(attempt.as_ref())
    }
}
