//! Operators.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::Like;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use datafusion::sql::sqlparser::ast::{BinaryOperator, UnaryOperator};
use lakemill_types::SqlType;

use crate::arithmetic::{Arithmetic, arithmetic, bitwise, negate, number};
use crate::call::Call;
use crate::{Context, Result, Typed, cast, comparable, condition, fail, literal_text, scalar};

fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, SqlType::Boolean)
}

pub(crate) fn compare(operator: Operator, left: Typed, right: Typed, cx: &Context) -> Result<Typed> {
    let mut pair = comparable(vec![left, right], cx)?;
    let (right, left) = (pair.remove(1), pair.remove(0));
    if left.sql_type == SqlType::Void {
        return Ok(boolean(lit(ScalarValue::Boolean((operator == Operator::IsNotDistinctFrom).then_some(true)))));
    }
    Ok(boolean(binary_expr(left.expr, operator, right.expr)))
}

pub fn binary(operator: &BinaryOperator, left: Typed, right: Typed, cx: &Context) -> Result<Typed> {
    use BinaryOperator as B;
    match operator {
        B::Plus => arithmetic(Arithmetic::Add, left, right, cx),
        B::Minus => arithmetic(Arithmetic::Subtract, left, right, cx),
        B::Multiply => arithmetic(Arithmetic::Multiply, left, right, cx),
        B::Divide => arithmetic(Arithmetic::Divide, left, right, cx),
        B::Modulo => arithmetic(Arithmetic::Remainder, left, right, cx),
        B::MyIntegerDivide => arithmetic(Arithmetic::Quotient, left, right, cx),
        B::BitwiseAnd => bitwise(Operator::BitwiseAnd, left, right, cx),
        B::BitwiseOr => bitwise(Operator::BitwiseOr, left, right, cx),
        B::BitwiseXor => bitwise(Operator::BitwiseXor, left, right, cx),
        B::StringConcat => scalar("concat", vec![left, right], cx),
        B::Eq => compare(Operator::Eq, left, right, cx),
        B::NotEq => compare(Operator::NotEq, left, right, cx),
        B::Lt => compare(Operator::Lt, left, right, cx),
        B::LtEq => compare(Operator::LtEq, left, right, cx),
        B::Gt => compare(Operator::Gt, left, right, cx),
        B::GtEq => compare(Operator::GtEq, left, right, cx),
        B::Spaceship => compare(Operator::IsNotDistinctFrom, left, right, cx),
        B::And => Ok(boolean(condition(left, cx)?.and(condition(right, cx)?))),
        B::Or => Ok(boolean(condition(left, cx)?.or(condition(right, cx)?))),
        other => fail!("the operator {other} is not supported"),
    }
}

pub fn unary(operator: &UnaryOperator, value: Typed, cx: &Context) -> Result<Typed> {
    match operator {
        UnaryOperator::Plus => number(value, "+", cx),
        UnaryOperator::Minus => negate(value, cx),
        UnaryOperator::Not | UnaryOperator::BangNot => Ok(boolean(Expr::Not(Box::new(condition(value, cx)?)))),
        UnaryOperator::BitwiseNot if value.sql_type.is_integer() => {
            let ones = cast((-1).into(), &value.sql_type, cx)?;
            bitwise(Operator::BitwiseXor, value, ones, cx)
        }
        other => fail!("the operator {other} does not take a value of type {}", value.sql_type),
    }
}

fn negated_if(negated: bool, test: Expr) -> Typed {
    boolean(if negated { Expr::Not(Box::new(test)) } else { test })
}

pub fn between(value: Typed, low: Typed, high: Typed, negated: bool, cx: &Context) -> Result<Typed> {
    let mut all = comparable(vec![value, low, high], cx)?;
    let (high, low, value) = (all.remove(2), all.remove(1), all.remove(0));
    let above = compare(Operator::GtEq, value.clone(), low, cx)?.expr;
    Ok(negated_if(negated, above.and(compare(Operator::LtEq, value, high, cx)?.expr)))
}

pub fn in_list(value: Typed, mut list: Vec<Typed>, negated: bool, cx: &Context) -> Result<Typed> {
    list.insert(0, value);
    let mut list = comparable(list, cx)?;
    let value = list.remove(0);
    if value.sql_type == SqlType::Void {
        return cast(value, &SqlType::Boolean, cx);
    }
    // DataFusion merges two lists on one column as sets, which is wrong if one holds a NULL.
    let (nulls, list): (Vec<_>, Vec<_>) =
        list.into_iter().map(|item| item.expr).partition(|item| item.as_literal().is_some_and(ScalarValue::is_null));
    Ok(match nulls.is_empty() {
        true => boolean(value.expr.in_list(list, negated)),
        false => negated_if(negated, value.expr.in_list(list, false).or(lit(ScalarValue::Boolean(None)))),
    })
}

pub fn like(text: Typed, pattern: Typed, escape: Option<char>, ignore_case: bool, cx: &Context) -> Result<Typed> {
    let mut call = Call::new("like", vec![text, pattern], cx).all(&SqlType::String)?;
    if let Some(escape) = escape.filter(|escape| *escape != '\\') {
        let (written, mut pattern) = (call.constant_text(1)?, String::new());
        let mut characters = written.chars();
        while let Some(c) = characters.next() {
            match c {
                _ if c == escape => pattern.extend(['\\', characters.next().unwrap_or(escape)]),
                '\\' => pattern.push_str("\\\\"),
                _ => pattern.push(c),
            }
        }
        call.args[1] = literal_text(&pattern);
    }
    let (pattern, text) = (call.args.remove(1).expr, call.args.remove(0).expr);
    Ok(boolean(Expr::Like(Like::new(false, Box::new(text), Box::new(pattern), None, ignore_case))))
}
