//! Rows as OpenMLDB's clients and Kafka's messages spell them in JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type, SchemaRef, TimestampMicrosecondType};
use lakemill_types::render::Printer;
use lakemill_types::{Column, SqlType, TextColumn, Zone, check_nulls, print, same_name};
use regex::bytes::{Captures, Regex};
use serde_json::value::RawValue;

/// JSON has no NaN, so it crosses the parser as a number that nobody writes.
const NAN: &str = "0e999999";

/// The body with numbers in the place of bare `NaN` and `Infinity`.
pub(crate) fn strict_json(body: &[u8]) -> Cow<'_, [u8]> {
    static WORDS: LazyLock<[Option<Regex>; 2]> = LazyLock::new(|| {
        ["NaN|Inf", r#"(?s-u)"(?:[^"\\]|\\.)*"|NaN|Inf(?:inity)?"#].map(|pattern| Regex::new(pattern).ok())
    });
    match &*WORDS {
        [Some(any), Some(outside_strings)] if any.is_match(body) => {
            outside_strings.replace_all(body, |found: &Captures| match found[0][0] {
                b'N' => NAN.as_bytes().to_vec(),
                b'I' => b"1e999".to_vec(),
                _ => found[0].to_vec(),
            })
        }
        _ => Cow::Borrowed(body),
    }
}

pub(crate) struct Decoder<'a> {
    pub columns: &'a [Column],
    pub schema: &'a SchemaRef,
    pub zone: Zone,
    /// For messages: a missing key is NULL, a timestamp may be text, and a number may be in quotes.
    pub is_lenient: bool,
}

impl Decoder<'_> {
    pub fn decode(&self, rows: &[&RawValue]) -> Result<RecordBatch, String> {
        let mut columns: Vec<_> =
            self.columns.iter().map(|column| TextColumn::new(&column.sql_type, self.zone, rows.len())).collect();
        for (number, row) in rows.iter().enumerate() {
            for ((column, values), value) in self.columns.iter().zip(&mut columns).zip(self.values(row, number)?) {
                if !self.text(value.get(), &column.sql_type).is_some_and(|text| values.push(text.as_deref())) {
                    let shown: String = value.get().chars().take(100).collect();
                    return Err(format!(
                        "{shown} does not fit column `{}`, of type {}, in row {number}",
                        column.name, column.sql_type
                    ));
                }
            }
        }
        let arrays: Vec<_> = columns.into_iter().map(TextColumn::finish).collect();
        check_nulls(self.columns, &arrays).map_err(|error| error.to_string())?;
        RecordBatch::try_new(self.schema.clone(), arrays).map_err(|error| error.to_string())
    }

    fn values<'r>(&self, row: &'r RawValue, number: usize) -> Result<Vec<&'r RawValue>, String> {
        if row.get().starts_with('[') {
            let values =
                serde_json::from_str::<Vec<_>>(row.get()).ok().filter(|values| values.len() == self.columns.len());
            return values.ok_or_else(|| format!("Invalid input data size in row {number}"));
        }
        let named: BTreeMap<String, &RawValue> =
            serde_json::from_str(row.get()).map_err(|_| format!("Must be array or map, row {number}"))?;
        let find = |column: &Column| {
            named
                .get(&column.name)
                .or_else(|| named.iter().find(|(name, _)| same_name(name, &column.name)).map(|(_, value)| value))
                .copied()
        };
        let may_lack_some = self.is_lenient && self.columns.iter().any(|column| find(column).is_some());
        let value = |column: &Column| {
            find(column)
                .or((may_lack_some && column.default.is_none()).then_some(RawValue::NULL))
                .ok_or_else(|| format!("column `{}` is missing in row {number}", column.name))
        };
        self.columns.iter().map(value).collect()
    }

    /// `None` if this kind of JSON value is not for the type, and else its text unless it is null.
    fn text<'v>(&self, json: &'v str, sql_type: &SqlType) -> Option<Option<Cow<'v, str>>> {
        let takes_text =
            sql_type.is_text() || matches!(sql_type, SqlType::Date | SqlType::Decimal(..)) || self.is_lenient;
        Some(Some(match json.as_bytes()[0] {
            b'n' => return Some(None),
            b'"' if takes_text && !json.contains('\\') => json[1..json.len() - 1].into(),
            b'"' if takes_text => serde_json::from_str::<String>(json).ok()?.into(),
            b't' | b'f' if *sql_type == SqlType::Boolean => json.into(),
            b'-' | b'0'..=b'9' if sql_type.is_numeric() || *sql_type == SqlType::Timestamp => {
                if json == NAN { "NaN" } else { json }.into()
            }
            _ => return None,
        }))
    }
}

pub(crate) struct Encoder<'a> {
    /// With them, a row is an object.
    pub names: Option<&'a [Column]>,
    pub zone: Zone,
    pub writes_only_finite: bool,
}

impl Encoder<'_> {
    /// As further items of the array that `out` ends in.
    pub fn encode(&self, rows: &RecordBatch, out: &mut String) -> Result<(), arrow::error::ArrowError> {
        let is_direct = |values: &ArrayRef| {
            matches!(
                values.data_type(),
                DataType::Int64 | DataType::Float32 | DataType::Float64 | DataType::Timestamp(..)
            )
        };
        let printer = |values| (!is_direct(values)).then(|| Printer::new(values, self.zone)).transpose();
        let printers = rows.columns().iter().map(printer).collect::<Result<Vec<_>, _>>()?;
        for row in 0..rows.num_rows() {
            out.extend((!out.ends_with('[')).then_some(','));
            out.push(if self.names.is_some() { '{' } else { '[' });
            for (index, (values, printer)) in rows.columns().iter().zip(&printers).enumerate() {
                out.extend((index > 0).then_some(','));
                if let Some(names) = self.names {
                    print::json_string(&names[index].name, out);
                    out.push(':');
                }
                match printer {
                    Some(printer) => printer.json(row, out),
                    None => self.number(values, row, out),
                }
            }
            out.push(if self.names.is_some() { '}' } else { ']' });
        }
        Ok(())
    }

    fn number(&self, values: &ArrayRef, row: usize, out: &mut String) {
        let start = out.len();
        match values.data_type() {
            _ if values.is_null(row) => return out.push_str("null"),
            DataType::Int64 => print::integer(values.as_primitive::<Int64Type>().value(row), out),
            DataType::Float32 => print::float(values.as_primitive::<Float32Type>().value(row), out),
            DataType::Float64 => print::double(values.as_primitive::<Float64Type>().value(row), out),
            _ => print::integer(values.as_primitive::<TimestampMicrosecondType>().value(row).div_euclid(1000), out),
        }
        if self.writes_only_finite && out.ends_with(char::is_alphabetic) {
            out.replace_range(start.., "null");
        }
    }
}
