//! Hash joins that spill. When the build side does not fit in memory, both sides are first divided into buckets on
//! disk, and one pair is joined at a time.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinSide, Statistics};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning,
    PlanProperties, execute_stream,
};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::Batches;
use super::buckets::{MAX_DEPTH, read_ahead, spill};
use super::hash_join::{Table, keys};
use super::streams::unordered;
use super::substitute::Open;

/// Keeps a failure too, since the build side cannot be read again.
type Shared<T> = Arc<OnceCell<Result<T, Arc<DataFusionError>>>>;

pub(super) struct SpillingJoin {
    join: Arc<HashJoinExec>,
    properties: Arc<PlanProperties>,
    /// With one table for all streams: that, or `None` if it did not fit.
    shared: Shared<Option<Arc<Table>>>,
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

/// For a join that surely fits, unless the plan counts on what only DataFusion's does.
pub(super) fn instead_of(node: &Arc<dyn ExecutionPlan>) -> Option<Open> {
    let is_plain = |join: &&HashJoinExec| {
        *join.partition_mode() == PartitionMode::CollectLeft
            && !join.null_aware
            && join.fetch().is_none()
            && node.output_ordering().is_none()
    };
    let join = Arc::new(node.downcast_ref::<HashJoinExec>().filter(is_plain)?.builder().build().ok()?);
    let shared = Shared::default();
    Some(Box::new(move |number, context| {
        let (join, shared) = (Arc::clone(&join), Arc::clone(&shared));
        let rows = async move {
            let prepare = async || {
                let build = execute_stream(Arc::clone(join.left()), Arc::clone(&context))?.boxed();
                Table::new(Arc::clone(&join), build, probe_streams(&join), &context).await
            };
            let table = shared.get_or_init(async || prepare().await.map_err(Arc::new)).await.as_ref()?.clone();
            Result::<_>::Ok(table.probe(join.right().execute(number, context)?.boxed()))
        };
        Ok(rows.try_flatten_stream().boxed())
    }))
}

fn probe_streams(join: &HashJoinExec) -> usize {
    join.right().output_partitioning().partition_count()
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
            return Ok(Table::new(join, build, 1, &context).await?.probe(probe));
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
    let builds =
        spill(build, join.left().schema(), |batch| keys(&join, JoinSide::Left, batch), depth, &context).await?;
    let probes =
        spill(probe, join.right().schema(), |batch| keys(&join, JoinSide::Right, batch), depth, &context).await?;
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
            let mut prepare = async || -> Result<_> {
                let (build, fits) =
                    read_ahead(execute_stream(Arc::clone(join.left()), Arc::clone(&context))?.boxed(), &context)
                        .await?;
                if !fits {
                    too_large = Some(build);
                    return Ok(None);
                }
                Table::new(Arc::clone(&join), build, probe_streams(&join), &context).await.map(Some)
            };
            match (shared.get_or_init(async || prepare().await.map_err(Arc::new)).await.as_ref()?.clone(), too_large) {
                (Some(table), _) => Ok(table.probe(join.right().execute(number, context)?.boxed())),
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

impl fmt::Debug for SpillingJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for SpillingJoin {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Spilling")?;
        self.join.fmt_as(style, f)
    }
}
