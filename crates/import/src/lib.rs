//! Reads people's CSV, Excel, JSON and Parquet files without misreading them, and writes their downloads.
//!
//! Types are guessed from the first rows and checked against every later one. If one does not fit, the whole
//! file is surveyed and the import starts again, so the result never depends on the guess.

mod blocks;
mod convert;
mod delimited;
mod evidence;
mod excel;
mod export;
mod header;
mod json_layout;
mod json_lines;
mod marks;
mod moment;
mod number;
mod ods;
mod options;
mod parallel;
mod parquet_file;
mod plan;
mod preview;
mod sheet_pieces;
mod source;
mod table;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow::array::RecordBatch;
pub use excel::sheet_names;
pub use export::{Export, ExportFormat};
use lakemill_types::{Column, Zone};
pub use options::{Charset, DateOrder, FileFormat, Options};
pub use preview::Preview;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::Error(format!($($message)*)).into())
    };
}
use fail;

macro_rules! plain {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self(error.to_string())
            }
        }
    )*};
}
plain!(
    std::io::Error,
    arrow::error::ArrowError,
    parquet::errors::ParquetError,
    calamine::Error,
    calamine::XlsxError,
    rust_xlsxwriter::XlsxError,
    zip::result::ZipError
);

/// Takes the rows, in parts that are written at the same time.
pub trait Destination: Sync {
    /// Called again if the types change; the parts written until then are void.
    fn start(&self, columns: &[Column]) -> Result<()>;

    /// Whether `start` may void parts at little cost, so that more may be guessed.
    fn can_start_again(&self) -> bool {
        false
    }

    /// In the order of their numbers, the parts hold the rows in the file's order.
    fn part(&self, number: usize) -> Result<Box<dyn Part + '_>>;

    /// `done` runs from 0 to 1 in each pass over the file. An error stops the import.
    fn progress(&self, done: f64) -> Result<()>;
}

pub trait Part {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

pub struct Import<'a> {
    pub path: &'a Path,
    pub options: &'a Options,
    /// The columns of the table that the rows are added to. They are matched by name.
    pub target: Option<&'a [Column]>,
    /// For times that name no zone.
    pub zone: Zone,
    pub threads: usize,
    /// Roughly the most of the file that may be held at once.
    pub memory: usize,
    pub destination: &'a dyn Destination,
}

#[derive(Debug, serde::Deserialize, serde::Serialize)]
pub struct Summary {
    pub columns: Vec<Column>,
    pub rows: u64,
    /// What was skipped or decided that the user may not expect.
    pub notes: Vec<String>,
    /// Each row that was left out, with its line and the reason.
    pub bad_rows: Vec<String>,
}

impl Import<'_> {
    pub fn run(&self) -> Result<Summary> {
        let run = || match FileFormat::of(self.path, self.options)? {
            FileFormat::Parquet => parquet_file::import(self),
            format => table::import(self, format),
        };
        // The decoders of Parquet and of workbooks panic on some damaged files.
        let summary = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| fail!("the file is damaged"));
        // Without its folder, which may be the server's own.
        let name = self.path.file_name().unwrap_or_default().display();
        summary.map_err(|Error(message)| Error(format!("{name}: {message}")))
    }
}
