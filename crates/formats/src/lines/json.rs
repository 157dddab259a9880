//! `JsonSerDe`: one object on each line.

use arrow::array::ArrayRef;
use jiter::{Jiter, JiterError, Peek};
use lakemill_types::render::Printer;
use lakemill_types::{Zone, print, quote_name};

use super::PrintField;
use super::builder::{Builder, Record, Shape};
use crate::Result;
use crate::error::Cause;
use crate::properties::Properties;

#[derive(Clone, Debug)]
pub(crate) struct Json {
    /// A malformed line is a row of NULLs.
    ignore_malformed: bool,
}

/// Why a line is malformed.
struct Fault(String);

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self(format!("{} at byte {}", error.error_type, error.index + 1))
    }
}

impl Json {
    pub fn new(properties: Properties) -> Result<Self> {
        properties.without("mapping.", "name the column as the key is named")?;
        properties.only("case.insensitive", "true")?;
        properties.only("dots.in.keys", "false")?;
        properties.only("json.binary.format", "base64")?;
        Ok(Self { ignore_malformed: properties.flag("ignore.malformed.json") })
    }

    pub(super) fn parse(&self, line: &str, row: &mut Record) -> Result<(), String> {
        if line.trim_ascii_start().is_empty() {
            return Ok(());
        }
        let (mut parser, rows) = (Parser { line, json: Jiter::new(line.as_bytes()).with_allow_inf_nan() }, row.len());
        match parser.row(row) {
            Err(_) if self.ignore_malformed => {
                row.resize(rows);
                row.close();
                Ok(())
            }
            outcome => outcome.map_err(|Fault(reason)| reason),
        }
    }

    pub(super) fn printer<'a>(name: &str, array: &'a ArrayRef, zone: Zone) -> Result<PrintField<'a>, Cause> {
        let (printer, mut key) = (Printer::new(array.as_ref(), zone)?, String::new());
        print::json_string(name, &mut key);
        key.push(':');
        Ok(Box::new(move |row, out| {
            out.push_str(&key);
            printer.stored_json(row, out);
            Ok(())
        }))
    }
}

struct Parser<'a> {
    line: &'a str,
    json: Jiter<'a>,
}

impl Parser<'_> {
    fn row(&mut self, row: &mut Record) -> Result<(), Fault> {
        if self.json.peek()? != Peek::Object {
            return Err(Fault("expected an object".into()));
        }
        self.record(row)?;
        Ok(self.json.finish()?)
    }

    fn record(&mut self, record: &mut Record) -> Result<(), Fault> {
        let (rows, mut key) = (record.len(), self.json.known_object()?);
        while let Some(name) = key {
            match record.named(name) {
                Some(member) => {
                    // Of two equal keys the last wins.
                    if member.values.len() > rows {
                        member.values.resize(rows);
                    }
                    let outcome =
                        self.json.peek().map_err(Fault::from).and_then(|next| self.value(next, &mut member.values));
                    outcome.map_err(|Fault(reason)| Fault(format!("in {}: {reason}", quote_name(&member.name))))?;
                }
                None => self.json.next_skip()?,
            }
            key = self.json.next_key()?;
        }
        record.close();
        Ok(())
    }

    fn value(&mut self, next: Peek, to: &mut Builder) -> Result<(), Fault> {
        match (&mut to.shape, next) {
            (_, Peek::Null) => {
                self.json.known_null()?;
                to.push_null();
            }
            (Shape::Scalar(_), Peek::String) => to.push_text(self.json.known_str()?),
            // A number, a boolean or a whole nested value counts as its text.
            (Shape::Scalar(_), _) => {
                let start = self.json.current_index();
                self.json.known_skip(next)?;
                to.push_text(&self.line[start..self.json.current_index()]);
            }
            (Shape::Array(elements), Peek::Array) => {
                let mut item = self.json.known_array()?;
                while let Some(next) = item {
                    self.value(next, elements)?;
                    item = self.json.array_step()?;
                }
                to.close();
            }
            (Shape::Map(sides), Peek::Object) => {
                let mut key = self.json.known_object()?;
                while let Some(name) = key {
                    sides[0].push_text(name);
                    let next = self.json.peek()?;
                    self.value(next, &mut sides[1])?;
                    key = self.json.next_key()?;
                }
                to.close();
            }
            (Shape::Struct(record), Peek::Object) => {
                self.record(record)?;
                to.close();
            }
            (Shape::Array(_), _) => return Err(Fault("expected an array".into())),
            (Shape::Map(_) | Shape::Struct(_), _) => return Err(Fault("expected an object".into())),
        }
        Ok(())
    }
}
