//! LAST JOIN.

use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use lakemill_features::{LastJoin, Placed, Ranking, node_of};
use lakemill_syntax::ast;
use lakemill_types::SqlType;

use super::{Binder, Relation, Scope, holds_subquery};
use crate::error::{Result, fail};
use crate::scan::table_of;
use crate::work::Work;

impl Binder<'_> {
    pub(super) fn last_join(
        &mut self,
        left: Relation,
        right: &ast::TableFactor,
        order: Option<&ast::Expr>,
        on: &ast::Expr,
    ) -> Result<Relation> {
        let right = self.factor(right)?;
        let fields = [left.fields.as_slice(), &right.fields].concat();
        let condition = self.condition(on, Scope::of(&fields, "ON"))?;
        if holds_subquery(&condition) || condition.contains_outer() {
            fail!(at on, "the condition of a LAST JOIN can read only the columns of its two sides");
        }
        let time = match order {
            Some(written) => match self.value(written, Scope::of(&right.fields, "the ORDER BY of a LAST JOIN"))? {
                time if time.sql_type.is_integer() || matches!(time.sql_type, SqlType::Timestamp | SqlType::Date) => {
                    Some(time.expr)
                }
                other => {
                    fail!(at written, "a LAST JOIN is ordered by an integer, a date or a timestamp, not {}", other.sql_type)
                }
            },
            None => indexed_time(&right, &condition),
        };
        let right_is_table = matches!(right.plan, LogicalPlan::TableScan(_));
        let (right, mut time, ranking) =
            Placed::new(&right.plan, self.work)?.with_columns(Vec::from_iter(time), self.work)?;
        let ranking = Ranking { time: time.pop(), ..ranking };
        let node =
            LastJoin { schema: right.schema().clone(), left: left.plan, right, condition, ranking, right_is_table };
        Ok(Relation { plan: node.plan()?, fields })
    }
}

/// The time of the table's first index whose keys are all compared with `=`. One that a DEPLOY made does not count,
/// or deploying one query could change the answers of another.
fn indexed_time(right: &Relation, condition: &Expr) -> Option<Expr> {
    let LogicalPlan::TableScan(scan) = &right.plan else { return None };
    let is_compared = |key: &usize| {
        split_conjunction(condition).into_iter().any(|test| match test {
            Expr::BinaryExpr(BinaryExpr { left: first, op: Operator::Eq, right: second }) => {
                [first, second].iter().any(|side| side.column_refs().into_iter().eq([&right.fields[*key].column]))
            }
            _ => false,
        })
    };
    let index = table_of(scan)?
        .definition
        .indexes
        .into_iter()
        .find(|index| !index.is_automatic && index.keys.iter().all(is_compared))?;
    Some(right.fields[index.time?].expr())
}

impl Relation {
    /// Moves the tests that read only the left side of a LAST JOIN below it, where they can skip files, and gives
    /// back the others. The optimizer would hand them to both sides.
    pub(super) fn filter_left_side(self, work: &Work, condition: Expr) -> Result<(Self, Option<Expr>)> {
        let Some(join) = node_of::<LastJoin>(&self.plan) else { return Ok((self, Some(condition))) };
        let is_left = |test: &Expr| {
            !holds_subquery(test)
                && !test.contains_outer()
                && test.column_refs().iter().all(|column| join.left.schema().has_column(column))
        };
        let (own, others): (Vec<_>, Vec<_>) = split_conjunction_owned(condition).into_iter().partition(is_left);
        let left = conjunction(own)
            .into_iter()
            .try_fold(Self { plan: join.left.clone(), fields: Vec::new() }, |left, own| left.filter(work, own))?;
        Ok((
            Self { plan: LastJoin { left: left.plan, ..join.clone() }.plan()?, fields: self.fields },
            conjunction(others),
        ))
    }
}
