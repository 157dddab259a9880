//! A join's condition, taken apart into what a lookup can answer and what has to be tested.

use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};

#[derive(Default)]
pub(crate) struct Condition {
    pub keys: Vec<Key>,
    /// The right side's time, then one of `<`, `<=`, `>` and `>=`, then a value of the left side.
    pub bounds: Vec<(Operator, Expr)>,
    pub rest: Option<Expr>,
}

pub(crate) struct Key {
    pub left: Expr,
    pub right: Expr,
    pub matches_null: bool,
}

/// The column whose values these are, perhaps as wider integers.
pub(crate) fn underlying<'a>(expr: &'a Expr, schema: &DFSchema) -> Option<&'a Column> {
    let width = |expr: &Expr| expr.get_type(schema).ok().filter(|own| own.is_signed_integer())?.primitive_width();
    match expr {
        Expr::Column(column) => Some(column),
        Expr::Alias(alias) => underlying(&alias.expr, schema),
        Expr::Cast(cast) if width(&cast.expr)? <= width(expr)? => underlying(&cast.expr, schema),
        _ => None,
    }
}

impl Condition {
    pub fn new(condition: &Expr, left: &DFSchema, right: &DFSchema, time: Option<&Column>) -> Self {
        let is_of = |expr: &Expr, side: &DFSchema| {
            !expr.is_volatile() && expr.column_refs().iter().all(|column| side.has_column(column))
        };
        let (mut parts, mut rest) = (Self::default(), Vec::new());
        for test in split_conjunction(condition) {
            let compared = match test {
                Expr::BinaryExpr(BinaryExpr { left: first, op, right: second }) => {
                    [(first, Some(*op), second), (second, op.swap(), first)]
                        .into_iter()
                        .find(|(own, _, other)| own.any_column_refs() && is_of(own, right) && is_of(other, left))
                }
                _ => None,
            };
            // Floating-point numbers and collections may be equal without having the same bytes.
            let is_plain = |own: &Expr, other: &Expr| {
                own.get_type(right)
                    .is_ok_and(|own| !own.is_floating() && !own.is_nested() && other.get_type(left).ok() == Some(own))
            };
            match compared.filter(|(own, _, other)| is_plain(own, other)) {
                Some((own, Some(op @ (Operator::Eq | Operator::IsNotDistinctFrom)), other)) => {
                    parts.keys.push(Key {
                        left: (**other).clone(),
                        right: (**own).clone(),
                        matches_null: op != Operator::Eq,
                    });
                }
                Some((own, Some(op @ (Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)), other))
                    if time.is_some() && underlying(own, right) == time =>
                {
                    parts.bounds.push((op, (**other).clone()));
                }
                _ => rest.push(test.clone()),
            }
        }
        Self { rest: conjunction(rest), ..parts }
    }
}
