//! A home: where each thing lives in it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lakemill_files::{Location, Mounts, create_folder_durably};
use lakemill_metastore::{Metastore, TableId};
use lakemill_types::fold;

use crate::error::{AtPath, unless_missing};
use crate::{Error, Result};

pub(crate) const METASTORE_FILE: &str = "metastore.db";
pub(crate) const ONLINE_FILE: &str = "online.db";
/// Holds the place of the managed tables, while that is not the home.
const TABLES_FILE: &str = "tables.place";

/// A home and its backups hold password hashes and keys. A folder that exists keeps its permissions.
pub(crate) fn create_private_folder(folder: &Path) -> Result<()> {
    let is_new = !folder.exists();
    create_folder_durably(folder).at(folder)?;
    is_new.then(|| fs::set_permissions(folder, fs::Permissions::from_mode(0o700))).transpose().map(drop).at(folder)
}

pub struct Warehouse {
    home: PathBuf,
    metastore: Metastore,
    mounts: Mounts,
    pub(crate) keeping: Keeping,
}

/// Where and for how long a home keeps things.
#[derive(Clone, Debug)]
pub struct Keeping {
    /// The place of the managed tables, if not the home.
    pub tables: Option<String>,
    /// Of old versions and dropped tables.
    pub retention: Duration,
    /// The most bytes of subtotals.
    pub reuse_budget: u64,
}

impl Warehouse {
    /// Opens a home, making it on first use.
    pub fn open(home: &Path, mounts: &BTreeMap<String, String>, keeping: Keeping) -> Result<Self> {
        create_private_folder(home)?;
        let home = home.canonicalize().at(home)?;
        let (path, has_data) =
            (home.join(METASTORE_FILE), ["data", ONLINE_FILE].iter().any(|name| home.join(name).exists()));
        // A new one would know none of that data, and so would have it deleted.
        if has_data && !path.metadata().is_ok_and(|file| file.len() > 0) {
            let message = format!(
                "{} is missing or empty, though the home has data; put it back, or restore a backup",
                path.display()
            );
            return Err(Error::Refused(message));
        }
        let metastore = Metastore::open(&path)?;
        let mut mounts = Mounts::new(&home, mounts)?;
        if let Some(target) = &keeping.tables {
            mounts = mounts.with_tables_at(target)?;
        }
        Ok(Self { mounts, home, metastore, keeping })
    }

    pub fn exists(home: &Path) -> bool {
        [METASTORE_FILE, "data"].iter().any(|name| home.join(name).exists())
    }

    /// When the place of the tables is changed, they must all be in the new one.
    pub(crate) async fn follow_tables(&self) -> Result<()> {
        let (path, wanted) = (self.home.join(TABLES_FILE), self.keeping.tables.as_ref());
        let recorded = fs::read_to_string(&path).ok();
        if recorded.as_ref() == wanted {
            return Ok(());
        }
        let tables = self.metastore.read()?.managed_tables()?;
        for (table, _) in tables {
            let files = self.metastore.read()?.held_files(&table.id)?;
            let there = self.mounts.list(&self.data_folder(&table.id)).await?;
            let there: std::collections::HashSet<_> =
                there.iter().map(|file| (file.location.name(), file.size)).collect();
            if !files.iter().all(|file| there.contains(&(file.path.as_str(), file.size))) {
                let (old, new) =
                    (recorded.unwrap_or_else(|| self.home.join("data").display().to_string()), self.mounts.tables());
                let name = table.definition;
                return Err(Error::Refused(format!(
                    "lakemill.tables has changed, and {new} lacks files of {name}; copy {old} there first"
                )));
            }
        }
        wanted.map_or_else(|| unless_missing(fs::remove_file(&path)), |place| fs::write(&path, place)).at(&path)
    }

    pub fn reuse_budget(&self) -> u64 {
        self.keeping.reuse_budget
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn metastore(&self) -> &Metastore {
        &self.metastore
    }

    pub fn mounts(&self) -> &Mounts {
        &self.mounts
    }

    /// A managed table's Delta folder.
    pub fn data_folder(&self, table: &TableId) -> Location {
        self.mounts.tables().child(table.as_str())
    }

    /// The link to a managed table's folder by which other programs find it.
    pub fn table_link(&self, database: &str, table: &str) -> PathBuf {
        self.home.join("warehouse").join(file_name(database)).join(file_name(table))
    }

    pub fn lock_folder(&self) -> PathBuf {
        self.home.join("locks")
    }

    pub(crate) fn scratch_root(&self) -> PathBuf {
        self.home.join("scratch")
    }
}

/// A quoted name may hold anything, and must not lead out of its folder.
fn file_name(name: &str) -> String {
    let escape = |c| if "%/.\0".contains(c) { format!("%{:02X}", u32::from(c)) } else { String::from(c) };
    fold(name).chars().map(escape).collect()
}
