//! Scratch folders: each is locked by its owner and lists the files that the owner has put elsewhere.
//!
//! A folder that nobody has locked belongs to work that committed, failed or was killed. The sweep
//! treats all three alike: it removes whatever the metastore does not know.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use lakemill_files::Location;
use lakemill_metastore::TableId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::effect::Effect;
use crate::error::AtPath;
use crate::{Result, Warehouse};

const JOURNAL: &str = "journal";

/// Each takes a file descriptor.
const FOLDERS_PER_SWEEP: usize = 64;

#[derive(Debug)]
pub struct Scratch {
    folder: PathBuf,
    journal: Mutex<()>,
    _lock: File,
}

/// A file written ahead of its commit.
#[derive(Serialize, Deserialize)]
pub(crate) enum Staged {
    Data { table: TableId, partition: String, path: String },
    Hidden(Location),
    Errand(crate::Errand),
}

impl Scratch {
    /// The temporary tables of a session called `name` last as long as this does. No name may be used twice.
    pub fn create(warehouse: &Warehouse, name: &str) -> Result<Self> {
        let root = warehouse.scratch_root();
        // Keeps sweeps away between the making of the folder and its locking.
        let _root = open_folder(&root).and_then(|lock| lock.lock_shared().map(|()| lock)).at(&root)?;
        let folder = root.join(name);
        let lock = open_folder(&folder).and_then(|lock| lock.lock().map(|()| lock)).at(&folder)?;
        Ok(Self { folder, journal: Mutex::default(), _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Call before making the file.
    pub(crate) fn note(&self, staged: &Staged) -> Result<()> {
        let (line, path) = (serde_json::to_string(staged)? + "\n", self.folder.join(JOURNAL));
        let _one_at_a_time = self.journal.lock();
        File::options()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|mut file| file.write_all(line.as_bytes()))
            .at(&path)
    }
}

fn open_folder(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    File::open(folder)
}

/// The scratch folders that nobody holds, each now locked by the caller.
fn abandoned(root: &Path) -> io::Result<Vec<(PathBuf, File)>> {
    let lock = File::open(root)?;
    lock.lock()?;
    let take = |folder: PathBuf| {
        let lock = File::open(&folder).ok()?;
        lock.try_lock().is_ok().then_some((folder, lock))
    };
    Ok(fs::read_dir(root)?.flatten().filter_map(|entry| take(entry.path())).take(FOLDERS_PER_SWEEP).collect())
}

impl Warehouse {
    /// Removes what finished or killed work has left behind. What cannot go now stays for the next sweep.
    pub async fn sweep(&self) {
        for (folder, _lock) in abandoned(&self.scratch_root()).unwrap_or_default() {
            self.clear(&folder).await.ok();
        }
    }

    async fn clear(&self, scratch: &Path) -> Result<()> {
        let session = scratch.file_name().unwrap_or_default().to_string_lossy();
        if self.metastore().read()?.has_temporary_tables(&session)? {
            self.metastore().write(|writer| {
                let tables = writer.expire_temporary_tables(&session)?;
                tables.into_iter().try_for_each(|table| writer.queue_effect(&Effect::DeleteTable { table }).map(drop))
            })?;
            self.roll_forward().await?;
        }
        let journal = fs::read(scratch.join(JOURNAL)).unwrap_or_default();
        let mut hidden = Vec::new();
        // A kill can cut the last line short, but then its file was never made.
        for staged in journal.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match staged {
                Staged::Data { table, partition, path } => self.clear_data(&table, &partition, &path).await?,
                Staged::Errand(errand) => self.clear_errand(&errand).await?,
                Staged::Hidden(file) => hidden.push(file),
            }
        }
        self.clear_hidden(&hidden).await?;
        fs::remove_dir_all(scratch).at(scratch)
    }

    async fn clear_data(&self, table: &TableId, partition: &str, path: &str) -> Result<()> {
        let folder = self.data_folder(table);
        if !self.metastore().read()?.holds_table(table)? {
            self.mounts().remove_tree(&folder).await?;
        } else if !self.metastore().read()?.holds_file(table, partition, path)? {
            self.mounts().remove_file(&folder.child(path)).await?;
        }
        Ok(())
    }

    /// Removes those that no committed swap is waiting for, and any unfinished copy of them.
    async fn clear_hidden(&self, files: &[Location]) -> Result<()> {
        let pending = self.pending_swaps()?;
        let needed: HashSet<_> = pending.iter().flat_map(|swap| &swap.renames).map(|(from, _)| from.as_str()).collect();
        let mut folders = BTreeMap::<_, HashSet<_>>::new();
        for file in files.iter().filter(|file| !needed.contains(file.name())) {
            folders.entry(file.parent()).or_default().extend(stem(file));
        }
        for (folder, stems) in folders {
            let Some(folder) = folder else { continue };
            for entry in self.mounts().list(&folder).await? {
                if stem(&entry.location).is_some_and(|stem| stems.contains(stem)) {
                    self.mounts().remove_file(&entry.location).await?;
                }
            }
        }
        Ok(())
    }
}

/// What a hidden file's name shares with that of its unfinished copy, `..name.suffix`.
fn stem(file: &Location) -> Option<&str> {
    file.name().strip_prefix('.')?.split('.').find(|part| !part.is_empty())
}
