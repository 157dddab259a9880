//! Functions of numbers.

use std::f64::consts;
use std::sync::Arc;

use arrow::array::Float64Array;
use datafusion::sql::sqlparser::ast::BinaryOperator;
use lakemill_types::{MAX_PRECISION, SqlType, parse, print};
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::arithmetic::{negate, number};
use crate::call::Call;
use crate::catalogue::Function;
use crate::kernel::{Args, Kernel};
use crate::rows::{each_row, rows};
use crate::{Result, Typed, binary, cast};

pub(crate) const FUNCTIONS: &[Function] = &[
    ("abs", "x", abs),
    ("positive", "x", |call| numeric(call).map(Call::first)),
    ("negative", "x", |mut call| negate(call.args.remove(0), call.cx)),
    ("sign signum", "x", |call| real(call, |x| if x == 0.0 { x } else { x.signum() })),
    ("round", "x[, digits]", |call| round(call, Rounding::HalfUp)),
    ("bround", "x[, digits]", |call| round(call, Rounding::HalfEven)),
    ("floor", "x[, digits]", |call| round(call, Rounding::Floor)),
    ("ceil ceiling", "x[, digits]", |call| round(call, Rounding::Ceiling)),
    ("rint", "x", |call| real(call, f64::round_ties_even)),
    ("mod", "a, b", |call| binary(&BinaryOperator::Modulo, call.args[0].clone(), call.args[1].clone(), call.cx)),
    ("pmod", "a, b", pmod),
    ("pow power", "x, exponent", |call| rows!(call, |x: Double, y: Double| -> Double { Some(x.powf(y)) })),
    ("sqrt", "x", |call| rows!(call, |x: Double| -> Double { (x >= 0.0 || x.is_nan()).then(|| x.sqrt()) })),
    ("cbrt", "x", |call| real(call, f64::cbrt)),
    ("exp", "x", |call| real(call, f64::exp)),
    ("expm1", "x", |call| real(call, f64::exp_m1)),
    ("ln", "x", |call| logarithm(call, f64::ln)),
    ("log2", "x", |call| logarithm(call, f64::log2)),
    ("log10", "x", |call| logarithm(call, f64::log10)),
    ("log1p", "x", |call| rows!(call, |x: Double| -> Double { (x > -1.0).then(|| x.ln_1p()) })),
    ("log", "x_or_base[, x]", |call| match call.args.len() {
        1 => logarithm(call, f64::ln),
        _ => rows!(call, |base: Double, x: Double| -> Double {
            (base > 0.0 && base != 1.0 && x > 0.0).then(|| x.ln() / base.ln())
        }),
    }),
    ("sin", "x", |call| real(call, f64::sin)),
    ("cos", "x", |call| real(call, f64::cos)),
    ("tan", "x", |call| real(call, f64::tan)),
    ("asin", "x", |call| real(call, f64::asin)),
    ("acos", "x", |call| real(call, f64::acos)),
    ("atan", "x", |call| real(call, f64::atan)),
    ("sinh", "x", |call| real(call, f64::sinh)),
    ("cosh", "x", |call| real(call, f64::cosh)),
    ("tanh", "x", |call| real(call, f64::tanh)),
    ("atan2", "y, x", |call| rows!(call, |y: Double, x: Double| -> Double { Some(y.atan2(x)) })),
    ("hypot", "x, y", |call| rows!(call, |x: Double, y: Double| -> Double { Some(x.hypot(y)) })),
    ("degrees", "x", |call| real(call, f64::to_degrees)),
    ("radians", "x", |call| real(call, f64::to_radians)),
    ("pi", "", |_| Ok(consts::PI.into())),
    ("e", "", |_| Ok(consts::E.into())),
    ("isnan", "x", |call| {
        Ok(Typed::new(rows!(call, |x: Double| -> Bool { Some(x.is_nan()) })?.expr.is_true(), SqlType::Boolean))
    }),
    ("factorial", "n", |call| {
        rows!(call, |n: Int| -> Long { (0..=20).contains(&n).then(|| (1..=i64::from(n)).product()) })
    }),
    ("width_bucket", "x, low, high, count", |call| {
        rows!(call, |x: Double, low: Double, high: Double, count: Long| -> Long {
            let share = (x - low) / (high - low);
            (count > 0 && share.is_finite())
                .then(|| ((share * count as f64).floor() as i64).clamp(-1, count).saturating_add(1))
        })
    }),
    ("shiftleft", "n, bits", |call| shift(call, i32::wrapping_shl, i64::wrapping_shl)),
    ("shiftright", "n, bits", |call| shift(call, i32::wrapping_shr, i64::wrapping_shr)),
    ("shiftrightunsigned", "n, bits", |call| {
        shift(
            call,
            |n, by| n.cast_unsigned().wrapping_shr(by).cast_signed(),
            |n, by| n.cast_unsigned().wrapping_shr(by).cast_signed(),
        )
    }),
    ("bit_count", "n", |call| rows!(call, |n: Long| -> Int { Some(n.count_ones().cast_signed()) })),
    ("rand random", "[seed]", rand),
];

fn real(call: Call, function: fn(f64) -> f64) -> Result<Typed> {
    rows!(call, |x: Double| -> Double { Some(function(x)) })
}

fn logarithm(call: Call, function: fn(f64) -> f64) -> Result<Typed> {
    rows!(call, |x: Double| -> Double { (x > 0.0).then(|| function(x)) })
}

fn numeric(mut call: Call) -> Result<Call> {
    call.args[0] = number(call.args[0].clone(), &format!("{}()", call.name), call.cx)?;
    Ok(call)
}

fn abs(call: Call) -> Result<Typed> {
    let call = numeric(call)?;
    let (own, cx) = (call.type_of(0).clone(), call.cx);
    match own {
        SqlType::Decimal(..) => Ok(call.kernel(own, each_row!(|x: Digits| -> Digits { Some(x.abs()) }))),
        SqlType::Float | SqlType::Double => cast(real(call, f64::abs)?, &own, cx),
        _ => cast(rows!(call, |n: Long| -> Long { Some(n.wrapping_abs()) })?, &own, cx),
    }
}

fn pmod(mut call: Call) -> Result<Typed> {
    let (b, a, cx) = (call.args.remove(1), call.args.remove(0), call.cx);
    let remainder = binary(&BinaryOperator::Modulo, a, b.clone(), cx)?;
    let own = remainder.sql_type.clone();
    let widened = if own.is_integer() { cast(remainder, &SqlType::BigInt, cx)? } else { remainder };
    let positive = binary(&BinaryOperator::Modulo, binary(&BinaryOperator::Plus, widened, b.clone(), cx)?, b, cx)?;
    if own.is_integer() { cast(positive, &own, cx) } else { Ok(positive) }
}

fn shift(call: Call, int: fn(i32, u32) -> i32, long: fn(i64, u32) -> i64) -> Result<Typed> {
    match call.type_of(0) {
        SqlType::BigInt => rows!(call, |n: Long, by: Int| -> Long { Some(long(n, by.cast_unsigned())) }),
        _ => rows!(call, |n: Int, by: Int| -> Int { Some(int(n, by.cast_unsigned())) }),
    }
}

fn rand(call: Call) -> Result<Typed> {
    let seed =
        if call.args.is_empty() { rand::random() } else { call.constant::<i64>(0, "an integer")?.cast_unsigned() };
    let numbers = Mutex::new(SmallRng::seed_from_u64(seed));
    let run = move |args: &Args| -> Result<arrow::array::ArrayRef> {
        let mut numbers = numbers.lock();
        Ok(Arc::new(Float64Array::from_iter_values((0..args.rows).map(|_| numbers.random::<f64>()))))
    };
    Ok(Kernel::new("rand", SqlType::Double, run).volatile().call(call.args))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    Down,
}

impl Rounding {
    /// Removes the last `dropped` digits.
    pub(crate) fn drop_digits(self, digits: i128, dropped: u32) -> i128 {
        let unit = 10_i128.checked_pow(dropped).unwrap_or(i128::MAX);
        let (kept, rest) = (digits / unit, digits % unit);
        let past_half = rest.abs().cmp(&(unit - rest.abs()));
        let away = match self {
            Self::HalfUp => past_half.is_ge(),
            Self::HalfEven => past_half.is_gt() || past_half.is_eq() && kept % 2 != 0,
            Self::Floor => rest < 0,
            Self::Ceiling => rest > 0,
            Self::Down => false,
        };
        kept + if away { rest.signum() } else { 0 }
    }

    /// From `scale` to `wanted` digits after the point; a negative `wanted` leaves zeros before it.
    fn decimal(self, digits: i128, scale: u8, wanted: i32) -> Option<i128> {
        let Ok(dropped) = u32::try_from(i32::from(scale) - wanted) else {
            return digits.checked_mul(10_i128.checked_pow(wanted.abs_diff(scale.into()))?);
        };
        match self.drop_digits(digits, dropped) {
            0 => Some(0),
            kept => kept.checked_mul(10_i128.checked_pow(wanted.min(0).unsigned_abs())?),
        }
    }

    /// Java rounds the digits that the number prints as.
    fn double(self, x: f64, wanted: i32) -> f64 {
        let factor = 10_f64.powi(wanted);
        let scaled = x * factor;
        if !scaled.is_finite() || scaled.abs() >= 1e17 {
            return x;
        }
        if matches!(self, Self::HalfUp | Self::HalfEven)
            && (0..=15).contains(&wanted)
            && scaled.abs() < 1e13
            && (scaled - scaled.round()).abs() < 0.49
        {
            return scaled.round() / factor + 0.0;
        }
        let (mut text, scale) = (String::new(), (wanted + 18).clamp(0, MAX_PRECISION.into()) as u8);
        print::double(x, &mut text);
        let digits = parse::decimal(&text, MAX_PRECISION, scale).and_then(|digits| self.decimal(digits, scale, wanted));
        digits.and_then(|digits| format!("{digits}e-{}", wanted.max(0)).parse().ok()).unwrap_or(x)
    }
}

pub(crate) fn round(call: Call, mode: Rounding) -> Result<Typed> {
    let to_integer = call.args.len() == 1 && matches!(mode, Rounding::Floor | Rounding::Ceiling);
    let call = numeric(call)?.or(1, 0).with(1, &SqlType::Int)?;
    let (own, cx) = (call.type_of(0).clone(), call.cx);
    match own {
        SqlType::Decimal(precision, scale) => {
            let wanted =
                call.constant::<i32>(1, "an integer")?.clamp(-i32::from(MAX_PRECISION) - 1, MAX_PRECISION.into());
            let whole = (precision - scale + u8::from(wanted < scale.into())).min(MAX_PRECISION);
            let kept = (wanted.max(0) as u8).min(MAX_PRECISION - whole);
            let (precision, wanted) = ((whole + kept).max(1), wanted.min(kept.into()));
            let run = each_row!(|x: Digits| -> Digits {
                lakemill_types::rescale(mode.decimal(x, scale, wanted)?, kept, precision, kept)
            });
            Ok(call.kernel(SqlType::Decimal(precision, kept), run))
        }
        _ if to_integer && own.is_integer() => cast(call.first(), &SqlType::BigInt, cx),
        _ if to_integer => {
            rows!(call, |x: Double| -> Long { Some(if mode == Rounding::Floor { x.floor() } else { x.ceil() } as i64) })
        }
        SqlType::Float | SqlType::Double => cast(
            rows!(call, |x: Double, wanted: Int| -> Double { Some(mode.double(x, wanted.clamp(-400, 400))) })?,
            &own,
            cx,
        ),
        _ => cast(
            rows!(call, |n: Long, wanted: Int| -> Long {
                mode.decimal(n.into(), 0, wanted.clamp(-40, 0))?.try_into().ok()
            })?,
            &own,
            cx,
        ),
    }
}
