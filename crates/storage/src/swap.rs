//! The change to one folder of an external table. The serialized form is part of the metastore's format.

use std::collections::HashSet;

use lakemill_files::{Entry, Location, Mounts};
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Swap {
    pub folder: Location,
    /// Hidden files in the folder, and the names that they take.
    pub renames: Vec<(String, String)>,
    pub removals: Vec<Seen>,
    pub remove_if_empty: bool,
}

/// A file as it was listed, so that a late roll-forward spares a newer one of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub name: String,
    pub size: u64,
    pub modified: i64,
}

impl From<&Entry> for Seen {
    fn from(entry: &Entry) -> Self {
        Self { name: entry.location.name().to_owned(), size: entry.size, modified: entry.modified }
    }
}

impl Swap {
    /// A conflict if a file to be removed has changed or gone, or if a new file would replace one that is not to be
    /// removed. The metastore cannot tell: tables may share a folder, and appends claim nothing.
    pub async fn check(&self, mounts: &Mounts) -> Result<()> {
        let (mut removals, names): (HashSet<_>, _) = (self.removals.iter().collect(), self.new_names());
        let mut clashes = false;
        for entry in mounts.list(&self.folder).await? {
            let is_removed = removals.remove(&Seen::from(&entry));
            clashes |= !is_removed && !entry.location.is_hidden() && names.contains(entry.location.name());
        }
        if clashes || !removals.is_empty() {
            return Err(lakemill_metastore::Error::Conflict(self.folder.to_string()).into());
        }
        Ok(())
    }

    pub async fn apply(&self, mounts: &Mounts) -> Result<()> {
        let entries = mounts.list(&self.folder).await?;
        let present: HashSet<_> = entries.iter().map(|entry| entry.location.name()).collect();
        let mut has_new_files = true;
        for (hidden, name) in &self.renames {
            if present.contains(hidden.as_str()) {
                mounts.rename(&self.folder.child(hidden), &self.folder.child(name)).await?;
            } else {
                has_new_files &= present.contains(name.as_str());
            }
        }
        // If someone removed new files after a kill, the old ones may hold the only copy of their rows.
        if has_new_files {
            let (removals, names): (HashSet<_>, _) = (self.removals.iter().collect(), self.new_names());
            for entry in &entries {
                if removals.contains(&Seen::from(entry)) && !names.contains(entry.location.name()) {
                    mounts.remove_file(&entry.location).await?;
                }
            }
        }
        if self.remove_if_empty {
            mounts.remove_empty_folder(&self.folder).await?;
        }
        Ok(())
    }

    fn new_names(&self) -> HashSet<&str> {
        self.renames.iter().map(|(_, name)| name.as_str()).collect()
    }
}
