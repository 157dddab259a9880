//! What a commit has yet to do to files. Each effect may be applied any number of times.
//! The serialized form is part of the metastore's format.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use lakemill_files::{create_folder_durably, sync_folder};
use lakemill_metastore::TableId;
use serde::{Deserialize, Serialize};

use crate::error::{AtPath, unless_missing};
use crate::swap::Swap;
use crate::{Result, Warehouse, delta_log};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    DeltaCommit {
        table: TableId,
        version: i64,
        actions: String,
    },
    /// Points a table's name at its folder, or at nothing.
    Link {
        database: String,
        name: String,
        table: Option<TableId>,
    },
    DeleteFiles {
        table: TableId,
        paths: Vec<String>,
    },
    DeleteTable {
        table: TableId,
    },
    Swap(Swap),
}

impl Effect {
    /// Effects with one subject apply in order; a stuck one holds up no other subject.
    pub fn subject(&self) -> String {
        match self {
            Self::DeltaCommit { table, .. } | Self::DeleteFiles { table, .. } | Self::DeleteTable { table } => {
                format!("data/{}", table.as_str())
            }
            Self::Link { database, name, .. } => lakemill_types::fold(&format!("{database}.{name}")),
            Self::Swap(swap) => swap.folder.to_string(),
        }
    }

    pub async fn apply(&self, warehouse: &Warehouse) -> Result<()> {
        match self {
            Self::DeltaCommit { table, version, actions } => {
                delta_log::write(warehouse.mounts(), &warehouse.data_folder(table), *version, actions).await
            }
            Self::Link { database, name, table } => {
                let link = warehouse.table_link(database, name);
                let folder = table.as_ref().map(|table| warehouse.data_folder(table));
                // Relative within the home, so that the home can move.
                let target = folder.as_ref().and_then(|folder| folder.on_host()).map(|folder| {
                    folder.strip_prefix(warehouse.home()).map_or(folder.to_owned(), |own| Path::new("../..").join(own))
                });
                match relink(&link, target.as_deref()) {
                    // A name too long for the file system goes without a link.
                    Err(error) if error.kind() == ErrorKind::InvalidFilename => Ok(()),
                    outcome => outcome.at(&link),
                }
            }
            Self::DeleteFiles { table, paths } => {
                let folder = warehouse.data_folder(table);
                for path in paths {
                    warehouse.mounts().remove_file(&folder.child(path)).await?;
                }
                Ok(())
            }
            Self::DeleteTable { table } => Ok(warehouse.mounts().remove_tree(&warehouse.data_folder(table)).await?),
            Self::Swap(swap) => swap.apply(warehouse.mounts()).await,
        }
    }
}

fn relink(link: &Path, target: Option<&Path>) -> std::io::Result<()> {
    let (Some(target), Some(database)) = (target, link.parent()) else { return unless_missing(fs::remove_file(link)) };
    create_folder_durably(database)?;
    // Renamed into place, so that outside readers never find the name missing.
    let fresh = database.join(".link");
    unless_missing(fs::remove_file(&fresh))?;
    std::os::unix::fs::symlink(target, &fresh)?;
    fs::rename(&fresh, link)?;
    sync_folder(database)
}
