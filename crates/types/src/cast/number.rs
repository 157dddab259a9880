//! Casts among numbers, booleans and timestamps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Int64Array, PrimitiveArray};
use arrow::array::{ArrowPrimitiveType, new_null_array};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::*;

use super::{Result, timestamps};
use crate::calendar::MICROS_PER_SECOND;
use crate::parse::within_precision;
use crate::{MAX_PRECISION, SqlType, parse, print};

/// The scale at which a count of seconds is a count of microseconds.
const MICROS_SCALE: u8 = 6;

pub(super) fn cast(array: &ArrayRef, from: &SqlType, to: &SqlType) -> Result<ArrayRef> {
    use SqlType::*;
    Ok(match (from, to) {
        (Date, _) => new_null_array(&to.arrow(), array.len()),
        (Float, Decimal(..) | Timestamp) => from_floating::<Float32Type>(array, to, print::float),
        (Double, Decimal(..) | Timestamp) => from_floating::<Float64Type>(array, to, print::double),
        (Float | Double, TinyInt | SmallInt | Int | BigInt) => {
            // Java saturates to a long or an int, and wraps from there.
            let doubles = arrow_cast(array, &DataType::Float64)?;
            let doubles = doubles.as_primitive::<Float64Type>();
            wrap(&if *to == BigInt { doubles.unary(|x| x as i64) } else { doubles.unary(|x| (x as i32).into()) }, to)
        }
        (Decimal(_, scale), _) => from_decimal(array.as_primitive(), *scale, to),
        (Timestamp, _) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            if to.is_integer() {
                wrap(&micros.unary(|micros| micros.div_euclid(MICROS_PER_SECOND)), to)
            } else {
                from_decimal(&micros.unary(i128::from), MICROS_SCALE, to)
            }
        }
        (_, Boolean | Float | Double) | (TinyInt, SmallInt | Int) | (SmallInt, Int) => arrow_cast(array, &to.arrow())?,
        _ => {
            let integers = arrow_cast(array, &DataType::Int64)?;
            let integers = integers.as_primitive::<Int64Type>();
            match to {
                Timestamp => timestamps(integers.unary_opt(|millis| millis.checked_mul(1000))),
                Decimal(..) => from_decimal(&integers.unary(i128::from), 0, to),
                _ => wrap(integers, to),
            }
        }
    })
}

/// Keeps the low bits, as Java does.
fn wrap(integers: &Int64Array, to: &SqlType) -> ArrayRef {
    match to {
        SqlType::TinyInt => Arc::new(integers.unary::<_, Int8Type>(|value| value as i8)),
        SqlType::SmallInt => Arc::new(integers.unary::<_, Int16Type>(|value| value as i16)),
        SqlType::Int => Arc::new(integers.unary::<_, Int32Type>(|value| value as i32)),
        _ => Arc::new(integers.clone()),
    }
}

/// A decimal's digits at another scale, rounded half up, if they fit in `precision`.
pub fn rescale(value: i128, from_scale: u8, precision: u8, scale: u8) -> Option<i128> {
    let factor = power_of_ten(from_scale.abs_diff(scale))?;
    let scaled = if scale >= from_scale {
        match (i64::try_from(value), i64::try_from(factor)) {
            (Ok(value), Ok(factor)) => i128::from(value) * i128::from(factor),
            _ => value.checked_mul(factor)?,
        }
    } else {
        divide(value.checked_add(value.signum() * (factor / 2))?, factor)
    };
    within_precision(scaled, precision)
}

fn power_of_ten(exponent: u8) -> Option<i128> {
    MAX_DECIMAL128_FOR_EACH_PRECISION.get(usize::from(exponent)).map(|nines| nines + 1)
}

/// Dividing 128 bits is several times slower, and most decimals are small.
fn divide(value: i128, divisor: i128) -> i128 {
    match (i64::try_from(value), i64::try_from(divisor)) {
        (Ok(value), Ok(divisor)) => (value / divisor).into(),
        _ => value / divisor,
    }
}

fn from_decimal(decimals: &Decimal128Array, scale: u8, to: &SqlType) -> ArrayRef {
    fn truncated<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(decimals: &Decimal128Array, scale: u8) -> ArrayRef {
        Arc::new(decimals.unary_opt::<_, T>(|value| divide(value, power_of_ten(scale)?).try_into().ok()))
    }
    match *to {
        SqlType::Boolean => Arc::new(BooleanArray::from_unary(decimals, |value| value != 0)),
        SqlType::TinyInt => truncated::<Int8Type>(decimals, scale),
        SqlType::SmallInt => truncated::<Int16Type>(decimals, scale),
        SqlType::Int => truncated::<Int32Type>(decimals, scale),
        SqlType::BigInt => truncated::<Int64Type>(decimals, scale),
        SqlType::Float => Arc::new(decimals.unary::<_, Float32Type>(|value| nearest_double(value, scale) as f32)),
        SqlType::Double => Arc::new(decimals.unary::<_, Float64Type>(|value| nearest_double(value, scale))),
        SqlType::Decimal(precision, to_scale) => {
            let fits = |value: &i128| within_precision(*value, precision).is_some();
            let digits = if to_scale == scale && decimals.values().iter().all(fits) {
                decimals.clone()
            } else {
                decimals.unary_opt(|value| rescale(value, scale, precision, to_scale))
            };
            Arc::new(digits.with_data_type(to.arrow()))
        }
        _ => seconds_as_timestamps(decimals, scale),
    }
}

fn seconds_as_timestamps(seconds: &Decimal128Array, scale: u8) -> ArrayRef {
    timestamps(seconds.unary_opt(|value| rescale(value, scale, MAX_PRECISION, MICROS_SCALE)?.try_into().ok()))
}

fn nearest_double(value: i128, scale: u8) -> f64 {
    // One division rounds correctly while both of its sides are exact.
    if value.unsigned_abs() < 1 << f64::MANTISSA_DIGITS
        && let Some(divisor) = exact_power_of_ten(scale)
    {
        return value as i64 as f64 / divisor;
    }
    let mut text = [0; 64];
    let digits = lexical_core::write(value, &mut text).len();
    text[digits..digits + 4].copy_from_slice(&[b'e', b'-', b'0' + scale / 10, b'0' + scale % 10]);
    lexical_core::parse(&text[..digits + 4]).unwrap_or(f64::NAN)
}

fn exact_power_of_ten(exponent: u8) -> Option<f64> {
    i64::try_from(power_of_ten(exponent)?).ok().map(|power| power as f64)
}

/// Hive rounds the digits that the number prints as: 1.005 gives 1.01, though it is held as 1.00499….
fn from_floating<T: ArrowPrimitiveType<Native: Into<f64>>>(
    array: &ArrayRef,
    to: &SqlType,
    print: fn(T::Native, &mut String),
) -> ArrayRef {
    let (precision, scale) = if let SqlType::Decimal(p, s) = *to { (p, s) } else { (MAX_PRECISION, MICROS_SCALE) };
    let factor = exact_power_of_ten(scale).filter(|_| T::DATA_TYPE == DataType::Float64).unwrap_or(f64::NAN);
    let mut text = String::new();
    let mut convert = |value: T::Native| {
        let scaled = value.into() * factor;
        let nearest = (scaled + 0.5_f64.copysign(scaled)) as i64;
        // Far from a tie, the error of the product cannot change the result.
        if scaled.abs() < 1e13 && (scaled - nearest as f64).abs() < 0.49 {
            return within_precision(nearest.into(), precision);
        }
        text.clear();
        print(value, &mut text);
        parse::decimal(&text, precision, scale)
    };
    let digits: PrimitiveArray<Decimal128Type> =
        array.as_primitive::<T>().iter().map(|value| convert(value?)).collect();
    match to {
        SqlType::Timestamp => seconds_as_timestamps(&digits, scale),
        _ => Arc::new(digits.with_data_type(to.arrow())),
    }
}
