//! The unit of parallel reading.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::error::Cause;

/// The lines, stripes or row groups of a file that start within a range of its bytes. Ranges that
/// tile the file give each row once, wherever they are cut.
#[derive(Clone, Debug)]
pub struct Split {
    pub store: Arc<dyn ObjectStore>,
    pub path: Path,
    /// The file's name in messages.
    pub label: String,
    /// Of the whole file.
    pub size: u64,
    pub range: Range<u64>,
}

impl Split {
    pub(crate) fn file_name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    pub(crate) async fn fetch(&self, range: Range<u64>) -> Result<Bytes, Cause> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let bytes = self.store.get_range(&self.path, range.clone()).await?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(format!("the file ends before byte {}", range.end).into());
        }
        Ok(bytes)
    }
}
