//! A left join's unmatched row goes when its match arrives. Such *provisional* rows, and all that are made from them,
//! get files of their own and are computed anew. The other, *stable* rows then only ever grow in number.
//!
//! The three functions here must agree on which row is which.

use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Projection, TableScan, lit};
use itertools::Itertools;

use super::plans::{
    filter, project, reading, rejoin, rename, source_of, union, union_of_any, values, with_column, with_input,
};

const FLAG: &str = "#provisional";

fn lane(scan: &TableScan, is_provisional: bool) -> Option<LogicalPlan> {
    let source = source_of(scan).filter(|_| scan.fetch.is_none())?.lane(is_provisional);
    (!is_provisional || !source.pinned_files().is_empty()).then(|| reading(scan, source))
}

fn as_inner_or_left(plan: &LogicalPlan) -> Option<(&Join, LogicalPlan, LogicalPlan)> {
    match plan {
        LogicalPlan::Join(join) if matches!(join.join_type, JoinType::Inner | JoinType::Left) => {
            Some((join, (*join.left).clone(), (*join.right).clone()))
        }
        _ => None,
    }
}

pub(super) fn stable(plan: &LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::TableScan(scan) => Ok(lane(scan, false).unwrap_or_else(|| plan.clone())),
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            with_input(plan, stable(plan.inputs()[0])?)
        }
        LogicalPlan::Union(_) => union(plan.inputs().into_iter().map(stable).try_collect()?, &plan.schema().columns()),
        _ if let Some((join, left, right)) = as_inner_or_left(plan) => {
            rejoin(join, stable(&left)?, stable(&right)?, JoinType::Inner)
        }
        _ => Ok(plan.clone()),
    }
}

pub(super) fn provisional(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    match plan {
        LogicalPlan::TableScan(scan) => Ok(lane(scan, true)),
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            provisional(plan.inputs()[0])?.map(|input| with_input(plan, input)).transpose()
        }
        LogicalPlan::Union(_) => {
            union_of_any(plan.inputs().into_iter().map(provisional).collect::<Result<Vec<_>>>()?, plan)
        }
        _ if let Some((join, left, right)) = as_inner_or_left(plan) => {
            let by_left = provisional(&left)?.map(|left| rejoin(join, left, right.clone(), JoinType::Inner));
            let by_right = provisional(&right)?.map(|right| rejoin(join, stable(&left)?, right, JoinType::Inner));
            let unmatched = (join.join_type == JoinType::Left).then(|| {
                let nulls =
                    right.schema().fields().iter().map(|field| ScalarValue::try_from(field.data_type()).map(lit));
                let padded = values(&left).into_iter().map(Ok).chain(nulls).try_collect()?;
                project(
                    rejoin(join, left.clone(), right.clone(), JoinType::LeftAnti)?,
                    padded,
                    &plan.schema().columns(),
                )
            });
            union_of_any([by_left.transpose()?, by_right.transpose()?, unmatched.transpose()?], plan)
        }
        _ => Ok(None),
    }
}

pub(super) fn marked(plan: LogicalPlan, is_provisional: bool) -> Result<LogicalPlan> {
    with_column(plan, lit(is_provisional), FLAG)
}

pub(super) fn flag() -> Expr {
    Expr::Column(Column::new_unqualified(FLAG))
}

/// Both kinds in one pass, with a last column that is true of the provisional. `None` if all are stable.
pub(super) fn flagged(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let with_flag = |plan: &LogicalPlan, name| [plan.schema().columns(), vec![Column::new_unqualified(name)]].concat();
    let or_stable =
        |plan: &LogicalPlan, flagged: Option<LogicalPlan>| flagged.map_or_else(|| marked(plan.clone(), false), Ok);
    let names = with_flag(plan, FLAG);
    match plan {
        LogicalPlan::TableScan(_) => provisional(plan)?
            .map(|provisional| union(vec![marked(stable(plan)?, false)?, marked(provisional, true)?], &names)),
        LogicalPlan::Filter(own) => flagged(&own.input)?.map(|input| filter(input, own.predicate.clone())),
        LogicalPlan::SubqueryAlias(own) => flagged(&own.input)?.map(|input| rename(input, &names)),
        LogicalPlan::Projection(own) => flagged(&own.input)?.map(|input| {
            Projection::try_new([own.expr.clone(), vec![flag()]].concat(), Arc::new(input)).map(LogicalPlan::Projection)
        }),
        LogicalPlan::Union(_) => {
            let branches: Vec<_> = plan.inputs().into_iter().map(flagged).try_collect()?;
            branches.iter().any(Option::is_some).then(|| {
                let branches = plan.inputs().into_iter().zip(branches.clone());
                union(branches.map(|(own, flagged)| or_stable(own, flagged)).try_collect()?, &names)
            })
        }
        _ if let Some((join, left, right)) = as_inner_or_left(plan) => {
            let sides = (flagged(&left)?, flagged(&right)?);
            (join.join_type == JoinType::Left || sides.0.is_some() || sides.1.is_some()).then(|| {
                let left = rename(or_stable(&left, sides.0)?, &with_flag(&left, "#left"))?;
                let right = rename(or_stable(&right, sides.1)?, &with_flag(&right, "#right"))?;
                let [of_left, of_right] = ["#left", "#right"].map(|name| Expr::Column(Column::new_unqualified(name)));
                // An unmatched row has NULL for the right side's flag too.
                let all = [values(plan), vec![of_left.or(of_right.is_not_false())]].concat();
                project(rejoin(join, left, right, join.join_type)?, all, &names)
            })
        }
        _ => None,
    }
    .transpose()
}
