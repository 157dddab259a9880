//! Cells to Arrow, by their column's plan. A value is stored exactly or not at all.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveArray};
use arrow::buffer::Buffer;
use arrow::datatypes::*;
use lakemill_types::views::{Nulls, Views};
use lakemill_types::{SqlType, Zone, cast, parse};

use crate::evidence::{read_boolean, read_double, read_number};
use crate::number::{self, Number};
use crate::plan::{DOUBLE_PRECISION, Plan};
use crate::source::{Cell, Origin};
use crate::{Error, Result, fail, moment};

enum Values {
    Text(Views),
    /// With the range of its type.
    Integer(Vec<i64>, RangeInclusive<i64>),
    /// With the scale, and the largest digits.
    Decimal(Vec<i128>, u32, i128),
    Double(Vec<f64>),
    Boolean(Vec<bool>),
    Date(Vec<i32>),
    Timestamp(Vec<i64>),
}

pub(crate) struct Converter<'a> {
    pub plan: &'a Plan,
    name: &'a str,
    /// Its place among a row's cells.
    pub field: usize,
    zone: Zone,
    values: Values,
    /// Text keeps its own.
    nulls: Nulls,
}

impl Plan {
    /// A column with no values is text.
    pub fn stored_type(&self) -> SqlType {
        if self.sql_type == SqlType::Void { SqlType::String } else { self.sql_type.clone() }
    }

    #[inline(always)]
    fn number(&self, cell: &Cell) -> Option<Number> {
        match cell.origin {
            Origin::JsonString if self.is_given => number::parse(cell.trimmed(), Some(b'.')),
            _ => read_number(cell, self.mark).filter(|number| self.is_given || !number.is_code),
        }
    }

    #[inline(always)]
    fn digits(&self, cell: &Cell, scale: u32) -> Option<i128> {
        // Kept apart from the other spellings, the usual one stays in registers.
        let mark = if cell.origin == Origin::Written { self.mark } else { Some(b'.') };
        match number::plain(cell.text.as_bytes(), mark) {
            Some(own) if !own.is_code && own.scale <= scale && cell.origin != Origin::JsonString => own.at_scale(scale),
            _ => self.unusual_digits(cell, scale),
        }
    }

    /// A guessed type does not fit a value that would have changed the guess.
    #[inline(never)]
    fn unusual_digits(&self, cell: &Cell, scale: u32) -> Option<i128> {
        let fits = |number: &Number| self.is_given || number.scale <= scale.max(1) && !number.is_rounded;
        self.number(cell).filter(fits)?.at_scale(scale)
    }

    fn double(&self, cell: &Cell) -> Option<f64> {
        let Some(number) = self.number(cell) else { return read_double(cell) };
        let as_written = || (self.mark != Some(b',')).then(|| cell.trimmed().parse().ok()).flatten();
        (self.is_given || number.is_rounded || number.precision() <= DOUBLE_PRECISION)
            .then(|| as_written().or_else(|| number.double()))?
    }

    fn boolean(&self, cell: &Cell) -> Option<bool> {
        let as_digit = || ["0", "1"].iter().position(|digit| self.is_given && *digit == cell.trimmed());
        read_boolean(cell).or_else(|| as_digit().map(|digit| digit == 1))
    }

    fn holds_text(&self, cell: &Cell) -> bool {
        match &self.sql_type {
            SqlType::Void => cell.is_blank(),
            limited @ (SqlType::Varchar(_) | SqlType::Char(_)) => {
                parse::string(&cell.text, limited).len() >= cell.text.trim_end().len()
            }
            _ => true,
        }
    }
}

impl<'a> Converter<'a> {
    /// Text that lies in `source` is not copied.
    pub fn new(plan: &'a Plan, name: &'a str, field: usize, zone: Zone, source: Buffer, rows: usize) -> Result<Self> {
        let integer =
            |bits: u32| Values::Integer(Vec::with_capacity(rows), i64::MIN >> (64 - bits)..=i64::MAX >> (64 - bits));
        let values = match plan.stored_type() {
            SqlType::TinyInt => integer(8),
            SqlType::SmallInt => integer(16),
            SqlType::Int => integer(32),
            SqlType::BigInt => integer(64),
            SqlType::Decimal(precision, scale) => Values::Decimal(
                Vec::with_capacity(rows),
                scale.into(),
                MAX_DECIMAL128_FOR_EACH_PRECISION[usize::from(precision)],
            ),
            SqlType::Float | SqlType::Double => Values::Double(Vec::with_capacity(rows)),
            SqlType::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            SqlType::Date => Values::Date(Vec::with_capacity(rows)),
            SqlType::Timestamp => Values::Timestamp(Vec::with_capacity(rows)),
            text if text.is_text() || text == SqlType::Binary => Values::Text(Views::within(source, rows)),
            other => fail!("column `{name}` is of type {other}, which only a Parquet file can fill"),
        };
        Ok(Self { plan, name, field, zone, values, nulls: Nulls::default() })
    }

    pub fn push_null(&mut self) {
        fn push<T: Default>(values: &mut Vec<T>, nulls: &mut Nulls) {
            nulls.note(values.len());
            values.push(T::default());
        }
        match &mut self.values {
            Values::Text(values) => values.push_option(None),
            Values::Integer(values, _) | Values::Timestamp(values) => push(values, &mut self.nulls),
            Values::Decimal(values, ..) => push(values, &mut self.nulls),
            Values::Double(values) => push(values, &mut self.nulls),
            Values::Boolean(values) => push(values, &mut self.nulls),
            Values::Date(values) => push(values, &mut self.nulls),
        }
    }

    /// `None` if the value does not fit.
    #[inline(always)]
    pub fn push(&mut self, cell: &Cell) -> Option<()> {
        let plan = self.plan;
        match &mut self.values {
            Values::Text(values) if matches!(plan.sql_type, SqlType::String) || plan.holds_text(cell) => {
                values.push(&cell.text)
            }
            Values::Text(_) => return None,
            _ if cell.is_blank() => self.push_null(),
            Values::Integer(values, range) => {
                values.push(plan.digits(cell, 0)?.try_into().ok().filter(|value| range.contains(value))?)
            }
            Values::Decimal(values, scale, most) => {
                values.push(plan.digits(cell, *scale).filter(|digits| digits.abs() <= *most)?)
            }
            Values::Double(values) => values.push(plan.double(cell)?),
            Values::Boolean(values) => values.push(plan.boolean(cell)?),
            Values::Date(values) => values.push(moment::date(cell.trimmed(), plan.order, plan.is_given)?),
            Values::Timestamp(values) => values.push(moment::parse(cell.trimmed(), plan.order)?.instant(self.zone)),
        }
        Some(())
    }

    #[cold]
    pub fn misfit(&self, line: u64, cell: &Cell) -> Error {
        Error(format!(
            "line {line}, column `{}`: '{}' does not fit the type {}",
            self.name, cell.text, self.plan.sql_type
        ))
    }

    pub fn finish(self) -> Result<ArrayRef> {
        fn array<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Nulls) -> PrimitiveArray<T> {
            let nulls = nulls.finish(values.len());
            PrimitiveArray::new(values.into(), nulls)
        }
        let (stored, nulls) = (self.plan.stored_type(), self.nulls);
        let values: ArrayRef = match self.values {
            Values::Text(values) => Arc::new(values.finish()),
            Values::Integer(values, _) => Arc::new(array::<Int64Type>(values, nulls)),
            Values::Decimal(values, ..) => {
                Arc::new(array::<Decimal128Type>(values, nulls).with_data_type(stored.arrow()))
            }
            Values::Double(values) => Arc::new(array::<Float64Type>(values, nulls)),
            Values::Boolean(values) => Arc::new(BooleanArray::new(values[..].into(), nulls.finish(values.len()))),
            Values::Date(values) => Arc::new(array::<Date32Type>(values, nulls)),
            Values::Timestamp(values) => {
                Arc::new(array::<TimestampMicrosecondType>(values, nulls).with_data_type(stored.arrow()))
            }
        };
        Ok(cast(&values, &stored, self.zone)?)
    }
}
