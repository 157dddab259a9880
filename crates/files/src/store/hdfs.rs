//! HDFS, over its own protocol. Folders need the client itself: `ObjectStore` has no notion of them.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::ObjectStore;

use super::contract::{Status, Store, if_present};

/// The client would wait for a silent NameNode for ever.
const NAME_NODE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Cluster {
    client: Client,
    objects: Arc<HdfsObjectStore>,
}

impl Cluster {
    pub(super) fn new(url: &str) -> io::Result<Self> {
        let client = ClientBuilder::new().with_url(url).build().map_err(io_error)?;
        Ok(Self { objects: Arc::new(HdfsObjectStore::new(client.clone())), client })
    }
}

#[async_trait]
impl Store for Cluster {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<(String, Status)>> {
        let children = if_present(ask(self.client.list_status(folder, false)).await)?.unwrap_or_default();
        // A file is listed as itself.
        let children = children.iter().filter(|child| child.path != folder);
        Ok(children.filter_map(|child| Some((child.path.rsplit_once('/')?.1.to_owned(), status(child)))).collect())
    }

    async fn stat(&self, path: &str) -> io::Result<Option<Status>> {
        Ok(if_present(ask(self.client.get_file_info(path)).await)?.as_ref().map(status))
    }

    async fn create_folder(&self, folder: &str) -> io::Result<()> {
        ask(self.client.mkdirs(folder, 0o755, true)).await
    }

    async fn try_rename(&self, from: &str, to: &str) -> io::Result<bool> {
        ask(self.client.get_file_info(from)).await?;
        if let Some((folder, _)) = to.rsplit_once('/').filter(|(folder, _)| !folder.is_empty()) {
            self.create_folder(folder).await?;
        }
        ask(self.client.rename(from, to, true)).await.map(|()| true)
    }

    async fn remove_file(&self, file: &str) -> io::Result<()> {
        ask(self.client.delete(file, false)).await.map(drop)
    }

    async fn remove_empty_folder(&self, folder: &str) -> io::Result<()> {
        if !self.stat(folder).await?.is_some_and(|status| status.is_folder) {
            return Ok(());
        }
        match self.remove_file(folder).await {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            result => result,
        }
    }

    async fn remove_tree(&self, path: &str) -> io::Result<()> {
        ask(self.client.delete(path, true)).await.map(drop)
    }
}

async fn ask<T>(request: impl Future<Output = hdfs_native::Result<T>>) -> io::Result<T> {
    let answer = tokio::time::timeout(NAME_NODE_TIMEOUT, request).await;
    answer.map_err(|_| io::Error::new(ErrorKind::TimedOut, "the NameNode does not answer"))?.map_err(io_error)
}

fn io_error(error: HdfsError) -> io::Error {
    match error {
        HdfsError::FileNotFound(_) => io::Error::new(ErrorKind::NotFound, "No such file or directory"),
        HdfsError::RPCError(exception, message) => {
            let kind = match exception.rsplit('.').next() {
                Some("FileNotFoundException") => ErrorKind::NotFound,
                Some("ParentNotDirectoryException") => ErrorKind::NotADirectory,
                Some("PathIsNotEmptyDirectoryException") => ErrorKind::DirectoryNotEmpty,
                _ => ErrorKind::Other,
            };
            // The other lines are a Java stack trace.
            io::Error::new(kind, message.lines().next().unwrap_or(&exception))
        }
        error => io::Error::other(error),
    }
}

fn status(file: &FileStatus) -> Status {
    Status {
        is_folder: file.isdir,
        size: file.length as u64,
        modified: file.modification_time.cast_signed(),
        version: file.modification_time,
    }
}
