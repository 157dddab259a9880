//! The three kinds of file system, behind one trait.

mod contract;
mod hdfs;
mod local;
mod s3;

use std::io;
use std::sync::Arc;

pub(crate) use contract::{Chunks, Status, Store, if_present};
pub use local::{create_folder_durably, sync_folder};
pub(crate) use local::{read_chunks, real_path};

use crate::Location;

/// A client for the file system that holds `place`.
pub(crate) fn connect(place: &Location) -> io::Result<Arc<dyn Store>> {
    Ok(match place.scheme() {
        "s3" => Arc::new(s3::Bucket::new(place.authority())?),
        "hdfs" => Arc::new(hdfs::Cluster::new(place.file_system())?),
        _ => Arc::new(local::Disk::default()),
    })
}
