//! A consistent copy of a home that is in use. The copy is laid out as a home, with its tables inside it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use lakemill_files::{Location, create_folder_durably, sync_folder};
use lakemill_metastore::{Frozen, Metastore};
use walkdir::WalkDir;

use crate::effect::Effect;
use crate::error::AtPath;
use crate::warehouse::{METASTORE_FILE, ONLINE_FILE, create_private_folder};
use crate::{Error, Result, Scratch, Warehouse, delta_log};

/// Written last, so that a backup that was cut short is never restored.
const COMPLETE: &str = "backup-complete";
const KEYS: [&str; 2] = ["secret.key", "workers.key"];

fn require_empty(folder: &Path) -> Result<()> {
    match fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        true => Err(Error::Refused(format!("{} is not empty", folder.display()))),
        false => create_private_folder(folder),
    }
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let folder = to.parent().unwrap_or(to);
    create_folder_durably(folder).at(folder)?;
    fs::copy(from, to).at(from)?;
    // An external file's time tells reuse and users whether it has changed.
    let finish = |copy: File| copy.set_modified(from.metadata()?.modified()?).and_then(|()| copy.sync_all());
    File::open(to).and_then(finish).and_then(|()| sync_folder(folder)).at(to)
}

/// A hard link keeps a file as it is at no cost, but needs both ends on one disk.
fn hold_file(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to)).at(to)?;
    fs::hard_link(from.canonicalize().at(from)?, to).or_else(|_| copy_file(from, to))
}

fn transfer_tree(from: &Path, to: &Path, transfer: fn(&Path, &Path) -> Result<()>) -> Result<()> {
    for entry in WalkDir::new(from).follow_links(true).into_iter().filter(|_| from.exists()) {
        let entry = entry.map_err(io::Error::from).at(from)?;
        let target = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.file_type().is_dir() {
            create_folder_durably(&target).at(&target)
        } else {
            transfer(entry.path(), &target)
        }?;
    }
    Ok(())
}

impl Warehouse {
    /// `configuration` is the text of the copy's `lakemill.toml`. Commits wait only while files are being linked.
    pub async fn back_up(&self, to: &Path, configuration: &str) -> Result<()> {
        if std::path::absolute(to).at(to)?.starts_with(self.home()) {
            return Err(Error::Refused("a backup must lie outside the home".to_owned()));
        }
        require_empty(to)?;
        let scratch = Scratch::create(self, &uuid::Uuid::now_v7().to_string())?;
        let (held, settled) = (scratch.folder().join("held"), self.roll_forward().await?);
        // With no commit between them, a task is in both stores or in neither.
        let (catalog, stores) = self.metastore().write(|_| {
            let names = [METASTORE_FILE, ONLINE_FILE].into_iter().filter(|name| self.home().join(name).exists());
            let stores =
                names.map(|name| Ok((name, Frozen::open(&self.home().join(name))?))).collect::<Result<Vec<_>>>()?;
            let catalog = self.metastore().read()?;
            catalog.revision()?;
            Ok::<_, Error>((catalog, stores))
        })?;
        let (tables, mut remote) = (catalog.managed_tables()?, Vec::<(Location, PathBuf)>::new());
        let files = tables.iter().map(|(table, _)| catalog.held_files(&table.id)).collect::<Result<Vec<_>, _>>()?;
        drop(catalog);
        for ((table, _), files) in tables.iter().zip(files) {
            let (folder, own) = (self.data_folder(&table.id), Path::new("data").join(table.id.as_str()));
            let log = self.mounts().list(&delta_log::folder(&folder)).await?.into_iter().map(|entry| entry.location);
            for file in files
                .iter()
                .map(|file| folder.child(&file.path))
                .chain(log.filter(|file| !file.name().starts_with('.')))
            {
                let name = own.join(file.relative_to(&folder).unwrap_or_default());
                match file.on_host() {
                    Some(path) => hold_file(path, &held.join(name))?,
                    None => remote.push((file, to.join(name))),
                }
            }
        }
        transfer_tree(&self.home().join("files"), &held.join("files"), hold_file)?;
        drop(settled);

        stores.into_iter().try_for_each(|(name, store)| store.copy_to(&to.join(name)))?;
        transfer_tree(&held, to, copy_file)?;
        for (file, copy) in remote {
            self.mounts().copy(&file, &Location::local(&copy)?).await?;
        }
        let copy = Metastore::open(&to.join(METASTORE_FILE))?;
        copy.write(|writer| {
            for (table, _) in tables.into_iter().filter(|(_, is_dropped)| !is_dropped) {
                let (database, name) = (table.definition.database, table.definition.name);
                writer.queue_effect(&Effect::Link { database, name, table: Some(table.id) })?;
            }
            writer.forget_temporary_tables()
        })?;
        copy.checkpoint()?;
        KEYS.iter()
            .filter(|key| self.home().join(key).exists())
            .try_for_each(|key| copy_file(&self.home().join(key), &to.join(key)))?;
        for (name, text) in [("lakemill.toml", configuration), (COMPLETE, "")] {
            self.mounts().put(&Location::local(&to.join(name))?, text.into()).await?;
        }
        drop(scratch);
        self.sweep().await;
        Ok(())
    }
}

/// The metastore comes last, and a home with tables and no metastore does not open.
pub fn restore(backup: &Path, home: &Path) -> Result<()> {
    if !backup.join(COMPLETE).exists() {
        return Err(Error::Refused(format!("{} is not a complete backup", backup.display())));
    }
    require_empty(home)?;
    let is_early = |from: &Path| from.file_name().is_some_and(|name| name != COMPLETE && name != METASTORE_FILE);
    for entry in fs::read_dir(backup).at(backup)? {
        let entry = entry.at(backup)?;
        match (entry.path(), home.join(entry.file_name())) {
            (from, to) if from.is_dir() => transfer_tree(&from, &to, copy_file)?,
            (from, to) if is_early(&from) => copy_file(&from, &to)?,
            _ => {}
        }
    }
    copy_file(&backup.join(METASTORE_FILE), &home.join(METASTORE_FILE))
}
