//! The SQLite catalog and the single commit point.
//!
//! A [`Transaction`] reads one snapshot and stages its changes in memory. Its commit is one SQLite
//! transaction that checks for conflicts, records the changes, and queues what must then happen to
//! files. Nothing here touches table data.

mod catalog;
pub mod cell_runs;
mod commit;
mod connections;
pub mod entries;
mod error;
mod expiry;
pub mod features;
pub mod lineage;
mod model;
pub mod notifications;
pub mod objects;
mod outbox;
mod partition_name;
pub mod past_queries;
pub mod results;
mod run_queries;
pub mod runs;
mod store;
#[cfg(test)]
mod tests;
mod transaction;
pub mod triggers;
mod upkeep;
pub mod users;

pub use commit::Committed;
pub use error::{Error, Result};
pub use model::{
    Buckets, DataFile, Database, DeclaredFormat, Definition, Kind, Origin, Partition, Piece, Properties, SavedQuery,
    Table, TableId, Version,
};
pub use partition_name::{DEFAULT_PARTITION, partition_name, partition_values};
pub use store::{FORMAT_VERSION, Metastore, Reader, Record, Writer};
pub use transaction::{Fate, Transaction};
pub use upkeep::{Frozen, cautious_now};
