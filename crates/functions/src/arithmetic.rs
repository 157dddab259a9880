//! Arithmetic: integers wrap, and dividing by zero gives NULL.

use datafusion::logical_expr::{Expr, Operator, binary_expr};
use lakemill_types::SqlType;

use crate::call::Call;
use crate::recipe::{Maker, Making};
use crate::rows::rows;
use crate::{Context, Result, Typed, cast, decimal, fail, interval};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// `div`.
    Quotient,
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Quotient => "div",
        }
    }
}

/// A value where a number is wanted.
pub(crate) fn number(value: Typed, place: &str, cx: &Context) -> Result<Typed> {
    match &value.sql_type {
        own if own.is_numeric() => Ok(value),
        own if own.is_text() || *own == SqlType::Void => cast(value, &SqlType::Double, cx),
        other => fail!("{place} needs a number, not {other}"),
    }
}

pub(crate) fn arithmetic(operation: Arithmetic, left: Typed, right: Typed, cx: &Context) -> Result<Typed> {
    let _making = Making::begin(Maker::Arithmetic(operation), [&left, &right], Some(cx));
    if interval::is_temporal(&left.sql_type) || interval::is_temporal(&right.sql_type) {
        return interval::arithmetic(operation, left, right, cx);
    }
    let symbol = operation.symbol();
    let like = |value: Typed, other: &SqlType| match value.sql_type == SqlType::Void && other.is_numeric() {
        true => cast(value, other, cx),
        false => number(value, symbol, cx),
    };
    let left = like(left, &right.sql_type)?;
    let right = like(right, &left.sql_type)?;
    let exact = decimal::digits_of(&left.sql_type).and(decimal::digits_of(&right.sql_type)).is_some();
    if exact && !(left.sql_type.is_integer() && right.sql_type.is_integer()) {
        return decimal::arithmetic(operation, left, right, cx);
    }
    let (call, common) = Call::new(symbol, vec![left, right], cx).unified()?;
    let operator = match operation {
        Arithmetic::Add => Operator::Plus,
        Arithmetic::Subtract => Operator::Minus,
        Arithmetic::Multiply => Operator::Multiply,
        Arithmetic::Divide => return rows!(call, |a: Double, b: Double| -> Double { (b != 0.0).then(|| a / b) }),
        Arithmetic::Quotient if exact => {
            return rows!(call, |a: Long, b: Long| -> Long { (b != 0).then(|| a.wrapping_div(b)) });
        }
        Arithmetic::Quotient => {
            return rows!(call, |a: Double, b: Double| -> Long { (b != 0.0).then(|| (a / b) as i64) });
        }
        Arithmetic::Remainder if exact => {
            return cast(rows!(call, |a: Long, b: Long| -> Long { (b != 0).then(|| a.wrapping_rem(b)) })?, &common, cx);
        }
        Arithmetic::Remainder => {
            return cast(rows!(call, |a: Double, b: Double| -> Double { (b != 0.0).then(|| a % b) })?, &common, cx);
        }
    };
    native(operator, call, common)
}

fn native(operator: Operator, mut call: Call, result: SqlType) -> Result<Typed> {
    let (right, left) = (call.args.remove(1).expr, call.args.remove(0).expr);
    Ok(Typed::new(binary_expr(left, operator, right), result))
}

pub(crate) fn bitwise(operator: Operator, left: Typed, right: Typed, cx: &Context) -> Result<Typed> {
    let symbol = operator.to_string();
    match Call::new(&symbol, vec![left, right], cx).unified()? {
        (call, common) if common.is_integer() => native(operator, call, common),
        (_, other) => fail!("operators on bits need integers, not {other}"),
    }
}

pub(crate) fn negate(value: Typed, cx: &Context) -> Result<Typed> {
    if matches!(value.sql_type, SqlType::YearMonthInterval | SqlType::DayTimeInterval) {
        return interval::arithmetic(Arithmetic::Multiply, value, (-1).into(), cx);
    }
    let Typed { expr, sql_type } = number(value, "-", cx)?;
    if sql_type.is_integer() {
        // DataFusion's own negation fails on the smallest integer.
        return Ok(Typed::new(cast(0.into(), &sql_type, cx)?.expr - expr, sql_type));
    }
    Ok(Typed::new(Expr::Negative(Box::new(expr)), sql_type))
}
