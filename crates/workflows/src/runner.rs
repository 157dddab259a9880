//! What runs need of the world: places on clusters, SQL, shells and webhooks.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use lakemill_metastore::Record;
use lakemill_metastore::lineage::Lineage;
use lakemill_metastore::results::Reuse;
use lakemill_metastore::users::User;
use tokio_util::sync::CancellationToken;

use crate::Log;
use crate::notebook::{CellRun, Notebook};

/// A script, to be run in a session or a shell of its own.
#[derive(Clone)]
pub struct Job {
    /// Names the script in errors.
    pub source: String,
    pub text: String,
    pub variables: BTreeMap<String, String>,
    /// Present if it is one statement that a session has handed over.
    pub statement: Option<lakemill_metastore::runs::SqlJob>,
    /// Whose rights it has.
    pub user: User,
    pub cancel: CancellationToken,
    pub log: Log,
    /// Whether it takes no earlier result.
    pub is_full: bool,
    /// What its statements have reused.
    pub reuses: Arc<parking_lot::Mutex<Vec<Reuse>>>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub message: String,
    /// Whether other work got in the way, so that trying again at once may succeed.
    pub is_conflict: bool,
}

impl Failure {
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_conflict: false }
    }
}

pub struct Rows {
    pub columns: Vec<lakemill_types::Column>,
    /// An array of arrays.
    pub json: String,
}

pub struct ChartJob {
    pub job: Job,
    /// Of the rows that are stored.
    pub fingerprint: Option<String>,
}

pub struct ChartRows {
    /// `None` if the stored ones still hold.
    pub json: Option<String>,
    pub fingerprint: Option<String>,
    pub lineage: Lineage,
}

pub type CellRuns = Arc<parking_lot::Mutex<Vec<CellRun>>>;

/// Given the number of rows written, says what is to be committed together with them.
pub type Success = Box<dyn FnOnce(u64) -> Record + Send>;

#[async_trait]
pub trait Runner: Send + Sync {
    /// Waits for a turn on the cluster, which lasts until the place is dropped.
    async fn admit(&self, cluster: &str, job: &Job) -> Result<Arc<dyn Place>, Failure>;

    fn webhooks(&self) -> Vec<String>;

    async fn call_webhook(&self, name: &str, body: String) -> Result<(), Failure>;
}

/// Each call ends soon after its job is cancelled.
#[async_trait]
pub trait Place: Send + Sync {
    /// Runs SQL, all or nothing.
    async fn write(&self, job: Job, success: Success) -> Result<(), Failure>;

    /// The result of the SQL's last query. Nothing is committed.
    async fn read(&self, job: Job) -> Result<Rows, Failure>;

    /// The same, for a result that is stored.
    async fn chart(&self, chart: ChartJob) -> Result<ChartRows, Failure>;

    /// Runs the cells from a clean state until one fails, all or nothing, and adds what each gave to `ran`.
    async fn notebook(&self, job: Job, notebook: Notebook, ran: CellRuns, success: Success) -> Result<(), Failure>;

    /// Runs a flow as one transaction, but for what it writes to other databases.
    async fn flow(&self, job: Job, run: crate::FlowRun, success: Success) -> Result<(), Failure>;

    /// Runs a shell script, whose `hive` commands work on `cluster`.
    async fn shell(&self, job: Job, cluster: &str) -> Result<(), Failure>;
}
