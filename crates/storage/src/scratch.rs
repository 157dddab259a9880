//! Scratch folders: each is locked by its owner and lists the files that the owner has put elsewhere.
//!
//! A folder that nobody has locked belongs to work that committed, failed or was killed. The sweep
//! treats all three alike: it removes whatever the metastore does not know.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use lakemill_files::Location;
use lakemill_metastore::TableId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::effect::Effect;
use crate::error::{AtPath, unless_missing};
use crate::{Result, Warehouse};

const JOURNAL: &str = "journal";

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
}

impl Scratch {
    /// The temporary tables of a session called `name` last as long as this does.
    pub fn create(warehouse: &Warehouse, name: &str) -> Result<Self> {
        let folder = warehouse.scratch_root().join(name);
        loop {
            fs::create_dir_all(&folder).at(&folder)?;
            // Another process's sweep may remove the folder before we hold it.
            match File::open(&folder).and_then(|lock| lock.lock().map(|()| lock)) {
                Ok(lock) if folder.exists() => return Ok(Self { folder, journal: Mutex::default(), _lock: lock }),
                outcome => unless_missing(outcome.map(drop)).at(&folder)?,
            }
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Call before making the file.
    pub(crate) fn note(&self, staged: &Staged) -> Result<()> {
        let (line, path) = (serde_json::to_string(staged)? + "\n", self.folder.join(JOURNAL));
        let _one_at_a_time = self.journal.lock();
        File::options().create(true).append(true).open(&path).and_then(|mut file| file.write_all(line.as_bytes())).at(&path)
    }
}

impl Warehouse {
    /// Removes what finished or killed work has left behind. What cannot go now stays for the next sweep.
    pub async fn sweep(&self) {
        for folder in fs::read_dir(self.scratch_root()).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if let Ok(lock) = File::open(&folder)
                && lock.try_lock().is_ok()
            {
                self.clear(&folder).await.ok();
            }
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
        let journal = fs::read_to_string(scratch.join(JOURNAL)).unwrap_or_default();
        let pending = self.metastore().read()?.pending_effects::<Effect>()?;
        // A kill can cut the last line short, but then its file was never made.
        for staged in journal.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match staged {
                Staged::Data { table, partition, path } => {
                    let (catalog, folder) = (self.metastore().read()?, self.data_folder(&table));
                    if !catalog.holds_table(&table)? {
                        unless_missing(fs::remove_dir_all(&folder)).at(&folder)?;
                    } else if !catalog.holds_file(&table, &partition, &path)? {
                        unless_missing(fs::remove_file(folder.join(path))).at(&folder)?;
                    }
                }
                Staged::Hidden(file) if pending.iter().any(|(_, effect)| effect.needs(&file)) => {}
                Staged::Hidden(file) => self.mounts().remove_file(&file).await?,
            }
        }
        fs::remove_dir_all(scratch).at(scratch)
    }
}
