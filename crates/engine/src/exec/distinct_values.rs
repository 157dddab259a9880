//! Aggregates of distinct values, over an input that may not fit in memory. DataFusion keeps a set for each group
//! and cannot spill part of one, so the repeats are taken out beforehand, by operators that can.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunction};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Window, lit};
use itertools::Itertools;

use super::occurrence::OCCURRENCE;
use crate::work::Work;

/// What a set spends on one value, with the copies that merging makes.
pub(super) const SET_ENTRY_BYTES: u64 = 256;

pub(super) fn without_sets(work: &Work, plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Aggregate(step)
            if calls(step).any(|call| call.distinct) && !matches!(step.group_expr[..], [Expr::GroupingSet(_)]) =>
        {
            let input = by_grouping(step)?;
            Ok(Transformed::yes(rewrite(work, &node, step, input)?))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    Ok(rewritten.data)
}

fn call_of(mut expr: &Expr) -> Option<&AggregateFunctionParams> {
    while let Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    if let Expr::AggregateFunction(call) = expr { Some(&call.params) } else { None }
}

fn calls(step: &Aggregate) -> impl Iterator<Item = &AggregateFunctionParams> {
    step.aggr_expr.iter().filter_map(call_of)
}

/// The distinct rows of the input, if all of the aggregates want just those.
fn by_grouping(step: &Aggregate) -> Result<Option<LogicalPlan>> {
    let args = calls(step).map(|call| (call.distinct && call.filter.is_none()).then_some(&call.args)).all_equal_value();
    let Ok(Some(args)) = args else { return Ok(None) };
    let keys = step.group_expr.iter().chain(args).unique().cloned().collect_vec();
    if keys.iter().any(|key| key.try_as_col().is_none()) {
        return Ok(None);
    }
    Ok(Some(LogicalPlan::Aggregate(Aggregate::try_new(Arc::clone(&step.input), keys, Vec::new())?)))
}

/// Without `distinct_rows`, each aggregate takes only the first of the rows that have one group and value.
fn rewrite(
    work: &Work,
    node: &LogicalPlan,
    step: &Aggregate,
    distinct_rows: Option<LogicalPlan>,
) -> Result<LogicalPlan> {
    let (needs_numbers, names) = (distinct_rows.is_none(), NamePreserver::new(node));
    let (mut input, mut aggregates) = (distinct_rows.map_or_else(|| Arc::clone(&step.input), Arc::new), Vec::new());
    for aggregate in step.aggr_expr.iter().cloned() {
        let name = names.save(&aggregate);
        let plain = aggregate.transform_down(|expr| {
            let Expr::AggregateFunction(mut call) = expr else { return Ok(Transformed::no(expr)) };
            if std::mem::take(&mut call.params.distinct) && needs_numbers {
                let (mut number, column, filter) = (
                    WindowFunction::new(row_number_udwf(), Vec::new()),
                    work.unique(OCCURRENCE),
                    call.params.filter.take(),
                );
                number.params.partition_by =
                    step.group_expr.iter().chain(&call.params.args).chain(filter.as_deref()).cloned().collect();
                input = Arc::new(LogicalPlan::Window(Window::try_new(
                    vec![Expr::from(number).alias(&column)],
                    Arc::clone(&input),
                )?));
                let is_first = Expr::Column(Column::new_unqualified(column)).eq(lit(1_u64));
                call.params.filter = Some(Box::new(filter.map_or(is_first.clone(), |filter| filter.and(is_first))));
            }
            Ok(Transformed::yes(Expr::AggregateFunction(call)))
        })?;
        aggregates.push(name.restore(plain.data));
    }
    Ok(LogicalPlan::Aggregate(Aggregate::try_new(input, step.group_expr.clone(), aggregates)?))
}
