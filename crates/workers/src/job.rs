//! One plan, from its submission until its rows have been read.

use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::scheduler::PartitionLocation;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::coordinator::Scheduler;
use crate::{Coordinator, failure, fault};

/// Ballista drops a status for which there is no room.
const STATUS_ROOM: usize = 1 << 16;

/// Dropping it stops the workers' tasks, and removes their files.
struct Job {
    id: JobId,
    scheduler: Scheduler,
    runtime: tokio::runtime::Handle,
    has_ended: bool,
}

impl Drop for Job {
    fn drop(&mut self) {
        let (id, scheduler, has_ended) = (self.id.clone(), self.scheduler.clone(), self.has_ended);
        self.runtime.spawn(async move {
            if !has_ended {
                scheduler.cancel_job(id.clone()).await.ok();
                // Tasks that are being stopped may still write.
                tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            }
            scheduler.state.executor_manager.clean_up_job_data(id);
        });
    }
}

impl Coordinator {
    /// The rows of the plan's streams, one stream after another. `config` comes from [`Self::configure`].
    pub async fn run(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: SessionConfig,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (schema, (statuses, mut status)) = (plan.schema(), tokio::sync::mpsc::channel(STATUS_ROOM));
        let session = SessionContext::from(SessionStateBuilder::new().with_config(config.clone()).build());
        let id =
            self.scheduler.submit_physical_plan("", Arc::new(session), plan, Some(statuses)).await.map_err(fault)?;
        let mut job = Job { id, scheduler: self.scheduler.clone(), runtime: self.runtime.clone(), has_ended: false };
        let ending = loop {
            match status.recv().await.map(|status| status.status) {
                Some(Some(Status::Successful(done))) => break Ok(done.partition_location),
                Some(Some(Status::Failed(failed))) => break Err(failure::unwrap(&failed.error)),
                Some(_) => {}
                None => break Err(failure::unwrap("the job was lost")),
            }
        };
        job.has_ended = ending.is_ok();
        let mut places: Vec<PartitionLocation> =
            ending?.into_iter().map(TryInto::try_into).collect::<Result<_, _>>().map_err(fault)?;
        places.sort_by_key(|place| (place.partition_id.partition_id, place.map_partition_id));
        let (count, places) = (places.len(), places.into_iter().map(|place| vec![place]).collect());
        let reader = ShuffleReaderExec::try_new(0, places, schema, Partitioning::UnknownPartitioning(count))?;
        let context =
            TaskContext::default().with_session_config(config.with_ballista_shuffle_reader_force_remote_read(true));
        let (reader, context) = (reader.with_work_dir(String::new()), Arc::new(context));
        let read = move |number| {
            let _until_read = &job;
            reader.execute(number, Arc::clone(&context))
        };
        Ok(stream::iter(0..count).map(read).try_flatten().boxed())
    }
}
