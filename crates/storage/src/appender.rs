//! Writes a new file, and has the disk keep up while it does.

use std::fs::File;
use std::io::{Error, Result, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

/// Otherwise the whole file would wait for the disk at its end, with the processors idle.
const SYNC_AFTER_BYTES: usize = 4 << 20;

/// How many more bytes of a writer's files may stay in the system's file cache. A larger write would push out what others
/// are reading, and is slowed by taking ever new memory.
#[derive(Clone)]
pub(crate) struct CacheShare(Arc<AtomicIsize>);

impl CacheShare {
    pub fn of(bytes: usize) -> Self {
        Self(Arc::new(bytes.try_into().unwrap_or(isize::MAX).into()))
    }

    /// Whether there was room.
    fn take(&self, bytes: usize) -> bool {
        self.0.fetch_sub(bytes.cast_signed(), Relaxed) >= bytes.cast_signed()
    }
}

fn sync(file: &File, stays_cached: bool) -> Result<()> {
    file.sync_data()?;
    if !stays_cached {
        // Only advice, so a refusal does no harm.
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).ok();
    }
    Ok(())
}

/// Opens the file for each write, so that thousands of partitions need no more descriptors than one.
pub(crate) struct Appender {
    path: PathBuf,
    cache: CacheShare,
    unsynced: usize,
    syncing: Option<JoinHandle<Result<()>>>,
}

impl Appender {
    pub fn new(path: &Path, cache: CacheShare) -> Self {
        Self { path: path.to_owned(), cache, unsynced: 0, syncing: None }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let mut file = File::options().append(true).open(&self.path)?;
        file.write_all(bytes)?;
        self.unsynced += bytes.len();
        let stays_cached = self.cache.take(bytes.len());
        if self.unsynced >= SYNC_AFTER_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait()?;
            (self.unsynced, self.syncing) =
                (0, Some(std::thread::Builder::new().spawn(move || sync(&file, stays_cached))?));
        }
        Ok(())
    }

    /// The kernel reports a failed write to one sync only, so none may go unheard.
    fn wait(&mut self) -> Result<()> {
        self.syncing
            .take()
            .map_or(Ok(()), |syncing| syncing.join().unwrap_or_else(|_| Err(Error::other("a sync failed"))))
    }

    fn named(&self, error: &Error) -> Error {
        Error::new(error.kind(), format!("{}: {error}", self.path.display()))
    }
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.append(bytes).map(|()| bytes.len()).map_err(|error| self.named(&error))
    }

    fn flush(&mut self) -> Result<()> {
        self.wait().map_err(|error| self.named(&error))
    }
}
