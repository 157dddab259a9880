//! A home: where each thing lives in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lakemill_files::{Location, Mounts, create_folder_durably};
use lakemill_metastore::{Metastore, TableId};
use lakemill_types::fold;

use crate::Result;
use crate::error::AtPath;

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
        create_folder_durably(home).at(home)?;
        let home = home.canonicalize().at(home)?;
        let metastore = Metastore::open(&home.join("metastore.db"))?;
        let mut mounts = Mounts::new(&home, mounts)?;
        if let Some(target) = &keeping.tables {
            mounts = mounts.with_tables_at(target)?;
        }
        Ok(Self { mounts, home, metastore, keeping })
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
