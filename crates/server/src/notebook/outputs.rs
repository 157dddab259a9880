//! What a cell gives, up to a limit that it then states.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use lakemill_engine::{Heading, Output, Summary};
use lakemill_types::Zone;
use lakemill_types::render::{Printer, printers};
use lakemill_workflows::notebook::CellOutput;

const MAX_BYTES: usize = 8 << 20;

pub(super) struct Outputs {
    all: Vec<CellOutput>,
    bytes: usize,
    has_dropped_some: bool,
    most_rows: usize,
    zone: Zone,
    pub wants_rows: bool,
    /// Whether counts of written rows go unsaid.
    pub is_quiet: bool,
    pub rows_written: u64,
}

impl Outputs {
    pub fn new(most_rows: usize) -> Self {
        Self {
            all: Vec::new(),
            bytes: 0,
            has_dropped_some: false,
            most_rows,
            zone: Zone::UTC,
            wants_rows: true,
            is_quiet: false,
            rows_written: 0,
        }
    }

    pub fn add(&mut self, output: CellOutput, bytes: usize) {
        self.bytes += bytes;
        match (self.all.last_mut(), output) {
            _ if self.bytes > MAX_BYTES => self.has_dropped_some = true,
            (Some(CellOutput::Text { text }), CellOutput::Text { text: more }) => *text += &more,
            (_, output) => self.all.push(output),
        }
    }

    fn say(&mut self, text: String) {
        let bytes = text.len();
        self.add(CellOutput::Text { text }, bytes);
    }

    pub fn finish(mut self) -> Vec<CellOutput> {
        let text = format!("A cell keeps {} MB of output; the rest was left out.", MAX_BYTES >> 20);
        self.all.extend(self.has_dropped_some.then_some(CellOutput::Text { text }));
        self.all
    }
}

impl Output for Outputs {
    fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        let (names, types) =
            heading.columns.iter().map(|column| (column.name.clone(), column.sql_type.to_string())).unzip();
        self.zone = heading.zone;
        self.all.push(CellOutput::Table { names, types, rows: Vec::new(), total: 0 });
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        let Some(CellOutput::Table { rows, total, .. }) = self.all.last_mut() else { return Ok(()) };
        let printers = printers(batch, self.zone).map_err(io::Error::other)?;
        *total += batch.num_rows() as u64;
        for row in 0..batch.num_rows().min(self.most_rows - rows.len()) {
            if self.bytes > MAX_BYTES {
                break;
            }
            let value = |printer: &Printer| {
                let mut text = String::new();
                printer.text(row, &mut text);
                self.bytes += text.len() + 3;
                (!printer.is_null(row)).then_some(text)
            };
            rows.push(printers.iter().map(value).collect());
        }
        Ok(())
    }

    fn finished(&mut self, summary: &Summary) -> io::Result<()> {
        self.rows_written += summary.rows_written.unwrap_or(0);
        if let Some(rows) = summary.rows_written.filter(|_| !self.is_quiet) {
            self.say(format!("{rows} rows written\n"));
        }
        Ok(())
    }

    fn notice(&mut self, message: &str) {
        self.say(format!("{message}\n"));
    }

    fn raw(&mut self) -> &mut (dyn Write + Send) {
        self
    }

    fn wants_rows(&self) -> bool {
        self.wants_rows
    }
}

impl Write for Outputs {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.say(String::from_utf8_lossy(bytes).into_owned());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
