//! Adding, dropping, moving and finding partitions.

use std::collections::HashSet;

use lakemill_files::Location;
use lakemill_metastore::{DataFile, Kind, Partition, Table, partition_values};
use lakemill_storage::{Placement, partition_names};
use lakemill_syntax::ast::{BinaryOperator, Expr, Ident};
use lakemill_syntax::{Name, PartitionSpec};
use lakemill_types::same_name;

use super::drop::delete_rows;
use super::partition_spec::{existing, passing, whole_name};
use super::store::{folder_of, partition_of};
use crate::Output;
use crate::error::{Result, fail};
use crate::scan::partition_batch;
use crate::work::Work;

/// A relative location lies under the table's.
fn own_location(work: &Work, table: &Table, written: &str) -> Result<String> {
    let Kind::Folder { location, .. } = &table.definition.kind else {
        fail!(
            "{} is a managed table, whose partitions lie in the home; use LOAD DATA, or an external table",
            table.definition
        );
    };
    let of_table = Location::parse(location)?;
    let location = of_table.resolve(written)?;
    match location.relative_to(&of_table) {
        Some(_) => work.mounts().check(&location)?,
        None => work.callers_mounts().check(&location)?,
    }
    Ok(location.to_string())
}

pub(super) async fn add(
    work: &Work,
    table: &Table,
    if_not_exists: bool,
    partitions: &[(PartitionSpec, Option<String>)],
) -> Result<()> {
    for (spec, location) in partitions {
        let name = whole_name(work, table, spec)?;
        if work.transaction.catalog().partition(table, &name)?.is_some() {
            if if_not_exists {
                continue;
            }
            fail!("{} already has partition {name}", table.definition);
        }
        let mut partition = partition_of(work, table, &name)?;
        if let Some(written) = location {
            partition.location = Some(own_location(work, table, written)?);
        }
        if let Some(folder) = folder_of(&partition)? {
            // The storage may be one that we can only read.
            work.mounts().create_folder(&folder).await.ok();
        }
        work.transaction.catalog().put_partition(table, partition)?;
    }
    Ok(())
}

/// As in Hive, a partition that is not there is no error.
pub(super) async fn drop(
    work: &Work,
    table: &Table,
    if_exists: bool,
    specs: &[Vec<(Ident, BinaryOperator, Expr)>],
) -> Result<()> {
    for tests in specs {
        let partitions = passing(work, table, tests)?;
        if partitions.is_empty() && !if_exists && work.settings.is("hive.exec.drop.ignorenonexistent", "false") {
            fail!("{} has no such partition", table.definition);
        }
        for partition in partitions {
            delete_rows(work, table, &partition).await?;
            work.transaction.catalog().drop_partition(table, &partition.name)?;
        }
    }
    Ok(())
}

pub(super) fn set_location(work: &Work, table: &Table, spec: &PartitionSpec, written: &str) -> Result<()> {
    let partition = Partition { location: Some(own_location(work, table, written)?), ..existing(work, table, spec)? };
    let mut catalog = work.transaction.catalog();
    catalog.claim(table, Some(&partition.name))?;
    Ok(catalog.put_partition(table, partition)?)
}

/// An external table's partition keeps its folder.
pub(super) async fn rename(work: &Work, table: &Table, old: &PartitionSpec, new: &PartitionSpec) -> Result<()> {
    let (old, mut new) = (existing(work, table, old)?, partition_of(work, table, &whole_name(work, table, new)?)?);
    if work.transaction.catalog().partition(table, &new.name)?.is_some() {
        fail!("{} already has partition {}", table.definition, new.name);
    }
    match (folder_of(&old)?.zip(folder_of(&new)?), &table.definition.kind) {
        (_, Kind::Folder { external: true, .. }) => new.location.clone_from(&old.location),
        (Some((from, to)), _) => {
            let listing = work.transaction.listing().await?;
            if !listing.files(&to, false).await?.is_empty() {
                fail!("{to} already holds files");
            }
            for file in listing.files(&from, false).await? {
                work.transaction.remove_file(&file)?;
                let name = file.location.relative_to(&from).unwrap_or_default().replace('/', "_");
                work.transaction.put_file(&to, &name, file, Placement::Take)?;
            }
            work.transaction.remove_folder_if_empty(&from)?;
        }
        (None, _) => {
            let files = work.transaction.catalog().files(table, &old.name)?;
            let moved = files.iter().map(|file| DataFile { partition: new.name.clone(), ..file.clone() }).collect();
            let moved = work.transaction.link(&table.id, &table.id, moved).await?;
            let mut catalog = work.transaction.catalog();
            catalog.remove_files(table, files)?;
            catalog.add_rewritten_files(table, moved)?;
        }
    }
    let mut catalog = work.transaction.catalog();
    catalog.drop_partition(table, &old.name)?;
    catalog.claim(table, Some(&new.name))?;
    Ok(catalog.put_partition(table, new)?)
}

/// The `key=value` folders under a table's location.
async fn discover(work: &Work, table: &Table, root: &Location, output: &mut dyn Output) -> Result<Vec<Partition>> {
    let (keys, listing, mut folders) =
        (&table.definition.partition_columns, work.transaction.listing().await?, vec![root.clone()]);
    for key in keys {
        let is_level = |folder: &Location| {
            folder.name().split_once('=').is_some_and(|(name, value)| same_name(name, &key.name) && !value.is_empty())
        };
        for parent in std::mem::take(&mut folders) {
            folders.extend(listing.children(&parent).await?.1.into_iter().filter(is_level));
        }
    }
    let as_written = |folder: &Location| Partition {
        name: folder.relative_to(root).unwrap_or_default().to_owned(),
        location: Some(folder.to_string()),
    };
    let written: Vec<_> = folders.iter().map(as_written).collect();
    let values = partition_batch(&written, keys)?;
    let (name_of, mut found) = (partition_names(keys, values.columns())?, Vec::new());
    for (row, partition) in written.into_iter().enumerate() {
        let name = name_of(row);
        if partition_values(&name).flatten().count() < partition_values(&partition.name).flatten().count() {
            output
                .notice(&format!("{} is skipped: its value does not fit the partition column's type", partition.name));
        } else {
            found.push(Partition { name, ..partition });
        }
    }
    Ok(found)
}

/// MSCK.
pub(super) async fn repair(work: &Work, name: &Name, adds: bool, drops: bool, output: &mut dyn Output) -> Result<()> {
    let table = work.table(name)?;
    let Kind::Folder { location, .. } = &table.definition.kind else { return Ok(()) };
    if table.definition.partition_columns.is_empty() {
        return Ok(());
    }
    let known = work.transaction.catalog().partitions(&table)?;
    let mut names: HashSet<_> = known.iter().map(|partition| partition.name.clone()).collect();
    for partition in discover(work, &table, &Location::parse(location)?, output).await? {
        match (names.insert(partition.name.clone()), adds) {
            (false, _) => {}
            (true, true) => work.transaction.catalog().put_partition(&table, partition)?,
            (true, false) => output.notice(&format!("partition {} is not registered", partition.name)),
        }
    }
    for partition in known.iter().filter(|_| drops) {
        if let Some(folder) = folder_of(partition)?
            && work.mounts().stat(&folder).await?.is_none()
        {
            work.transaction.catalog().drop_partition(&table, &partition.name)?;
        }
    }
    Ok(())
}
