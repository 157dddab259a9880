//! Putting rows into a table and taking them out, whichever way it is stored.

use std::collections::BTreeSet;

use lakemill_files::Location;
use lakemill_functions as functions;
use lakemill_metastore::{DataFile, Definition, Kind, Partition, Table};
use lakemill_storage::{FolderFile, Layout, Partitioning, Placement};
use lakemill_types::{Column, can_cast};

use crate::bind::Relation;
use crate::error::{Result, fail};
use crate::scan::format_of;
use crate::work::Work;

/// Which old rows go.
pub(crate) enum Replacing {
    Nothing,
    /// Those of the partitions that get new rows; all, in a table that has no partitions.
    Written,
    /// This partition is made, and with `true` emptied first, even if it gets no rows.
    Partition(String, bool),
}

pub(crate) struct Destination {
    pub table: Table,
    pub layout: Layout,
}

impl Destination {
    pub fn of(work: &Work, table: &Table) -> Result<Self> {
        let definition = &table.definition;
        let layout = match &definition.kind {
            Kind::View(_) => fail!("{definition} is a view, which holds no rows of its own"),
            Kind::Managed { stored_names, .. } => {
                let stored = |(column, name): (&Column, &String)| Column {
                    not_null: column.not_null,
                    ..Column::new(name, column.sql_type.clone())
                };
                let folder = work.transaction.warehouse().data_folder(&table.id);
                Layout::Managed {
                    table: table.id.clone(),
                    folder,
                    columns: definition.columns.iter().zip(stored_names).map(stored).collect(),
                    rewriting: false,
                }
            }
            Kind::Folder { .. } => {
                let format = format_of(&definition.format, &definition.properties)?;
                let format = if work.settings.compresses_text() { format.with_gzip() } else { format };
                Layout::Folder { format, columns: definition.columns.clone(), zone: work.context.zone }
            }
        };
        Ok(Self { table: table.clone(), layout })
    }

    /// A table whose rows a statement may change.
    pub fn writable(work: &Work, table: &Table, operation: &str) -> Result<Self> {
        if matches!(table.definition.kind, Kind::Managed { query: Some(_), .. }) {
            fail!("{} is a materialized view; only REFRESH changes its rows", table.definition);
        }
        let destination = Self::of(work, table)?;
        work.transaction.catalog().describe(table, operation)?;
        Ok(destination)
    }

    /// Casts and writes `rows`: the table's columns, then those of `partitioning`. No reader sees the files yet.
    pub async fn write(&self, work: &Work, rows: Relation, partitioning: Partitioning) -> Result<Vec<DataFile>> {
        let keys = if let Partitioning::ByColumns(keys) = &partitioning { keys.as_slice() } else { &[] };
        let rows = cast_to(work, &self.table.definition, self.table.definition.columns.iter().chain(keys), rows)?;
        crate::exec::write(work, rows, self.layout.clone(), partitioning).await
    }

    /// Makes the files part of the table, and returns the number of their rows.
    pub async fn stage(&self, work: &Work, files: Vec<DataFile>, replacing: Replacing) -> Result<u64> {
        let (table, rows) = (&self.table, files.iter().map(|file| file.rows).sum());
        let mut names: BTreeSet<_> = files.iter().map(|file| file.partition.clone()).collect();
        let replaces = match replacing {
            Replacing::Nothing => false,
            Replacing::Written => {
                names.extend(table.definition.partition_columns.is_empty().then(String::new));
                true
            }
            Replacing::Partition(name, replaces) => {
                names.insert(name);
                replaces
            }
        };
        replaces.then(|| super::feature::unlink(work, table)).transpose()?;
        for name in &names {
            let partition = partition_of(work, table, name)?;
            if replaces {
                empty(work, table, &partition).await?;
            }
            work.transaction.catalog().put_partition(table, partition)?;
        }
        if table.definition.is_managed() {
            work.transaction.catalog().append_files(table, files)?;
            return Ok(rows);
        }
        for file in files {
            let Some(folder) = folder_of(&partition_of(work, table, &file.partition)?)? else { continue };
            put_written(work, &folder, &file)?;
        }
        Ok(rows)
    }
}

pub(super) fn cast_to<'a>(
    work: &Work,
    table: &Definition,
    columns: impl Iterator<Item = &'a Column>,
    rows: Relation,
) -> Result<Relation> {
    let mut values = Vec::new();
    for (column, value) in columns.zip(rows.values()) {
        if !can_cast(&value.sql_type, &column.sql_type) {
            fail!(
                "column `{}` of {table} is of type {}, and cannot take a value of type {}",
                column.name,
                column.sql_type,
                value.sql_type
            );
        }
        values.push((&column.name, functions::cast(value, &column.sql_type, &work.context)?));
    }
    rows.project(work, values)
}

/// Moves a file from the scratch folder at commit.
pub(super) fn put_written(work: &Work, folder: &Location, file: &DataFile) -> Result<()> {
    let location = Location::local(&work.transaction.scratch()?.folder().join(&file.path))?;
    let source =
        FolderFile { stored_at: location.clone(), location, size: file.size, modified: work.context.now / 1000 };
    Ok(work.transaction.put_file(folder, &file.path, source, Placement::Take)?)
}

pub(super) fn folder_of(partition: &Partition) -> Result<Option<Location>> {
    Ok(partition.location.as_deref().map(Location::parse).transpose()?)
}

/// The partition of this name as it is, or as it would be made; `""` is all of a table without partitions.
pub(super) fn partition_of(work: &Work, table: &Table, name: &str) -> Result<Partition> {
    if let Some(existing) = work.transaction.catalog().partition(table, name)?.filter(|_| !name.is_empty()) {
        return Ok(existing);
    }
    let location = match &table.definition.kind {
        Kind::Folder { location, .. } => Some(Location::parse(location)?.child(name).to_string()),
        _ => None,
    };
    Ok(Partition { name: name.to_owned(), location })
}

pub(super) fn all_partitions(work: &Work, table: &Table) -> Result<Vec<Partition>> {
    match table.definition.partition_columns.is_empty() {
        true => Ok(vec![partition_of(work, table, "")?]),
        false => Ok(work.transaction.catalog().partitions(table)?),
    }
}

pub(super) async fn empty(work: &Work, table: &Table, partition: &Partition) -> Result<()> {
    work.transaction.catalog().claim(table, Some(&partition.name))?;
    if let Some(folder) = folder_of(partition)? {
        return empty_folder(work, &folder).await;
    }
    let mut catalog = work.transaction.catalog();
    let files = catalog.files(table, &partition.name)?;
    Ok(catalog.remove_files(table, files)?)
}

/// Removes a folder's own files. Its subfolders may be other tables or partitions, and stay.
pub(super) async fn empty_folder(work: &Work, folder: &Location) -> Result<()> {
    let listing = work.transaction.listing().await?;
    let files = listing.files(folder, false).await?;
    if work.settings.reads_subfolders() && listing.files(folder, true).await?.len() > files.len() {
        fail!(
            "{folder} has data in subfolders, which recursive reading would still see; they may belong to other tables, so remove them yourself"
        );
    }
    Ok(files.iter().try_for_each(|file| work.transaction.remove_file(file))?)
}
