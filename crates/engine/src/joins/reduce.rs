//! An aggregate that is joined by its key, as a correlated subquery is, need only compute the groups that can match.
//! If a small table is filtered to few of those keys, its keys thin out the aggregate's input.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection, col};

use super::estimate::Estimator;
use crate::exec::repeatable_scan;
use crate::scan::table_of;

/// It pays if no more than this share of the keys is left, and finding them reads no more than this share as much.
const KEYS_LEFT: f64 = 0.25;
const EXTRA_READING: f64 = 0.34;
const KEY: &str = "#wanted";

/// The key as the node's one input has it.
fn below(node: &LogicalPlan, key: &Expr) -> Option<Expr> {
    let at = node.schema().maybe_index_of_column(key.try_as_col()?)?;
    match node {
        LogicalPlan::Projection(own) => Some(own.expr[at].clone().unalias()),
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
            Some(node.inputs()[0].schema().qualified_field(at).into())
        }
        _ => None,
    }
}

/// Parts of the plan that are simple scans, and have all the values that `key` has in it.
fn sources<'a>(plan: &'a LogicalPlan, key: &Expr, found: &mut Vec<(&'a LogicalPlan, Expr)>) {
    let has = |side: &LogicalPlan| key.try_as_col().is_some_and(|column| side.schema().has_column(column));
    match plan {
        _ if repeatable_scan(plan).and_then(table_of).is_some_and(|table| table.definition.is_managed()) => {
            found.push((plan, key.clone()))
        }
        LogicalPlan::Join(join) if matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi) => {
            let (near, far) = if has(&join.left) { (&join.left, &join.right) } else { (&join.right, &join.left) };
            sources(near, key, found);
            let twins = join.on.iter().flat_map(|(a, b)| [(a, b), (b, a)]).filter(|(own, _)| *own == key);
            twins.for_each(|(_, twin)| sources(far, twin, found));
        }
        _ => below(plan, key).iter().for_each(|key| sources(plan.inputs()[0], key, found)),
    }
}

/// `plan` without the groups whose `key` the other side lacks.
fn thinned(
    estimator: &Estimator,
    plan: &LogicalPlan,
    key: &Expr,
    other: &[(&LogicalPlan, Expr)],
) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Aggregate(groups) = plan else {
        let Some(input) =
            below(plan, key).map(|key| thinned(estimator, plan.inputs()[0], &key, other)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        return Ok(Some(plan.clone().map_children(|_| Ok(Transformed::yes(input.clone())))?.data));
    };
    let at = key.try_as_col().and_then(|column| plan.schema().maybe_index_of_column(column));
    let key = at.and_then(|at| groups.group_expr.get(at)).filter(|key| key.try_as_col().is_some());
    let most_reads = estimator.estimate(&groups.input).reads * EXTRA_READING;
    let pays = |(source, key): &&(&LogicalPlan, Expr)| {
        let own = estimator.estimate(source);
        own.reads <= most_reads && own.rows <= own.domain(key).values * KEYS_LEFT
    };
    let Some((key, (source, wanted))) = key.zip(other.iter().find(pays)) else { return Ok(None) };
    let keys =
        LogicalPlan::Projection(Projection::try_new(vec![wanted.clone().alias(KEY)], Arc::new((*source).clone()))?);
    let (on, nulls) = (vec![(key.clone(), col(format!("\"{KEY}\"")))], NullEquality::NullEqualsNothing);
    let input = Join::try_new(
        Arc::clone(&groups.input),
        Arc::new(keys),
        on,
        None,
        JoinType::LeftSemi,
        JoinConstraint::On,
        nulls,
        false,
    )?;
    let input = Arc::new(LogicalPlan::Join(input));
    Ok(Some(LogicalPlan::Aggregate(Aggregate::try_new(input, groups.group_expr.clone(), groups.aggr_expr.clone())?)))
}

pub(super) fn aggregates(estimator: &Estimator, plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
        let drops_unmatched_right =
            matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti);
        if !drops_unmatched_right || join.null_aware || join.null_equality != NullEquality::NullEqualsNothing {
            return Ok(Transformed::no(node));
        }
        for (left_key, right_key) in &join.on {
            let mut found = Vec::new();
            sources(&join.left, left_key, &mut found);
            if let Some(right) = thinned(estimator, &join.right, right_key, &found)? {
                return Ok(Transformed::yes(LogicalPlan::Join(Join { right: Arc::new(right), ..join.clone() })));
            }
        }
        Ok(Transformed::no(node))
    })?;
    Ok(rewritten.data)
}
