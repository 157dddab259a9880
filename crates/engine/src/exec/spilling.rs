//! Chooses the joins and aggregations that may not fit in memory, and makes them ones that spill.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::aggregate::SpillingAggregate;
use super::join::SpillingJoin;
use super::occurrence::Occurrence;

/// A generous size for one value, in deciding that an input is surely small.
const VALUE_BYTES: usize = 64;

#[derive(Debug)]
pub(super) struct SpillLargeInputs {
    pub memory_limit: usize,
}

/// At most how many rows a plan gives, where that can be told from its leaves.
fn most_rows(plan: &Arc<dyn ExecutionPlan>) -> Option<usize> {
    match plan.children()[..] {
        [] => {
            StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?.num_rows.get_value().copied()
        }
        [input] if plan.name() != "UnnestExec" => most_rows(input),
        _ => None,
    }
}

impl SpillLargeInputs {
    fn may_be_large(&self, input: &Arc<dyn ExecutionPlan>) -> bool {
        let row_bytes = input.schema().fields().len() * VALUE_BYTES;
        most_rows(input).is_none_or(|rows| rows.saturating_mul(row_bytes) > self.memory_limit / 8)
    }
}

impl PhysicalOptimizerRule for SpillLargeInputs {
    /// An operator that surely fits stays as it is, and keeps all of DataFusion's optimizations.
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let rewritten = plan.transform_up(|node| {
            if let Some(join) =
                node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware && self.may_be_large(join.left()))
            {
                return Ok(Transformed::yes(SpillingJoin::over(join.builder().build()?)));
            }
            if let Some(by_hash) = Occurrence::instead_of(&node) {
                return Ok(Transformed::yes(by_hash));
            }
            let is_last_step =
                |step: &&AggregateExec| matches!(step.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned);
            match node.downcast_ref::<AggregateExec>().filter(is_last_step) {
                Some(step)
                    if !step.group_expr().is_empty()
                        && step.limit_options().is_none()
                        && self.may_be_large(step.input()) =>
                {
                    Ok(Transformed::yes(SpillingAggregate::over(step.clone())))
                }
                _ => Ok(Transformed::no(node)),
            }
        })?;
        Ok(rewritten.data)
    }

    fn name(&self) -> &str {
        "spill_large_inputs"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// For a worker's task, whose plan was made without knowing how much memory it would have.
pub(crate) fn spill_where_needed(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    super::window::bound_windows(SpillLargeInputs { memory_limit: 0 }.optimize(plan, &ConfigOptions::new())?)
}
