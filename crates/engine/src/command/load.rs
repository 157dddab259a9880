//! LOAD DATA.

use std::collections::HashSet;

use futures::TryStreamExt;
use lakemill_files::Location;
use lakemill_formats::Split;
use lakemill_metastore::{Definition, Kind, Table};
use lakemill_storage::{FolderFile, Partitioning, Placement};
use lakemill_syntax::{Name, PartitionSpec};

use super::store::{folder_of, partition_of};
use super::{Destination, Outcome, Replacing, partition_spec};
use crate::bind::Binder;
use crate::error::{At, Result};
use crate::scan::{Contents, format_of, matching_files};
use crate::work::Work;

pub(super) async fn load(
    work: &Work,
    path: &str,
    local: bool,
    overwrite: bool,
    name: &Name,
    spec: &PartitionSpec,
) -> Result<Outcome> {
    let table = work.table(name)?;
    let partition = partition_spec::whole_name(work, &table, spec).at(&name.name)?;
    let destination = Destination::writable(work, &table, "LOAD DATA").at(&name.name)?;
    let pattern = if local { work.callers_mounts().local(path)? } else { Location::parse(path)? };
    work.callers_mounts().check(&pattern)?;
    let sources = matching_files(&work.transaction, &pattern).await?;
    let Some(folder) = folder_of(&partition_of(work, &table, &partition)?)? else {
        // A managed table is Delta, so the files are read, by its declared format, and not moved.
        let kind = Kind::Folder { location: pattern.to_string(), external: true };
        let source = Table {
            definition: Definition { kind, partition_columns: Vec::new(), ..table.definition.clone() },
            ..table
        };
        let rows = Binder::new(work).scan(&source, Contents::Files(sources.clone()))?;
        let files = destination.write(work, rows, Partitioning::Fixed(partition.clone())).await?;
        sources.iter().filter(|_| !local).try_for_each(|file| work.transaction.remove_file(file))?;
        return Ok(destination.stage(work, files, Replacing::Partition(partition, overwrite)).await?.into());
    };
    for file in &sources {
        check_format(work, &table.definition, file).await?;
    }
    sources.iter().filter(|_| !local).try_for_each(|file| work.transaction.remove_file(file))?;
    destination.stage(work, Vec::new(), Replacing::Partition(partition, overwrite)).await?;
    let (present, _) = work.transaction.listing().await?.children(&folder).await?;
    let mut taken: HashSet<_> = present.iter().map(|file| file.location.name().to_owned()).collect();
    for file in sources {
        let name = free_name(file.location.name(), &mut taken);
        work.transaction.put_file(&folder, &name, file, if local { Placement::Copy } else { Placement::Take })?;
    }
    Ok(Outcome::Done)
}

/// Text in an ORC or Parquet table would fail every later query.
async fn check_format(work: &Work, definition: &Definition, file: &FolderFile) -> Result<()> {
    let format = format_of(&definition.format, &definition.properties)?;
    if format.is_columnar() {
        let (store, path) = work.mounts().open(&file.stored_at)?;
        let start = Split { store, path, label: file.location.to_string(), size: file.size, range: 0..1 };
        format.read(start, &definition.columns, &[], work.context.zone).try_next().await?;
    }
    Ok(())
}

/// As in Hive, a second `a.txt` becomes `a_copy_1.txt`.
fn free_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let (stem, extension) = wanted.split_at(wanted.find('.').unwrap_or(wanted.len()));
    let mut name = wanted.to_owned();
    for copy in 1.. {
        if taken.insert(name.clone()) {
            break;
        }
        name = format!("{stem}_copy_{copy}{extension}");
    }
    name
}
