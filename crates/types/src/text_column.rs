//! A column that is filled from text, where a value that does not fit is an error and never a NULL.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullBufferBuilder, PrimitiveArray, StringViewBuilder, new_null_array};
use arrow::datatypes::*;

use crate::{SqlType, Zone, parse};

pub struct TextColumn<'a> {
    sql_type: &'a SqlType,
    zone: Zone,
    /// Floating-point numbers as their bits.
    numbers: Vec<i128>,
    nulls: NullBufferBuilder,
    texts: Option<StringViewBuilder>,
}

impl<'a> TextColumn<'a> {
    pub fn new(sql_type: &'a SqlType, zone: Zone, rows: usize) -> Self {
        let texts = sql_type.is_text().then(|| StringViewBuilder::with_capacity(rows));
        Self {
            sql_type,
            zone,
            numbers: Vec::with_capacity(if texts.is_some() { 0 } else { rows }),
            nulls: NullBufferBuilder::new(rows),
            texts,
        }
    }

    /// False, with nothing added, if it is no value of the type. A timestamp may be milliseconds from 1970.
    /// Binary and nested types take only NULL.
    #[must_use]
    pub fn push(&mut self, text: Option<&str>) -> bool {
        if let Some(texts) = &mut self.texts {
            texts.append_option(text.map(|text| parse::string(text, self.sql_type)));
            return true;
        }
        let Some(number) = text.map_or(Some(0), |text| self.number(text.trim_ascii())) else { return false };
        self.numbers.push(number);
        self.nulls.append(text.is_some());
        true
    }

    /// A value as it is stored: a decimal's digits, a date's days, a timestamp's microseconds, a float's bits.
    pub fn push_number(&mut self, number: i128) {
        self.numbers.push(number);
        self.nulls.append_non_null();
    }

    fn number(&self, text: &str) -> Option<i128> {
        let whole = || text.strip_suffix(".0").unwrap_or(text).parse::<i64>().ok();
        Some(match *self.sql_type {
            SqlType::Boolean => {
                parse::boolean(text).or_else(|| whole().filter(|bit| (0..=1).contains(bit)).map(|bit| bit == 1))?.into()
            }
            SqlType::TinyInt => i8::try_from(whole()?).ok()?.into(),
            SqlType::SmallInt => i16::try_from(whole()?).ok()?.into(),
            SqlType::Int => i32::try_from(whole()?).ok()?.into(),
            SqlType::BigInt => whole()?.into(),
            SqlType::Float => text.parse::<f32>().ok()?.to_bits().into(),
            SqlType::Double => text.parse::<f64>().ok()?.to_bits().into(),
            SqlType::Decimal(precision, scale) => parse::decimal(text, precision, scale)?,
            SqlType::Date => parse::date(text)?.into(),
            SqlType::Timestamp => match whole() {
                Some(milliseconds) => milliseconds.checked_mul(1000)?.into(),
                None if let Ok(time) = chrono::DateTime::parse_from_rfc3339(text) => time.timestamp_micros().into(),
                None => self.zone.to_instant(parse::timestamp(text)?).into(),
            },
            _ => return None,
        })
    }

    pub fn finish(mut self) -> ArrayRef {
        let (numbers, nulls) = (self.numbers.iter().copied(), self.nulls.finish());
        macro_rules! primitive {
            ($arrow:ty, $narrow:expr) => {
                Arc::new(
                    PrimitiveArray::<$arrow>::new(numbers.map($narrow).collect(), nulls)
                        .with_data_type(self.sql_type.arrow()),
                )
            };
        }
        match self.sql_type {
            _ if let Some(texts) = &mut self.texts => Arc::new(texts.finish()),
            SqlType::Boolean => Arc::new(BooleanArray::new(numbers.map(|bit| bit == 1).collect(), nulls)),
            SqlType::TinyInt => primitive!(Int8Type, |value| value as i8),
            SqlType::SmallInt => primitive!(Int16Type, |value| value as i16),
            SqlType::Int => primitive!(Int32Type, |value| value as i32),
            SqlType::BigInt => primitive!(Int64Type, |value| value as i64),
            SqlType::Float => primitive!(Float32Type, |bits| f32::from_bits(bits as u32)),
            SqlType::Double => primitive!(Float64Type, |bits| f64::from_bits(bits as u64)),
            SqlType::Decimal(..) => primitive!(Decimal128Type, |digits| digits),
            SqlType::Date => primitive!(Date32Type, |days| days as i32),
            SqlType::Timestamp => primitive!(TimestampMicrosecondType, |instant| instant as i64),
            other => new_null_array(&other.arrow(), self.numbers.len()),
        }
    }
}
