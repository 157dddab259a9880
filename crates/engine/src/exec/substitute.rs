//! Runs some operators of a finished plan in a faster way. Each keeps the properties that the plan was made with.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;

use super::{Batches, dense_groups, join, quick_filter};

/// Opens a stream by its number.
pub(super) type Open = Box<dyn Fn(usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync>;

struct Substitute {
    original: Arc<dyn ExecutionPlan>,
    open: Open,
    rows_per_stream: usize,
    metrics: ExecutionPlanMetricsSet,
    /// If it runs one of DataFusion's operators, which measures more.
    inner: Option<Arc<dyn ExecutionPlan>>,
}

/// `rows_per_stream` is how many rows of tables each stream reads.
pub(super) fn substitute(plan: Arc<dyn ExecutionPlan>, rows_per_stream: usize) -> Result<Arc<dyn ExecutionPlan>> {
    Ok(plan.transform_up(|node| Ok(Transformed::yes(instead_of(node, rows_per_stream))))?.data)
}

fn instead_of(original: Arc<dyn ExecutionPlan>, rows_per_stream: usize) -> Arc<dyn ExecutionPlan> {
    let (open, inner) = quick_filter::instead_of(&original).unzip();
    match open.or_else(|| join::instead_of(&original)).or_else(|| dense_groups::instead_of(&original, rows_per_stream))
    {
        Some(open) => Arc::new(Substitute { original, open, rows_per_stream, metrics: Default::default(), inner }),
        None => original,
    }
}

impl ExecutionPlan for Substitute {
    fn name(&self) -> &str {
        self.original.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.original.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        let original = datafusion::physical_plan::replace_children_if_necessary(Arc::clone(&self.original), children)?;
        Ok(instead_of(original, self.rows_per_stream))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.inner.as_ref().map_or_else(|| Some(self.metrics.clone_inner()), |inner| inner.metrics())
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let counted = MetricBuilder::new(&self.metrics).output_rows(number);
        let rows = (self.open)(number, context)?.inspect_ok(move |rows| counted.add(rows.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

impl DisplayAs for Substitute {
    fn fmt_as(&self, style: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.original.fmt_as(style, f)
    }
}

impl fmt::Debug for Substitute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.original.fmt(f)
    }
}
