//! Hive's `CAST`, on whole arrays. A value that does not convert becomes NULL.

mod foreign;
mod nested;
mod number;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use arrow::error::ArrowError;

pub use self::number::rescale;
use crate::calendar::{MICROS_PER_DAY, split_day};
use crate::{SqlType, Zone};

type Result<T> = std::result::Result<T, ArrowError>;

pub fn can_cast(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    let counts = |of: &SqlType| of.is_numeric() || matches!(of, Boolean | Timestamp);
    match (from, to) {
        (Void, _) => true,
        (Array(from), Array(to)) => can_cast(from, to),
        (Map(from_key, from), Map(to_key, to)) => can_cast(from_key, to_key) && can_cast(from, to),
        (Struct(from), Struct(to)) => from.len() == to.len() && from.iter().zip(to).all(|(a, b)| can_cast(&a.1, &b.1)),
        (_, Void | Array(_) | Map(..) | Struct(_)) => false,
        (Timestamp, Date) => true,
        _ => from == to || from.is_text() || to.is_text() || (counts(from) || *from == Date) && counts(to),
    }
}

/// The result has exactly the type `to.arrow()`. The input may have any Arrow type that
/// [`SqlType::from_arrow`] knows; a timestamp with no time zone is a wall-clock time in `zone`.
pub fn cast(array: &ArrayRef, to: &SqlType, zone: Zone) -> Result<ArrayRef> {
    if !limits_length(to) && *array.data_type() == to.arrow() {
        return Ok(array.clone());
    }
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return take(&cast(dictionary.values(), to, zone)?, dictionary.keys(), None);
    }
    let from = sql_type_of(array)?;
    if !can_cast(&from, to) {
        return Err(ArrowError::CastError(format!("cannot cast {from} to {to}")));
    }
    if to.is_nested() && from != SqlType::Void {
        return nested::cast(array, to, zone);
    }
    let array = foreign::adopt(array, &from, zone)?;
    Ok(match (&from, to) {
        _ if from == *to => array,
        (SqlType::Void, _) => new_null_array(&to.arrow(), array.len()),
        (_, SqlType::String | SqlType::Varchar(_) | SqlType::Char(_)) => {
            Arc::new(text::fit(text::print(&array, &from, zone), to))
        }
        (SqlType::String, _) => text::parse(array.as_string_view(), to, zone),
        (SqlType::Timestamp, SqlType::Date) => {
            let instants = array.as_primitive::<TimestampMicrosecondType>();
            Arc::new(instants.unary::<_, Date32Type>(|instant| split_day(zone.to_wall(instant)).0))
        }
        (SqlType::Date, SqlType::Timestamp) => {
            timestamps(array.as_primitive::<Date32Type>().unary_opt(|days| {
                i64::from(days).checked_mul(MICROS_PER_DAY).map(|midnight| zone.to_instant(midnight))
            }))
        }
        _ => number::cast(&array, &from, to)?,
    })
}

pub(crate) fn sql_type_of(array: &dyn Array) -> Result<SqlType> {
    SqlType::from_arrow(array.data_type())
        .ok_or_else(|| ArrowError::CastError(format!("no SQL type holds values of type {}", array.data_type())))
}

fn timestamps(instants: TimestampMicrosecondArray) -> ArrayRef {
    Arc::new(instants.with_data_type(SqlType::Timestamp.arrow()))
}

fn limits_length(sql_type: &SqlType) -> bool {
    match sql_type {
        SqlType::Varchar(_) | SqlType::Char(_) => true,
        SqlType::Array(element) => limits_length(element),
        SqlType::Map(key, value) => limits_length(key) || limits_length(value),
        SqlType::Struct(fields) => fields.iter().any(|(_, member)| limits_length(member)),
        _ => false,
    }
}
