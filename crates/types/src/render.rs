//! The values of an array as text or JSON, a row at a time.

use arrow::array::RecordBatch;
use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Decimal128Array, StringViewArray, make_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::cast::{cast, sql_type_of};
use crate::{SqlType, Zone, print};

type Print<'a> = Box<dyn Fn(usize, &mut String) + Send + Sync + 'a>;

pub struct Printer<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    /// Spelled alike in text and JSON.
    Bare(Print<'a>),
    /// Bare when finite.
    Floating(Print<'a>),
    /// Text that needs no escapes.
    Quoted(Print<'a>),
    Decimal(Decimal128Array, u8),
    Text(StringViewArray),
    Binary(BinaryViewArray),
    Array(OffsetBuffer<i32>, Box<Printer<'a>>),
    Map(OffsetBuffer<i32>, Box<[Printer<'a>; 2]>),
    Struct(Vec<(String, Printer<'a>)>),
}

#[derive(Clone, Copy, PartialEq)]
enum Flavor {
    /// Hive's own, which is not quite JSON: `{1:NaN}`.
    Hive,
    /// Decimals are strings, so that no client rounds them.
    Api,
    /// Decimals are numbers.
    File,
}

impl<'a> Printer<'a> {
    pub fn new(array: &'a dyn Array, zone: Zone) -> Result<Self, ArrowError> {
        let sql_type = sql_type_of(array)?;
        Ok(Self::of(&cast(&make_array(array.to_data()), &sql_type, zone)?, &sql_type, zone))
    }

    /// `array` has exactly the Arrow type of `sql_type`.
    pub(crate) fn of(array: &ArrayRef, sql_type: &SqlType, zone: Zone) -> Self {
        let shape = match sql_type {
            SqlType::Void => Shape::Bare(Box::new(|_, _| ())),
            SqlType::Boolean => {
                let values = array.as_boolean().values().clone();
                Shape::Bare(Box::new(move |row, out| out.push_str(if values.value(row) { "true" } else { "false" })))
            }
            SqlType::TinyInt => Shape::Bare(each::<Int8Type>(array, |value, out| print::integer(value.into(), out))),
            SqlType::SmallInt => Shape::Bare(each::<Int16Type>(array, |value, out| print::integer(value.into(), out))),
            SqlType::Int => Shape::Bare(each::<Int32Type>(array, |value, out| print::integer(value.into(), out))),
            SqlType::BigInt => Shape::Bare(each::<Int64Type>(array, print::integer)),
            SqlType::Float => Shape::Floating(each::<Float32Type>(array, print::float)),
            SqlType::Double => Shape::Floating(each::<Float64Type>(array, print::double)),
            SqlType::Decimal(_, scale) => Shape::Decimal(array.as_primitive().clone(), *scale),
            SqlType::String | SqlType::Varchar(_) | SqlType::Char(_) => Shape::Text(array.as_string_view().clone()),
            SqlType::Binary => Shape::Binary(array.as_binary_view().clone()),
            SqlType::Date => Shape::Quoted(each::<Date32Type>(array, print::date)),
            SqlType::Timestamp => Shape::Quoted(each::<TimestampMicrosecondType>(array, move |instant, out| {
                print::timestamp(zone.to_wall(instant), out);
            })),
            SqlType::YearMonthInterval => {
                Shape::Quoted(each::<IntervalYearMonthType>(array, print::year_month_interval))
            }
            SqlType::DayTimeInterval => Shape::Quoted(each::<DurationMicrosecondType>(array, print::day_time_interval)),
            SqlType::Array(element) => {
                let list = array.as_list::<i32>();
                Shape::Array(list.offsets().clone(), Box::new(Self::of(list.values(), element, zone)))
            }
            SqlType::Map(key, value) => {
                let map = array.as_map();
                let sides = [Self::of(map.keys(), key, zone), Self::of(map.values(), value, zone)];
                Shape::Map(map.offsets().clone(), Box::new(sides))
            }
            SqlType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                Shape::Struct(members.map(|((name, of), member)| (name.clone(), Self::of(member, of, zone))).collect())
            }
        };
        Self { nulls: array.logical_nulls(), shape }
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// As the Hive command line prints it.
    pub fn text(&self, row: usize, out: &mut String) {
        match &self.shape {
            _ if self.is_null(row) => out.push_str("NULL"),
            Shape::Bare(print) | Shape::Floating(print) | Shape::Quoted(print) => print(row, out),
            Shape::Decimal(values, scale) => print::decimal(values.value(row), *scale, out),
            Shape::Text(values) => out.push_str(values.value(row)),
            Shape::Binary(values) => out.push_str(&String::from_utf8_lossy(values.value(row))),
            Shape::Array(..) | Shape::Map(..) | Shape::Struct(_) => self.flavored(row, Flavor::Hive, out),
        }
    }

    /// As JSON for a client: a decimal or a non-finite number is a string, and BINARY is Base64.
    pub fn json(&self, row: usize, out: &mut String) {
        self.flavored(row, Flavor::Api, out);
    }

    /// As [`Self::json`], but a decimal is a number, as in a JSON table's files.
    pub fn stored_json(&self, row: usize, out: &mut String) {
        self.flavored(row, Flavor::File, out);
    }

    fn flavored(&self, row: usize, flavor: Flavor, out: &mut String) {
        let start = out.len();
        match (&self.shape, flavor) {
            _ if self.is_null(row) => out.push_str("null"),
            (Shape::Bare(print), _) | (Shape::Floating(print), Flavor::Hive) => print(row, out),
            (Shape::Floating(print), _) => {
                print(row, out);
                if out.ends_with(char::is_alphabetic) {
                    quote_from(start, out);
                }
            }
            (Shape::Quoted(_), _) | (Shape::Decimal(..), Flavor::Api) => {
                enclosed('"', '"', out, |out| self.text(row, out))
            }
            (Shape::Decimal(values, scale), Flavor::Hive) => print::decimal_trimmed(values.value(row), *scale, out),
            (Shape::Decimal(..), Flavor::File) | (Shape::Binary(_), Flavor::Hive) => self.text(row, out),
            (Shape::Text(values), _) => print::json_string(values.value(row), out),
            (Shape::Binary(values), _) => {
                enclosed('"', '"', out, |out| BASE64_STANDARD.encode_string(values.value(row), out));
            }
            (Shape::Array(offsets, elements), _) => enclosed('[', ']', out, |out| {
                joined(offsets[row]..offsets[row + 1], out, |at, out| elements.flavored(at as usize, flavor, out));
            }),
            (Shape::Map(offsets, sides), _) => enclosed('{', '}', out, |out| {
                joined(offsets[row]..offsets[row + 1], out, |at, out| {
                    let key = out.len();
                    sides[0].flavored(at as usize, flavor, out);
                    if flavor != Flavor::Hive && !out[key..].starts_with('"') {
                        quote_from(key, out);
                    }
                    out.push(':');
                    sides[1].flavored(at as usize, flavor, out);
                });
            }),
            (Shape::Struct(members), _) => enclosed('{', '}', out, |out| {
                joined(members, out, |(name, member), out| {
                    print::json_string(name, out);
                    out.push(':');
                    member.flavored(row, flavor, out);
                });
            }),
        }
    }
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &ArrayRef,
    print: impl Fn(T::Native, &mut String) + Send + Sync + 'a,
) -> Print<'a> {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(move |row, out| print(values[row], out))
}

fn enclosed(open: char, close: char, out: &mut String, inside: impl FnOnce(&mut String)) {
    out.push(open);
    inside(out);
    out.push(close);
}

fn joined<T>(items: impl IntoIterator<Item = T>, out: &mut String, print: impl Fn(T, &mut String)) {
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        print(item, out);
    }
}

/// Turns the end of `out` into a JSON string.
fn quote_from(start: usize, out: &mut String) {
    let bare = out.split_off(start);
    print::json_string(&bare, out);
}

/// One for each column.
pub fn printers(batch: &RecordBatch, zone: Zone) -> Result<Vec<Printer<'_>>, ArrowError> {
    batch.columns().iter().map(|column| Printer::new(column, zone)).collect()
}

/// Appends the rows as items of a JSON array; `is_first` if it has no items yet.
pub fn json_rows(batch: &RecordBatch, zone: Zone, is_first: bool, out: &mut String) -> Result<(), ArrowError> {
    let printers = printers(batch, zone)?;
    for row in 0..batch.num_rows() {
        out.push_str(if is_first && row == 0 { "[" } else { ",[" });
        for (index, printer) in printers.iter().enumerate() {
            out.extend((index > 0).then_some(','));
            printer.json(row, out);
        }
        out.push(']');
    }
    Ok(())
}
