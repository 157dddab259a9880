//! Casts to and from strings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringViewArray, StringViewBuilder};
use arrow::array::{ArrowPrimitiveType, new_null_array};
use arrow::datatypes::*;

use crate::render::Printer;
use crate::views::Nulls;
use crate::{SqlType, Zone, parse, print};

/// Every other string is true.
const FALSE_WORDS: [&str; 5] = ["false", "no", "off", "0", ""];

pub(super) fn parse(texts: &StringViewArray, to: &SqlType, zone: Zone) -> ArrayRef {
    match *to {
        SqlType::Boolean => Arc::new(BooleanArray::from_unary(texts, |text| {
            !FALSE_WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
        })),
        SqlType::TinyInt => each::<Int8Type>(texts, to, integer),
        SqlType::SmallInt => each::<Int16Type>(texts, to, integer),
        SqlType::Int => each::<Int32Type>(texts, to, integer),
        SqlType::BigInt => each::<Int64Type>(texts, to, parse::integer),
        SqlType::Float => each::<Float32Type>(texts, to, parse::float),
        SqlType::Double => each::<Float64Type>(texts, to, parse::double),
        SqlType::Decimal(p, s) => each::<Decimal128Type>(texts, to, |text| parse::decimal(text, p, s)),
        SqlType::Binary => Arc::new(texts.clone().to_binary_view()),
        SqlType::Date => each::<Date32Type>(texts, to, parse::date),
        SqlType::Timestamp => {
            each::<TimestampMicrosecondType>(texts, to, |text| parse::timestamp(text).map(|wall| zone.to_instant(wall)))
        }
        SqlType::YearMonthInterval => each::<IntervalYearMonthType>(texts, to, parse::year_month_interval),
        SqlType::DayTimeInterval => each::<DurationMicrosecondType>(texts, to, parse::day_time_interval),
        _ => new_null_array(&to.arrow(), texts.len()),
    }
}

fn integer<N: TryFrom<i64>>(text: &str) -> Option<N> {
    parse::integer(text)?.try_into().ok()
}

fn each<T: ArrowPrimitiveType>(
    texts: &StringViewArray,
    to: &SqlType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> ArrayRef {
    let (mut values, mut nulls) = (vec![T::Native::default(); texts.len()], Nulls::default());
    for (row, value) in values.iter_mut().enumerate() {
        match texts.is_valid(row).then(|| parse(texts.value(row))).flatten() {
            Some(parsed) => *value = parsed,
            None => nulls.note(row),
        }
    }
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish(texts.len())).with_data_type(to.arrow()))
}

pub(super) fn print(array: &ArrayRef, from: &SqlType, zone: Zone) -> StringViewArray {
    match from {
        SqlType::String => array.as_string_view().clone(),
        SqlType::Boolean => {
            array.as_boolean().iter().map(|value| value.map(|value| if value { "TRUE" } else { "FALSE" })).collect()
        }
        SqlType::Decimal(_, scale) => {
            let decimals = array.as_primitive::<Decimal128Type>();
            build(array, |row, out| print::decimal_trimmed(decimals.value(row), *scale, out))
        }
        _ => {
            let printer = Printer::of(array, from, zone);
            build(array, |row, out| printer.text(row, out))
        }
    }
}

fn build(array: &ArrayRef, print: impl Fn(usize, &mut String)) -> StringViewArray {
    let mut builder = StringViewBuilder::with_capacity(array.len());
    let mut text = String::new();
    for row in 0..array.len() {
        if array.is_null(row) {
            builder.append_null();
        } else {
            text.clear();
            print(row, &mut text);
            builder.append_value(&text);
        }
    }
    builder.finish()
}

/// Cuts strings to the length of a VARCHAR or CHAR.
pub(super) fn fit(texts: StringViewArray, to: &SqlType) -> StringViewArray {
    if *to == SqlType::String || texts.iter().flatten().all(|text| parse::string(text, to).len() == text.len()) {
        return texts;
    }
    texts.iter().map(|text| text.map(|text| parse::string(text, to))).collect()
}
