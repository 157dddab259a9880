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
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Distribution, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning,
    PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::{StreamExt, TryStreamExt, stream};
use lakemill_features::{JoinEvaluator, LastJoin, WindowEvaluator, Windows};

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

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a plan has few")]
pub(crate) enum FeatureNode {
    Windows(Windows),
    LastJoin(LastJoin),
}

impl FeatureNode {
    fn logical(&self) -> &dyn UserDefinedLogicalNode {
        match self {
            Self::Windows(own) => own,
            Self::LastJoin(own) => own,
        }
    }
}

#[derive(Clone)]
pub(crate) struct FeatureOperator {
    pub node: FeatureNode,
    operation: Arc<dyn Operation>,
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    /// `None` on workers, where a task has some of the first input's streams, and gives as many.
    cores: Option<usize>,
    properties: Arc<PlanProperties>,
}

impl FeatureOperator {
    pub fn plan(
        node: FeatureNode,
        inputs: &[Arc<dyn ExecutionPlan>],
        cores: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let operation: Arc<dyn Operation> = match &node {
            FeatureNode::Windows(own) => Arc::new(SlidingWindows::new(WindowEvaluator::new(own)?)),
            FeatureNode::LastJoin(own) => Arc::new(SearchingJoin::new(JoinEvaluator::new(own)?)),
        };
        let properties = unordered(Arc::clone(node.logical().schema().inner()), Partitioning::UnknownPartitioning(1));
        Ok(Self { node, operation, inputs: Vec::new(), cores, properties }.over(inputs.to_vec()))
    }

    fn over(&self, inputs: Vec<Arc<dyn ExecutionPlan>>) -> Arc<dyn ExecutionPlan> {
        let streams =
            self.operation.streams(&inputs, self.cores.unwrap_or(inputs[0].output_partitioning().partition_count()));
        let properties = unordered(self.schema(), Partitioning::UnknownPartitioning(streams));
        Arc::new(Self { inputs, properties, ..self.clone() })
    }
}

pub(super) struct FeaturePlanner {
    pub is_for_workers: bool,
}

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
        let (windows, join) = (node.as_any().downcast_ref().cloned(), node.as_any().downcast_ref().cloned());
        let cores = (!self.is_for_workers).then(|| session.config().target_partitions());
        let node = windows.map(FeatureNode::Windows).or(join.map(FeatureNode::LastJoin));
        node.map(|node| FeatureOperator::plan(node, inputs, cores)).transpose()
    }
}

impl ExecutionPlan for FeatureOperator {
    fn name(&self) -> &str {
        self.node.logical().name()
    }

    /// In one process, all streams share all rows. A task must be given whole keys, or the whole right side.
    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(match &self.node {
            _ if self.cores.is_some() => vec![Distribution::UnspecifiedDistribution; self.inputs.len()],
            FeatureNode::Windows(own) if own.keys.is_empty() => vec![Distribution::SinglePartition],
            FeatureNode::Windows(own) => {
                let key = |key: &datafusion::common::Column| {
                    Some(Arc::new(Column::new(&key.name, own.schema.maybe_index_of_column(key)?)) as _)
                };
                vec![Distribution::KeyPartitioned(own.keys.iter().filter_map(key).collect())]
            }
            FeatureNode::LastJoin(_) => vec![Distribution::UnspecifiedDistribution, Distribution::SinglePartition],
        })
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
        self.node.logical().fmt_for_explain(f)
    }
}

impl fmt::Debug for FeatureOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.logical().fmt_for_explain(f)
    }
}
