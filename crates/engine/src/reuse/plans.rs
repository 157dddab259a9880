//! Small steps in rewriting optimized plans. What they return has the columns of what it stands in for.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan, Projection, Sort, TableScan, Union};
use itertools::Itertools;

use crate::scan::TableSource;

pub(super) fn source_of(scan: &TableScan) -> Option<TableSource> {
    source_as_provider(&scan.source).ok()?.downcast_ref::<TableSource>().cloned()
}

pub(super) fn reading(scan: &TableScan, source: TableSource) -> LogicalPlan {
    LogicalPlan::TableScan(TableScan { source: provider_as_source(Arc::new(source)), ..scan.clone() })
}

pub(super) fn values(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// Names that no binder makes.
pub(super) fn numbered(prefix: &str, count: usize) -> Vec<Column> {
    (0..count).map(|number| Column::new_unqualified(format!("#{prefix}{number}"))).collect()
}

pub(super) fn project(plan: LogicalPlan, values: Vec<Expr>, names: &[Column]) -> Result<LogicalPlan> {
    let named = values.into_iter().zip(names).map(|(value, name)| match value.unalias() {
        Expr::Column(own) if own == *name => Expr::Column(own),
        value => value.alias_qualified(name.relation.clone(), &name.name),
    });
    Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(plan))?))
}

/// Also drops the columns for which there is no name.
pub(super) fn rename(plan: LogicalPlan, names: &[Column]) -> Result<LogicalPlan> {
    if plan.schema().columns() == names { Ok(plan) } else { project(plan.clone(), values(&plan), names) }
}

pub(super) fn with_column(plan: LogicalPlan, value: Expr, name: &str) -> Result<LogicalPlan> {
    let names = [plan.schema().columns(), vec![Column::new_unqualified(name)]].concat();
    project(plan.clone(), [values(&plan), vec![value]].concat(), &names)
}

pub(super) fn filter(plan: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(Filter::try_new(condition, Arc::new(plan))?))
}

pub(super) fn union(branches: Vec<LogicalPlan>, names: &[Column]) -> Result<LogicalPlan> {
    match <[_; 1]>::try_from(branches) {
        Ok([only]) => rename(only, names),
        Err(branches) => {
            let shared = numbered("union", names.len());
            let branches = branches.into_iter().map(|branch| rename(branch, &shared).map(Arc::new)).try_collect()?;
            rename(LogicalPlan::Union(Union::try_new_with_loose_types(branches)?), names)
        }
    }
}

/// Here and elsewhere, `None` is a plan that is sure to give no rows.
pub(super) fn union_of_any(
    branches: impl IntoIterator<Item = Option<LogicalPlan>>,
    like: &LogicalPlan,
) -> Result<Option<LogicalPlan>> {
    let branches = branches.into_iter().flatten().collect_vec();
    (!branches.is_empty()).then(|| union(branches, &like.schema().columns())).transpose()
}

pub(super) fn with_input(node: &LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
    Ok(node.clone().map_children(|_| Ok(Transformed::yes(input.clone())))?.data)
}

pub(super) fn rejoin(join: &Join, left: LogicalPlan, right: LogicalPlan, kind: JoinType) -> Result<LogicalPlan> {
    let Join { on, filter, join_constraint, null_equality, null_aware, .. } = join.clone();
    let (left, right) = (Arc::new(left), Arc::new(right));
    Join::try_new(left, right, on, filter, kind, join_constraint, null_equality, null_aware).map(LogicalPlan::Join)
}

/// The call, if its result depends on no order and can be put together from the results for parts of the rows.
pub(super) fn divisible(aggregate: &Expr) -> Option<AggregateFunction> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias_nested().data else { return None };
    let is_known = matches!(call.func.name(), "sum" | "count" | "min" | "max" | "avg");
    (is_known && !call.params.distinct && call.params.order_by.is_empty()).then_some(call)
}

/// What it has that may pick other rows from the same input next time. Half of a result from each would be neither.
pub(super) fn unrepeatable(plan: &LogicalPlan) -> Result<Option<&'static str>> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        found = found.or(match node {
            LogicalPlan::Aggregate(own) if own.aggr_expr.iter().all(|call| divisible(call).is_some()) => None,
            LogicalPlan::Sort(Sort { fetch: None, .. }) => None,
            LogicalPlan::TableScan(scan) => scan.fetch.map(|_| "LIMIT"),
            LogicalPlan::Aggregate(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Extension(_) => Some(noun(node)),
            _ => None,
        });
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// As a user knows it.
pub(super) fn noun(node: &LogicalPlan) -> &'static str {
    match node {
        LogicalPlan::Aggregate(_) => "an aggregate",
        LogicalPlan::Sort(Sort { fetch: None, .. }) => "a sort",
        LogicalPlan::Sort(_) | LogicalPlan::Limit(_) | LogicalPlan::TableScan(_) => "LIMIT",
        LogicalPlan::Window(_) => "a window function",
        LogicalPlan::Extension(_) => "a feature window or LAST JOIN",
        LogicalPlan::Join(_) => "this kind of join",
        _ => "a subquery",
    }
}
