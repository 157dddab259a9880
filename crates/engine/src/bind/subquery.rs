//! Subqueries in expressions.
//!
//! DataFusion turns IN and EXISTS into joins only among the conditions of a filter, and its joins do not
//! give IN's NULL. So all other uses are lowered to scalar subqueries that count.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, case, lit, when};
use itertools::Itertools;
use lakemill_functions::{self as functions, Typed};
use lakemill_syntax::ast;
use lakemill_types::SqlType;

use super::expression::boolean;
use super::{Binder, Relation, Scope};
use crate::error::{Result, fail};
use crate::work::Work;

/// DataFusion takes twice as long for each level.
const MAX_SUBQUERY_DEPTH: usize = 12;

type PlanResult<T> = datafusion::error::Result<T>;

fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: Arc::new(plan), spans: Default::default() }
}

pub(crate) fn holds_subquery(expr: &Expr) -> bool {
    expr.exists(|node| Ok(matches!(node, Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_))))
        .unwrap_or(true)
}

impl Binder<'_> {
    fn correlated(&mut self, query: &ast::Query, scope: Scope) -> Result<Relation> {
        if self.outer.len() == MAX_SUBQUERY_DEPTH {
            fail!("subqueries in expressions are nested more than {MAX_SUBQUERY_DEPTH} deep");
        }
        self.outer.push(scope.fields.to_vec());
        let rows = self.query(query);
        self.outer.pop();
        rows
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query, scope: Scope) -> Result<Typed> {
        let mut rows = self.correlated(query, scope)?;
        let Ok(value) = rows.values().into_iter().exactly_one() else {
            fail!("a subquery that stands for a value must have one column, not {}", rows.fields.len());
        };
        if rows.plan.all_out_ref_exprs().is_empty() || rows.plan.max_rows().is_some_and(|rows| rows <= 1) {
            return Ok(Typed::new(Expr::ScalarSubquery(subquery(rows.plan)), value.sql_type));
        }
        let values = SqlType::array(value.sql_type);
        rows = rows.aggregate(
            self.work,
            Vec::new(),
            vec![Typed::new(crate::exec::first_two(value.expr), values.clone())],
        )?;
        Ok(functions::only_item(Typed::new(Expr::ScalarSubquery(subquery(rows.plan)), values), self.context())?)
    }

    pub(super) fn exists(&mut self, query: &ast::Query, negated: bool, scope: Scope) -> Result<Typed> {
        Ok(boolean(Expr::Exists(Exists::new(subquery(self.correlated(query, scope)?.plan), negated))))
    }

    pub(super) fn in_subquery(
        &mut self,
        tested: &ast::Expr,
        query: &ast::Query,
        negated: bool,
        scope: Scope,
    ) -> Result<Typed> {
        let rows = self.correlated(query, scope)?;
        let tested = match tested {
            ast::Expr::Tuple(members) => members.as_slice(),
            single => std::slice::from_ref(single),
        };
        if tested.len() != rows.fields.len() {
            fail!("IN compares {} values with a subquery of {} columns", tested.len(), rows.fields.len());
        }
        let (mut own, mut theirs) = (Vec::new(), Vec::new());
        for (expr, field) in tested.iter().zip(&rows.fields) {
            let mut pair = functions::comparable(vec![self.value(expr, scope)?, field.value()], self.context())?;
            theirs.extend(pair.pop().map(|value| ("member", value)));
            own.extend(pair.pop().map(|value| value.expr));
        }
        // The tested values travel as one expression until they are lowered.
        let tested = datafusion::functions::core::expr_fn::r#struct(own);
        let rows = rows.project(self.work, theirs)?;
        Ok(boolean(Expr::InSubquery(InSubquery::new(Box::new(tested), subquery(rows.plan), negated))))
    }
}

/// `x IN (query)`, taken apart.
struct Membership {
    /// The tested values as the outer query and as the subquery see them, and the subquery's columns.
    columns: Vec<(Expr, Expr, Expr)>,
    rows: LogicalPlan,
}

impl Membership {
    fn new(test: &InSubquery, outer: &DFSchema) -> PlanResult<Self> {
        let tested = match &*test.expr {
            Expr::ScalarFunction(members) => members.args.as_slice(),
            single => std::slice::from_ref(single),
        };
        let rows = (*test.subquery.subquery).clone();
        let mut columns = Vec::new();
        for (own, theirs) in tested.iter().zip(rows.schema().columns()) {
            let inside = own.clone().transform(|node| match node {
                Expr::Column(column) => {
                    let field = Arc::clone(outer.qualified_field_from_column(&column)?.1);
                    Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
                }
                other => Ok(Transformed::no(other)),
            })?;
            columns.push((own.clone(), inside.data, Expr::Column(theirs)));
        }
        Ok(Self { columns, rows })
    }

    fn rows_where(&self, test: impl Fn(Expr, Expr) -> Expr) -> PlanResult<LogicalPlan> {
        let tests = self.columns.iter().map(|(_, own, theirs)| test(own.clone(), theirs.clone()));
        LogicalPlanBuilder::from(self.rows.clone()).filter(conjunction(tests).unwrap_or(lit(true)))?.build()
    }

    fn matches(&self) -> PlanResult<LogicalPlan> {
        self.rows_where(Expr::eq)
    }

    /// Whether the answer is surely false, given that no row matches.
    fn is_settled(&self, work: &Work) -> PlanResult<Expr> {
        let [(own, _, theirs)] = self.columns.as_slice() else {
            let possible = self.rows_where(|own, theirs| own.eq(theirs).is_not_false())?;
            return Ok(Expr::Exists(Exists::new(subquery(possible), true)));
        };
        // NULL if there are no rows.
        let has_null = scalar(work, self.rows.clone(), max(when(theirs.clone().is_null(), lit(1)).otherwise(lit(0))?))?;
        case(has_null).when(lit(0), own.clone().is_not_null()).when(lit(1), lit(false)).otherwise(lit(true))
    }
}

fn scalar(work: &Work, rows: LogicalPlan, aggregate: Expr) -> PlanResult<Expr> {
    let plan = LogicalPlanBuilder::from(rows).aggregate(Vec::<Expr>::new(), [aggregate.alias(work.unique("found"))])?;
    Ok(Expr::ScalarSubquery(subquery(plan.build()?)))
}

fn has_rows(work: &Work, rows: LogicalPlan) -> PlanResult<Expr> {
    Ok(scalar(work, rows, count_udaf().call(vec![lit(1_i64)]))?.gt(lit(0_i64)))
}

/// `exists` tests a plan for rows.
fn lower(
    work: &Work,
    expr: Expr,
    input: &DFSchema,
    exists: impl Fn(LogicalPlan) -> PlanResult<Expr>,
) -> PlanResult<Expr> {
    let lowered = expr.transform_up(|node| {
        let (found, negated) = match &node {
            Expr::Exists(test) => (exists((*test.subquery.subquery).clone())?, test.negated),
            Expr::InSubquery(test) => {
                let membership = Membership::new(test, input)?;
                let otherwise =
                    when(membership.is_settled(work)?, lit(false)).otherwise(lit(ScalarValue::Boolean(None)))?;
                (exists(membership.matches()?)?.or(otherwise), test.negated)
            }
            _ => return Ok(Transformed::no(node)),
        };
        Ok(Transformed::yes(if negated { !found } else { found }))
    })?;
    Ok(lowered.data)
}

pub(super) fn lower_value(work: &Work, expr: Expr, input: &DFSchema) -> Result<Expr> {
    Ok(lower(work, expr, input, |rows| has_rows(work, rows))?)
}

/// In a filter NULL counts as false, so a plain IN or EXISTS can be a semi or anti join.
pub(super) fn lower_condition(work: &Work, condition: Expr, input: &DFSchema) -> Result<Expr> {
    if !holds_subquery(&condition) {
        return Ok(condition);
    }
    let exists = |rows, negated| Expr::Exists(Exists::new(subquery(rows), negated));
    let mut tests = Vec::new();
    for test in split_conjunction_owned(condition) {
        match &test {
            Expr::InSubquery(test) => {
                let membership = Membership::new(test, input)?;
                tests.push(exists(membership.matches()?, test.negated));
                tests.extend(test.negated.then(|| membership.is_settled(work)).transpose()?);
            }
            _ => tests.push(lower(work, test, input, |rows| Ok(exists(rows, false)))?),
        }
    }
    Ok(conjunction(tests).unwrap_or(lit(true)))
}
