//! The folders of external tables, as a transaction sees them: what is there, with its own changes on top.

use std::collections::BTreeMap;

use lakemill_files::{Entry, Location, Mounts, create_folder_durably, sync_folder};

use crate::publication::Settled;
use crate::scratch::Staged;
use crate::swap::{Seen, Swap};
use crate::{Result, Transaction};

#[derive(Clone, Debug)]
pub struct FolderFile {
    pub location: Location,
    /// Where its bytes are now; not `location` if this transaction is adding it.
    pub stored_at: Location,
    pub size: u64,
    pub modified: i64,
    /// As [`Entry::version`].
    pub version: u64,
}

impl From<Entry> for FolderFile {
    fn from(Entry { location, size, modified, version, .. }: Entry) -> Self {
        Self { stored_at: location.clone(), location, size, modified, version }
    }
}

/// How a file gets into its folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The source is going away, so the two may share their bytes.
    Take,
    Copy,
}

pub(crate) struct FolderChange {
    folder: Location,
    puts: BTreeMap<String, (FolderFile, Placement)>,
    removals: BTreeMap<String, Seen>,
    remove_if_empty: bool,
}

/// Lists folders while no commit is being rolled forward. Hold one at a time, and briefly: commits wait for it.
pub struct Listing<'a> {
    transaction: &'a Transaction,
    settled: Settled,
}

impl Listing<'_> {
    /// A folder's own files and its subfolders, without the hidden ones.
    pub async fn children(&self, folder: &Location) -> Result<(Vec<FolderFile>, Vec<Location>)> {
        let mounts = self.transaction.warehouse().mounts();
        self.settled.require(mounts, folder)?;
        let visible = mounts.list(folder).await?.into_iter().filter(|entry| !entry.location.is_hidden());
        let (folders, files): (Vec<_>, Vec<_>) = visible.partition(|entry| entry.is_folder);
        let mut files: Vec<_> = files.into_iter().map(FolderFile::from).collect();
        let mut folders: Vec<_> = folders.into_iter().map(|entry| entry.location).collect();
        let changes = self.transaction.folders.lock();
        if !changes.is_empty() {
            let identity = mounts.identity(folder)?;
            if let Some(change) = changes.get(&identity) {
                files.retain(|file| {
                    !change.removals.contains_key(file.location.name())
                        && !change.puts.contains_key(file.location.name())
                });
                files.extend(change.puts.values().map(|(file, _)| file.clone()));
            }
            let inside = format!("{identity}/");
            let filled = changes.range(inside.clone()..).take_while(|(other, _)| other.starts_with(&inside));
            let filled = filled.filter(|(_, change)| !change.puts.is_empty());
            folders.extend(
                filled.filter_map(|(other, _)| other[inside.len()..].split('/').next()).map(|name| folder.child(name)),
            );
            folders.sort();
            folders.dedup();
        }
        Ok((files, folders))
    }

    /// A folder's data. Subfolders may belong to other tables, so they count only if `recursive`,
    /// or if Hive made them for the branches of a UNION.
    pub async fn files(&self, folder: &Location, recursive: bool) -> Result<Vec<FolderFile>> {
        let (mut all, mut waiting) = (Vec::new(), vec![folder.clone()]);
        while let Some(folder) = waiting.pop() {
            let (files, folders) = self.children(&folder).await?;
            all.extend(files);
            waiting.extend(
                folders.into_iter().rev().filter(|child| recursive || child.name().starts_with("HIVE_UNION_SUBDIR_")),
            );
        }
        Ok(all)
    }
}

impl Transaction {
    pub async fn listing(&self) -> Result<Listing<'_>> {
        Ok(Listing { transaction: self, settled: self.warehouse().settle().await? })
    }

    /// Stages `source` to appear in `folder` as `name`. The commit conflicts if a visible file has that name by
    /// then, unless this transaction removes it.
    pub fn put_file(&self, folder: &Location, name: &str, source: FolderFile, placement: Placement) -> Result<()> {
        let file = FolderFile { location: folder.child(name), ..source };
        self.change_folder(folder, |change| {
            change.remove_if_empty = false;
            change.puts.insert(name.to_owned(), (file, placement));
        })
    }

    /// Stages a file to go. The commit conflicts if it has changed or gone by then.
    pub fn remove_file(&self, file: &FolderFile) -> Result<()> {
        let (Some(folder), name) = (file.location.parent(), file.location.name().to_owned()) else { return Ok(()) };
        self.change_folder(&folder, |change| {
            // A file staged under the name of the one being removed is its replacement, and stays.
            if change.puts.get(&name).is_some_and(|(put, _)| put.stored_at == file.stored_at) {
                change.puts.remove(&name);
            } else {
                change.removals.insert(name.clone(), Seen { name, size: file.size, modified: file.modified });
            }
        })
    }

    /// Stages the folder to go, unless something is left in it.
    pub fn remove_folder_if_empty(&self, folder: &Location) -> Result<()> {
        self.change_folder(folder, |change| change.remove_if_empty = true)
    }

    fn change_folder(&self, folder: &Location, edit: impl FnOnce(&mut FolderChange)) -> Result<()> {
        let identity = self.warehouse().mounts().identity(folder)?;
        edit(self.folders.lock().entry(identity).or_insert_with(|| FolderChange {
            folder: folder.clone(),
            puts: BTreeMap::new(),
            removals: BTreeMap::new(),
            remove_if_empty: false,
        }));
        Ok(())
    }

    /// Brings each new file into its folder under a hidden name, so that after the commit only renames remain.
    pub(crate) async fn prepare_swaps(&self, changes: BTreeMap<String, FolderChange>) -> Result<Vec<Swap>> {
        let mut swaps = Vec::new();
        // Children before their parents, which may then be empty.
        for FolderChange { folder, puts, removals, remove_if_empty } in changes.into_values().rev() {
            let mut renames = Vec::new();
            for (name, (file, placement)) in puts {
                let hidden = folder.child(&format!(".lakemill-{}", uuid::Uuid::now_v7()));
                self.scratch()?.note(&Staged::Hidden(hidden.clone()))?;
                let mounts = self.warehouse().mounts();
                if placement == Placement::Copy || !link(mounts, &file.stored_at, &hidden)? {
                    mounts.copy(&file.stored_at, &hidden).await?;
                }
                renames.push((hidden.name().to_owned(), name));
            }
            swaps.push(Swap { folder, renames, removals: removals.into_values().collect(), remove_if_empty });
        }
        Ok(swaps)
    }
}

/// Whether a hard link could be made, which needs both on one local disk.
fn link(mounts: &Mounts, from: &Location, to: &Location) -> Result<bool> {
    let (Some(from), Some(to)) = (mounts.host_path(from)?, mounts.host_path(to)?) else { return Ok(false) };
    let linked = to.parent().map(|folder| {
        create_folder_durably(folder)?;
        std::fs::hard_link(from.canonicalize()?, &to)?;
        std::fs::File::open(&to)?.sync_data()?;
        sync_folder(folder)
    });
    Ok(linked.is_some_and(|outcome| outcome.is_ok()))
}
