//! Carries each row's place in the order of insertion up through a plan, to break ties by it.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Projection, TableScan, Union, lit};

use crate::{Ranking, Windows, node_of};

/// A plan that has all of its old columns, by their old names, and perhaps some more.
pub struct Placed {
    pub plan: LogicalPlan,
    /// Less than `sources`.
    source: Option<Expr>,
    pub sources: i64,
    position: Option<Expr>,
}

/// What the binder knows.
pub trait Names {
    fn unique(&self, name: &str) -> String;
    fn position_in(&self, scan: &TableScan) -> Option<Expr>;
}

impl Placed {
    /// Rows that have been aggregated or sorted have no place.
    pub fn new(plan: &LogicalPlan, names: &impl Names) -> Result<Self> {
        let unplaced = |position| Self { plan: plan.clone(), source: None, sources: 1, position };
        let keeps_first_input = match plan {
            LogicalPlan::TableScan(scan) => return Ok(unplaced(names.position_in(scan))),
            LogicalPlan::Projection(projection) => {
                return Self::new(&projection.input, names)?.project(projection.expr.clone(), names);
            }
            LogicalPlan::Union(union) => {
                let branch = |input: &Arc<LogicalPlan>| Ok((Self::new(input, names)?, columns_of(input)));
                return Self::union(
                    union.inputs.iter().map(branch).collect::<Result<_>>()?,
                    &plan.schema().columns(),
                    false,
                    names,
                );
            }
            LogicalPlan::Join(join) => {
                matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti)
            }
            LogicalPlan::Filter(_) | LogicalPlan::Limit(_) | LogicalPlan::Extension(_) => true,
            _ => false,
        };
        if let Some(windows) = node_of::<Windows>(plan) {
            let [source, position] =
                [&windows.ranking.source, &windows.ranking.position].map(|own| own.clone().map(Expr::Column));
            let sources = if source.is_some() { MAX_SOURCES } else { 1 };
            return Ok(Self { source, sources, ..unplaced(position) });
        }
        if !keeps_first_input {
            return Ok(unplaced(None));
        }
        let mut inputs: Vec<_> = plan.inputs().into_iter().cloned().collect();
        let first = Self::new(&inputs[0], names)?;
        inputs[0] = first.plan;
        Ok(Self { plan: plan.with_new_exprs(plan.expressions(), inputs)?, ..first })
    }

    /// `exprs`, and then the place as columns.
    pub fn project(self, mut exprs: Vec<Expr>, names: &impl Names) -> Result<Self> {
        let [source, position] = [(self.source, "source"), (self.position, "position")].map(|(expr, name)| {
            let (expr, name) = (expr?, names.unique(name));
            exprs.push(expr.alias(&name));
            Some(Expr::Column(Column::new_unqualified(name)))
        });
        Ok(Self {
            plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(self.plan))?),
            source,
            position,
            ..self
        })
    }

    /// Each branch comes with its values for `columns`. With `backwards`, a later branch's rows count as older.
    pub fn union(
        branches: Vec<(Self, Vec<Expr>)>,
        columns: &[Column],
        backwards: bool,
        names: &impl Names,
    ) -> Result<Self> {
        // A union forgets its columns' tables, so they cross it under other names.
        let crossing: Vec<_> = (0..columns.len() + 2).map(|_| names.unique("united")).collect();
        let (sources, mut before, mut inputs) =
            (branches.iter().map(|(branch, _)| branch.sources).sum(), 0, Vec::new());
        for (branch, values) in branches {
            let first: i64 = if backwards { sources - before - branch.sources } else { before };
            before += branch.sources;
            let place =
                [branch.source.map_or(lit(first), |own| own + lit(first)), branch.position.unwrap_or(lit(0_i64))];
            let exprs = values.into_iter().chain(place).zip(&crossing).map(|(value, name)| value.alias(name));
            inputs
                .push(Arc::new(LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(branch.plan))?)));
        }
        let mut crossed = crossing.into_iter().map(|name| Expr::Column(Column::new_unqualified(name)));
        let exprs = columns
            .iter()
            .zip(&mut crossed)
            .map(|(column, value)| value.alias_qualified(column.relation.clone(), &column.name))
            .collect();
        let plan = LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?);
        Self { plan, source: crossed.next(), sources, position: crossed.next() }.project(exprs, names)
    }

    /// The plan with a column for each of `values`, those columns, and the ranking by place alone.
    pub fn with_columns(self, values: Vec<Expr>, names: &impl Names) -> Result<(LogicalPlan, Vec<Column>, Ranking)> {
        let mut exprs = columns_of(&self.plan);
        let mut column = |value| match value {
            Expr::Column(column) => column,
            value => {
                let name = names.unique("key");
                exprs.push(value.alias(&name));
                Column::new_unqualified(name)
            }
        };
        let columns = values.into_iter().map(&mut column).collect();
        let ranking =
            Ranking { time: None, source: self.source.map(&mut column), position: self.position.map(&mut column) };
        Ok((LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(self.plan))?), columns, ranking))
    }
}

/// More than any statement's unions can have together.
const MAX_SOURCES: i64 = 1 << 20;

fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}
