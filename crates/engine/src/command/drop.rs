//! DROP, UNDROP and TRUNCATE.

use lakemill_metastore::{Definition, Fate, Kind, Partition, Table};
use lakemill_syntax::{Name, PartitionSpec, RelationKind};

use super::store::{all_partitions, empty, folder_of};
use super::{Destination, partition_spec};
use crate::Output;
use crate::error::{At, Result, fail};
use crate::work::Work;

/// Whether the rows go when the table or one of its partitions is dropped.
fn owns_rows(definition: &Definition) -> bool {
    let purges =
        definition.properties.get("external.table.purge").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    purges || !matches!(definition.kind, Kind::Folder { external: true, .. })
}

pub(super) async fn drop(
    work: &Work,
    kind: RelationKind,
    name: &Name,
    if_exists: bool,
    purge: bool,
    output: &mut dyn Output,
) -> Result<()> {
    let table = match work.table(name) {
        Ok(table) => table,
        Err(_) if if_exists && work.find_table(name)?.is_none() => return Ok(()),
        // Hive goes on, and scripts rely on it.
        Err(unknown)
            if !work.settings.is("hive.exec.drop.ignorenonexistent", "false") && work.find_table(name)?.is_none() =>
        {
            output.notice(&format!("nothing was dropped: {unknown}"));
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    let noun = table.definition.noun();
    let (fits, wanted) = match kind {
        RelationKind::Table => (noun.ends_with("table") || table.temporary, "VIEW"),
        RelationKind::View => (noun.ends_with("view"), "TABLE"),
        RelationKind::MaterializedView => (noun == "materialized view", if noun == "view" { "VIEW" } else { "TABLE" }),
    };
    if !fits {
        fail!(at & name.name, "{noun} {} is dropped with DROP {wanted}", table.definition);
    }
    discard(work, &table, purge).await
}

/// Without `purge`, a managed table can be undropped for a while.
pub(crate) async fn discard(work: &Work, table: &Table, purge: bool) -> Result<()> {
    super::feature::require_undeployed(work, table)?;
    let deletes_files = matches!(table.definition.kind, Kind::Folder { .. }) && owns_rows(&table.definition);
    if deletes_files {
        for partition in all_partitions(work, table)? {
            delete_rows(work, table, &partition).await?;
        }
    }
    Ok(work
        .transaction
        .catalog()
        .set_fate(table, if purge || deletes_files || table.temporary { Fate::Purged } else { Fate::Dropped })?)
}

/// What dropping a partition does to its rows.
pub(super) async fn delete_rows(work: &Work, table: &Table, partition: &Partition) -> Result<()> {
    if owns_rows(&table.definition) {
        empty(work, table, partition).await?;
        folder_of(partition)?.map(|folder| work.transaction.remove_folder_if_empty(&folder)).transpose()?;
    }
    Ok(())
}

pub(super) fn undrop(work: &Work, name: &Name) -> Result<()> {
    if let Some(other) = work.find_table(name)? {
        fail!(at & name.name, "{} {} exists; rename it first", other.definition.noun(), other.definition);
    }
    let (database, mut catalog) = (work.database_of(name)?.name, work.transaction.catalog());
    let Some(table) = catalog.dropped_table(&database, &name.name.value)? else {
        fail!(at & name.name, "no dropped table `{database}.{}` is kept", name.name.value);
    };
    catalog.set_fate(&table, Fate::Live)?;
    Ok(catalog.describe(&table, "UNDROP")?)
}

pub(super) async fn truncate(work: &Work, name: &Name, spec: &PartitionSpec) -> Result<()> {
    let table = work.table(name)?;
    if !owns_rows(&table.definition) {
        fail!(
            at & name.name,
            "TRUNCATE would delete the files of external table {}, which does not own them",
            table.definition
        );
    }
    Destination::writable(work, &table, "TRUNCATE").at(&name.name)?;
    if spec.is_empty() {
        work.transaction.catalog().claim(&table, None)?;
        super::feature::unlink(work, &table)?;
    }
    for partition in partition_spec::matching(work, &table, spec)? {
        empty(work, &table, &partition).await?;
    }
    Ok(())
}
