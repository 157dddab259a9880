//! What a file system must do.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;

/// A file's content.
pub(crate) type Chunks<'a> = BoxStream<'a, io::Result<Bytes>>;

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub is_folder: bool,
    pub size: u64,
    pub modified: i64,
    pub version: u64,
}

impl Status {
    pub const FOLDER: Self = Self { is_folder: true, size: 0, modified: 0, version: 0 };
}

/// Paths are absolute and normalized. Each method keeps the promises of its namesake on [`crate::Mounts`].
#[async_trait]
pub(crate) trait Store: Debug + Send + Sync {
    fn objects(&self) -> Arc<dyn ObjectStore>;

    /// Names with their status, in any order.
    async fn list(&self, folder: &str) -> io::Result<Vec<(String, Status)>>;

    async fn stat(&self, path: &str) -> io::Result<Option<Status>>;

    async fn create_folder(&self, folder: &str) -> io::Result<()>;

    /// False, with nothing moved, if the caller has to copy and remove instead.
    async fn try_rename(&self, from: &str, to: &str) -> io::Result<bool>;

    /// False, with nothing done, if the data has to pass through the caller.
    async fn try_copy(&self, _from: &str, _to: &str) -> io::Result<bool> {
        Ok(false)
    }

    async fn remove_file(&self, file: &str) -> io::Result<()>;

    async fn remove_empty_folder(&self, folder: &str) -> io::Result<()>;

    async fn remove_tree(&self, path: &str) -> io::Result<()>;

    /// A path's name in [`Self::objects`].
    fn key(&self, path: &str) -> io::Result<Key> {
        literal_key(path)
    }

    async fn read(&self, file: &str) -> io::Result<Chunks<'static>> {
        Ok(self.objects().get(&self.key(file)?).await?.into_stream().err_into().boxed())
    }

    /// Makes the parents, and replaces `file` only once all of it is stored.
    async fn write(&self, file: &str, mut chunks: Chunks<'_>) -> io::Result<()> {
        let mut writer = BufWriter::new(self.objects(), self.key(file)?);
        let upload = async {
            while let Some(chunk) = chunks.try_next().await? {
                writer.put(chunk).await?;
            }
            Ok(())
        };
        if let Err(cause) = upload.await {
            // The first error is the one worth reporting.
            writer.abort().await.ok();
            return Err(cause);
        }
        writer.shutdown().await
    }
}

/// `Key::from` would percent-encode the path.
pub(super) fn literal_key(path: &str) -> io::Result<Key> {
    Key::parse(path).map_err(io::Error::other)
}

/// Turns "there is no such thing" into `None`.
pub(crate) fn if_present<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn version_of(facts: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(facts)
}
