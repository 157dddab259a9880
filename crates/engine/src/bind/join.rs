//! Joins.

use datafusion::logical_expr::{Expr, JoinType, lit};
use itertools::Itertools;
use lakemill_functions as functions;
use lakemill_syntax::ast::{self, BinaryOperator, Ident, JoinConstraint, JoinOperator};
use lakemill_types::same_name;

use super::call::name_parts;
use super::scope::find;
use super::{Binder, Field, Relation, Scope};
use crate::error::{At, Result, fail};

impl Relation {
    pub fn join(self, right: Self, kind: JoinType, condition: Option<Expr>) -> Result<Self> {
        let Self { plan, mut fields } = self.build(|left| match (condition, kind) {
            (None, JoinType::Inner) => left.cross_join(right.plan),
            (condition, _) => left.join_on(right.plan, kind, [condition.unwrap_or(lit(true))]),
        })?;
        match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => {}
            JoinType::RightSemi | JoinType::RightAnti => fields = right.fields,
            _ => fields.extend(right.fields),
        }
        Ok(Self { plan, fields })
    }
}

impl Binder<'_> {
    pub(super) fn join(&mut self, left: Relation, join: &ast::Join) -> Result<Relation> {
        use JoinOperator as J;
        let (kind, constraint) = match &join.join_operator {
            J::CrossApply => return self.lateral_view(left, &join.relation, false),
            J::OuterApply => return self.lateral_view(left, &join.relation, true),
            J::AsOf { match_condition: ast::Expr::Tuple(order), constraint: JoinConstraint::On(on) } => {
                return self.last_join(left, &join.relation, order.first(), on);
            }
            J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinType::Inner, on),
            J::Left(on) | J::LeftOuter(on) => (JoinType::Left, on),
            J::Right(on) | J::RightOuter(on) => (JoinType::Right, on),
            J::FullOuter(on) => (JoinType::Full, on),
            J::Semi(on) | J::LeftSemi(on) => (JoinType::LeftSemi, on),
            J::Anti(on) | J::LeftAnti(on) => (JoinType::LeftAnti, on),
            J::RightSemi(on) => (JoinType::RightSemi, on),
            J::RightAnti(on) => (JoinType::RightAnti, on),
            _ => fail!("this kind of join is not supported:{join}"),
        };
        let right = self.factor(&join.relation)?;
        let names = match constraint {
            JoinConstraint::None => return left.join(right, kind, None),
            JoinConstraint::On(condition) => {
                let fields = [left.fields.as_slice(), &right.fields].concat();
                let condition = self.condition(condition, Scope::of(&fields, "ON"))?;
                return match kind {
                    // As a filter, the condition may hold subqueries; the optimizer moves the rest back.
                    JoinType::Inner if super::subquery::holds_subquery(&condition) => {
                        left.join(right, kind, None)?.filter(self.work, condition)
                    }
                    _ => left.join(right, kind, Some(condition)),
                };
            }
            JoinConstraint::Using(names) => {
                names.iter().map(name_parts).flatten_ok().map_ok(Ident::clone).try_collect()?
            }
            JoinConstraint::Natural => {
                let shown = |field: &&Field| !field.needs_table;
                let shared =
                    |own: &&Field| right.fields.iter().filter(shown).any(|other| same_name(&own.name, &other.name));
                left.fields.iter().filter(shown).filter(shared).map(|field| Ident::new(&field.name)).collect_vec()
            }
        };
        self.join_using(left, right, kind, &names)
    }

    /// The shared columns come first, once each.
    fn join_using(&mut self, left: Relation, right: Relation, kind: JoinType, names: &[Ident]) -> Result<Relation> {
        let cx = self.context();
        let (mut tests, mut merged, mut used) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            let (Some((own, _)), Some((other, _))) = (find(&left.fields, &[name])?, find(&right.fields, &[name])?)
            else {
                fail!(at name, "USING needs column `{}` on both sides of the join", name.value);
            };
            tests.push(functions::binary(&BinaryOperator::Eq, own.value(), other.value(), cx).at(name)?.expr);
            let value = match kind {
                JoinType::Full => functions::scalar("coalesce", vec![own.value(), other.value()], cx)?,
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => other.value(),
                _ => own.value(),
            };
            merged.push((Field::new(self.work, &own.name, value.sql_type), value.expr));
            used.extend([own.column.clone(), other.column.clone()]);
        }
        let mut joined =
            left.join(right, kind, tests.into_iter().reduce(Expr::and))?.compute(self.work, merged.clone())?;
        for field in &mut joined.fields {
            field.needs_table |= used.contains(&field.column);
        }
        joined.fields.splice(0..0, merged.into_iter().map(|(field, _)| field));
        Ok(joined)
    }
}
