//! Table data: Delta files and logs, external folders, and their publication.
//!
//! A [`Transaction`] writes and syncs new files where no reader looks, then commits in the metastore,
//! which queues *effects*: Delta log entries, renames and deletions. Whoever next takes the home's
//! publication lock rolls those forward, so a crash at any moment leaves a table wholly old or wholly new.

mod appender;
mod backup;
mod checked_file;
mod delta_log;
mod doctor;
mod effect;
mod error;
mod folders;
mod output_file;
mod publication;
mod row_writer;
mod scratch;
mod statistics;
mod swap;
mod transaction;
mod warehouse;
mod workplace;

pub use backup::restore;
pub use checked_file::CheckedFile;
pub use delta_log::stored_names;
pub use error::{Error, Result};
pub use folders::{FolderFile, Listing, Placement};
pub use output_file::{LastColumn, Layout, POSITION_COLUMN};
pub use row_writer::{Partitioning, RowWriter, in_stream_order, partition_names};
pub use scratch::Scratch;
pub use statistics::FileStatistics;
pub use transaction::Transaction;
pub use warehouse::{Keeping, Warehouse};
pub use workplace::{Errand, Workplace};
