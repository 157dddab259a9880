//! Workspace objects, triggers and DAG runs, behind a [`Runner`] and a [`Clock`].
//!
//! The metastore is the only state. Starting, cancelling or repairing a run just writes a record, from any
//! process; a [`Scheduler`] notices and acts, and a new one goes on from wherever a killed one stood.

mod backfill;
mod chart;
mod checks;
mod clock;
mod cluster;
mod dashboard;
mod dates;
mod definitions;
mod drive;
mod files;
mod firing;
mod flow;
mod graph;
pub mod ipynb;
mod jobs;
mod log;
mod missing_needs;
pub mod notebook;
mod objects;
mod runner;
mod runs;
mod scheduler;
mod task;
#[cfg(test)]
mod tests;
mod trigger;
mod validate;
mod work;

use std::path::PathBuf;
use std::sync::Arc;

pub use backfill::{Backfill, Backfilled};
pub use chart::Chart;
pub use clock::{Clock, SystemClock};
pub use cluster::{ClusterDefinition, DEFAULT_CLUSTER, INTERACTIVE_CLUSTER};
pub use dashboard::{ChartView, Exploration};
pub use files::{read_folder, write_folder};
pub use firing::{Timing, TriggerView};
pub use flow::{FlowRequest, FlowRun};
use lakemill_metastore::objects::{ObjectKind, Saved};
use lakemill_metastore::{Metastore, Reader, Writer};
use lakemill_types::did_you_mean;
pub use log::Log;
pub use missing_needs::MissingNeed;
pub use objects::{Applied, SavedVersion};
pub use runner::{CellRuns, ChartJob, ChartRows, Failure, Job, Place, Rows, Runner, Success};
pub use runs::RunRequest;
pub use scheduler::{Driver, Scheduler};
use tokio::sync::Notify;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Denied(String),
    /// What was asked does not fit how things stand now.
    #[error("{0}")]
    Conflict(String),
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    Metastore(#[from] lakemill_metastore::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! fail {
    ($kind:ident: $($message:tt)*) => {
        return Err($crate::Error::$kind(format!($($message)*)))
    };
    ($($message:tt)*) => {
        return Err($crate::Error::Invalid(format!($($message)*)))
    };
}
use fail;

#[derive(Clone)]
pub struct Workspace {
    pub metastore: Metastore,
    /// Where a command line that drives runs holds a lock, for as long as it lives.
    lock_folder: PathBuf,
    runner: Arc<dyn Runner>,
    clock: Arc<dyn Clock>,
    /// Spares this process's scheduler the wait for its next look.
    news: Arc<Notify>,
}

impl Workspace {
    pub fn new(metastore: Metastore, lock_folder: PathBuf, runner: Arc<dyn Runner>, clock: Arc<dyn Clock>) -> Self {
        Self { metastore, lock_folder, runner, clock, news: Arc::default() }
    }

    /// One transaction, of which the scheduler is told. `work` is given the time.
    fn change<T>(&self, work: impl FnOnce(&Writer, i64) -> Result<T>) -> Result<T> {
        self.metastore.write(|writer| work(writer, self.clock.now())).inspect(|_| self.news.notify_one())
    }
}

pub fn find(reader: &Reader, kind: ObjectKind, name: &str, revision: i64) -> Result<Saved> {
    let Some(found) = reader.object(kind, name, revision)? else {
        fail!(Unknown: "unknown {kind} `{name}`{}", did_you_mean(name, reader.object_names(kind)?))
    };
    Ok(found)
}
