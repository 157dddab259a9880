//! The files of a table that a query has chosen.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use itertools::Either;
use lakemill_metastore::DataFile;
use lakemill_storage::FolderFile;

/// For files whose rows are not counted anywhere.
const GUESSED_ROW_BYTES: u64 = 50;

#[derive(Default)]
pub(crate) struct PartitionKey {
    pub name: String,
    pub values: Vec<ScalarValue>,
}

#[derive(Clone)]
pub(crate) enum Files {
    Managed(Vec<(DataFile, Arc<PartitionKey>)>),
    Folder(Vec<(FolderFile, Arc<PartitionKey>)>),
}

impl Files {
    pub fn guessed_rows(file: &FolderFile) -> u64 {
        file.size.div_ceil(GUESSED_ROW_BYTES)
    }

    pub fn rows(&self) -> u64 {
        match self {
            Self::Managed(files) => files.iter().map(|(file, _)| file.rows).sum(),
            Self::Folder(files) => files.iter().map(|(file, _)| Self::guessed_rows(file)).sum(),
        }
    }

    /// Each with its name, which is its path or its location.
    pub fn partitions(&self) -> impl Iterator<Item = (&str, &PartitionKey)> {
        match self {
            Self::Managed(files) => Either::Left(files.iter().map(|(file, key)| (file.path.as_str(), &**key))),
            Self::Folder(files) => Either::Right(files.iter().map(|(file, key)| (file.location.as_str(), &**key))),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.partitions().map(|(name, _)| name)
    }

    pub fn is_empty(&self) -> bool {
        self.names().next().is_none()
    }

    pub fn filtered(&self, stays: impl Fn(&str, &PartitionKey) -> bool) -> Self {
        match self {
            Self::Managed(files) => {
                Self::Managed(files.iter().filter(|(file, key)| stays(&file.path, key)).cloned().collect())
            }
            Self::Folder(files) => {
                Self::Folder(files.iter().filter(|(file, key)| stays(file.location.as_str(), key)).cloned().collect())
            }
        }
    }
}
