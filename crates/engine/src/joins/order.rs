//! Joins the two inputs that give the fewest rows, again and again, and builds each table from the smaller side.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection};
use itertools::Itertools;

use super::estimate::{Estimate, Estimator};
use crate::bind::holds_subquery;

/// Inner joins, taken apart.
#[derive(Default)]
struct Graph {
    inputs: Vec<LogicalPlan>,
    keys: Vec<(Expr, Expr)>,
    tests: Vec<Expr>,
}

fn is_movable(join: &Join) -> bool {
    let mut conditions = join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter);
    join.null_equality == NullEquality::NullEqualsNothing
        && !join.null_aware
        && conditions.all(|own| !own.is_volatile() && !holds_subquery(own) && own.any_column_refs())
}

fn provides(plan: &LogicalPlan, value: &Expr) -> bool {
    value.column_refs().into_iter().all(|column| plan.schema().has_column(column))
}

fn with_columns_of(like: &LogicalPlan, plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = like.schema().columns().into_iter().map(Expr::Column).collect();
    Projection::try_new(columns, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// With the smaller input first, whichever order that gives the columns.
fn small_side_first(estimator: &Estimator, join: Join) -> Result<LogicalPlan> {
    let Join { left, right, on, filter, join_type, join_constraint, null_equality, null_aware, .. } = join;
    let can_swap = !null_aware && !matches!(join_type, JoinType::LeftMark | JoinType::RightMark);
    match can_swap && estimator.estimate(&right).rows < estimator.estimate(&left).rows {
        true => {
            let on = on.into_iter().map(|(left, right)| (right, left)).collect();
            Join::try_new(right, left, on, filter, join_type.swap(), join_constraint, null_equality, null_aware)
        }
        false => Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, null_aware),
    }
    .map(LogicalPlan::Join)
}

impl Graph {
    fn add(&mut self, estimator: &Estimator, plan: &LogicalPlan) {
        match plan {
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner && is_movable(join) => {
                self.keys.extend(join.on.clone());
                self.tests.extend(join.filter.clone().into_iter().flat_map(split_conjunction_owned));
                self.add(estimator, &join.left);
                self.add(estimator, &join.right);
            }
            LogicalPlan::Join(join) if let Some(graph) = Self::under_semi_join(estimator, join) => self.extend(graph),
            LogicalPlan::Projection(own) if own.expr.iter().all(|value| value.try_as_col().is_some()) => {
                match Self::of(estimator, &own.input) {
                    graph if graph.inputs.len() > 1 => self.extend(graph),
                    _ => self.inputs.push(plan.clone()),
                }
            }
            _ => self.inputs.push(plan.clone()),
        }
    }

    fn of(estimator: &Estimator, plan: &LogicalPlan) -> Self {
        let mut graph = Self::default();
        graph.add(estimator, plan);
        graph
    }

    fn extend(&mut self, other: Self) {
        self.inputs.extend(other.inputs);
        self.keys.extend(other.keys);
        self.tests.extend(other.tests);
    }

    /// An IN or EXISTS that tests one input goes before the joins, unless those leave it fewer rows to test.
    fn under_semi_join(estimator: &Estimator, join: &Join) -> Option<Self> {
        if join.join_type != JoinType::LeftSemi || join.filter.is_some() || !is_movable(join) {
            return None;
        }
        let (mut graph, rows) = (Self::of(estimator, &join.left), estimator.estimate(&join.left).rows);
        let is_tested = |input: &LogicalPlan| {
            join.on.iter().all(|(key, _)| provides(input, key)) && estimator.estimate(input).rows <= rows
        };
        let at = graph.inputs.iter().position(is_tested).filter(|_| graph.inputs.len() > 1)?;
        let left = Arc::new(graph.inputs[at].clone());
        graph.inputs[at] = LogicalPlan::Join(Join { schema: Arc::clone(left.schema()), left, ..join.clone() });
        Some(graph)
    }

    /// The keys between two inputs, as each pair faces them.
    fn keys_between(&self, left: &LogicalPlan, right: &LogicalPlan) -> Vec<(&Expr, &Expr)> {
        let facing = self.keys.iter().flat_map(|(a, b)| [(a, b), (b, a)]);
        facing.filter(|(a, b)| provides(left, a) && provides(right, b)).collect()
    }

    fn ordered(mut self, estimator: &Estimator) -> Result<LogicalPlan> {
        let mut parts: Vec<(LogicalPlan, Estimate)> = Vec::new();
        for input in std::mem::take(&mut self.inputs) {
            let input = joins(estimator, input)?;
            parts.push((input.clone(), estimator.estimate(&input)));
        }
        loop {
            // Inputs without a key between them come last, however few their rows.
            let cost = |&(a, b): &(usize, usize)| {
                let keys = self.keys_between(&parts[a].0, &parts[b].0);
                (keys.is_empty(), parts[a].1.joined(&parts[b].1, keys.into_iter()).rows as u64)
            };
            let pairs = (0..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let Some((a, b)) = pairs.min_by_key(cost) else { return Ok(parts.remove(0).0) };
            let ((right, _), (left, _)) = (parts.remove(b), parts.remove(a));
            let on = self.keys_between(&left, &right).into_iter().map(|(a, b)| (a.clone(), b.clone())).collect_vec();
            let both = left.schema().join(right.schema())?;
            let is_known = |value: &Expr| value.column_refs().into_iter().all(|column| both.has_column(column));
            // A key whose one side spans both inputs is just a test.
            let met = self.keys.extract_if(.., |(a, b)| is_known(a) && is_known(b));
            let spanning = met.filter(|(a, b)| !on.iter().any(|(x, y)| (a, b) == (x, y) || (a, b) == (y, x)));
            let filter =
                conjunction(spanning.map(|(a, b)| a.eq(b)).chain(self.tests.extract_if(.., |test| is_known(test))));
            let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
            let join = Join::try_new(left, right, on, filter, JoinType::Inner, JoinConstraint::On, nulls, false)?;
            let join = small_side_first(estimator, join)?;
            parts.push((join.clone(), estimator.estimate(&join)));
        }
    }
}

pub(super) fn joins(estimator: &Estimator, plan: LogicalPlan) -> Result<LogicalPlan> {
    if let (LogicalPlan::Join(_), graph) = (&plan, Graph::of(estimator, &plan))
        && graph.inputs.len() > 1
    {
        return with_columns_of(&plan, graph.ordered(estimator)?);
    }
    let inner = |own| joins(estimator, own).map(Transformed::yes);
    match plan.clone().map_subqueries(inner)?.data.map_children(inner)?.data {
        LogicalPlan::Join(join) => with_columns_of(&plan, small_side_first(estimator, join)?),
        other => Ok(other),
    }
}
