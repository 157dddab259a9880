//! The last step of an aggregation, a piece at a time if its input is large. One table for all groups would miss the
//! cache; and DataFusion's own spilling sorts the groups, which is slower, and fails when its merge is refused memory.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PlanProperties,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::buckets::read_up_to;
use super::memory::Pool;
use super::pieces::Divider;
use super::streams::{coalesced, unordered};
use super::{Batches, Streams};

const UNDIVIDED_ROWS: usize = 1 << 18;

#[derive(Debug)]
pub(super) struct SpillingAggregate {
    step: Arc<AggregateExec>,
    properties: Arc<PlanProperties>,
}

impl SpillingAggregate {
    pub fn over(step: AggregateExec) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self {
            properties: unordered(step.schema(), step.properties().partitioning.clone()),
            step: Arc::new(step),
        })
    }
}

pub(super) fn with_input(step: &AggregateExec, input: Arc<dyn ExecutionPlan>) -> Result<AggregateExec> {
    AggregateExec::try_new(
        *step.mode(),
        step.group_expr().clone(),
        step.aggr_expr().to_vec(),
        step.filter_expr().to_vec(),
        input,
        step.input_schema(),
    )
}

async fn aggregate(step: Arc<AggregateExec>, partial: Batches, context: Arc<TaskContext>) -> Result<Batches> {
    let (schema, width, unlimited) =
        (step.input().schema(), step.group_expr().expr().len(), Pool::without_spilling(&context)?);
    let finish = move |rows: Batches| {
        Ok(with_input(&step, Streams::once(step.input().schema(), rows))?.execute(0, Arc::clone(&unlimited))?.boxed())
    };
    let (partial, is_few) = read_up_to(partial, UNDIVIDED_ROWS, &context).await?;
    if is_few {
        return finish(partial);
    }
    let batch_rows = context.session_config().batch_size();
    let keys = Arc::new(move |rows: &RecordBatch| Ok(rows.columns()[..width].to_vec()));
    let pieces = Divider { keys, schema: Arc::clone(&schema), context }.divide(partial, 0).await?;
    Ok(pieces.map(move |piece| finish(coalesced(Arc::clone(&schema), piece?, batch_rows))).try_flatten().boxed())
}

impl ExecutionPlan for SpillingAggregate {
    fn name(&self) -> &str {
        "SpillingAggregate"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.step.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.step.input_distribution_requirements()
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        with_input(&self.step, children.remove(0)).map(Self::over)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.step.apply_expressions(visit)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.step.child_stats_requests(partition)
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        self.step.statistics_from_inputs(inputs, args)
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partial = self.step.input().execute(number, Arc::clone(&context))?.boxed();
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            aggregate(Arc::clone(&self.step), partial, context).try_flatten_stream(),
        )))
    }
}

impl DisplayAs for SpillingAggregate {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Spilling")?;
        self.step.fmt_as(style, f)
    }
}
