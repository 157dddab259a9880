//! A plan's leaf that opens its streams with a closure.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::scan::Leaf;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

pub(crate) struct Streams {
    pub label: String,
    /// What a worker would run in its place.
    pub leaf: Option<Leaf>,
    properties: Arc<PlanProperties>,
    estimated_rows: Option<usize>,
    open: Box<dyn Fn(usize) -> Batches + Send + Sync>,
}

/// Of an operator that promises no order.
pub(crate) fn unordered(schema: SchemaRef, partitioning: Partitioning) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// Gathers small batches into larger ones, in their order. It yields at times even if all are empty.
pub(super) fn coalesced(schema: SchemaRef, batches: Batches, rows: usize) -> Batches {
    let mut waiting = BatchCoalescer::new(Arc::clone(&schema), rows).with_biggest_coalesce_batch_size(Some(rows / 2));
    let mut push = move |batch: Option<RecordBatch>| {
        // With nothing before it, a large batch passes without a copy.
        if batch.as_ref().is_none_or(|batch| batch.num_rows() > rows / 2) {
            waiting.finish_buffered_batch()?;
        }
        batch.map(|batch| waiting.push_batch(batch)).transpose()?;
        Result::<_>::Ok(stream::iter(Vec::from_iter(std::iter::from_fn(|| waiting.next_completed_batch()))).map(Ok))
    };
    let batches = cooperative(RecordBatchStreamAdapter::new(schema, batches)).map(Some).chain(stream::iter([None]));
    batches.map(move |batch| push(batch.transpose()?)).try_flatten().boxed()
}

impl Streams {
    #[expect(clippy::new_ret_no_self, reason = "it is only ever used as a plan")]
    pub fn new(
        label: String,
        schema: SchemaRef,
        count: usize,
        estimated_rows: Option<usize>,
        open: impl Fn(usize) -> Batches + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self::opened_by(label, schema, count, estimated_rows, open))
    }

    pub fn opened_by(
        label: String,
        schema: SchemaRef,
        count: usize,
        estimated_rows: Option<usize>,
        open: impl Fn(usize) -> Batches + Send + Sync + 'static,
    ) -> Self {
        let properties = unordered(schema, Partitioning::UnknownPartitioning(count));
        Self { label, leaf: None, properties, estimated_rows, open: Box::new(open) }
    }

    pub fn standing_for(self, leaf: Leaf) -> Self {
        Self { leaf: Some(leaf), ..self }
    }

    /// A stream that is already open.
    pub fn once(schema: SchemaRef, batches: Batches) -> Arc<dyn ExecutionPlan> {
        Self::already_open(unordered(schema, Partitioning::UnknownPartitioning(1)), batches)
    }

    /// Some of the rows of one of `plan`'s streams, in their order.
    pub fn sorted_like(plan: &Arc<dyn ExecutionPlan>, batches: Batches) -> Arc<dyn ExecutionPlan> {
        Self::already_open(
            Arc::new(plan.properties().as_ref().clone().with_partitioning(Partitioning::UnknownPartitioning(1))),
            batches,
        )
    }

    fn already_open(properties: Arc<PlanProperties>, batches: Batches) -> Arc<dyn ExecutionPlan> {
        let batches = Mutex::new(Some(batches));
        let open = Box::new(move |_| batches.lock().take().unwrap_or_else(|| stream::empty().boxed()));
        Arc::new(Self { label: "open stream".to_owned(), leaf: None, properties, estimated_rows: None, open })
    }
}

impl ExecutionPlan for Streams {
    fn name(&self) -> &str {
        "Scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let shares = args.partition().map_or(1, |_| self.properties.partitioning.partition_count());
        let rows = self.estimated_rows.map_or(Precision::Absent, |rows| Precision::Inexact(rows / shares));
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(&self, number: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // Without a point at which it yields, a cancelled query would run on.
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), (self.open)(number)))))
    }
}

impl DisplayAs for Streams {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Scan: {}", self.label)
    }
}

impl fmt::Debug for Streams {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
