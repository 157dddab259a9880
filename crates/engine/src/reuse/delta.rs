//! The rows that a plan's result gains when its inputs gain rows.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullEquality};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::{Aggregate, Expr, Join, JoinConstraint, JoinType, LogicalPlan, TableScan, lit, not};
use itertools::Itertools;
use lakemill_storage::POSITION_COLUMN;

use super::inputs::{Change, Changes, names, rows_read, scan_key, scans};
use super::lanes::{provisional, stable};
use super::plans::{
    filter, noun, numbered, project, reading, rejoin, rename, source_of, union, union_of_any, unrepeatable, values,
    with_column, with_input,
};
use super::{Shortcut, Stop, stop};
use crate::scan::TableSource;

/// Reading the inputs more often than this costs more than a rebuild.
const MAX_REREADS: u64 = 3;

/// What turns an earlier result into the present one.
pub(super) struct Increment {
    pub added: Option<LogicalPlan>,
    /// If present, `added` has only stable rows, and this gives all of the provisional ones.
    pub provisional: Option<Option<LogicalPlan>>,
}

/// `earlier` reads the earlier result, where that can be done. Without `has_lanes`, it can only be added to.
pub(super) fn increment(
    plan: &LogicalPlan,
    changes: &Changes,
    earlier: Option<&LogicalPlan>,
    has_lanes: bool,
) -> Shortcut<Increment> {
    let delta = Delta(changes);
    let added = match (earlier, without_top_distinct(plan)?) {
        (Some(earlier), Some(rows)) => {
            delta.new_rows(&rows).and_then(|new| Ok(new.map(|new| unseen(new, earlier.clone())).transpose()?))
        }
        _ => delta.new_rows(plan),
    };
    let increment = match added {
        Err(Stop::Because(_)) if has_lanes => {
            Increment { added: delta.new_rows(&stable(plan)?)?, provisional: Some(provisional(plan)?) }
        }
        added => Increment { added: added?, provisional: None },
    };
    let (all, new) = (rows_read(plan)?, changes.values().map(|change| change.new_rows).sum::<u64>());
    let parts = increment.added.iter().chain(increment.provisional.iter().flatten());
    if new * 2 > all || parts.map(rows_read).sum::<crate::Result<u64>>()? > all * MAX_REREADS {
        return stop(format!("after these changes to {}, a rebuild is cheaper", names(changes)));
    }
    Ok(increment)
}

pub(super) fn as_distinct(plan: &LogicalPlan) -> Option<&Aggregate> {
    match plan {
        LogicalPlan::Aggregate(own) if own.aggr_expr.is_empty() && has_plain_keys(own) => Some(own),
        _ => None,
    }
}

pub(super) fn has_plain_keys(aggregate: &Aggregate) -> bool {
    let is_plain = |key: &Expr| !matches!(key, Expr::GroupingSet(_)) && !crate::bind::holds_subquery(key);
    aggregate.group_expr.iter().all(is_plain)
}

fn keys_of(distinct: &Aggregate, input: LogicalPlan) -> Result<LogicalPlan> {
    project(input, distinct.group_expr.clone(), &distinct.schema.columns())
}

/// The rows with their repeats, if the plan ends in a DISTINCT whose columns it all shows.
fn without_top_distinct(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    match plan {
        LogicalPlan::Projection(own) => {
            let shown = own.expr.iter().map(|value| value.clone().unalias()).collect_vec();
            let shows_all = values(&own.input).iter().all(|value| shown.contains(value));
            without_top_distinct(&own.input)?.filter(|_| shows_all).map(|rows| with_input(plan, rows))
        }
        _ => as_distinct(plan).map(|distinct| keys_of(distinct, (*distinct.input).clone())),
    }
    .transpose()
}

/// The distinct rows of `new` that `old` lacks. Grouping decides what is equal, as it does for DISTINCT; a join on
/// the cheapest columns only keeps most of `old` away from it.
fn unseen(new: LogicalPlan, old: LogicalPlan) -> Result<LogicalPlan> {
    let (names, types) = (new.schema().columns(), new.schema().fields().iter().map(|field| field.data_type().clone()));
    let exact = types.enumerate().filter(|(_, own)| !own.is_floating() && !own.is_nested() && !own.is_null());
    let (narrow, wide): (Vec<_>, Vec<_>) = exact.partition(|(_, own)| own.is_primitive());
    let keys = if narrow.iter().any(|(_, own)| own.is_integer()) { narrow } else { [narrow, wide].concat() };
    let (new, mut old) = (rename(new, &numbered("new", names.len()))?, rename(old, &numbered("old", names.len()))?);
    if !keys.is_empty() {
        let on = keys.iter().map(|(at, _)| (values(&new).swap_remove(*at), values(&old).swap_remove(*at))).collect();
        let (kind, nulls) = (JoinType::RightSemi, NullEquality::NullEqualsNull);
        let join =
            Join::try_new(Arc::new(new.clone()), Arc::new(old), on, None, kind, JoinConstraint::On, nulls, false);
        old = LogicalPlan::Join(join?);
    }
    let both = vec![with_column(new, lit(false), "#is old")?, with_column(old, lit(true), "#is old")?];
    let both = union(both, &numbered("both", names.len() + 1))?;
    let mut keys = values(&both);
    let is_old = keys.split_off(names.len()).into_iter().map(max).collect();
    let groups = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(both), keys, is_old)?);
    let is_old = values(&groups).swap_remove(names.len());
    rename(filter(groups, not(is_old))?, &names)
}

struct Delta<'a>(&'a Changes);

impl Delta<'_> {
    fn change(&self, scan: &TableScan, source: &TableSource) -> Option<&Change> {
        let change = self.0.get(&scan_key(scan))?;
        let has_new = source.pinned_files().names().any(|name| change.new_files.contains_key(name));
        (has_new || has_lost(change, source)).then_some(change)
    }

    fn new_rows(&self, plan: &LogicalPlan) -> Shortcut<Option<LogicalPlan>> {
        let Some(table) = scans(plan)?.iter().find_map(|(scan, source)| Some(&self.change(scan, source)?.table)) else {
            return unrepeatable(plan)?.map_or(Ok(None), |what| stop(format!("an input changed beside {what}")));
        };
        let refuse = || stop(format!("{table} changed, and {} needs all of its rows", noun(plan)));
        let mut subqueries = Vec::new();
        plan.apply_subqueries(|subquery| {
            subqueries.push(subquery.clone());
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        })?;
        if subqueries.iter().any(|subquery| !matches!(self.new_rows(subquery), Ok(None))) {
            return stop(format!("{table} changed, and a subquery needs all of its rows"));
        }
        Ok(match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => match source_of(scan) {
                Some(source) if self.change(scan, &source).is_some_and(|change| has_lost(change, &source)) => {
                    return stop(format!("rows of {table} were changed or removed"));
                }
                _ => self.part(scan, true)?,
            },
            LogicalPlan::Filter(_)
            | LogicalPlan::Projection(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Unnest(_) => {
                self.new_rows(plan.inputs()[0])?.map(|new| with_input(plan, new)).transpose()?
            }
            LogicalPlan::Union(own) => union_of_any(
                own.inputs.iter().map(|branch| self.new_rows(branch)).collect::<Shortcut<Vec<_>>>()?,
                plan,
            )?,
            LogicalPlan::Join(join) => {
                use JoinType::{Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
                let (kind, left, right) = (join.join_type, self.new_rows(&join.left)?, self.new_rows(&join.right)?);
                if left.is_some() && !matches!(kind, Inner | Left | LeftSemi | LeftAnti)
                    || right.is_some() && !matches!(kind, Inner | Right | RightSemi | RightAnti)
                {
                    return refuse();
                }
                let by_left = left.map(|new| rejoin(join, new, (*join.right).clone(), kind)).transpose()?;
                let by_right = right.map(|new| rejoin(join, self.old_rows(&join.left)?, new, kind)).transpose()?;
                union_of_any([by_left, by_right], plan)?
            }
            _ if let Some(distinct) = as_distinct(plan) => {
                let old = keys_of(distinct, self.old_rows(&distinct.input)?)?;
                self.new_rows(&distinct.input)?.map(|new| unseen(keys_of(distinct, new)?, old)).transpose()?
            }
            _ => return refuse(),
        })
    }

    /// Of a plan whose inputs have lost none.
    fn old_rows(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let rewritten = plan.clone().transform_up(|node| match &node {
            LogicalPlan::TableScan(scan) => Ok(Transformed::yes(self.part(scan, false)?.unwrap_or(node))),
            _ => Ok(Transformed::no(node)),
        })?;
        Ok(rewritten.data)
    }

    /// The new or the old rows of a scan that has changed.
    fn part(&self, scan: &TableScan, is_new: bool) -> Result<Option<LogicalPlan>> {
        let Some((source, change)) = source_of(scan).zip(self.0.get(&scan_key(scan))) else { return Ok(None) };
        let whole = source.only(|name| change.new_files.get(name) == is_new.then_some(&None));
        let (mut parts, files) = (vec![reading(scan, whole)], source.pinned_files());
        for (merged, boundary) in files.names().filter_map(|name| Some((name, (*change.new_files.get(name)?)?))) {
            let file = datafusion::datasource::provider_as_source(Arc::new(source.only(|name| name == merged)));
            let rows =
                datafusion::logical_expr::LogicalPlanBuilder::scan(scan.table_name.clone(), file, None)?.build()?;
            let position = Expr::Column(Column::new(Some(scan.table_name.clone()), POSITION_COLUMN));
            let rows = filter(rows, if is_new { position.gt_eq(lit(boundary)) } else { position.lt(lit(boundary)) })?;
            let shown = scan.projected_schema.columns();
            parts.push(project(rows, shown.iter().cloned().map(Expr::Column).collect(), &shown)?);
        }
        union(parts, &scan.projected_schema.columns()).map(Some)
    }
}

fn has_lost(change: &Change, source: &TableSource) -> bool {
    change.has_lost[0] || change.has_lost[1] && !source.leaves_out_provisional_rows
}
