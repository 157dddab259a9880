//! Cells to Arrow, by their column's plan. A value is stored exactly or not at all.

use arrow::array::*;
use arrow::datatypes::MAX_DECIMAL128_FOR_EACH_PRECISION;
use lakemill_types::{SqlType, Zone, cast, parse};

use crate::evidence::{read_boolean, read_double, read_number};
use crate::number::Number;
use crate::plan::{DOUBLE_PRECISION, Plan};
use crate::source::{Cell, Origin};
use crate::{Result, fail, moment};

enum Values {
    Text(StringViewBuilder),
    Integer(Int64Builder, std::ops::RangeInclusive<i64>),
    /// With the scale, and the largest digits.
    Decimal(Decimal128Builder, u32, i128),
    Double(Float64Builder),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
}

pub(crate) struct Converter<'a> {
    pub plan: &'a Plan,
    zone: Zone,
    values: Values,
}

impl Plan {
    /// A column with no values is text.
    pub fn stored_type(&self) -> SqlType {
        if self.sql_type == SqlType::Void { SqlType::String } else { self.sql_type.clone() }
    }

    #[inline(always)]
    fn number(&self, cell: &Cell) -> Option<Number> {
        match cell.origin {
            Origin::JsonString if self.is_given => crate::number::parse(cell.trimmed(), Some(b'.')),
            _ => read_number(cell, self.mark).filter(|number| self.is_given || !number.is_code),
        }
    }

    /// A guessed type does not fit a value that would have changed the guess.
    #[inline(always)]
    fn digits(&self, cell: &Cell, scale: u32) -> Option<i128> {
        self.number(cell).filter(|number| self.is_given || number.scale <= scale.max(1))?.at_scale(scale)
    }
}

impl<'a> Converter<'a> {
    pub fn new(plan: &'a Plan, name: &str, zone: Zone, rows: usize) -> Result<Self> {
        let integer = |bits: u32| {
            Values::Integer(Int64Builder::with_capacity(rows), i64::MIN >> (64 - bits)..=i64::MAX >> (64 - bits))
        };
        let values = match plan.stored_type() {
            SqlType::TinyInt => integer(8),
            SqlType::SmallInt => integer(16),
            SqlType::Int => integer(32),
            SqlType::BigInt => integer(64),
            own @ SqlType::Decimal(precision, scale) => Values::Decimal(
                Decimal128Builder::with_capacity(rows).with_data_type(own.arrow()),
                scale.into(),
                MAX_DECIMAL128_FOR_EACH_PRECISION[usize::from(precision)],
            ),
            SqlType::Float | SqlType::Double => Values::Double(Float64Builder::with_capacity(rows)),
            SqlType::Boolean => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            SqlType::Date => Values::Date(Date32Builder::with_capacity(rows)),
            SqlType::Timestamp => Values::Timestamp(
                TimestampMicrosecondBuilder::with_capacity(rows).with_data_type(SqlType::Timestamp.arrow()),
            ),
            text if text.is_text() || text == SqlType::Binary => Values::Text(StringViewBuilder::with_capacity(rows)),
            other => fail!("column `{name}` is of type {other}, which only a Parquet file can fill"),
        };
        Ok(Self { plan, zone, values })
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Text(values) => values.append_null(),
            Values::Integer(values, _) => values.append_null(),
            Values::Decimal(values, ..) => values.append_null(),
            Values::Double(values) => values.append_null(),
            Values::Boolean(values) => values.append_null(),
            Values::Date(values) => values.append_null(),
            Values::Timestamp(values) => values.append_null(),
        }
    }

    /// `None` if the value does not fit.
    #[inline]
    pub fn push(&mut self, cell: &Cell) -> Option<()> {
        let plan = self.plan;
        match &mut self.values {
            Values::Text(values) => match &plan.sql_type {
                SqlType::Void if !cell.is_blank() => return None,
                limited @ (SqlType::Varchar(_) | SqlType::Char(_))
                    if parse::string(&cell.text, limited).len() < cell.text.trim_end().len() =>
                {
                    return None;
                }
                _ => values.append_value(&cell.text),
            },
            _ if cell.is_blank() => self.push_null(),
            Values::Integer(values, range) => {
                values.append_value(plan.digits(cell, 0)?.try_into().ok().filter(|value| range.contains(value))?)
            }
            Values::Decimal(values, scale, most) => {
                values.append_value(plan.digits(cell, *scale).filter(|digits| digits.abs() <= *most)?)
            }
            Values::Double(values) => values.append_value(match plan.number(cell) {
                Some(number) => number.double().filter(|_| plan.is_given || number.precision() <= DOUBLE_PRECISION)?,
                None => read_double(cell)?,
            }),
            Values::Boolean(values) => {
                let as_digit = || {
                    ["0", "1"]
                        .iter()
                        .position(|digit| plan.is_given && *digit == cell.trimmed())
                        .map(|digit| digit == 1)
                };
                values.append_value(read_boolean(cell).or_else(as_digit)?);
            }
            Values::Date(values) => {
                values.append_value(
                    moment::parse(cell.trimmed(), plan.order)
                        .filter(|moment| moment.time.is_none_or(|time| plan.is_given && time == 0))?
                        .date,
                );
            }
            Values::Timestamp(values) => {
                values.append_value(moment::parse(cell.trimmed(), plan.order)?.instant(self.zone))
            }
        }
        Some(())
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let values: &mut dyn ArrayBuilder = match &mut self.values {
            Values::Text(values) => values,
            Values::Integer(values, _) => values,
            Values::Decimal(values, ..) => values,
            Values::Double(values) => values,
            Values::Boolean(values) => values,
            Values::Date(values) => values,
            Values::Timestamp(values) => values,
        };
        Ok(cast(&values.finish(), &self.plan.stored_type(), self.zone)?)
    }
}
