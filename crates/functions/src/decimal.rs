//! DECIMAL arithmetic, by Hive's rules for precision and scale. A result that does not fit is NULL.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array};
use arrow::datatypes::{Decimal128Type, i256};
use datafusion::common::ScalarValue;
use lakemill_types::{MAX_PRECISION, SqlType, rescale};

use crate::arithmetic::Arithmetic;
use crate::kernel::{Args, Kernel};
use crate::rows::each_row;
use crate::{Context, Result, Typed, cast};

/// What a quotient keeps, and what any result keeps when its digits run out.
const LEAST_SCALE: u8 = 6;

/// The precision and scale of an exact number's type.
pub(crate) fn digits_of(number: &SqlType) -> Option<(u8, u8)> {
    match *number {
        SqlType::TinyInt => Some((3, 0)),
        SqlType::SmallInt => Some((5, 0)),
        SqlType::Int => Some((10, 0)),
        SqlType::BigInt => Some((19, 0)),
        SqlType::Decimal(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// An integer literal counts only the digits that it has.
fn operand(value: Typed, cx: &Context) -> Result<(Typed, u8, u8)> {
    let written = value.expr.as_literal().filter(|number| value.sql_type.is_integer() && !number.is_null());
    let written = written.map(ScalarValue::to_string).map(|digits| (digits.trim_start_matches('-').len() as u8, 0));
    let (precision, scale) = written.or(digits_of(&value.sql_type)).unwrap_or((MAX_PRECISION, 0));
    Ok((cast(value, &SqlType::Decimal(precision, scale), cx)?, precision, scale))
}

pub(crate) fn bounded(whole: u8, scale: u8) -> (u8, u8) {
    match whole + scale <= MAX_PRECISION {
        true => ((whole + scale).max(1), scale),
        false => (MAX_PRECISION, MAX_PRECISION.saturating_sub(whole).max(scale.min(LEAST_SCALE))),
    }
}

pub(crate) fn arithmetic(operation: Arithmetic, left: Typed, right: Typed, cx: &Context) -> Result<Typed> {
    let ((left, p1, s1), (right, p2, s2)) = (operand(left, cx)?, operand(right, cx)?);
    let (precision, scale) = match operation {
        Arithmetic::Add | Arithmetic::Subtract => bounded((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Arithmetic::Multiply => bounded(p1 - s1 + p2 - s2 + 1, s1 + s2),
        Arithmetic::Divide => bounded(p1 - s1 + s2, LEAST_SCALE.max(s1 + p2 + 1)),
        Arithmetic::Remainder => bounded((p1 - s1).min(p2 - s2), s1.max(s2)),
        Arithmetic::Quotient => (MAX_PRECISION, 0),
    };
    let result = compute(operation, (left, s1), (right, s2), (precision, scale));
    if operation == Arithmetic::Quotient { cast(result, &SqlType::BigInt, cx) } else { Ok(result) }
}

/// Each operand is a decimal, with its scale.
pub(crate) fn compute(
    operation: Arithmetic,
    (left, s1): (Typed, u8),
    (right, s2): (Typed, u8),
    (precision, scale): (u8, u8),
) -> Typed {
    let row_by_row = each_row!(|a: Digits, b: Digits| -> Digits {
        let narrow = apply::<i128>(operation, (a, s1), (b, s2), scale);
        let digits = narrow.or_else(|| apply::<i256>(operation, (a, s1), (b, s2), scale)?.to_i128())?;
        rescale(digits, scale, precision, scale)
    });
    let factor = |own: u8| 10_i64.checked_pow(scale.checked_sub(own)?.into()).map(i128::from);
    let factors = factor(s1).zip(factor(s2));
    let run = move |args: &Args| {
        let quick = match (operation, factors) {
            (Arithmetic::Add, Some((f1, f2))) => of_narrow(args, |a, b| a * f1 + b * f2),
            (Arithmetic::Subtract, Some((f1, f2))) => of_narrow(args, |a, b| a * f1 - b * f2),
            (Arithmetic::Multiply, _) if s1 + s2 == scale => of_narrow(args, |a, b| a * b),
            _ => None,
        };
        quick.map_or_else(|| row_by_row(args), Ok)
    };
    Kernel::new(operation.symbol(), SqlType::Decimal(precision, scale), run).call([left, right])
}

/// `None` unless all operands have at most 64 bits. Then a result that needs no rounding cannot overflow either.
fn of_narrow(args: &Args, operation: impl Fn(i128, i128) -> i128) -> Option<ArrayRef> {
    let [left, right] = [0, 1].map(|index| args.arrays[index].as_primitive::<Decimal128Type>().values());
    let mut are_narrow = true;
    let mut one = |a: i128, b: i128| {
        let (x, y) = (i128::from(a as i64), i128::from(b as i64));
        are_narrow &= (x == a) & (y == b);
        operation(x, y)
    };
    let values: Vec<_> = match (args.is_constant(0), args.is_constant(1)) {
        (true, false) => right.iter().map(|b| one(left[0], *b)).collect(),
        (false, true) => left.iter().map(|a| one(*a, right[0])).collect(),
        (false, false) => left.iter().zip(right.iter()).map(|(a, b)| one(*a, *b)).collect(),
        (true, true) => return None,
    };
    are_narrow
        .then(|| Arc::new(Decimal128Array::new(values.into(), args.nulls()).with_data_type(args.result.clone())) as _)
}

/// 128 bits are enough for nearly all rows, and several times faster than 256.
trait Wide: Copy + Ord + From<i64> {
    fn of(digits: i128) -> Self;
    fn power_of_ten(exponent: u8) -> Option<Self>;
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn times(self, other: Self) -> Option<Self>;
    fn over(self, other: Self) -> Option<Self>;
}

impl Wide for i128 {
    fn of(digits: i128) -> Self {
        digits
    }

    fn power_of_ten(exponent: u8) -> Option<Self> {
        arrow::datatypes::MAX_DECIMAL128_FOR_EACH_PRECISION.get(usize::from(exponent)).map(|nines| nines + 1)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn times(self, other: Self) -> Option<Self> {
        match (i64::try_from(self), i64::try_from(other)) {
            (Ok(a), Ok(b)) => Some(Self::from(a) * Self::from(b)),
            _ => self.checked_mul(other),
        }
    }

    fn over(self, other: Self) -> Option<Self> {
        self.checked_div(other)
    }
}

impl Wide for i256 {
    fn of(digits: i128) -> Self {
        Self::from_i128(digits)
    }

    fn power_of_ten(exponent: u8) -> Option<Self> {
        Self::from_i128(10).checked_pow(exponent.into())
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn times(self, other: Self) -> Option<Self> {
        self.checked_mul(other)
    }

    fn over(self, other: Self) -> Option<Self> {
        self.checked_div(other)
    }
}

#[inline]
fn apply<N: Wide>(operation: Arithmetic, (a, s1): (i128, u8), (b, s2): (i128, u8), scale: u8) -> Option<N> {
    let shifted = |digits: N, by: u8| if by == 0 { Some(digits) } else { digits.times(N::power_of_ten(by)?) };
    let (a, b, common) = (N::of(a), N::of(b), s1.max(s2));
    let aligned = || shifted(a, common - s1).zip(shifted(b, common - s2));
    let (exact, exact_scale) = match operation {
        Arithmetic::Add => (aligned().and_then(|(a, b)| a.plus(b))?, common),
        Arithmetic::Subtract => (aligned().and_then(|(a, b)| a.minus(b))?, common),
        Arithmetic::Multiply => (a.times(b)?, s1 + s2),
        Arithmetic::Remainder => (aligned().and_then(|(a, b)| a.minus(a.over(b)?.times(b)?))?, common),
        Arithmetic::Quotient => (aligned().and_then(|(a, b)| a.over(b))?, 0),
        Arithmetic::Divide => {
            return divide_half_up(
                shifted(a, (scale + s2).saturating_sub(s1))?,
                shifted(b, s1.saturating_sub(scale + s2))?,
            );
        }
    };
    if exact_scale == scale { Some(exact) } else { divide_half_up(exact, N::power_of_ten(exact_scale - scale)?) }
}

fn divide_half_up<N: Wide>(dividend: N, divisor: N) -> Option<N> {
    let (half, zero) = (divisor.over(N::from(2))?, N::from(0));
    if (dividend < zero) == (divisor < zero) { dividend.plus(half) } else { dividend.minus(half) }?.over(divisor)
}
