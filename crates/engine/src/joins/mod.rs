//! Cost-based planning of joins, which DataFusion leaves as they were written.

mod estimate;
mod order;
mod reduce;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Optimizer, OptimizerContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};

use self::estimate::Estimator;

/// Choosing takes cubic time.
const MAX_JOINS: usize = 48;
/// Divided by the threads, the rows up to which one table is built too quickly for a shuffle to pay.
const SHARED_TABLE_ROWS: f64 = 12e6;
/// Putting a row in a larger table takes as long as shuffling so many.
const SHUFFLED_PER_BUILT: f64 = 4.0;
const VALUE_BYTES: f64 = 24.0;

/// The plan with each join's smaller input on the left, and the rule that then tells how each is run.
pub(crate) async fn arrange(
    plan: &LogicalPlan,
    threads: usize,
    memory: usize,
) -> crate::Result<Option<(LogicalPlan, JoinModes)>> {
    let mut joins = 0;
    plan.apply_with_subqueries(|node| {
        joins += usize::from(matches!(node, LogicalPlan::Join(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !(1..=MAX_JOINS).contains(&joins) {
        return Ok(None);
    }
    let estimator = Estimator::of(plan).await?;
    // It fails where two inputs have a column of the same name, and they then stay as they are.
    let Ok(plan) = reduce::aggregates(&estimator, plan.clone()).and_then(|plan| order::joins(&estimator, plan)) else {
        return Ok(None);
    };
    let plan = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]).optimize(
        plan,
        &OptimizerContext::new(),
        |_, _| {},
    )?;
    let mut large = HashSet::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Join(join) = node {
            let (rows, fields) = (estimator.estimate(&join.left).rows, join.left.schema().fields());
            if shuffling_is_faster(rows, estimator.estimate(&join.right).rows, threads as f64)
                || rows * (fields.len() + 1) as f64 * VALUE_BYTES > memory as f64 / 4.0
            {
                large.insert(fields.iter().map(|field| field.name().clone()).collect());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(Some((plan, JoinModes { large })))
}

/// One thread builds a shared table while the others wait. A shuffle spares that, but moves every row of both sides.
fn shuffling_is_faster(build: f64, probe: f64, threads: f64) -> bool {
    build > 1e6_f64.max(SHARED_TABLE_ROWS / threads) && build * SHUFFLED_PER_BUILT * (threads - 1.0) > build + probe
}

/// All streams share one table, unless it is large.
#[derive(Debug)]
pub(crate) struct JoinModes {
    /// By the names of their columns.
    large: HashSet<Vec<String>>,
}

impl PhysicalOptimizerRule for JoinModes {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let rewritten = plan.transform_up(|node| match node.downcast_ref::<HashJoinExec>() {
            Some(join) if *join.partition_mode() == PartitionMode::Auto => {
                let names = Vec::from_iter(join.left().schema().fields().iter().map(|field| field.name().clone()));
                let mode =
                    if self.large.contains(&names) { PartitionMode::Partitioned } else { PartitionMode::CollectLeft };
                join.builder().with_partition_mode(mode).recompute_properties().build_exec().map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        })?;
        Ok(rewritten.data)
    }

    fn name(&self) -> &str {
        "join_modes"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
