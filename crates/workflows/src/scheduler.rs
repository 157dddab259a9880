//! The loop that fires triggers, starts runs, passes on cancels and calls webhooks.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use lakemill_metastore::notifications::Notification;
use lakemill_metastore::runs::{Cause, Run, State};
use lakemill_types::fold;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::drive::drive;
use crate::firing::CLOCK_SLACK_MILLISECONDS;
use crate::runs::{end_run, find_run};
use crate::{Error, Result, Workspace};

/// How soon due times, and what other processes have written, are noticed.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// How often all open runs are gone through though none has changed. A run that hit a fault then goes on.
const REVIEW_EVERY: Duration = Duration::from_secs(1);
const MAX_WEBHOOK_ATTEMPTS: u32 = 10;

/// Who takes a run through its tasks.
#[derive(Clone)]
pub enum Driver {
    /// Its runs outlive it: the next one goes on with them.
    Server,
    /// A command line, whose runs are interrupted if it dies.
    Process(Arc<ProcessLock>),
}

pub struct ProcessLock {
    name: String,
    path: PathBuf,
    _held: File,
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

impl Driver {
    pub(crate) fn name(&self) -> Option<String> {
        if let Self::Process(lock) = self { Some(lock.name.clone()) } else { None }
    }
}

impl Workspace {
    pub fn this_process(&self) -> Result<Driver> {
        Ok(Driver::Process(Arc::new(self.lock(&uuid::Uuid::now_v7().to_string())?)))
    }

    /// Fails while the process of this name lives.
    fn lock(&self, name: &str) -> Result<ProcessLock> {
        let path = self.lock_folder.join(format!("driver-{name}"));
        let file = fs::create_dir_all(&self.lock_folder).and_then(|()| File::create(&path));
        match file.and_then(|file| file.try_lock().map(|()| file).map_err(Into::into)) {
            Ok(file) => Ok(ProcessLock { name: name.to_owned(), path, _held: file }),
            Err(source) => Err(Error::File { path, source }),
        }
    }

    /// Ends the runs of command lines that have died.
    pub fn end_orphans(&self) -> Result<()> {
        let open = self.metastore.read()?.open_runs()?;
        for name in open.iter().filter_map(|run| run.driver.as_ref()).unique() {
            let Ok(_dead) = self.lock(name) else { continue };
            self.change(|writer, now| {
                let mut orphans = writer.open_runs()?.into_iter().filter(|run| run.driver.as_ref() == Some(name));
                orphans.try_for_each(|run| end_run(writer, run, State::Interrupted, now))
            })?;
        }
        Ok(())
    }
}

pub struct Scheduler {
    workspace: Workspace,
    driver: Driver,
    driving: HashMap<i64, Drive>,
    calls: JoinSet<()>,
    /// The last change to runs that has been acted on.
    seen: i64,
    reviewed: Option<Instant>,
    /// What the clock said at the last look.
    looked_at: i64,
    has_open_runs: bool,
}

struct Drive {
    cancel: CancellationToken,
    ending: JoinHandle<Result<()>>,
}

impl Scheduler {
    /// A home may have one for [`Driver::Server`] at a time.
    pub fn new(workspace: Workspace, driver: Driver) -> Self {
        let (driving, calls) = Default::default();
        Self { workspace, driver, driving, calls, seen: -1, reviewed: None, looked_at: i64::MAX, has_open_runs: true }
    }

    /// Never returns. Faults, such as a full disk, are logged and outlasted.
    pub async fn serve(mut self) {
        loop {
            match self.look().await {
                Ok(()) => self.rest().await,
                Err(error) => {
                    tracing::error!(%error, "the scheduler hit a fault, and will try again");
                    tokio::time::sleep(REVIEW_EVERY).await;
                }
            }
        }
    }

    /// Returns when the driver's runs have ended, and their webhooks have each been tried once.
    pub async fn finish(mut self) -> Result<()> {
        loop {
            self.look().await?;
            if !self.has_open_runs {
                self.call_webhooks()?;
                self.calls.join_all().await;
                return Ok(());
            }
            self.rest().await;
        }
    }

    async fn rest(&self) {
        tokio::time::timeout(LOOK_EVERY, self.workspace.news.notified()).await.ok();
    }

    pub(crate) async fn look(&mut self) -> Result<()> {
        while let Some(id) = self.driving.iter().find(|(_, drive)| drive.ending.is_finished()).map(|(id, _)| *id) {
            if let Some(drive) = self.driving.remove(&id) {
                self.seen = -1;
                drive.ending.await.map_err(|error| Error::Invalid(format!("run {id}: {error}")))??;
            }
        }
        if matches!(self.driver, Driver::Server) {
            let now = self.workspace.clock.now();
            if now + CLOCK_SLACK_MILLISECONDS < self.looked_at {
                self.workspace.rewind_triggers()?;
            }
            self.looked_at = now;
            self.workspace.fire_due_triggers()?;
            self.call_webhooks()?;
        }
        if self.reviewed.is_none_or(|time| time.elapsed() > REVIEW_EVERY) {
            self.workspace.end_orphans()?;
            (self.seen, self.reviewed) = (-1, Some(Instant::now()));
        }
        let (change, open) = {
            let reader = self.workspace.metastore.read()?;
            let change = reader.last_run_change()?;
            if change == self.seen {
                return Ok(());
            }
            (change, reader.open_runs()?)
        };
        self.advance(open).map(|()| self.seen = change)
    }

    fn advance(&mut self, mut open: Vec<Run>) -> Result<()> {
        let own = self.driver.name();
        // A command line does not wait for a server that may be down.
        open.retain(|run| own.is_none() || run.driver == own);
        self.has_open_runs = !open.is_empty();
        let mut running = open.iter().filter(|run| run.state == State::Running).counts_by(|run| fold(&run.workflow));
        let mut starting = Vec::new();
        // A long backfill does not hold up the runs that fall due meanwhile.
        for run in open.iter().filter(|run| run.driver == own).sorted_by_key(|run| run.cause == Cause::Backfill) {
            let others = running.entry(fold(&run.workflow)).or_default();
            if run.state == State::Running {
                self.keep_driving(run);
            } else if run.at_once.is_none_or(|most| *others < most as usize) && !self.driving.contains_key(&run.id) {
                *others += 1;
                starting.push(run.id);
            }
        }
        if starting.is_empty() {
            return Ok(());
        }
        // The next look, which this change brings on at once, finds them running and drives them.
        self.workspace.change(|writer, now| {
            starting.iter().try_for_each(|id| match find_run(writer, *id)? {
                run if run.state != State::Waiting => Ok(()),
                run => Ok(writer.save_run(&Run {
                    state: State::Running,
                    started_at: run.started_at.or(Some(now)),
                    ..run
                })?),
            })
        })
    }

    fn keep_driving(&mut self, run: &Run) {
        let cancel = self.driving.get(&run.id).map(|drive| drive.cancel.clone()).unwrap_or_default();
        if run.is_cancelling {
            cancel.cancel();
        }
        self.driving.entry(run.id).or_insert_with(|| Drive {
            ending: tokio::spawn(drive(self.workspace.clone(), run.clone(), cancel.clone())),
            cancel,
        });
    }

    fn call_webhooks(&mut self) -> Result<()> {
        while self.calls.try_join_next().is_some() {}
        if self.workspace.metastore.read()?.due_notifications(self.workspace.clock.now())?.is_empty() {
            return Ok(());
        }
        let claimed = self.workspace.change(|writer, now| {
            let due = writer.due_notifications(now)?;
            due.iter()
                .try_for_each(|call| writer.claim_notification(call.id, now + (30_000 << call.attempts.min(7))))?;
            Ok(due)
        })?;
        self.calls.extend(claimed.into_iter().map(|notification| call(self.workspace.clone(), notification)));
        Ok(())
    }
}

async fn call(workspace: Workspace, Notification { id, webhook, body, attempts }: Notification) {
    if let Err(failure) = workspace.runner.call_webhook(&webhook, body).await {
        let will_retry = attempts + 1 < MAX_WEBHOOK_ATTEMPTS;
        tracing::warn!(webhook, error = failure.message, will_retry, "a webhook call failed");
        if will_retry {
            return;
        }
    }
    // If this fails the call is made again, which is the lesser evil.
    workspace.metastore.write(|writer| writer.remove_notification(id)).ok();
}
