//! Listing, copying and removing, the same on every store.
//!
//! A change is durable when its method returns. None of them calls [`Mounts::check`], so that callers can move the
//! files they staged in the home.

use std::io;

use futures::{StreamExt, TryStreamExt};

use crate::error::At;
use crate::store::{Chunks, Status};
use crate::{Error, Location, Mounts, Result};

/// A file or a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub location: Location,
    pub is_folder: bool,
    /// Zero for a folder.
    pub size: u64,
    /// Milliseconds since the epoch; zero for a folder on S3.
    pub modified: i64,
    /// Changes when the file is replaced: it stands for the ETag, or for the exact time and the inode.
    pub version: u64,
}

impl Entry {
    fn new(location: Location, Status { is_folder, size, modified, version }: Status) -> Self {
        Self { location, is_folder, size: if is_folder { 0 } else { size }, modified, version }
    }
}

impl Mounts {
    /// A folder's direct children by name, hidden ones included. Anything but a folder has none.
    pub async fn list(&self, folder: &Location) -> Result<Vec<Entry>> {
        let (store, place) = self.reach(folder)?;
        let mut children = store.list(place.path()).await.at(folder)?;
        children.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        Ok(children.into_iter().map(|(name, status)| Entry::new(folder.child(&name), status)).collect())
    }

    /// A mount point is a folder even before anything has been written there.
    pub async fn stat(&self, location: &Location) -> Result<Option<Entry>> {
        let (store, place) = self.reach(location)?;
        let status = store.stat(place.path()).await.at(location)?;
        let status = status.or_else(|| self.is_mount_point(location).then_some(Status::FOLDER));
        Ok(status.map(|status| Entry::new(location.clone(), status)))
    }

    /// Makes the folder and its parents, where they are missing.
    pub async fn create_folder(&self, folder: &Location) -> Result<()> {
        let (store, place) = self.reach(folder)?;
        store.create_folder(place.path()).await.at(folder)
    }

    /// Copies one file, making parents and replacing `to`, which never shows half a file.
    pub async fn copy(&self, from: &Location, to: &Location) -> Result<()> {
        let ((store, source), (_, target)) = (self.reach(from)?, self.reach(to)?);
        if source.file_system() == target.file_system() && store.try_copy(source.path(), target.path()).await.at(to)? {
            return Ok(());
        }
        self.write(to, self.read(from).await?).await
    }

    /// Writes one file, as [`Self::copy`] would.
    pub async fn put(&self, file: &Location, content: Vec<u8>) -> Result<()> {
        self.write(file, futures::stream::iter([Ok(content.into())]).boxed()).await
    }

    /// Moves one file, as [`Self::copy`] and then [`Self::remove_file`] would, but in one step where possible.
    pub async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        if self.real_place(from)? == self.real_place(to)? {
            // Copying and removing would lose the only copy.
            return self.stat(from).await?.map(drop).ok_or_else(|| io::ErrorKind::NotFound.into()).at(from);
        }
        if !self.try_rename(from, to).await? {
            self.copy(from, to).await?;
            self.remove_file(from).await?;
        }
        Ok(())
    }

    /// A missing file is no error.
    pub async fn remove_file(&self, file: &Location) -> Result<()> {
        let (store, place) = self.reach(file)?;
        store.remove_file(place.path()).await.at(file)
    }

    /// Does nothing unless there is an empty folder that is not a mount point.
    pub async fn remove_empty_folder(&self, folder: &Location) -> Result<()> {
        if self.is_mount_point(folder) {
            return Ok(());
        }
        let (store, place) = self.reach(folder)?;
        store.remove_empty_folder(place.path()).await.at(folder)
    }

    /// Removes a file, or a folder with all it holds, if it is there. A symbolic link is removed, not followed.
    pub async fn remove_tree(&self, location: &Location) -> Result<()> {
        let (store, place) = self.reach(location)?;
        store.remove_tree(place.path()).await.at(location)
    }

    /// Moves a file or a folder if one store holds both ends and can do it without the data passing through here.
    pub(crate) async fn try_rename(&self, from: &Location, to: &Location) -> Result<bool> {
        let ((store, source), (_, target)) = (self.reach(from)?, self.reach(to)?);
        if source.file_system() != target.file_system() {
            return Ok(false);
        }
        let renamed = store.try_rename(source.path(), target.path()).await;
        renamed.map_err(|cause| io::Error::new(cause.kind(), format!("cannot be moved to {to}: {cause}"))).at(from)
    }

    pub(crate) async fn read(&self, file: &Location) -> Result<Chunks<'static>> {
        let (store, place) = self.reach(file)?;
        let chunks = store.read(place.path()).await.at(file)?;
        let file = file.clone();
        Ok(chunks.map_err(move |cause| io::Error::other(Error::Io { location: file.clone(), cause })).boxed())
    }

    pub(crate) async fn write(&self, file: &Location, chunks: Chunks<'_>) -> Result<()> {
        let (store, place) = self.reach(file)?;
        store.write(place.path(), chunks).await.at(file)
    }

    /// `top` and everything below it, each folder directly before its contents.
    pub(crate) async fn walk(&self, top: &Entry) -> Result<Vec<Entry>> {
        let (mut found, mut pending) = (Vec::new(), vec![top.clone()]);
        while let Some(entry) = pending.pop() {
            if entry.is_folder {
                pending.extend(self.list(&entry.location).await?.into_iter().rev());
            }
            found.push(entry);
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use object_store::ObjectStoreExt;

    use crate::mounts::tests::Scratch;

    #[tokio::test]
    async fn names_are_literal() {
        let scratch = Scratch::with_files(&[("source", "rows")]);
        let mounts = scratch.mounts(&[]).unwrap();
        let folder = scratch.location("/t/dt=a%2Fb");
        let names = ["%41", ".hidden", "a b?", "part#1", "北京"];
        for name in names {
            mounts.copy(&scratch.location("file://@/source"), &folder.child(name)).await.unwrap();
            assert!(scratch.path("home/files/t/dt=a%2Fb").join(name).is_file());
            let (store, key) = mounts.open(&folder.child(name)).unwrap();
            assert_eq!(store.get(&key).await.unwrap().bytes().await.unwrap(), "rows");
        }
        let listed = mounts.list(&folder).await.unwrap();
        assert_eq!(listed.iter().map(|entry| entry.location.name()).collect::<Vec<_>>(), names);
    }

    #[tokio::test]
    async fn renaming_replaces_and_never_loses_a_file() {
        let scratch = Scratch::with_files(&[("home/files/a", "new"), ("home/files/t/b", "old")]);
        let mounts = scratch.mounts(&[]).unwrap();
        let [a, b, link, moved] = ["/a", "/t/b", "/t/link", "/moved"].map(|text| scratch.location(text));
        mounts.rename(&a, &scratch.location("hdfs:///a")).await.unwrap();
        mounts.rename(&a, &b).await.unwrap();
        assert!(mounts.rename(&a, &b).await.unwrap_err().is_not_found());
        assert!(mounts.copy(&a, &b).await.unwrap_err().is_not_found());
        std::os::unix::fs::symlink("b", scratch.path("home/files/t/link")).unwrap();
        mounts.rename(&link, &moved).await.unwrap();
        for name in ["home/files/t/b", "home/files/moved"] {
            assert_eq!(fs::read_to_string(scratch.path(name)).unwrap(), "new");
        }
    }

    #[tokio::test]
    async fn a_failed_copy_leaves_the_old_file_and_nothing_else() {
        let scratch = Scratch::with_files(&[("home/files/t/a", "old"), ("home/files/folder/b", "")]);
        let mounts = scratch.mounts(&[]).unwrap();
        mounts.copy(&scratch.location("/folder"), &scratch.location("/t/a")).await.unwrap_err();
        let left = mounts.list(&scratch.location("/t")).await.unwrap();
        assert_eq!(left.iter().map(|entry| entry.size).collect::<Vec<_>>(), [3]);
    }

    #[tokio::test]
    async fn removing_stops_at_links_and_at_contents() {
        let scratch = Scratch::with_files(&[("home/files/t/p/a", ""), ("kept/a", "")]);
        std::os::unix::fs::symlink(scratch.path("kept"), scratch.path("home/files/t/link")).unwrap();
        let mounts = scratch.mounts(&[]).unwrap();
        let table = scratch.location("/t");
        mounts.remove_empty_folder(&table).await.unwrap();
        assert!(mounts.list(&table).await.unwrap().iter().map(|entry| entry.is_folder).eq([true, true]));
        for _ in 0..2 {
            mounts.remove_tree(&table).await.unwrap();
            mounts.remove_file(&table.child("p/a")).await.unwrap();
            mounts.remove_empty_folder(&table).await.unwrap();
            assert_eq!(mounts.stat(&table).await.unwrap(), None);
            assert_eq!(mounts.list(&table).await.unwrap(), []);
        }
        assert!(scratch.path("kept/a").exists());
    }
}
