//! Sending plans to workers, and what a worker needs to run them.

mod codec;
mod compact;
mod features;
mod step;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use lakemill_metastore::DataFile;
use lakemill_workers::{Coordinator, Secret, WorkerState};

use self::codec::Codec;
pub(crate) use self::step::Writing;
use self::step::{Step, StepExec};
pub use self::worker::join_as_worker;
use crate::Engine;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::exec::{Batches, Streams};
use crate::scan::Leaf;
use crate::work::Work;

/// Below this, stages and shuffles cost more than other machines give.
const LEAST_ROWS: u64 = 5_000_000;

impl Engine {
    /// Lets workers join, for as long as the current runtime lasts.
    pub async fn accept_workers(&self, listener: std::net::TcpListener) -> Result<()> {
        let coordinator =
            Coordinator::start(listener, &Secret::of_home(self.warehouse.home())?, Arc::new(Codec::default())).await?;
        self.coordinator.set(Arc::new(coordinator)).map_err(|_| Error::new("workers are accepted already"))
    }

    pub async fn workers(&self) -> Vec<WorkerState> {
        match self.coordinator.get() {
            Some(coordinator) => coordinator.workers().await,
            None => Vec::new(),
        }
    }
}

/// The workers that a statement is to run on.
pub(crate) struct Shipment {
    coordinator: Arc<Coordinator>,
    pub workers: usize,
    pub threads: usize,
}

impl Shipment {
    /// `None` if no workers are wanted. An error says why they cannot be had.
    pub async fn choose(work: &Work, input_rows: u64) -> Result<Option<Self>> {
        let always = work.settings.distributes("always");
        if !(always || work.allotment.is_distributed && work.settings.distributes("auto")) {
            return Ok(None);
        }
        let workers = work.engine.workers().await;
        let Some(coordinator) = work.engine.coordinator.get().filter(|_| !workers.is_empty()) else {
            fail!("no worker has joined");
        };
        if input_rows == 0 || !always && input_rows < LEAST_ROWS {
            fail!("it reads too few rows to gain");
        }
        if !always && work.one_stream.load(Ordering::Relaxed) {
            fail!("its rows must stay in order");
        }
        let threads = workers.iter().map(|worker| worker.threads).sum();
        Ok(Some(Self { coordinator: Arc::clone(coordinator), workers: workers.len(), threads }))
    }

    pub fn configure(&self, config: SessionConfig) -> SessionConfig {
        self.coordinator.configure(config)
    }

    /// The plan as workers take it. An error names what they cannot.
    pub fn pack(plan: Arc<dyn ExecutionPlan>, runtime: &Arc<RuntimeEnv>) -> Result<Arc<dyn ExecutionPlan>> {
        let packed =
            plan.transform_up(|node| match node.downcast_ref::<Streams>().map(|scan| (&scan.leaf, &scan.label)) {
                Some((Some(Leaf::Folder(scan)), _)) if let Some(file) = &scan.private_file => {
                    Err(Error::new(format!("{file} is not on shared storage")).into())
                }
                Some((Some(leaf), label)) => Ok(Transformed::yes(StepExec::reading(leaf.clone(), label, &node)?)),
                Some((None, label)) => Err(Error::new(format!("only the server can read {label}")).into()),
                None => Ok(Transformed::no(node)),
            })?;
        // Better found out here than by a worker.
        let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(&packed.data), &Codec::default())?;
        let context =
            SessionStateBuilder::new().with_runtime_env(Arc::clone(runtime)).with_default_features().build().task_ctx();
        physical_plan_from_bytes_with_extension_codec(&bytes, &context, &Codec::default())?;
        Ok(packed.data)
    }

    pub fn run(&self, plan: Arc<dyn ExecutionPlan>, config: SessionConfig) -> Batches {
        let coordinator = Arc::clone(&self.coordinator);
        let running = async move {
            let rows = coordinator.run(plan, config).await.map_err(|error| Error::from(error).of_worker())?;
            // Ballista's retries end with the job, so the statement itself is tried again.
            let lost =
                |error| Error::of_kind(ErrorKind::Conflict, format!("a worker's rows could not be fetched: {error}"));
            Ok(rows.map_err(move |error| lost(error).into()))
        };
        running.try_flatten_stream().boxed()
    }

    /// The files that each of the plan's streams has been written to.
    pub async fn write(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: SessionConfig,
        writing: Writing,
    ) -> Result<Vec<Vec<DataFile>>> {
        let plan = StepExec::over(Step::Write(writing), "files".to_owned(), None, plan);
        let reports: Vec<_> = self.run(plan, config).try_collect().await?;
        reports.iter().map(step::files_of).collect()
    }
}
