//! Results as files for people. No text becomes a formula, and no number loses a digit.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;

use arrow::array::RecordBatch;
use lakemill_types::render::printers;
use lakemill_types::{Column, SqlType, Zone, arrow_schema, fold};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::{Charset, Error, Result, fail};

const SHEET_ROWS: u64 = (1 << 20) - 1;
/// What a spreadsheet's numbers hold.
const SHEET_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    Csv,
    Xlsx,
    Parquet,
}

pub struct Export<'a> {
    pub format: ExportFormat,
    /// Of CSV: UTF-8 with a byte-order mark, unless it is given.
    pub encoding: Option<Charset>,
    pub columns: &'a [Column],
    pub rows: u64,
    pub zone: Zone,
}

type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

impl Export<'_> {
    pub fn write(&self, batches: Batches, file: &File) -> Result<()> {
        match self.format {
            ExportFormat::Csv => self.csv(batches, file),
            _ if self.encoding.is_some() => fail!("only CSV has a choice of encoding"),
            ExportFormat::Xlsx => self.workbook(batches, file),
            ExportFormat::Parquet => self.parquet(batches, file),
        }
    }

    /// Calls `each` with every row's values as text.
    fn texts(&self, batches: Batches, mut each: impl FnMut(&[Option<String>]) -> Result<()>) -> Result<()> {
        let mut values = vec![None::<String>; self.columns.len()];
        for batch in batches {
            let batch = batch?;
            let printers = printers(&batch, self.zone)?;
            for row in 0..batch.num_rows() {
                for (value, printer) in values.iter_mut().zip(&printers) {
                    let mut text = value.take().unwrap_or_default();
                    text.clear();
                    printer.text(row, &mut text);
                    *value = (!printer.is_null(row)).then_some(text);
                }
                each(&values)?;
            }
        }
        Ok(())
    }

    fn csv(&self, batches: Batches, file: &File) -> Result<()> {
        let (encoding, mut out) =
            (self.encoding.as_ref().map_or(encoding_rs::UTF_8, |given| given.0), std::io::BufWriter::new(file));
        if ![encoding_rs::UTF_8, encoding_rs::GB18030].contains(&encoding) {
            fail!("a download is in utf-8 or gb18030, which hold every character");
        }
        let mut line = String::from(if encoding == encoding_rs::UTF_8 { "\u{feff}" } else { "" });
        let mut put = |values: &[Option<String>], are_names: bool| {
            for (at, (value, column)) in values.iter().zip(self.columns).enumerate() {
                line.extend((at > 0).then_some(','));
                value.iter().for_each(|text| csv_field(text, are_names || !column.sql_type.is_numeric(), &mut line));
            }
            line.push_str("\r\n");
            out.write_all(&encoding.encode(&line).0)?;
            line.clear();
            Ok(())
        };
        put(&self.columns.iter().map(|column| Some(column.name.clone())).collect::<Vec<_>>(), true)?;
        self.texts(batches, |values| put(values, false))?;
        Ok(out.flush()?)
    }

    fn workbook(&self, batches: Batches, file: &File) -> Result<()> {
        if self.rows > SHEET_ROWS {
            fail!("a sheet holds {SHEET_ROWS} rows, and this result has {}; download CSV or Parquet", self.rows);
        }
        let (mut workbook, bold, mut row) = (Workbook::new(), Format::new().set_bold(), 0);
        let [day, moment] = ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"].map(|pattern| Format::new().set_num_format(pattern));
        let sheet = workbook.add_worksheet_with_constant_memory()?;
        for (at, column) in (0..).zip(self.columns) {
            sheet.set_column_width(at, 19)?.write_string_with_format(0, at, &column.name, &bold)?;
        }
        self.texts(batches, |values| {
            row += 1;
            for (at, (value, Column { name, sql_type, .. })) in (0..).zip(values.iter().zip(self.columns)) {
                let Some(text) = value else { continue };
                let written = match sql_type {
                    SqlType::Boolean => sheet.write_boolean(row, at, text == "true"),
                    // A sheet's times end at milliseconds.
                    SqlType::Date | SqlType::Timestamp
                        if text.len() <= 23
                            && let Ok(time) = ExcelDateTime::parse_from_str(text) =>
                    {
                        sheet.write_datetime_with_format(row, at, time, if text.len() == 10 { &day } else { &moment })
                    }
                    _ if let Some(number) = sheet_number(text, sql_type) => sheet.write_number(row, at, number),
                    _ => sheet.write_string(row, at, text),
                };
                written.map_err(|error| Error(format!("row {row}, column `{name}`: {error}")))?;
            }
            Ok(())
        })?;
        Ok(workbook.save_to_writer(file)?)
    }

    fn parquet(&self, batches: Batches, file: &File) -> Result<()> {
        let (mut columns, mut taken) = (self.columns.to_vec(), HashSet::new());
        for column in &mut columns {
            while !taken.insert(fold(&column.name)) {
                column.name.push('_');
            }
        }
        let (schema, properties) =
            (arrow_schema(&columns), WriterProperties::builder().set_compression(Compression::SNAPPY));
        let mut writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?;
        for batch in batches {
            writer.write(&RecordBatch::try_new(schema.clone(), batch?.columns().to_vec())?)?;
        }
        Ok(writer.close().map(drop)?)
    }
}

fn sheet_number(text: &str, sql_type: &SqlType) -> Option<f64> {
    let is_exact = || text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count() <= SHEET_DIGITS;
    let fits = matches!(sql_type, SqlType::Float | SqlType::Double) || sql_type.is_numeric() && is_exact();
    fits.then(|| text.parse().ok()).flatten().filter(|number: &f64| number.is_finite())
}

/// An empty text is quoted, which tells it from NULL. A spreadsheet takes a leading `'` to mean text.
fn csv_field(text: &str, is_text: bool, out: &mut String) {
    let guard = if is_text && text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    if text.is_empty() || text.contains([',', ';', '"', '\t', '\r', '\n']) {
        out.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        out.extend([guard, text]);
    }
}
