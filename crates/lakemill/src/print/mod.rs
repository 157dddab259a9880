//! Results on standard output, and everything else on standard error.

mod grid;
mod lines;

use std::io::{self, BufWriter, Stdout, Write};

use arrow::array::RecordBatch;
pub use grid::table;
use lakemill_engine::{Heading, Output, Summary};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    /// With a header; tabs, line ends and backslashes are escaped, and NULL is \N
    Tsv,
    /// With a header; NULL is an empty field
    Csv,
    /// One line for each result
    Json,
    #[value(skip)]
    Hive,
}

/// One result being printed.
trait Sheet: Send {
    fn rows(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> io::Result<()>;

    fn finish(self: Box<Self>, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

pub struct Terminal {
    format: Format,
    reports_progress: bool,
    is_interactive: bool,
    sheet: Option<Box<dyn Sheet>>,
    out: BufWriter<Stdout>,
}

impl Terminal {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            reports_progress: false,
            is_interactive: false,
            sheet: None,
            out: BufWriter::with_capacity(64 << 10, io::stdout()),
        }
    }

    pub fn hive(is_silent: bool) -> Self {
        Self { reports_progress: !is_silent, ..Self::new(Format::Hive) }
    }

    pub fn interactive(self) -> Self {
        Self { is_interactive: true, reports_progress: self.reports_progress || self.format != Format::Hive, ..self }
    }

    pub fn failed(&mut self, error: &anyhow::Error) {
        self.sheet = None;
        self.out.flush().ok();
        eprintln!("{}: {error}", if self.format == Format::Hive { "FAILED" } else { "error" });
    }
}

impl Output for Terminal {
    fn heading(&mut self, heading: &Heading) -> io::Result<()> {
        self.sheet = Some(match self.format {
            Format::Table => Box::new(grid::Grid::new(heading, self.is_interactive)),
            Format::Json => Box::new(lines::Json::start(heading, &mut self.out)?),
            format => Box::new(lines::Separated::start(format, heading, &mut self.out)?),
        });
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.sheet.as_mut().map_or(Ok(()), |sheet| sheet.rows(batch, &mut self.out))
    }

    fn finished(&mut self, summary: &Summary) -> io::Result<()> {
        self.sheet.take().map_or(Ok(()), |sheet| sheet.finish(&mut self.out))?;
        self.out.flush()?;
        let reused = summary.reuses.iter().filter(|reuse| self.reports_progress && reuse.amount != Default::default());
        reused.for_each(|reuse| eprintln!("{reuse}"));
        let seconds = summary.elapsed.as_secs_f64();
        match (self.format, summary.rows_returned, summary.rows_written) {
            _ if !self.reports_progress => {}
            (Format::Hive, Some(rows), _) => eprintln!("OK\nTime taken: {seconds:.3} seconds, Fetched: {rows} row(s)"),
            (Format::Hive, None, _) => eprintln!("OK\nTime taken: {seconds:.3} seconds"),
            (_, Some(rows), _) => eprintln!("{rows} rows in {seconds:.3} s"),
            (_, _, Some(rows)) => eprintln!("{rows} rows written in {seconds:.3} s"),
            _ => eprintln!("done in {seconds:.3} s"),
        }
        Ok(())
    }

    fn notice(&mut self, message: &str) {
        eprintln!("note: {message}");
    }

    fn raw(&mut self) -> &mut (dyn Write + Send) {
        &mut self.out
    }
}

/// The columns at `right_aligned` hold numbers.
pub fn show_table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = Vec<String>>,
    right_aligned: &[usize],
) -> io::Result<()> {
    writeln!(io::stdout(), "{}", table(titles, rows, |column| right_aligned.contains(&column)))
}

/// Of milliseconds from 1970.
pub fn local_time(instant: i64) -> String {
    local(instant).format("%F %T").to_string()
}

/// For a due time, whose trigger may have another zone.
pub fn zoned_time(instant: i64) -> String {
    local(instant).format("%F %T %:z").to_string()
}

fn local(instant: i64) -> chrono::DateTime<chrono::Local> {
    chrono::DateTime::from_timestamp_millis(instant).unwrap_or_default().into()
}
