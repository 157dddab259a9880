//! Rewriting a managed table's files, and the upkeep that does so: compaction and vacuum.

use std::time::Duration;

use itertools::Itertools;
use lakemill_metastore::{Committed, DataFile, Fate, Table};
use lakemill_storage::{LastColumn, Partitioning};
use lakemill_syntax::{Name, PartitionSpec};

use super::store::all_partitions;
use super::{Destination, partition_spec};
use crate::bind::{Binder, Relation};
use crate::error::{Result, fail};
use crate::reuse::merged_origin;
use crate::work::Work;

/// So many small files in a row are merged without being asked.
const WORTH_MERGING: usize = 32;

fn is_small(file: &DataFile) -> bool {
    file.rows < 128 << 10 && file.size < 2 << 20
}

pub(super) fn managed_table(work: &Work, name: &Name, statement: &str) -> Result<Table> {
    let table = work.table(name)?;
    if !table.definition.is_managed() {
        fail!(
            at & name.name,
            "{statement} works on managed tables, and {} is not one; use INSERT OVERWRITE",
            table.definition
        );
    }
    Ok(table)
}

pub(super) fn all_files(work: &Work, table: &Table) -> Result<Vec<DataFile>> {
    let of_partition = |name: &str| Ok(work.transaction.catalog().files(table, name)?);
    all_partitions(work, table)?.iter().map(|partition| of_partition(&partition.name)).flatten_ok().collect()
}

pub(crate) fn by_own_columns(table: &Table) -> Partitioning {
    match table.definition.partition_columns.as_slice() {
        [] => Partitioning::Fixed(String::new()),
        keys => Partitioning::ByColumns(keys.to_vec()),
    }
}

/// Puts `rows` in the place of `old`. They have all of the table's columns, and then their positions.
pub(super) async fn replace_files(work: &Work, table: &Table, old: Vec<DataFile>, rows: Relation) -> Result<()> {
    swap_files(work, table, old, rewritten(work, table, rows).await?)
}

async fn rewritten(work: &Work, table: &Table, rows: Relation) -> Result<Vec<DataFile>> {
    let layout = Destination::of(work, table)?.layout.with_last_column(Some(LastColumn::Position));
    let by_position = rows.fields.last().map(|position| position.expr().sort(true, true));
    crate::exec::write(work, rows.sort(Vec::from_iter(by_position))?.plan, layout, by_own_columns(table)).await
}

fn swap_files(work: &Work, table: &Table, old: Vec<DataFile>, new: Vec<DataFile>) -> Result<()> {
    let mut catalog = work.transaction.catalog();
    catalog.remove_files(table, old)?;
    Ok(catalog.add_rewritten_files(table, new)?)
}

/// Merges each run of at least `least` small files. Only neighbours merge, so files stay in insertion order.
async fn merge_small_files(work: &Work, table: &Table, partition: &str, least: usize) -> Result<bool> {
    let files = work.transaction.catalog().files(table, partition)?;
    let (provisional, stable): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.origin.is_provisional);
    let runs = [&stable, &provisional].into_iter().flat_map(|lane| lane.split(|file| !is_small(file)));
    let runs = runs.filter(|run| run.len() >= least).collect_vec();
    for run in &runs {
        let (rows, identity) = Binder::new(work).identified_scan(table, Some(run.to_vec()))?;
        let values = rows.values().into_iter().chain([identity.position]).map(|value| ("value", value));
        let (mut merged, origin) = (rewritten(work, table, rows.project(work, values)?).await?, merged_origin(run));
        // Rows that came to several files count as new ones.
        if let [only] = merged.as_mut_slice() {
            only.origin = origin;
        }
        swap_files(work, table, run.to_vec(), merged)?;
        work.transaction.catalog().describe(table, "COMPACT")?;
    }
    Ok(!runs.is_empty())
}

/// Stages the compaction that a commit calls for, and says whether there is any.
pub(crate) async fn compact_after(work: &Work, change: &Committed) -> Result<bool> {
    let small = change.added.iter().filter(|file| is_small(file) && change.fate == Fate::Live);
    let mut merged = false;
    for partition in small.map(|file| file.partition.clone()).unique().collect_vec() {
        let current =
            work.transaction.catalog().table(&change.table.definition.database, &change.table.definition.name)?;
        let Some(table) = current.filter(|table| table.id == change.table.id) else { break };
        merged |= merge_small_files(work, &table, &partition, WORTH_MERGING).await?;
    }
    Ok(merged)
}

/// Merging a folder's files would change no row, so it is left alone.
pub(super) async fn compact(work: &Work, name: &Name, spec: &PartitionSpec) -> Result<()> {
    let table = work.table(name)?;
    for partition in partition_spec::matching(work, &table, spec)? {
        merge_small_files(work, &table, &partition.name, 2).await?;
    }
    Ok(())
}

pub(super) fn vacuum(work: &Work, name: &Name, retain_hours: Option<u64>) -> Result<()> {
    let retention = retain_hours.map(|hours| Duration::from_secs(hours.saturating_mul(3600)));
    work.transaction.vacuum(&managed_table(work, name, "VACUUM")?, retention);
    Ok(())
}
