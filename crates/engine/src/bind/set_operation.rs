//! UNION, INTERSECT and EXCEPT.

use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Union};
use itertools::Itertools;
use lakemill_functions as functions;
use lakemill_syntax::ast::{SetExpr, SetOperator, SetQuantifier};
use lakemill_types::SqlType;

use super::window::number_rows;
use super::{Binder, Field, Relation};
use crate::error::{Result, fail};
use crate::work::Work;

/// Each is a join.
const MAX_COMPARISONS: usize = 128;

/// The type that holds all of `types`, which are those of column `index`.
pub(super) fn widest<'t>(mut types: impl Iterator<Item = &'t SqlType>, index: usize, clause: &str) -> Result<SqlType> {
    types.try_fold(SqlType::Void, |widest, next| match functions::common_type(&widest, next) {
        Some(common) => Ok(common),
        None => fail!("column {} of {clause} mixes {widest} and {next}, which have no common type", index + 1),
    })
}

/// Fresh columns, named after the first branch's, that hold the values of all branches.
fn common_fields(work: &Work, branches: &[Relation], clause: &str) -> Result<Vec<Field>> {
    let names = branches.first().map_or(&[][..], |first| &first.fields);
    let field = |(index, first): (usize, &Field)| {
        let types = branches.iter().map(|branch| &branch.fields[index].sql_type);
        Ok(Field::new(work, &first.name, widest(types, index, clause)?))
    };
    names.iter().enumerate().map(field).collect()
}

fn widen(work: &Work, branch: Relation, fields: &[Field]) -> Result<Relation> {
    let cast = |(own, field): (&Field, &Field)| -> Result<_> {
        Ok((field.clone(), functions::cast(own.value(), &field.sql_type, &work.context)?.expr))
    };
    let columns = branch.fields.iter().zip(fields).map(cast).try_collect()?;
    branch.project_as(work, columns)
}

impl Relation {
    /// All rows of all branches, which have equally many columns.
    pub fn union(work: &Work, branches: Vec<Self>) -> Result<Self> {
        let fields = common_fields(work, &branches, "UNION")?;
        let plans = branches.into_iter().map(|branch| Ok(Arc::new(widen(work, branch, &fields)?.plan)));
        let plans = plans.collect::<Result<_>>()?;
        Ok(Self { plan: LogicalPlan::Union(Union::try_new_with_loose_types(plans)?), fields })
    }
}

impl Binder<'_> {
    pub(super) fn set_operation(&mut self, operation: &SetExpr) -> Result<Relation> {
        let SetExpr::SetOperation { left, op, set_quantifier, right } = operation else { return self.body(operation) };
        let keeps_duplicates = match set_quantifier {
            SetQuantifier::All => true,
            SetQuantifier::Distinct | SetQuantifier::None => false,
            other => fail!("{op} {other} is not supported"),
        };
        // A run of like UNIONs becomes one node, however long it is.
        let (mut first, mut written) = (left, vec![right]);
        while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: inner, right } = &**first
            && (*op, inner) == (SetOperator::Union, set_quantifier)
        {
            written.push(right);
            first = left;
        }
        let is_comparison =
            |own: &SetExpr| matches!(own, SetExpr::SetOperation { op, .. } if *op != SetOperator::Union);
        let chain = std::iter::successors(Some(operation), |own| {
            if let SetExpr::SetOperation { left, .. } = own { Some(left) } else { None }
        });
        if *op != SetOperator::Union && chain.filter(|own| is_comparison(own)).count() > MAX_COMPARISONS {
            fail!("at most {MAX_COMPARISONS} INTERSECTs and EXCEPTs may follow each other");
        }
        let mut branches = vec![self.body(first)?];
        for body in written.into_iter().rev() {
            let (branch, width) = (self.body(body)?, branches[0].fields.len());
            if branch.fields.len() != width {
                fail!(at & **body, "this side of {op} has {} columns, and the first has {width}", branch.fields.len());
            }
            branches.push(branch);
        }
        if *op != SetOperator::Union {
            return self.compare_sets(*op, branches, keeps_duplicates);
        }
        let all = Relation::union(self.work, branches)?;
        if keeps_duplicates { Ok(all) } else { all.build(LogicalPlanBuilder::distinct) }
    }

    fn compare_sets(&self, op: SetOperator, branches: Vec<Relation>, keeps_duplicates: bool) -> Result<Relation> {
        let (work, clause) = (self.work, op.to_string());
        let fields = [common_fields(work, &branches, &clause)?, common_fields(work, &branches, &clause)?];
        let mut sides = Vec::new();
        for (branch, fields) in branches.into_iter().zip(&fields) {
            let mut side = widen(work, branch, fields)?;
            if keeps_duplicates {
                // Numbering the copies of a row lets each be matched once.
                side = number_rows(work, side, fields.iter().map(Field::expr).collect(), Vec::new())?.0;
            }
            sides.push(side.plan);
        }
        let (right, left, [fields, _]) = (sides.remove(1), sides.remove(0), fields);
        let plan = match op {
            SetOperator::Intersect => LogicalPlanBuilder::intersect(left, right, keeps_duplicates)?,
            _ => LogicalPlanBuilder::except(left, right, keeps_duplicates)?,
        };
        Relation { plan, fields }.trimmed()
    }
}
