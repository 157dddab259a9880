//! The SQLite catalog and the single commit point.
//!
//! A [`Transaction`] reads one snapshot and stages its changes in memory. Its commit is one SQLite
//! transaction that checks for conflicts, records the changes, and queues what must then happen to
//! files. Nothing here touches table data.

mod error;
mod store;

pub use error::{Error, Result};
pub use store::{FORMAT_VERSION, Metastore, Reader, Record, Writer};
