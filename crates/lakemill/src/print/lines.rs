//! Rows for programs: separated values, and JSON.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use lakemill_engine::Heading;
use lakemill_types::Zone;
use lakemill_types::render::{json_rows, printers};
use serde_json::json;

use super::{Format, Sheet};

/// The width to which Hive pads the values of a DESCRIBE.
const PADDED_WIDTH: usize = 20;

pub(super) struct Separated {
    format: Format,
    zone: Zone,
    padded: bool,
}

impl Separated {
    pub fn start(format: Format, heading: &Heading, out: &mut dyn Write) -> io::Result<Self> {
        let (own, mut line) = (Self { format, zone: heading.zone, padded: false }, String::new());
        if format != Format::Hive || heading.is_printed_by_hive {
            for (index, (column, table)) in heading.columns.iter().zip(&heading.tables).enumerate() {
                let name = table
                    .as_ref()
                    .filter(|_| format == Format::Hive)
                    .map_or(column.name.clone(), |table| format!("{table}.{}", column.name));
                own.field(index, Some(&if format == Format::Hive { name.to_lowercase() } else { name }), &mut line);
            }
            writeln!(out, "{line}")?;
        }
        Ok(Self { padded: heading.padded && format == Format::Hive, ..own })
    }

    fn field(&self, index: usize, value: Option<&str>, line: &mut String) {
        line.extend((index > 0).then_some(if self.format == Format::Csv { ',' } else { '\t' }));
        match (self.format, value) {
            (Format::Csv, None) => {}
            // The csv crate cannot quote an empty string and leave a NULL bare.
            (Format::Csv, Some(text)) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                line.extend(["\"", &text.replace('"', "\"\""), "\""])
            }
            (Format::Tsv, None) => line.push_str("\\N"),
            (Format::Tsv, Some(text)) if text.contains(['\\', '\t', '\n', '\r']) => {
                line.push_str(
                    &text.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r"),
                );
            }
            (_, Some(text)) if self.padded => line.push_str(&format!("{text:PADDED_WIDTH$}")),
            (_, text) => line.push_str(text.unwrap_or("NULL")),
        }
    }
}

impl Sheet for Separated {
    fn rows(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> io::Result<()> {
        let (printers, mut lines, mut text) =
            (printers(batch, self.zone).map_err(io::Error::other)?, String::new(), String::new());
        for row in 0..batch.num_rows() {
            for (index, printer) in printers.iter().enumerate() {
                text.clear();
                printer.text(row, &mut text);
                self.field(index, (!printer.is_null(row)).then_some(&text), &mut lines);
            }
            lines.push('\n');
        }
        out.write_all(lines.as_bytes())
    }
}

pub(super) struct Json {
    zone: Zone,
    is_empty: bool,
}

impl Json {
    pub fn start(heading: &Heading, out: &mut dyn Write) -> io::Result<Self> {
        let columns =
            heading.columns.iter().map(|column| json!({ "name": column.name, "type": column.sql_type.to_string() }));
        write!(out, r#"{{"columns":{},"rows":["#, serde_json::Value::from_iter(columns))?;
        Ok(Self { zone: heading.zone, is_empty: true })
    }
}

impl Sheet for Json {
    fn rows(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> io::Result<()> {
        let mut text = String::new();
        json_rows(batch, self.zone, self.is_empty, &mut text).map_err(io::Error::other)?;
        self.is_empty &= text.is_empty();
        out.write_all(text.as_bytes())
    }

    fn finish(self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "]}}")
    }
}
