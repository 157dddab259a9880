//! Putting rows into a table and taking them out, whichever way it is stored.

use std::collections::{BTreeSet, HashSet};

use datafusion::logical_expr::LogicalPlan;
use lakemill_files::Location;
use lakemill_functions as functions;
use lakemill_metastore::{DataFile, Definition, Kind, Partition, Table};
use lakemill_storage::{Layout, Partitioning, Placement};
use lakemill_types::{Column, can_cast};

use crate::bind::Relation;
use crate::error::{Result, fail};
use crate::reuse::{self, Keeping, Taken};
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

/// Rows that are on disk, and that no reader sees yet.
pub(crate) struct Written {
    pub files: Vec<DataFile>,
    pub taken: Option<Taken>,
    pub keeping: Option<Keeping>,
}

impl From<Vec<DataFile>> for Written {
    fn from(files: Vec<DataFile>) -> Self {
        Self { files, taken: None, keeping: None }
    }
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
                    last: None,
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
        if let Layout::Managed { folder, .. } = &destination.layout
            && let Some(path) = folder.on_host().filter(|path| !table.temporary && !path.exists())
            && !work.transaction.catalog().history(table)?.is_empty()
        {
            fail!("{}, the folder of {}, has gone; put it back, or drop the table", path.display(), table.definition);
        }
        work.transaction.catalog().describe(table, operation)?;
        Ok(destination)
    }

    /// Casts `rows`, which have the table's columns and then those of `partitioning`.
    pub fn cast(&self, work: &Work, rows: Relation, partitioning: &Partitioning) -> Result<Relation> {
        let keys = if let Partitioning::ByColumns(keys) = partitioning { keys.as_slice() } else { &[] };
        cast_to(work, &self.table.definition, self.table.definition.columns.iter().chain(keys), rows)
    }

    fn traced(&self, work: &Work, rows: Relation, partitioning: &Partitioning) -> Result<LogicalPlan> {
        let rows = self.cast(work, rows, partitioning)?;
        work.notes.add_lineage(&self.table, work.lineage(&rows, rows.fields.iter().map(|field| &field.name)));
        Ok(rows.plan)
    }

    /// Casts and writes the rows. No reader sees the files yet.
    pub async fn write(&self, work: &Work, rows: Relation, partitioning: Partitioning) -> Result<Vec<DataFile>> {
        crate::exec::write(work, self.traced(work, rows, &partitioning)?, self.layout.clone(), partitioning).await
    }

    /// The same for rows that are to replace those that are there, and so may be those of an earlier result.
    pub async fn produce(&self, work: &Work, rows: Relation, partitioning: Partitioning) -> Result<Written> {
        reuse::produce(work, self, self.traced(work, rows, &partitioning)?, partitioning).await
    }

    /// Makes the files part of the table, and returns the number of their rows.
    pub async fn stage(&self, work: &Work, written: impl Into<Written>, replacing: Replacing) -> Result<u64> {
        let (table, Written { files, taken, keeping }) = (&self.table, written.into());
        let rows = files.iter().map(|file| file.rows).chain(taken.as_ref().map(|taken| taken.rows)).sum();
        let old = taken.iter().flat_map(|taken| taken.files.partitions());
        let mut names: BTreeSet<_> =
            files.iter().map(|file| file.partition.clone()).chain(old.map(|(_, key)| key.name.clone())).collect();
        let in_place = taken.iter().filter(|taken| taken.copies.is_none());
        let mut spared: HashSet<_> = in_place.flat_map(|taken| taken.files.names()).map(str::to_owned).collect();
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
                empty_but(work, table, &partition, &mut spared).await?;
            }
            work.transaction.catalog().put_partition(table, partition)?;
        }
        if let Some(file) = spared.iter().next() {
            return Err(crate::Error::vanished(file));
        }
        keeping.into_iter().for_each(|keeping| work.notes.keep(keeping));
        if table.definition.is_managed() {
            if let Some((copies, end)) = taken.and_then(|taken| taken.copies) {
                work.transaction.catalog().append_sparse_files(table, copies, end)?;
            }
            work.transaction.catalog().append_files(table, files)?;
            return Ok(rows);
        }
        for file in files {
            let Some(folder) = folder_of(&partition_of(work, table, &file.partition)?)? else { continue };
            put_written(work, &folder, &Location::parse(&file.path)?, None).await?;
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

/// Moves a file that has been written into its folder at commit, perhaps under another name.
pub(super) async fn put_written(work: &Work, folder: &Location, file: &Location, name: Option<&str>) -> Result<()> {
    let Some(written) = work.mounts().stat(file).await? else { fail!("{file} was written, and has gone") };
    Ok(work.transaction.put_file(folder, name.unwrap_or(file.name()), written.into(), Placement::Take)?)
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
    empty_but(work, table, partition, &mut HashSet::new()).await
}

/// The files that are `spared` stay, and are struck off that list.
async fn empty_but(work: &Work, table: &Table, partition: &Partition, spared: &mut HashSet<String>) -> Result<()> {
    work.transaction.catalog().claim(table, Some(&partition.name))?;
    if let Some(folder) = folder_of(partition)? {
        return empty_folder_but(work, &folder, spared).await;
    }
    let mut catalog = work.transaction.catalog();
    let mut files = catalog.files(table, &partition.name)?;
    files.retain(|file| !spared.remove(&file.path));
    Ok(catalog.remove_files(table, files)?)
}

/// Removes a folder's own files. Its subfolders may be other tables or partitions, and stay.
pub(super) async fn empty_folder(work: &Work, folder: &Location) -> Result<()> {
    empty_folder_but(work, folder, &mut HashSet::new()).await
}

async fn empty_folder_but(work: &Work, folder: &Location, spared: &mut HashSet<String>) -> Result<()> {
    let listing = work.transaction.listing().await?;
    let files = listing.files(folder, false).await?;
    if work.settings.reads_subfolders() && listing.files(folder, true).await?.len() > files.len() {
        fail!(
            "{folder} has data in subfolders, which recursive reading would still see; they may belong to other tables, so remove them yourself"
        );
    }
    Ok(files
        .iter()
        .filter(|file| !spared.remove(file.location.as_str()))
        .try_for_each(|file| work.transaction.remove_file(file))?)
}
