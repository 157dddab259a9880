//! Hive's `hash`, which is made of Java's `hashCode`s.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::datatypes::*;
use lakemill_types::SqlType;

use crate::catalogue::Function;
use crate::lists::span;

pub(crate) const FUNCTIONS: &[Function] = &[("hash", "value, ...", |call| {
    Ok(call.kernel(SqlType::Int, |args| {
        let of_row =
            |row| combine(args.arrays.iter().enumerate().map(|(index, array)| hash(array, args.place(index, row))));
        Ok(Arc::new(Int32Array::from_iter_values((0..args.rows).map(of_row))))
    }))
})];

fn combine(hashes: impl Iterator<Item = i32>) -> i32 {
    hashes.fold(0, |all, next| all.wrapping_mul(31).wrapping_add(next))
}

fn of_long(value: i64) -> i32 {
    (value ^ (value >> 32)) as i32
}

/// `BigDecimal.hashCode`, of the number without its trailing zeros.
fn of_decimal(mut digits: i128, mut scale: i8) -> i32 {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    let words = (0..4).rev().map(|word| (digits.unsigned_abs() >> (32 * word)) as i32);
    combine([combine(words).wrapping_mul(digits.signum() as i32), scale.into()].into_iter())
}

fn hash(array: &ArrayRef, row: usize) -> i32 {
    let signed = |bytes: &[u8], start: &[i32]| {
        combine(start.iter().copied().chain(bytes.iter().map(|byte| byte.cast_signed().into())))
    };
    match array.data_type() {
        _ if array.is_null(row) => 0,
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int8 => array.as_primitive::<Int8Type>().value(row).into(),
        DataType::Int16 => array.as_primitive::<Int16Type>().value(row).into(),
        DataType::Int32 => array.as_primitive::<Int32Type>().value(row),
        DataType::Date32 => array.as_primitive::<Date32Type>().value(row),
        DataType::Int64 => of_long(array.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => array.as_primitive::<Float32Type>().value(row).to_bits().cast_signed(),
        DataType::Float64 => of_long(array.as_primitive::<Float64Type>().value(row).to_bits().cast_signed()),
        DataType::Decimal128(_, scale) => of_decimal(array.as_primitive::<Decimal128Type>().value(row), *scale),
        DataType::Timestamp(..) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>().value(row);
            of_long(micros.div_euclid(1_000_000) << 30 | (micros.rem_euclid(1_000_000) * 1000))
        }
        DataType::Interval(_) => array.as_primitive::<IntervalYearMonthType>().value(row),
        DataType::Duration(_) => of_long(array.as_primitive::<DurationMicrosecondType>().value(row)),
        DataType::Utf8View => signed(array.as_string_view().value(row).as_bytes(), &[]),
        DataType::BinaryView => signed(array.as_binary_view().value(row), &[1]),
        DataType::Struct(_) => combine(array.as_struct().columns().iter().map(|member| hash(member, row))),
        DataType::List(_) => {
            combine(span(array.as_list(), row).map(|item| hash(array.as_list::<i32>().values(), item)))
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            (0..entries.len())
                .map(|at| hash(entries.column(0), at) ^ hash(entries.column(1), at))
                .fold(0, i32::wrapping_add)
        }
        _ => 0,
    }
}
