//! The files that a plan reads, and how they differ from those that it read before.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::{LogicalPlan, TableScan};
use itertools::Itertools;
use lakemill_metastore::{DataFile, Origin, Piece};
use lakemill_storage::FolderFile;
use serde::{Deserialize, Serialize};

use super::key::{self, digest};
use super::plans::{reading, source_of};
use crate::error::Result;
use crate::scan::{Files, TableSource};

/// A result that is further behind a merged file than this many writes is rebuilt.
const MAX_PIECES: usize = 256;

/// Stands for the rows of some files, by partition.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub(super) struct Snapshot(pub BTreeMap<String, Digests>);

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub(super) struct Digests {
    /// Of a managed table's stable and provisional pieces. Being sums, they outlast compaction.
    sums: [u128; 2],
    /// Of a folder's files, which come in no order.
    files: BTreeSet<u128>,
}

fn pieces(file: &DataFile) -> Vec<Piece> {
    match file.origin.pieces.as_slice() {
        [] => {
            vec![Piece { digest: digest(&file.path), start: file.first_position - file.position_base, rows: file.rows }]
        }
        known => known.to_vec(),
    }
}

fn digest_of(file: &FolderFile) -> u128 {
    digest((&file.location, file.size, file.version))
}

/// For a copy of the file under another name.
pub(super) fn own_origin(file: &DataFile) -> Origin {
    Origin { pieces: pieces(file), ..file.origin.clone() }
}

/// For the one file that compaction makes of these, which stores whole positions.
pub(crate) fn merged_origin(files: &[DataFile]) -> Origin {
    let moved = |file: &DataFile| {
        pieces(file).into_iter().map(|piece| Piece { start: piece.start + file.position_base, ..piece }).collect_vec()
    };
    let mut newest = files.iter().flat_map(moved).collect_vec();
    let oldest = newest.drain(..newest.len().saturating_sub(MAX_PIECES)).reduce(|first, next| Piece {
        digest: first.digest.wrapping_add(next.digest),
        rows: first.rows + next.rows,
        ..first
    });
    let is_provisional = files.iter().all(|file| file.origin.is_provisional);
    Origin { is_provisional, pieces: oldest.into_iter().chain(newest).collect() }
}

impl Snapshot {
    pub fn of(files: &Files) -> Self {
        let mut own = Self::default();
        match files {
            Files::Managed(files) => own.add(files.iter().map(|(file, _)| file)),
            Files::Folder(files) => files.iter().for_each(|(file, partition)| {
                own.0.entry(partition.name.clone()).or_default().files.insert(digest_of(file));
            }),
        }
        own
    }

    pub fn add<'a>(&mut self, files: impl Iterator<Item = &'a DataFile>) {
        for file in files {
            let sum = &mut self.0.entry(file.partition.clone()).or_default().sums[lane(file)];
            *sum = pieces(file).iter().fold(*sum, |sum, piece| sum.wrapping_add(piece.digest));
        }
    }
}

fn lane(file: &DataFile) -> usize {
    file.origin.is_provisional.into()
}

pub(super) type Snapshots = BTreeMap<String, Snapshot>;

/// Tells a plan's scans apart, however it is rewritten around them.
pub(super) fn scan_key(scan: &TableScan) -> String {
    key::name((&scan.table_name, &scan.filters))
}

/// Makes each scan of a table read just the files that it has now, whatever a folder gains meanwhile.
pub(super) async fn pin(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut pinned = HashMap::new();
    for (scan, source) in scans(&plan)? {
        pinned.insert(scan_key(&scan), source.pinned(&scan.filters).await?);
    }
    let rewritten = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::TableScan(scan) if let Some(source) = pinned.get(&scan_key(scan)) => {
            Ok(Transformed::yes(reading(scan, source.clone())))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    Ok(rewritten.data)
}

pub(super) fn scans(plan: &LogicalPlan) -> Result<Vec<(TableScan, TableSource)>> {
    let mut all = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            all.extend(source_of(scan).map(|source| (scan.clone(), source)));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(all)
}

/// Here and below, the plan is pinned.
pub(super) fn snapshots(plan: &LogicalPlan) -> Result<Snapshots> {
    Ok(scans(plan)?.iter().map(|(scan, source)| (scan_key(scan), Snapshot::of(&source.pinned_files()))).collect())
}

pub(super) fn rows_read(plan: &LogicalPlan) -> Result<u64> {
    Ok(scans(plan)?.iter().map(|(_, source)| source.pinned_files().rows()).sum())
}

/// How one input differs from what it was.
#[derive(Default)]
pub(super) struct Change {
    pub table: String,
    /// By name, the files with new rows. If one also has old rows, the stored position at which they end.
    pub new_files: HashMap<String, Option<i64>>,
    pub new_rows: u64,
    /// Whether it has lost stable rows, and provisional ones.
    pub has_lost: [bool; 2],
    /// Those that differ in any way.
    pub partitions: BTreeSet<String>,
}

/// By scan; an input that is the same has none.
pub(super) type Changes = HashMap<String, Change>;

pub(super) fn changes(plan: &LogicalPlan, before: &Snapshots) -> Result<Changes> {
    let change = |(scan, source): (TableScan, TableSource)| {
        let key = scan_key(&scan);
        let change = Change::of(&source, before.get(&key).unwrap_or(&Snapshot::default()));
        (!change.partitions.is_empty()).then_some((key, change))
    };
    Ok(scans(plan)?.into_iter().filter_map(change).collect())
}

/// The tables that have changed.
pub(super) fn names(changes: &Changes) -> String {
    changes.values().map(|change| &change.table).sorted().dedup().join(", ")
}

impl Change {
    fn of(source: &TableSource, Snapshot(before): &Snapshot) -> Self {
        let files: Arc<Files> = source.pinned_files();
        let Snapshot(now) = Snapshot::of(&files);
        let partitions = before.keys().chain(now.keys()).filter(|name| before.get(*name) != now.get(*name));
        let mut change =
            Self { table: source.to_string(), partitions: partitions.cloned().collect(), ..Self::default() };
        // What is left of each digest when the files that are still there have been taken off it.
        let (mut missing, mut is_ambiguous) = (before.clone(), false);
        match &*files {
            Files::Managed(files) => {
                for (file, _) in files {
                    let left = &mut missing.entry(file.partition.clone()).or_default().sums[lane(file)];
                    let is_old = |piece: &Piece| {
                        *left != 0 && {
                            *left = left.wrapping_sub(piece.digest);
                            true
                        }
                    };
                    let new = pieces(file).into_iter().skip_while(is_old).collect_vec();
                    let rows = new.iter().map(|piece| piece.rows).sum::<u64>();
                    change.new_rows += rows;
                    if let Some(first) = new.first() {
                        change.new_files.insert(file.path.clone(), (rows < file.rows).then_some(first.start));
                    }
                }
            }
            Files::Folder(files) => {
                let (old, new): (Vec<_>, Vec<_>) = files.iter().partition(|(file, partition)| {
                    missing.get_mut(&partition.name).is_some_and(|left| left.files.remove(&digest_of(file)))
                });
                change.new_rows = new.iter().map(|(file, _)| Files::guessed_rows(file)).sum();
                change.new_files.extend(new.iter().map(|(file, _)| (file.location.to_string(), None)));
                // Partitions may share a folder, and then a name does not tell the new rows from the old.
                is_ambiguous = old.iter().any(|(file, _)| change.new_files.contains_key(file.location.as_str()));
            }
        }
        change.has_lost = [0, 1]
            .map(|lane| is_ambiguous || missing.values().any(|left| left.sums[lane] != 0 || !left.files.is_empty()));
        change
    }
}
