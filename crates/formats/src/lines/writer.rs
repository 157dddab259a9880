//! From batches to a file of lines.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use flate2::Compression;
use flate2::write::GzEncoder;
use lakemill_types::{Column, Zone};

use super::{Charset, Json, Lines, PrintField, Syntax};
use crate::{Encoder, Error, Result};

/// Level 1 has fixed codes and compresses much worse; the higher levels are several times slower.
const GZIP_LEVEL: Compression = Compression::new(2);
/// About what zlib allocates.
const GZIP_MEMORY: usize = 400 << 10;
const WRITE_BYTES: usize = 256 << 10;

pub(crate) struct Writer {
    format: Lines,
    names: Vec<String>,
    zone: Zone,
    sink: Sink,
}

enum Sink {
    Plain(Box<dyn Write + Send>),
    Gzip(Box<GzEncoder<Box<dyn Write + Send>>>),
}

impl Lines {
    pub fn encoder(&self, sink: Box<dyn Write + Send>, columns: &[Column], zone: Zone) -> Result<Writer> {
        let sink = if self.gzip { Sink::Gzip(Box::new(GzEncoder::new(sink, GZIP_LEVEL))) } else { Sink::Plain(sink) };
        let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
        // The lines that a reader skips must not be rows. The first names the columns.
        let header = names.iter().map(|name| Arc::new(StringViewArray::from(vec![name.as_str()])) as ArrayRef);
        let header: Vec<_> = header.collect();
        let mut writer = Writer { format: self.clone(), names, zone, sink };
        writer.write_rows(&header, self.header_lines.min(1))?;
        writer.sink.write_all(&b"\n".repeat(self.header_lines.saturating_sub(1)))?;
        Ok(writer)
    }
}

impl Sink {
    fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        match self {
            Self::Plain(sink) => sink.write_all(bytes),
            Self::Gzip(sink) => sink.write_all(bytes),
        }
    }
}

impl Writer {
    fn write_rows(&mut self, arrays: &[ArrayRef], rows: usize) -> Result<()> {
        let Self { format: Lines { syntax, charset, .. }, names, zone, sink } = self;
        let columns = names.iter().zip(arrays);
        let (start, separator, end, printers): (_, _, _, Vec<_>) = match syntax {
            Syntax::Delimited(format) => {
                let printers = arrays.iter().map(|array| format.printer(array, 1, *zone));
                ("", format.field_separator().to_owned(), "\n", printers.collect())
            }
            Syntax::Csv(format) => {
                ("", format.separator.into(), "\n", arrays.iter().map(|array| format.printer(array, *zone)).collect())
            }
            Syntax::Json(_) => {
                ("{", ",".into(), "}\n", columns.map(|(name, array)| Json::printer(name, array, *zone)).collect())
            }
            Syntax::Pattern(_) => return Err(Error::Declaration("a RegexSerDe table cannot be written to".into())),
        };
        let printers = printers.into_iter().zip(&*names).map(|(printer, name)| match printer {
            Ok(print) => Ok((name, print)),
            Err(cause) => Err(Error::column(name, cause)),
        });
        let printers: Vec<(&String, PrintField)> = printers.collect::<Result<_>>()?;
        let mut text = String::new();
        for row in 0..rows {
            text.push_str(start);
            for (position, (name, print)) in printers.iter().enumerate() {
                if position > 0 {
                    text.push_str(&separator);
                }
                let field = text.len();
                print(row, &mut text).map_err(|reason| Error::column(name, reason))?;
                if *charset != Charset::Utf8 && charset.encode(&text[field..]).is_none() {
                    return Err(Error::column(name, "a value has a character that serialization.encoding lacks"));
                }
            }
            text.push_str(end);
            if text.len() >= WRITE_BYTES || row + 1 == rows {
                let lacking = || Error::Declaration("serialization.encoding lacks the field separator".into());
                sink.write_all(&charset.encode(&text).ok_or_else(lacking)?)?;
                text.clear();
            }
        }
        Ok(())
    }
}

impl Encoder for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_rows(batch.columns(), batch.num_rows())
    }

    fn buffered_bytes(&self) -> usize {
        if self.format.gzip { GZIP_MEMORY } else { 0 }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.sink.write_all(&b"\n".repeat(self.format.footer_lines))?;
        let mut sink = match self.sink {
            Sink::Plain(sink) => sink,
            Sink::Gzip(sink) => sink.finish()?,
        };
        Ok(sink.flush()?)
    }
}
