//! Scalar expressions.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use lakemill_functions::{self as functions, Typed};
use lakemill_syntax::ast::{self, AccessExpr, BinaryOperator, CeilFloorKind, DateTimeField, Subscript, Value};
use lakemill_types::SqlType;

use super::{Binder, Scope};
use crate::error::{At, Result, fail, refuse};

const MAX_EXPRESSION_PARTS: usize = 50_000;

pub(super) fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, SqlType::Boolean)
}

fn negate_if(negated: bool, value: Typed) -> Typed {
    if negated { boolean(!value.expr) } else { value }
}

impl Binder<'_> {
    pub fn value(&mut self, expr: &ast::Expr, scope: Scope) -> Result<Typed> {
        let value = self.unplaced_value(expr, scope).at(expr)?;
        // Aliases and some functions repeat an expression, so nesting them multiplies it.
        if matches!(
            expr,
            ast::Expr::Identifier(_) | ast::Expr::Function(_) | ast::Expr::Between { .. } | ast::Expr::Like { .. }
        ) {
            let mut parts = 0..MAX_EXPRESSION_PARTS;
            if value.expr.exists(|_| Ok(parts.next().is_none()))? {
                fail!(at expr, "written out, this expression has more than {MAX_EXPRESSION_PARTS} parts; compute some of it in a subquery");
            }
        }
        Ok(value)
    }

    pub fn condition(&mut self, expr: &ast::Expr, scope: Scope) -> Result<Expr> {
        functions::condition(self.value(expr, scope)?, self.context()).at(expr)
    }

    /// The value of an expression that reads no table, as text. `None` is NULL.
    pub fn constant_text(&mut self, expr: &ast::Expr, clause: &'static str) -> Result<Option<String>> {
        let value = self.value(expr, Scope::of(&[], clause))?;
        match functions::constant(&functions::cast(value, &SqlType::String, self.context()).at(expr)?).at(expr)? {
            Some(constant) => Ok(constant.try_as_str().flatten().map(str::to_owned)),
            None => fail!(at expr, "{clause} needs a constant"),
        }
    }

    pub(super) fn count(&mut self, expr: &ast::Expr, clause: &'static str) -> Result<usize> {
        match self.constant_text(expr, clause)?.and_then(|text| text.parse::<i64>().ok()?.try_into().ok()) {
            Some(count) => Ok(count),
            None => fail!(at expr, "{clause} needs a whole number that is not negative"),
        }
    }

    fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>, scope: Scope) -> Result<Vec<Typed>> {
        exprs.into_iter().map(|expr| self.value(expr, scope)).collect()
    }

    fn apply<'e>(&mut self, name: &str, args: impl IntoIterator<Item = &'e ast::Expr>, scope: Scope) -> Result<Typed> {
        Ok(functions::scalar(name, self.values(args, scope)?, self.context())?)
    }

    fn unplaced_value(&mut self, expr: &ast::Expr, scope: Scope) -> Result<Typed> {
        use ast::Expr as E;
        let cx = self.context();
        Ok(match expr {
            E::Identifier(name) => self.name(&[name], scope)?,
            E::CompoundIdentifier(parts) => self.name(&parts.iter().collect_vec(), scope)?,
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, scope)?,
            E::Value(ast::ValueWithSpan { value: Value::Placeholder(mark), .. }) => {
                let given = mark
                    .strip_prefix('?')
                    .and_then(|number| self.work.parameters.get(number.parse::<usize>().ok()?.checked_sub(1)?));
                let Some(value) = given else { fail!("no value is given for the parameter {mark}") };
                value.clone()
            }
            E::Value(value) => literal(&value.value)?,
            E::TypedString(typed) => typed_literal(typed, cx)?,
            E::Interval(interval) => self.interval(interval, scope)?,
            E::Nested(inner) => self.value(inner, scope)?,
            E::Tuple(items) => self.apply("struct", items, scope)?,
            E::Array(array) => self.apply("array", &array.elem, scope)?,
            E::Function(call) => self.call(call, scope)?,

            E::UnaryOp { op, expr: operand } => match (op, &**operand) {
                // The sign belongs to the literal, or the smallest integers would not fit their type.
                (ast::UnaryOperator::Minus, E::Value(ast::ValueWithSpan { value: Value::Number(..), .. })) => {
                    functions::literal_number(&format!("-{operand}"))?
                }
                _ => functions::unary(op, self.value(operand, scope)?, cx)?,
            },
            E::BinaryOp { left, op, right } => self.binary(op, left, right, scope)?,
            E::IsDistinctFrom(left, right) => {
                negate_if(true, self.binary(&BinaryOperator::Spaceship, left, right, scope)?)
            }
            E::IsNotDistinctFrom(left, right) => self.binary(&BinaryOperator::Spaceship, left, right, scope)?,
            E::IsNull(inner) | E::IsUnknown(inner) => boolean(self.value(inner, scope)?.expr.is_null()),
            E::IsNotNull(inner) | E::IsNotUnknown(inner) => boolean(self.value(inner, scope)?.expr.is_not_null()),
            E::IsTrue(inner) => boolean(self.condition(inner, scope)?.is_true()),
            E::IsNotTrue(inner) => boolean(self.condition(inner, scope)?.is_not_true()),
            E::IsFalse(inner) => boolean(self.condition(inner, scope)?.is_false()),
            E::IsNotFalse(inner) => boolean(self.condition(inner, scope)?.is_not_false()),
            E::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.value(expr, scope)?, self.value(low, scope)?, self.value(high, scope)?);
                functions::between(value, low, high, *negated, cx)?
            }
            E::InList { expr, list, negated } => {
                functions::in_list(self.value(expr, scope)?, self.values(list, scope)?, *negated, cx)?
            }
            E::Like { negated, any, expr: text, pattern, escape_char }
            | E::ILike { negated, any, expr: text, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| escape_character(&escape.value)).transpose()?;
                self.like(text, pattern, escape, (*negated, *any, matches!(expr, E::ILike { .. })), scope)?
            }
            E::RLike { negated, expr, pattern, regexp: _ } => {
                negate_if(*negated, self.apply("rlike", [&**expr, pattern], scope)?)
            }
            E::Case { operand, conditions, else_result, .. } => {
                let operand = operand.as_ref().map(|operand| self.value(operand, scope)).transpose()?;
                let mut branches = Vec::new();
                for branch in conditions {
                    branches.push((self.value(&branch.condition, scope)?, self.value(&branch.result, scope)?));
                }
                let otherwise = else_result.as_ref().map(|result| self.value(result, scope)).transpose()?;
                functions::case(operand, branches, otherwise, cx)?
            }
            E::Cast { kind: _, expr, data_type, array, format } => {
                refuse([(*array, "CAST … ARRAY"), (format.is_some(), "CAST … FORMAT")])?;
                functions::cast(self.value(expr, scope)?, &lakemill_syntax::sql_type(data_type)?, cx)?
            }

            E::Extract { field, expr, syntax: _ } => functions::extract(&unit(field), self.value(expr, scope)?, cx)?,
            E::Floor { expr, field } => self.round("floor", expr, field, scope)?,
            E::Ceil { expr, field } => self.round("ceil", expr, field, scope)?,
            E::Position { expr, r#in } => self.apply("locate", [&**expr, r#in], scope)?,
            E::Substring { expr, substring_from, substring_for, .. } => {
                refuse([(substring_from.is_none(), "SUBSTRING without a start")])?;
                let args = [Some(expr), substring_from.as_ref(), substring_for.as_ref()];
                self.apply("substr", args.into_iter().flatten().map(Box::as_ref), scope)?
            }
            E::Trim { expr, trim_where, trim_what, trim_characters } => {
                refuse([(
                    trim_characters.is_some(),
                    "TRIM(text, characters); write TRIM(characters FROM text), as this form",
                )])?;
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    Some(ast::TrimWhereField::Both) | None => "trim",
                };
                self.apply(name, trim_what.as_deref().into_iter().chain([&**expr]), scope)?
            }

            E::Subquery(query) => self.scalar_subquery(query, scope)?,
            E::Exists { subquery, negated } => self.exists(subquery, *negated, scope)?,
            E::InSubquery { expr, subquery, negated } => self.in_subquery(expr, subquery, *negated, scope)?,
            other => fail!("this kind of expression is not supported: {other}"),
        })
    }

    fn binary(&mut self, op: &BinaryOperator, left: &ast::Expr, right: &ast::Expr, scope: Scope) -> Result<Typed> {
        Ok(functions::binary(op, self.value(left, scope)?, self.value(right, scope)?, self.context())?)
    }

    fn like(
        &mut self,
        text: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<char>,
        (negated, any, ignore_case): (bool, bool, bool),
        scope: Scope,
    ) -> Result<Typed> {
        let text = self.value(text, scope)?;
        let patterns = match pattern {
            ast::Expr::Tuple(patterns) if any => patterns.as_slice(),
            single => std::slice::from_ref(single),
        };
        let mut tests = Vec::new();
        for pattern in self.values(patterns, scope)? {
            tests.push(
                negate_if(negated, functions::like(text.clone(), pattern, escape, ignore_case, self.context())?).expr,
            );
        }
        let Some(any) = tests.into_iter().reduce(Expr::or) else { fail!("LIKE ANY needs a pattern") };
        Ok(boolean(any))
    }

    fn round(&mut self, name: &str, expr: &ast::Expr, kind: &CeilFloorKind, scope: Scope) -> Result<Typed> {
        match kind {
            CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => self.apply(name, [expr], scope),
            CeilFloorKind::DateTimeField(field) => self.apply(&format!("{name}_{}", unit(field)), [expr], scope),
            CeilFloorKind::Scale(scale) => self.apply(name, [expr, &ast::Expr::value(scale.clone())], scope),
        }
    }

    fn interval(&mut self, interval: &ast::Interval, scope: Scope) -> Result<Typed> {
        let ast::Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } =
            interval;
        refuse([(leading_precision.is_some() || fractional_seconds_precision.is_some(), "a precision in INTERVAL")])?;
        refuse([(leading_field.is_none(), "INTERVAL without a unit")])?;
        let unit = leading_field.iter().chain(last_field).map(unit).join(" to ");
        Ok(functions::interval(self.value(value, scope)?, &unit, self.context())?)
    }

    fn access(&mut self, root: &ast::Expr, mut chain: &[AccessExpr], scope: Scope) -> Result<Typed> {
        let mut value = if let ast::Expr::Identifier(first) = root {
            // In `t.a[0]`, the dotted start may name a table.
            let mut parts = vec![first];
            while let [AccessExpr::Dot(ast::Expr::Identifier(part)), rest @ ..] = chain {
                parts.push(part);
                chain = rest;
            }
            self.name(&parts, scope)?
        } else {
            self.value(root, scope)?
        };
        for step in chain {
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => functions::field(value, &name.value).at(name)?,
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    functions::index(value, self.value(index, scope)?, self.context())?
                }
                other => fail!("`{other}` is neither a field nor an index"),
            };
        }
        Ok(value)
    }
}

fn literal(value: &Value) -> Result<Typed> {
    Ok(match value {
        Value::Null => functions::literal_null(),
        Value::Boolean(value) => functions::literal_bool(*value),
        Value::Number(..) => functions::literal_number(&value.to_string())?,
        Value::SingleQuotedString(text) => functions::literal_text(text),
        other => fail!("this kind of literal is not supported: {other}"),
    })
}

/// Unlike a cast, `DATE '…'` is an error if it is not one.
fn typed_literal(typed: &ast::TypedString, cx: &functions::Context) -> Result<Typed> {
    let sql_type = lakemill_syntax::sql_type(&typed.data_type)?;
    let value = functions::cast(literal(&typed.value.value)?, &sql_type, cx)?;
    if functions::constant(&value)?.is_some_and(|constant| constant.is_null()) {
        fail!("{} is not a valid {sql_type}", typed.value);
    }
    Ok(value)
}

fn escape_character(value: &Value) -> Result<char> {
    match value.clone().into_string().and_then(|text| text.chars().exactly_one().ok()) {
        Some(character) => Ok(character),
        None => fail!("ESCAPE needs one character"),
    }
}

fn unit(field: &DateTimeField) -> String {
    let name = field.to_string().to_lowercase();
    name.trim_matches('\'').trim_end_matches('s').to_owned()
}
