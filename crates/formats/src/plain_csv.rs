//! The CSV of `LOAD DATA INFILE` and `INTO OUTFILE`: RFC 4180, where a value that does not fit is an error.

use std::io::Write;

use arrow::array::RecordBatch;
use csv_core::{ReadFieldResult, ReaderBuilder};
use futures::{Stream, stream};
use lakemill_types::render::printers;
use lakemill_types::{Column, TextColumn, Zone, quote_text};

use crate::columnar::Wanted;
use crate::error::Cause;
use crate::{BATCH_ROWS, Encoder, Error, Result, Split};

const CHUNK_BYTES: u64 = 4 << 20;
const MAX_ROW_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct PlainCsv {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub has_header: bool,
    pub null_value: String,
}

struct Reading {
    options: PlainCsv,
    split: Split,
    wanted: Wanted,
    parser: csv_core::Reader,
    chunk: bytes::Bytes,
    fetched: u64,
    skips_row: bool,
    /// The last row's fields, one after another, and for each its end and whether it was in quotes.
    text: Vec<u8>,
    fields: Vec<(usize, bool)>,
}

impl PlainCsv {
    pub(crate) fn read(self, split: Split, wanted: Wanted) -> impl Stream<Item = Result<RecordBatch, Cause>> {
        let parser = ReaderBuilder::new()
            .delimiter(self.delimiter)
            .quoting(self.quote.is_some())
            .quote(self.quote.unwrap_or(b'"'))
            .build();
        let (chunk, text, fields) = Default::default();
        let reading = Reading {
            skips_row: self.has_header,
            options: self,
            split,
            wanted,
            parser,
            chunk,
            fetched: 0,
            text,
            fields,
        };
        stream::try_unfold(reading, async |mut reading| Ok(reading.batch().await?.map(|batch| (batch, reading))))
    }

    pub(crate) fn encoder(&self, sink: Box<dyn Write + Send>, columns: &[Column], zone: Zone) -> Result<CsvWriter> {
        let mut writer = CsvWriter {
            options: self.clone(),
            sink,
            names: columns.iter().map(|column| column.name.clone()).collect(),
            zone,
        };
        if self.has_header {
            let mut line = String::new();
            for (column, name) in writer.names.iter().enumerate() {
                let start = line.len();
                line.push_str(name);
                writer.end_field(column, Some(start), &mut line)?;
            }
            writer.sink.write_all(line.as_bytes())?;
        }
        Ok(writer)
    }
}

impl Reading {
    /// False at the end of the file.
    async fn row(&mut self) -> Result<bool, Cause> {
        let (mut used, mut quotes) = (0, 0);
        self.fields.clear();
        loop {
            if self.chunk.is_empty() {
                let end = self.split.size.min(self.fetched + CHUNK_BYTES);
                self.chunk = self.split.fetch(std::mem::replace(&mut self.fetched, end)..end).await?;
            }
            let (outcome, read, written) = self.parser.read_field(&self.chunk, &mut self.text[used..]);
            let raw = &self.chunk[..read];
            if quotes > 0 || raw.iter().find(|byte| !b"\r\n".contains(byte)).copied() == self.options.quote {
                quotes += raw.iter().filter(|byte| Some(**byte) == self.options.quote).count();
            }
            bytes::Buf::advance(&mut self.chunk, read);
            used += written;
            match outcome {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull if used >= MAX_ROW_BYTES => {
                    return Err(self.placed("a row is longer than 64 MB; is a quote left open?"));
                }
                ReadFieldResult::OutputFull => self.text.resize(used * 2 + 1024, 0),
                ReadFieldResult::Field { .. } if read == 0 && quotes % 2 == 1 => {
                    return Err(self.placed("a quote is left open"));
                }
                ReadFieldResult::Field { record_end } => {
                    self.fields.push((used, std::mem::take(&mut quotes) > 0));
                    if record_end {
                        return Ok(true);
                    }
                }
                ReadFieldResult::End => return Ok(false),
            }
        }
    }

    /// Of the row that has just been read.
    fn placed(&self, cause: &str) -> Cause {
        let has_passed_line = self.chunk.first() != Some(&b'\n')
            && (!self.chunk.is_empty() || self.fetched < self.split.size || self.parser.line() > 1);
        format!("line {}: {cause}", self.parser.line() - u64::from(has_passed_line)).into()
    }

    async fn batch(&mut self) -> Result<Option<RecordBatch>, Cause> {
        let (all, projection, mut rows) = (self.wanted.columns.clone(), self.wanted.projection.clone(), 0);
        let mut columns: Vec<_> =
            projection.iter().map(|at| TextColumn::new(&all[*at].sql_type, self.wanted.zone, BATCH_ROWS)).collect();
        while rows < BATCH_ROWS && self.row().await? {
            if self.fields.len() != all.len() {
                let (found, delimiter) =
                    (self.fields.len(), quote_text(&char::from(self.options.delimiter).to_string()));
                return Err(self.placed(&format!(
                    "it has {found} fields when split at {delimiter}, and the table has {} columns",
                    all.len()
                )));
            }
            if std::mem::take(&mut self.skips_row) {
                continue;
            }
            for (column, at) in columns.iter_mut().zip(&projection) {
                let (start, (end, is_quoted)) =
                    (at.checked_sub(1).map_or(0, |before| self.fields[before].0), self.fields[*at]);
                let text = str::from_utf8(&self.text[start..end])
                    .map_err(|_| self.placed("it is not UTF-8; `lakemill import` reads other encodings"))?;
                let is_null =
                    (text.is_empty() || text == self.options.null_value) && !(is_quoted && all[*at].sql_type.is_text());
                if !column.push((!is_null).then_some(text)) {
                    let shown: String = text.chars().take(100).collect();
                    return Err(self.placed(&format!(
                        "{} does not fit column `{}`, of type {}",
                        quote_text(&shown),
                        all[*at].name,
                        all[*at].sql_type
                    )));
                }
            }
            rows += 1;
        }
        Ok((rows > 0)
            .then(|| self.wanted.batch(columns.into_iter().map(TextColumn::finish).collect(), rows))
            .transpose()?)
    }
}

pub(crate) struct CsvWriter {
    options: PlainCsv,
    sink: Box<dyn Write + Send>,
    names: Vec<String>,
    zone: Zone,
}

impl CsvWriter {
    /// Puts the value that begins at `start` in quotes if it would not read back without.
    fn end_field(&self, column: usize, start: Option<usize>, line: &mut String) -> Result<()> {
        let PlainCsv { delimiter, quote, null_value, .. } = &self.options;
        if let Some(start) = start {
            let (value, quote) = (&line[start..], quote.map(char::from));
            let would_split = memchr::memchr3(*delimiter, b'\n', b'\r', value.as_bytes()).is_some();
            match quote {
                Some(quote) if would_split || value.is_empty() || value == null_value || value.starts_with(quote) => {
                    let doubled = line.split_off(start).replace(quote, &format!("{quote}{quote}"));
                    line.push_str(&format!("{quote}{doubled}{quote}"));
                }
                None if would_split => {
                    return Err(Error::column(
                        &self.names[column],
                        "a value holds the delimiter or a line break, and there is no quote",
                    ));
                }
                _ => {}
            }
        }
        line.push(if column + 1 == self.names.len() { '\n' } else { char::from(*delimiter) });
        Ok(())
    }
}

impl Encoder for CsvWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (printers, mut lines) = (printers(batch, self.zone)?, String::new());
        for row in 0..batch.num_rows() {
            for (column, printer) in printers.iter().enumerate() {
                let start = (!printer.is_null(row)).then_some(lines.len());
                if start.is_some() {
                    printer.text(row, &mut lines)
                } else {
                    lines.push_str(&self.options.null_value)
                }
                self.end_field(column, start, &mut lines)?;
            }
        }
        Ok(self.sink.write_all(lines.as_bytes())?)
    }

    fn buffered_bytes(&self) -> usize {
        0
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.sink.flush()?)
    }
}
