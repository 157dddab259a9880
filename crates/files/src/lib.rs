//! Where external files live, and how to reach them.
//!
//! A [`Location`] is what a user writes. [`Mounts`] maps it to a local folder, an S3 bucket or an HDFS cluster, and
//! works on the files there. [`run_fs`] is `hadoop fs` on top of that. Nothing here knows about tables or formats.

mod error;
mod glob;
mod location;
mod mounts;
mod operations;
mod shell;
mod store;

pub use error::{Error, Result};
pub use location::Location;
pub use mounts::{HostAccess, Mounts};
pub use operations::Entry;
pub use shell::run_fs;
pub use store::{create_folder_durably, sync_folder};
