//! Where new files are written, by this process or by a worker, and how they then reach their place.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakemill_files::{Location, Mounts};
use lakemill_metastore::{DataFile, TableId};
use serde::{Deserialize, Serialize};

use crate::output_file::fresh_name;
use crate::scratch::Staged;
use crate::{Layout, Result, Scratch, Transaction, Warehouse};

#[derive(Clone, Debug)]
pub enum Workplace {
    Home(Arc<Scratch>),
    /// With a folder of the worker's own.
    Worker(Errand, PathBuf),
}

/// A write that workers do. Any of their attempts may leave files, so all are named in a way that a sweep can find.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errand {
    /// In the name of each file of a managed table.
    tag: String,
    table: Option<TableId>,
    /// Where the files for a folder wait.
    waiting: Location,
}

impl Transaction {
    /// Call before any worker starts.
    pub fn errand(&self, layout: &Layout) -> Result<Errand> {
        let tag = format!("{}-", uuid::Uuid::new_v4().simple());
        let table = if let Layout::Managed { table, .. } = layout { Some(table.clone()) } else { None };
        let errand =
            Errand { waiting: self.warehouse().mounts().tables().child(&format!("_{tag}waiting")), tag, table };
        self.scratch()?.note(&Staged::Errand(errand.clone())).map(|()| errand)
    }
}

impl Warehouse {
    pub(crate) async fn clear_errand(&self, Errand { tag, table, waiting }: &Errand) -> Result<()> {
        let Some(table) = table else { return Ok(self.mounts().remove_tree(waiting).await?) };
        if !self.metastore().read()?.holds_table(table)? {
            return Ok(self.mounts().remove_tree(&self.data_folder(table)).await?);
        }
        let held =
            HashSet::<String>::from_iter(self.metastore().read()?.held_files(table)?.into_iter().map(|file| file.path));
        for file in self.mounts().list(&self.data_folder(table)).await? {
            if file.location.name().contains(tag) && !held.contains(file.location.name()) {
                self.mounts().remove_file(&file.location).await?;
            }
        }
        Ok(())
    }
}

impl Workplace {
    pub(crate) fn folder(&self) -> &Path {
        match self {
            Self::Home(scratch) => scratch.folder(),
            Self::Worker(_, folder) => folder,
        }
    }

    /// A name under which a sweep finds the file, if it is never committed.
    pub(crate) fn name_data_file(&self, table: &TableId, partition: &str) -> Result<String> {
        match self {
            Self::Home(scratch) => {
                let path = fresh_name("", ".parquet");
                scratch.note(&Staged::Data {
                    table: table.clone(),
                    partition: partition.into(),
                    path: path.clone(),
                })?;
                Ok(path)
            }
            Self::Worker(errand, _) => Ok(fresh_name(&errand.tag, ".parquet")),
        }
    }

    /// Moves the files that could not be written in their place, or where the commit can reach them.
    pub async fn deliver(&self, mounts: &Mounts, layout: &Layout, files: &mut [DataFile]) -> Result<()> {
        for file in files {
            match (layout, self) {
                (Layout::Managed { folder, .. }, _) if folder.on_host().is_none() => {
                    let written = Location::local(&self.folder().join(&file.path))?;
                    mounts.rename(&written, &folder.child(&file.path)).await?;
                }
                (Layout::Folder { .. }, Self::Worker(errand, _)) => {
                    let written = Location::parse(&file.path)?;
                    let waiting = errand.waiting.child(written.name());
                    mounts.rename(&written, &waiting).await?;
                    file.path = waiting.to_string();
                }
                _ => {}
            }
        }
        Ok(())
    }
}
