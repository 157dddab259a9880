//! The feature nodes as operators of a physical plan.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::{StreamExt, TryStreamExt, stream};
use lakemill_features::{JoinEvaluator, WindowEvaluator};

use super::Batches;
use super::feature_windows::SlidingWindows;
use super::last_join::SearchingJoin;
use super::streams::unordered;

/// What an operator's streams do, and share.
pub(super) trait Operation: Send + Sync {
    fn streams(&self, inputs: &[Arc<dyn ExecutionPlan>], cores: usize) -> usize;
    fn open(
        self: Arc<Self>,
        inputs: &[Arc<dyn ExecutionPlan>],
        schema: SchemaRef,
        number: usize,
        context: Arc<TaskContext>,
    ) -> Batches;
}

pub(super) fn in_batches(batches: Batches, rows: usize) -> Batches {
    let cut = move |all: RecordBatch| {
        stream::iter(
            (0..all.num_rows()).step_by(rows).map(move |start| Ok(all.slice(start, rows.min(all.num_rows() - start)))),
        )
    };
    batches.map_ok(cut).try_flatten().boxed()
}

struct FeatureOperator {
    name: &'static str,
    label: String,
    operation: Arc<dyn Operation>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    cores: usize,
    properties: Arc<PlanProperties>,
}

impl FeatureOperator {
    fn over(&self, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Arc<dyn ExecutionPlan> {
        let properties =
            unordered(self.schema(), Partitioning::UnknownPartitioning(self.operation.streams(&inputs, self.cores)));
        Arc::new(Self {
            label: self.label.clone(),
            operation: Arc::clone(&self.operation),
            inputs,
            properties,
            ..*self
        })
    }
}

pub(super) struct FeaturePlanner;

#[async_trait]
impl ExtensionPlanner for FeaturePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (name, operation): (_, Arc<dyn Operation>) =
            match (node.as_any().downcast_ref(), node.as_any().downcast_ref()) {
                (Some(windows), _) => ("FeatureWindows", Arc::new(SlidingWindows::new(WindowEvaluator::new(windows)?))),
                (_, Some(join)) => ("LastJoin", Arc::new(SearchingJoin::new(JoinEvaluator::new(join)?))),
                _ => return Ok(None),
            };
        let (label, cores) =
            (fmt::from_fn(|f| node.fmt_for_explain(f)).to_string(), session.config().target_partitions());
        let properties = unordered(Arc::clone(node.schema().inner()), Partitioning::UnknownPartitioning(1));
        Ok(Some(
            FeatureOperator { name, label, operation, inputs: Vec::new(), cores, properties }.over(inputs.to_vec()),
        ))
    }
}

impl ExecutionPlan for FeatureOperator {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.over(inputs))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, number: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = Arc::clone(&self.operation).open(&self.inputs, self.schema(), number, context);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for FeatureOperator {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl fmt::Debug for FeatureOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
