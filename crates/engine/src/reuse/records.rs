//! What is recorded of a result, and how it is found again.

use std::collections::BTreeSet;

use datafusion::logical_expr::LogicalPlan;
use lakemill_metastore::{DataFile, Record, Table};
use serde::{Deserialize, Serialize};

use super::inputs::{Snapshot, Snapshots};
use super::{Shortcut, stop};
use crate::bind::Binder;
use crate::error::{Error, Result};
use crate::scan::{Contents, Files, TableSource};
use crate::work::Work;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kept {
    pub inputs: Snapshots,
    pub result: Snapshot,
    pub rows: u64,
}

/// An earlier result whose files are all as they were written.
pub(super) struct Earlier {
    pub kept: Kept,
    pub table: Table,
    pub source: TableSource,
    /// Above all of its positions.
    pub end: i64,
}

impl Earlier {
    /// `like` has the layout that the key stands for. A result in a folder serves that folder's table alone.
    pub async fn find(work: &Work, key: &str, like: &Table) -> Shortcut<Self> {
        if work.settings.rebuilds {
            return stop("a full rebuild was asked for");
        }
        // A record that another version wrote is no record.
        let found = work.transaction.catalog().result::<Kept>(key).ok().flatten();
        let Some((kept, Some((table, end)))) = found else { return stop("there is no earlier result to reuse") };
        let table = Table { definition: like.definition.clone(), ..table };
        let source = TableSource::new(work, &table, Contents::Current).of_partitions(kept.result.0.keys()).await?;
        if Snapshot::of(&source.pinned_files()) != kept.result || !like.definition.is_managed() && table.id != like.id {
            return stop("its earlier result was changed or removed");
        }
        Ok(Self { kept, table, source, end })
    }

    pub fn scan(&self, work: &Work) -> Result<LogicalPlan> {
        Ok(Binder::new(work).pinned_scan(&self.table, self.source.clone())?.trimmed()?.plan)
    }
}

/// A result that is to be recorded when its table's changes commit.
pub(crate) struct Keeping {
    pub(super) key: String,
    pub(super) kept: Kept,
    pub(super) table: Table,
    /// Of a folder's files, whose versions are known only when they have reached it.
    pub(super) names: BTreeSet<(String, String)>,
}

fn folder_names(files: &Files) -> BTreeSet<(String, String)> {
    let Files::Folder(files) = files else { return BTreeSet::new() };
    files.iter().map(|(file, partition)| (partition.name.clone(), file.location.name().to_owned())).collect()
}

impl Keeping {
    pub(super) fn new(
        key: String,
        inputs: Snapshots,
        table: &Table,
        (old, new): (&Files, &[DataFile]),
        rows: u64,
    ) -> Self {
        let (mut result, mut names) = (Snapshot::of(old), folder_names(old));
        result.add(new.iter());
        let name = |file: &DataFile| file.path.rsplit('/').next().unwrap_or_default().to_owned();
        names.extend(new.iter().map(|file| (file.partition.clone(), name(file))));
        Self { key, kept: Kept { inputs, result, rows }, table: table.clone(), names }
    }

    pub fn is_in_folder(&self) -> bool {
        !self.table.definition.is_managed()
    }

    /// `bytes` count towards the budget.
    pub fn record(self, bytes: u64) -> Result<Record> {
        let text = serde_json::to_string(&self.kept).map_err(|error| Error::new(error.to_string()))?;
        let now = chrono::Utc::now().timestamp_millis();
        Ok(Box::new(move |writer| writer.save_result(&self.key, Some(&self.table.id), bytes, &text, now)))
    }

    /// For a result in a folder, after its commit.
    pub async fn record_as_listed(mut self, work: &Work) -> Result<()> {
        let source = TableSource::new(work, &self.table, Contents::Current);
        let files = source.of_partitions(self.kept.result.0.keys()).await?.pinned_files();
        if folder_names(&files) == self.names {
            self.kept.result = Snapshot::of(&files);
            work.transaction.warehouse().metastore().write(self.record(0)?)?;
        }
        Ok(())
    }
}
