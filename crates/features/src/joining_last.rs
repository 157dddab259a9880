//! Moves a LAST JOIN after the windows above it, if they read none of its columns. The windows then hold narrower rows,
//! and the join finds each key's rows together.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use itertools::Itertools;

use crate::{LastJoin, Windows, node_of};

pub fn join_after_windows(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan
        .transform_up_with_subqueries(|node| Ok(exchanged(&node)?.map_or(Transformed::no(node), Transformed::yes)))?;
    Ok(rewritten.data)
}

fn exchanged(node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let Some(windows) = node_of::<Windows>(node) else { return Ok(None) };
    let (values, below) = match &windows.input {
        LogicalPlan::Projection(own) => (own.expr.clone(), &*own.input),
        other => (other.schema().columns().into_iter().map(Expr::Column).collect(), other),
    };
    let Some(join) = node_of::<LastJoin>(below) else { return Ok(None) };
    let is_left = |value: &Expr| value.column_refs().into_iter().all(|column| join.left.schema().has_column(column));
    let (mut early, late): (Vec<_>, Vec<_>) = values.into_iter().partition(is_left);
    let read = windows.inputs_of(&windows.calls.iter().collect_vec());
    if !late.iter().all(|value| value.try_as_col().is_some_and(|column| !read.contains(column))) {
        return Ok(None);
    }
    let tested = join.condition.column_refs().into_iter().sorted().cloned().map(Expr::Column).filter(is_left);
    early.extend(tested.filter(|value| !early.contains(value)).collect_vec());
    let input = LogicalPlan::Projection(Projection::try_new(early, Arc::new(join.left.clone()))?);
    let left = Windows { input, ..windows.clone() }.plan()?;
    let joined = LastJoin { left, ..join.clone() }.plan()?;
    let columns = node.schema().columns().into_iter().map(Expr::Column).collect();
    Ok(Some(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(joined))?)))
}
