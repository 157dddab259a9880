//! Results in PostgreSQL's types, as text or binary.

use std::fmt::Write;
use std::io;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::*;
use bytes::{BufMut, BytesMut};
use itertools::Itertools;
use lakemill_types::render::{Printer, printers};
use lakemill_types::{Column, SqlType, Zone};
use pgwire::api::Type;
use pgwire::messages::PgWireBackendMessage as Answer;
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};

use super::wire::c_string;

/// PostgreSQL counts from the year 2000.
pub(super) const EPOCH_SECONDS: i64 = 946_684_800;

/// As a client gives them: none, one for all, or one each. 1 is binary.
#[derive(Clone, Default)]
pub(super) struct Formats(pub Vec<i16>);

impl Formats {
    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { index }) == Some(&1)
    }
}

/// With its size, or -1.
fn pg_type(sql_type: &SqlType) -> (Type, i16) {
    match sql_type {
        SqlType::Boolean => (Type::BOOL, 1),
        SqlType::TinyInt | SqlType::SmallInt => (Type::INT2, 2),
        SqlType::Int => (Type::INT4, 4),
        SqlType::BigInt => (Type::INT8, 8),
        SqlType::Float => (Type::FLOAT4, 4),
        SqlType::Double => (Type::FLOAT8, 8),
        SqlType::Decimal(..) => (Type::NUMERIC, -1),
        SqlType::Binary => (Type::BYTEA, -1),
        SqlType::Date => (Type::DATE, 4),
        SqlType::Timestamp => (Type::TIMESTAMP, 8),
        nested if nested.is_nested() => (Type::JSON, -1),
        _ => (Type::TEXT, -1),
    }
}

pub(super) fn description(columns: &[Column], formats: &Formats) -> Answer {
    let field = |(index, column): (usize, &Column)| {
        let (pg_type, size) = pg_type(&column.sql_type);
        let modifier = match column.sql_type {
            SqlType::Decimal(precision, scale) => (i32::from(precision) << 16 | i32::from(scale)) + 4,
            _ => -1,
        };
        FieldDescription::new(
            c_string(&column.name),
            0,
            0,
            pg_type.oid(),
            size,
            modifier,
            formats.is_binary(index).into(),
        )
    };
    Answer::RowDescription(RowDescription::new(columns.iter().enumerate().map(field).collect()))
}

pub(super) fn encode(
    batch: &RecordBatch,
    columns: &[Column],
    formats: &Formats,
    zone: Zone,
) -> io::Result<Vec<DataRow>> {
    let printers = printers(batch, zone).map_err(io::Error::other)?;
    let (mut bytes, mut text) = (BytesMut::with_capacity(64 << 10), String::new());
    let encode_row = |row| {
        for (index, (column, printer)) in columns.iter().zip(&printers).enumerate() {
            let start = bytes.len();
            bytes.put_i32(-1);
            if printer.is_null(row) {
                continue;
            }
            let cell = Cell { array: batch.column(index), row, sql_type: &column.sql_type, printer };
            text.clear();
            if !(formats.is_binary(index) && cell.binary(zone, &mut text, &mut bytes)) {
                cell.text(&mut text);
                bytes.put_slice(text.as_bytes());
            }
            let length = (bytes.len() - start - 4) as i32;
            bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
        }
        DataRow::new(bytes.split(), columns.len() as i16)
    };
    Ok((0..batch.num_rows()).map(encode_row).collect())
}

struct Cell<'a> {
    array: &'a dyn Array,
    row: usize,
    sql_type: &'a SqlType,
    printer: &'a Printer<'a>,
}

impl Cell<'_> {
    fn value<T: ArrowPrimitiveType>(&self) -> T::Native {
        self.array.as_primitive::<T>().value(self.row)
    }

    fn text(&self, out: &mut String) {
        match self.sql_type {
            SqlType::Boolean => out.push(if self.array.as_boolean().value(self.row) { 't' } else { 'f' }),
            SqlType::Binary => write!(out, "\\x{:02x}", self.array.as_binary_view().value(self.row).iter().format(""))
                .unwrap_or_default(),
            nested if nested.is_nested() => self.printer.json(self.row, out),
            _ => self.printer.text(self.row, out),
        }
    }

    /// False if its binary form is its text.
    fn binary(&self, zone: Zone, scratch: &mut String, out: &mut BytesMut) -> bool {
        match self.sql_type {
            SqlType::Boolean => out.put_u8(self.array.as_boolean().value(self.row).into()),
            SqlType::TinyInt => out.put_i16(self.value::<Int8Type>().into()),
            SqlType::SmallInt => out.put_i16(self.value::<Int16Type>()),
            SqlType::Int => out.put_i32(self.value::<Int32Type>()),
            SqlType::BigInt => out.put_i64(self.value::<Int64Type>()),
            SqlType::Float => out.put_f32(self.value::<Float32Type>()),
            SqlType::Double => out.put_f64(self.value::<Float64Type>()),
            SqlType::Binary => out.put_slice(self.array.as_binary_view().value(self.row)),
            SqlType::Date => out.put_i32(self.value::<Date32Type>().saturating_sub((EPOCH_SECONDS / 86_400) as i32)),
            SqlType::Timestamp => out.put_i64(
                zone.to_wall(self.value::<TimestampMicrosecondType>()).saturating_sub(EPOCH_SECONDS * 1_000_000),
            ),
            SqlType::Decimal(..) => {
                self.printer.text(self.row, scratch);
                numeric(scratch, out);
            }
            _ => return false,
        }
        true
    }
}

/// A header of count, weight, sign and scale, then digits in base 10,000.
fn numeric(decimal: &str, out: &mut BytesMut) {
    let unsigned = decimal.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let digits = format!("{whole:0>before$}{fraction:0<after$}");
    let header = [digits.len() / 4, before / 4 - 1, if unsigned == decimal { 0 } else { 0x4000 }, fraction.len()];
    let groups = digits
        .as_bytes()
        .chunks(4)
        .map(|group| group.iter().fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0')));
    header.into_iter().chain(groups).for_each(|word| out.put_u16(word as u16));
}
