//! The host's disks. Metadata calls block in place: handing one to another thread costs more than the call.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use super::contract::{Chunks, Status, Store, if_present, literal_key, version_of};

const CHUNK_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Disk {
    objects: Arc<LocalFileSystem>,
}

#[async_trait]
impl Store for Disk {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    fn key(&self, path: &str) -> io::Result<Key> {
        let key = literal_key(path)?;
        // `LocalFileSystem` reserves names like `part#1` for its uploads, but reads them given a trailing slash.
        Ok(if self.objects.path_to_filesystem(&key).is_ok() { key } else { key.join("") })
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<(String, Status)>> {
        let mut children = Vec::new();
        for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let Some(metadata) = if_present(fs::metadata(entry.path()))? else { continue };
            let name = entry.file_name().into_string();
            let name = name.map_err(|name| io::Error::other(format!("the name {name:?} is not UTF-8")))?;
            children.push((name, status(&metadata)?));
        }
        Ok(children)
    }

    async fn stat(&self, path: &str) -> io::Result<Option<Status>> {
        if_present(fs::metadata(path))?.as_ref().map(status).transpose()
    }

    async fn create_folder(&self, folder: &str) -> io::Result<()> {
        create_folder_durably(Path::new(folder))
    }

    async fn read(&self, file: &str) -> io::Result<Chunks<'static>> {
        Ok(read_chunks(File::open(file)?))
    }

    async fn write(&self, file: &str, mut chunks: Chunks<'_>) -> io::Result<()> {
        let folder = parent(Path::new(file));
        create_folder_durably(folder)?;
        // Named after its target, as on HDFS, so that what a kill leaves behind can be found.
        let name = file.rsplit('/').next().unwrap_or_default();
        let prefix = format!(".{}.", &name[..name.floor_char_boundary(200)]);
        // Opened by hand to get ordinary permissions, so that other users' tools can read the result.
        let temporary = tempfile::Builder::new().prefix(&prefix).make_in(folder, |path| File::create_new(path))?;
        let (output, temporary) = temporary.into_parts();
        let mut output = tokio::fs::File::from_std(output);
        while let Some(chunk) = chunks.try_next().await? {
            output.write_all(&chunk).await?;
        }
        output.flush().await?;
        output.sync_all().await?;
        temporary.persist(file)?;
        sync_folder(folder)
    }

    async fn try_rename(&self, from: &str, to: &str) -> io::Result<bool> {
        // A relative link would point elsewhere from its new folder.
        if fs::symlink_metadata(from)?.is_symlink() {
            return Ok(false);
        }
        tokio::fs::File::open(from).await?.sync_all().await?;
        let (old_folder, new_folder) = (parent(Path::new(from)), parent(Path::new(to)));
        create_folder_durably(new_folder)?;
        match fs::rename(from, to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => return Ok(false),
            result => result?,
        }
        sync_folder(new_folder)?;
        if old_folder != new_folder {
            sync_folder(old_folder)?;
        }
        Ok(true)
    }

    async fn remove_file(&self, file: &str) -> io::Result<()> {
        sync_removal(file, fs::remove_file(file))
    }

    async fn remove_empty_folder(&self, folder: &str) -> io::Result<()> {
        match fs::remove_dir(folder) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            result => sync_removal(folder, result),
        }
    }

    async fn remove_tree(&self, path: &str) -> io::Result<()> {
        match if_present(fs::symlink_metadata(path))? {
            Some(metadata) if metadata.is_dir() => sync_removal(path, tokio::fs::remove_dir_all(path).await),
            _ => self.remove_file(path).await,
        }
    }
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// `create_dir_all`, with each new folder synced into its parent.
pub fn create_folder_durably(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()).count();
    if missing > 0 {
        fs::create_dir_all(path)?;
    }
    path.ancestors().take(missing).try_for_each(|folder| sync_folder(parent(folder)))
}

/// An absolute path with all symbolic links resolved, even if its end, or a link's target, does not exist yet.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    for known in path.ancestors() {
        let start = match (if_present(known.canonicalize())?, fs::read_link(known)) {
            (Some(real), _) => real,
            (None, Ok(target)) => real_path(&parent(known).join(target))?,
            (None, Err(_)) => continue,
        };
        return Ok(start.components().chain(path.components().skip(known.components().count())).collect());
    }
    Err(ErrorKind::NotFound.into())
}

pub(crate) fn read_chunks(reader: impl Read + Send + 'static) -> Chunks<'static> {
    let next = |mut reader| {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let length = Read::take(&mut reader, CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        io::Result::Ok((length > 0).then(|| (chunk.into(), reader)))
    };
    stream::try_unfold(reader, move |reader| async move { spawn_blocking(move || next(reader)).await? }).boxed()
}

fn status(metadata: &Metadata) -> io::Result<Status> {
    let modified = DateTime::<Utc>::from(metadata.modified()?).timestamp_millis();
    let version = version_of((metadata.ino(), metadata.mtime(), metadata.mtime_nsec()));
    Ok(Status { is_folder: metadata.is_dir(), size: metadata.len(), modified, version })
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_removal(path: &str, removal: io::Result<()>) -> io::Result<()> {
    if_present(removal.and_then(|()| sync_folder(parent(Path::new(path))))).map(drop)
}
