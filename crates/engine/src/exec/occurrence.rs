//! Tells each key's first row from its repeats, by a small hash table for each piece. It stands in for the `row_number()` of
//! `distinct_values`, which would sort all rows and keep a state for each key.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, PhysicalExpr};
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;

use super::Batches;
use super::pieces::Divider;
use super::streams::{coalesced, unordered};

pub(super) const OCCURRENCE: &str = "occurrence";

/// Adds a column that is 1 for a key's first row, and 2 for the others.
#[derive(Clone, Debug)]
pub(super) struct Occurrence {
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    properties: Arc<PlanProperties>,
}

impl Occurrence {
    /// Not once the input is sorted, since what follows may then count on that order.
    pub fn instead_of(node: &Arc<dyn ExecutionPlan>) -> Option<Arc<dyn ExecutionPlan>> {
        let window = node.downcast_ref::<BoundedWindowAggExec>()?;
        let [number] = window.window_expr() else { return None };
        (number.name().starts_with(OCCURRENCE) && window.input().output_ordering().is_none())
            .then(|| Self::over(Arc::clone(window.input()), number.partition_by().to_vec(), node.schema()))
    }

    fn over(
        input: Arc<dyn ExecutionPlan>,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        schema: SchemaRef,
    ) -> Arc<dyn ExecutionPlan> {
        let streams = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        Arc::new(Self { input, keys, properties: unordered(schema, streams) })
    }

    fn keys(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        lakemill_windows::evaluate_all(&self.keys, batch)
    }

    /// `rows` hold whole keys.
    fn marked(self: Arc<Self>, rows: Batches, batch_rows: usize) -> Result<Batches> {
        let fields: Vec<_> = self.keys.iter().map(|key| key.return_field(&self.input.schema())).try_collect()?;
        let mut table = new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None)?;
        let (mut groups, mut seen) = (Vec::new(), Vec::new());
        let schema = self.input.schema();
        let mark = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            table.intern(&self.keys(&batch)?, &mut groups)?;
            seen.resize(table.len(), false);
            let marks = groups.iter().map(|group| 1 + u64::from(std::mem::replace(&mut seen[*group], true)));
            let marks: ArrayRef = Arc::new(UInt64Array::from_iter_values(marks));
            Ok(RecordBatch::try_new(self.schema(), [batch.columns(), &[marks]].concat())?)
        };
        Ok(coalesced(schema, rows, batch_rows).map(mark).boxed())
    }
}

impl ExecutionPlan for Occurrence {
    fn name(&self) -> &str {
        "Occurrence"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![Distribution::KeyPartitioned(self.keys.clone())])
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.remove(0), self.keys.clone(), self.schema()))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.input.execute(number, Arc::clone(&context))?.boxed();
        let (own, for_keys) = (Arc::new(self.clone()), self.clone());
        let batch_rows = context.session_config().batch_size();
        let divider = Divider { keys: Arc::new(move |rows| for_keys.keys(rows)), schema: self.input.schema(), context };
        let pieces = divider.divide(rows, 0).try_flatten_stream();
        let marked = pieces.map(move |piece| Arc::clone(&own).marked(piece?, batch_rows)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), marked)))
    }
}

impl DisplayAs for Occurrence {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Occurrence: keys=[{}]", self.keys.iter().join(", "))
    }
}
