//! Workspace objects and DAG runs. SQL is run by a [`Runner`], so nothing here knows the engine.

mod check;
mod dashboard;
mod definitions;
mod files;
mod run;
mod task;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
pub use dashboard::ChartView;
pub use definitions::Chart;
pub use files::{Applied, read_folder};
use lakemill_metastore::objects::{Object, ObjectKind};
use lakemill_metastore::{Metastore, Reader, Record};
use lakemill_types::did_you_mean;
use tokio_util::sync::CancellationToken;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    Metastore(#[from] lakemill_metastore::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::Error::Invalid(format!($($message)*)))
    };
}
use fail;

/// A script, to be run in a session of its own.
#[derive(Clone)]
pub struct Job {
    /// Names the script in errors.
    pub source: String,
    pub sql: String,
    pub variables: BTreeMap<String, String>,
    pub cancel: CancellationToken,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    /// Whether other work got in the way, so that trying again at once may succeed.
    pub is_conflict: bool,
}

#[async_trait]
pub trait Runner: Send + Sync {
    /// Runs the script, all or nothing. `record` is told how many rows were written, and what it gives is
    /// committed together with them.
    async fn write(&self, job: Job, record: Box<dyn FnOnce(u64) -> Record + Send>) -> Result<(), Failure>;

    /// The rows of the script's last query, as a JSON array of arrays.
    async fn read(&self, job: Job) -> Result<String, Failure>;
}

#[derive(Clone)]
pub struct Workspace {
    pub metastore: Metastore,
    /// Where a run holds a lock for as long as its process lives.
    pub lock_folder: PathBuf,
    pub runner: Arc<dyn Runner>,
}

fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// The current object of this name, and its version.
fn find(reader: &Reader, kind: ObjectKind, name: &str) -> Result<(Object, i64)> {
    let Some(found) = reader.object(kind, name)? else {
        fail!("unknown {kind} `{name}`{}", did_you_mean(name, reader.object_names(kind)?))
    };
    Ok(found)
}
