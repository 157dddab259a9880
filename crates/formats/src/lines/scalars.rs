//! Collects the values of one type that is not nested, from their text.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveArray, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use arrow::error::ArrowError;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakemill_types::views::Views;
use lakemill_types::{SqlType, parse};

use super::builder::Source;

pub(super) trait Scalars {
    /// Adds a slot, and tells whether the text is a value of the type.
    fn push(&mut self, text: &str) -> bool;

    /// Cuts the slots to `length`, or adds empty ones.
    fn resize(&mut self, length: usize);

    fn finish(self: Box<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError>;
}

pub(super) fn of(sql_type: &SqlType, source: &Source, capacity: usize) -> Box<dyn Scalars> {
    fn integer<N: TryFrom<i64>>(text: &str) -> Option<N> {
        parse::unpadded_integer(text)?.try_into().ok()
    }
    let (zone, of) = (source.zone, (sql_type, capacity));
    match *sql_type {
        SqlType::String | SqlType::Varchar(_) | SqlType::Char(_) => {
            Box::new((Views::within(source.text.clone(), capacity), sql_type.clone()))
        }
        SqlType::Binary => Box::new(Views::<BinaryViewType>::within(source.text.clone(), capacity)),
        SqlType::Boolean => {
            parsed(capacity, parse::boolean, |values, nulls| Arc::new(BooleanArray::new(values.into(), nulls)))
        }
        SqlType::TinyInt => primitive::<Int8Type>(of, integer),
        SqlType::SmallInt => primitive::<Int16Type>(of, integer),
        SqlType::Int => primitive::<Int32Type>(of, integer),
        SqlType::BigInt => primitive::<Int64Type>(of, parse::unpadded_integer),
        SqlType::Float => primitive::<Float32Type>(of, parse::float),
        SqlType::Double => primitive::<Float64Type>(of, parse::double),
        SqlType::Decimal(p, s) => primitive::<Decimal128Type>(of, move |text| parse::decimal(text, p, s)),
        SqlType::Date => primitive::<Date32Type>(of, parse::date),
        SqlType::Timestamp => {
            primitive::<TimestampMicrosecondType>(of, move |text| Some(zone.to_instant(parse::timestamp(text)?)))
        }
        SqlType::YearMonthInterval => primitive::<IntervalYearMonthType>(of, parse::year_month_interval),
        SqlType::DayTimeInterval => primitive::<DurationMicrosecondType>(of, parse::day_time_interval),
        SqlType::Void | SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => {
            let data_type = sql_type.arrow();
            parsed(capacity, |_| None::<()>, move |values, _| new_null_array(&data_type, values.len()))
        }
    }
}

fn primitive<T: ArrowPrimitiveType>(
    (sql_type, capacity): (&SqlType, usize),
    parse: impl Fn(&str) -> Option<T::Native> + 'static,
) -> Box<dyn Scalars> {
    let data_type = sql_type.arrow();
    parsed(capacity, parse, |values, nulls| {
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type))
    })
}

fn parsed<V: Clone + Default + 'static>(
    capacity: usize,
    parse: impl Fn(&str) -> Option<V> + 'static,
    finish: impl FnOnce(Vec<V>, Option<NullBuffer>) -> ArrayRef + 'static,
) -> Box<dyn Scalars> {
    Box::new(Parsed { values: Vec::with_capacity(capacity), parse, finish })
}

struct Parsed<V, P, F> {
    values: Vec<V>,
    parse: P,
    finish: F,
}

impl<V, P, F> Scalars for Parsed<V, P, F>
where
    V: Clone + Default,
    P: Fn(&str) -> Option<V>,
    F: FnOnce(Vec<V>, Option<NullBuffer>) -> ArrayRef,
{
    fn push(&mut self, text: &str) -> bool {
        let value = (self.parse)(text);
        let is_value = value.is_some();
        self.values.push(value.unwrap_or_default());
        is_value
    }

    fn resize(&mut self, length: usize) {
        self.values.resize(length, V::default());
    }

    fn finish(self: Box<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        Ok((self.finish)(self.values, nulls))
    }
}

impl Scalars for (Views, SqlType) {
    fn push(&mut self, text: &str) -> bool {
        self.0.push(if matches!(self.1, SqlType::String) { text } else { parse::string(text, &self.1) });
        true
    }

    fn resize(&mut self, length: usize) {
        self.0.resize(length);
    }

    fn finish(self: Box<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        Ok(Arc::new(self.0.finish_with(nulls)))
    }
}

impl Scalars for Views<BinaryViewType> {
    /// Hive writes Base64, and takes any other text as the bytes themselves.
    fn push(&mut self, text: &str) -> bool {
        Views::push(self, BASE64_STANDARD.decode(text).as_deref().unwrap_or(text.as_bytes()));
        true
    }

    fn resize(&mut self, length: usize) {
        Views::resize(self, length);
    }

    fn finish(self: Box<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef, ArrowError> {
        Ok(Arc::new(self.finish_with(nulls)))
    }
}
