//! Hive's file formats: bytes to Arrow and back.
//!
//! A table's declaration resolves to a [`Format`], which reads [`Split`]s of its files and makes
//! [`Encoder`]s for new ones. This crate knows nothing of folders, partitions or commits.

pub mod checksums;
mod columnar;
mod error;
mod format;
mod lines;
mod orc;
mod parquet_reader;
pub mod parquet_writer;
mod plain_csv;
mod properties;
mod split;
#[cfg(test)]
mod tests;
mod varint;

use arrow::array::RecordBatch;
pub use error::{Error, Result};
pub use format::Format;
pub use parquet_reader::parquet_columns;
pub use parquet_reader::preferred_schema as preferred_parquet_schema;
pub use plain_csv::PlainCsv;
pub use split::Split;

/// The most rows in a batch that is read.
const BATCH_ROWS: usize = 8192;

/// Writes one file.
pub trait Encoder: Send {
    /// `batch` has exactly the Arrow types of the encoder's columns.
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// The memory that finishing would free.
    fn buffered_bytes(&self) -> usize;

    /// Writes the end of the file and flushes the sink.
    fn finish(self: Box<Self>) -> Result<()>;
}
