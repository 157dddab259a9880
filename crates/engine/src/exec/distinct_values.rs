//! Aggregates of distinct values. They keep a set or a list for each group, and cannot spill part of one. So if the
//! input may not fit in memory, the repeats are taken out beforehand, by operators that can.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunction};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, Window, lit};
use itertools::Itertools;

use super::distinct_counts::count_by_lists;
use super::integers::is_integer;
use super::occurrence::OCCURRENCE;
use crate::work::Work;

/// What a set spends on one value, with the copies that merging makes; and a list on an integer.
const SET_ENTRY_BYTES: u64 = 256;
const LIST_ENTRY_BYTES: u64 = 64;

/// Workers do not know the function that counts by lists.
pub(super) fn plan_distinct_values(work: &Work, plan: LogicalPlan, rows: u64, may_list: bool) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Aggregate(step) = &node else { return Ok(Transformed::no(node)) };
        let (schema, mut entry_bytes) = (Arc::clone(step.input.schema()), 0);
        let listed = node.clone().map_expressions(|expr| {
            expr.transform_down(|expr| match expr {
                Expr::AggregateFunction(mut call) if call.params.distinct => {
                    let values = call.params.args.iter().exactly_one().ok().and_then(|own| own.get_type(&schema).ok());
                    let values =
                        values.filter(|_| may_list && call.func.name() == "count" && !step.group_expr.is_empty());
                    let is_small = values.as_ref().is_some_and(is_integer);
                    entry_bytes = entry_bytes.max(if is_small { LIST_ENTRY_BYTES } else { SET_ENTRY_BYTES });
                    call.func = values.as_ref().and_then(count_by_lists).unwrap_or(call.func);
                    Ok(Transformed::yes(Expr::AggregateFunction(call)))
                }
                other => Ok(Transformed::no(other)),
            })
        })?;
        let fits = rows.saturating_mul(entry_bytes) < work.memory_limit() as u64;
        match fits || matches!(step.group_expr[..], [Expr::GroupingSet(_)]) {
            true => Ok(listed),
            false => rewrite(work, &node, step, by_grouping(step)?).map(Transformed::yes),
        }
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
