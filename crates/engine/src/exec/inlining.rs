//! DataFusion moves a filter under a projection by copying the projection's expressions into it. Through layers of
//! subqueries that each use a column several times, that grows exponentially, so it is stopped before it does.

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::Optimizer;
use lakemill_functions::{Typed, opaque};
use lakemill_types::SqlType;

/// The most column references that a filter's copy of one column may have.
const MAX_COPIES: usize = 500;

/// The plan, and the rules that are safe to run on it.
pub(super) fn stop_runaway_inlining(plan: LogicalPlan) -> Result<(LogicalPlan, Optimizer)> {
    let mut optimizer = Optimizer::new();
    // The binder gives every column a name of its own.
    let mut copies = HashMap::<String, usize>::new();
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Projection(mut projection) = node else { return Ok(Transformed::no(node)) };
        for (expr, field) in projection.expr.iter_mut().zip(projection.schema.fields()) {
            let Expr::Alias(computed) = expr else { continue };
            let mut count = 0;
            computed.expr.apply(|part| {
                count +=
                    if let Expr::Column(column) = part { copies.get(&column.name).copied().unwrap_or(1) } else { 0 };
                Ok(TreeNodeRecursion::Continue)
            })?;
            match SqlType::from_arrow(field.data_type()).filter(|_| count > MAX_COPIES) {
                Some(sql_type) => {
                    *computed.expr = opaque(Typed::new(std::mem::take(&mut computed.expr), sql_type)).expr;
                    // This rule copies even what is opaque.
                    optimizer.rules.retain(|rule| rule.name() != "eliminate_outer_join");
                }
                None => drop(copies.insert(computed.name.clone(), count)),
            }
        }
        Ok(Transformed::yes(LogicalPlan::Projection(projection)))
    })?;
    Ok((rewritten.data, optimizer))
}
