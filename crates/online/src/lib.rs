//! The online store: each table's recent rows in memory, by key and time.
//!
//! An index maps each key to a tree of packed rows. Trees never change: a write makes new nodes and swaps the
//! root, so a reader holds no lock while it works and never waits for the disk. One thread does all writes. It
//! puts whatever has queued up into one SQLite transaction, and applies it to memory once that is on disk.

mod index;
mod key;
mod log;
mod packed;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod upkeep;
mod writer;

use arrow::array::RecordBatch;
pub use index::{History, OnlineIndex};
pub use key::can_be_key;
use lakemill_metastore::Table;
pub use log::{Rejected, StreamPosition};
pub use packed::order_values;
pub use store::Store;
pub use table::{OnlineTable, indexes_of};
pub use tree::{Node, Piece};

/// Follows a table's own columns, and grows with each row that is inserted.
pub const SEQUENCE_COLUMN: &str = "_lakemill sequence";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! faults {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self(format!("online store: {error}"))
            }
        }
    )*};
}
faults!(arrow::error::ArrowError, lakemill_metastore::Error, rusqlite::Error, std::io::Error);

/// One change to one table: all of it is stored, or none.
#[derive(Clone)]
pub struct Write {
    pub table: Table,
    /// Whether all earlier rows go.
    pub clears: bool,
    /// As they were read, with their sequence numbers.
    pub deleted: Vec<RecordBatch>,
    /// With the table's own columns.
    pub inserted: Vec<RecordBatch>,
    /// Whether a row is left out if an identical one is stored.
    pub skips_duplicates: bool,
    /// How far into a stream these rows go, and the messages on the way that were set aside.
    pub stream: Option<(StreamPosition, Vec<Rejected>)>,
}

impl Write {
    pub fn insert(table: Table, inserted: Vec<RecordBatch>) -> Self {
        Self { table, clears: false, deleted: Vec::new(), inserted, skips_duplicates: false, stream: None }
    }
}
