//! Hash joins that spill. DataFusion's own does the joining; when its build side does not fit in memory,
//! both sides are first divided into buckets on disk, and it joins one pair at a time.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, Partitioning, PlanProperties,
    execute_stream,
};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::buckets::{MAX_DEPTH, read_ahead, spill};
use super::streams::unordered;
use super::{Batches, Streams, outer_join};

#[derive(Debug)]
pub(super) struct SpillingJoin {
    join: Arc<HashJoinExec>,
    properties: Arc<PlanProperties>,
    /// With one table for all streams: the join on it, or `None` if it did not fit.
    shared: Arc<OnceCell<Option<Arc<dyn ExecutionPlan>>>>,
}

impl SpillingJoin {
    pub fn over(join: HashJoinExec) -> Arc<dyn ExecutionPlan> {
        let partitioning = match (join.partition_mode(), &join.properties().partitioning) {
            (PartitionMode::Partitioned, own) => own.clone(),
            (_, own) => Partitioning::UnknownPartitioning(own.partition_count()),
        };
        Arc::new(Self {
            properties: unordered(join.schema(), partitioning),
            join: Arc::new(join),
            shared: Arc::default(),
        })
    }
}

pub(super) fn with_sides(
    join: HashJoinExecBuilder,
    build: Arc<dyn ExecutionPlan>,
    probe: Arc<dyn ExecutionPlan>,
) -> Result<Arc<dyn ExecutionPlan>> {
    join.with_new_children(vec![build, probe])?
        .with_partition_mode(PartitionMode::CollectLeft)
        .reset_state()
        .recompute_properties()
        .build_exec()
}

/// A build side that does not fit is left for DataFusion to hold or refuse.
async fn in_memory(
    join: &HashJoinExec,
    (build, fits): (Batches, bool),
    probe: Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
) -> Result<Arc<dyn ExecutionPlan>> {
    match outer_join::without_unmatched(*join.join_type()) {
        Some(narrower) if fits => outer_join::plan(join, narrower, build, probe, context).await,
        _ => with_sides(join.builder(), Streams::once(join.left().schema(), build), probe),
    }
}

fn join_streams(
    join: Arc<HashJoinExec>,
    build: Batches,
    probe: Batches,
    depth: u32,
    context: Arc<TaskContext>,
) -> BoxFuture<'static, Result<Batches>> {
    async move {
        let (build, fits) = read_ahead(build, &context).await?;
        if fits || depth == MAX_DEPTH {
            let probe = Streams::once(join.right().schema(), probe);
            return Ok(in_memory(&join, (build, fits), probe, &context).await?.execute(0, context)?.boxed());
        }
        join_on_disk(join, build, probe, depth, context).await
    }
    .boxed()
}

async fn join_on_disk(
    join: Arc<HashJoinExec>,
    build: Batches,
    probe: Batches,
    depth: u32,
    context: Arc<TaskContext>,
) -> Result<Batches> {
    let keys = |batch: &RecordBatch, is_build: bool| {
        let key = |(left, right): &(Arc<dyn PhysicalExpr>, _)| {
            if is_build { left } else { right }.evaluate(batch)?.into_array(batch.num_rows())
        };
        join.on().iter().map(key).collect()
    };
    let builds = spill(build, join.left().schema(), |batch| keys(batch, true), depth, &context).await?;
    let probes = spill(probe, join.right().schema(), |batch| keys(batch, false), depth, &context).await?;
    let pair = move |(build, probe)| join_streams(Arc::clone(&join), build, probe, depth + 1, Arc::clone(&context));
    Ok(stream::iter(builds.into_iter().zip(probes)).then(pair).try_flatten().boxed())
}

impl ExecutionPlan for SpillingJoin {
    fn name(&self) -> &str {
        "SpillingJoin"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.join.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.join.input_distribution_requirements()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(self.join.builder().with_new_children(children)?.recompute_properties().build()?))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join.apply_expressions(visit)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.join.child_stats_requests(partition)
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        self.join.statistics_from_inputs(inputs, args)
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (join, shared) = (Arc::clone(&self.join), Arc::clone(&self.shared));
        let rows = async move {
            if *join.partition_mode() == PartitionMode::Partitioned {
                let (build, probe) = (
                    join.left().execute(number, Arc::clone(&context))?,
                    join.right().execute(number, Arc::clone(&context))?,
                );
                return join_streams(join, build.boxed(), probe.boxed(), 0, context).await;
            }
            // The stream that finds the table too large does all the work.
            let mut too_large = None;
            let prepare = async || -> Result<_> {
                let (build, fits) =
                    read_ahead(execute_stream(Arc::clone(join.left()), Arc::clone(&context))?.boxed(), &context)
                        .await?;
                if !fits {
                    too_large = Some(build);
                    return Ok(None);
                }
                in_memory(&join, (build, fits), Arc::clone(join.right()), &context).await.map(Some)
            };
            match (shared.get_or_try_init(prepare).await?, too_large) {
                (Some(joined), _) => Ok(joined.execute(number, context)?.boxed()),
                (None, None) => Ok(stream::empty().boxed()),
                (None, Some(build)) => {
                    let probe = execute_stream(Arc::clone(join.right()), Arc::clone(&context))?.boxed();
                    join_on_disk(join, build, probe, 0, context).await
                }
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows.try_flatten_stream())))
    }
}

impl DisplayAs for SpillingJoin {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Spilling")?;
        self.join.fmt_as(style, f)
    }
}
