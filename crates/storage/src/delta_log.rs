//! The Delta log of a managed table, written for other programs. Lakemill itself reads the metastore.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use deltalake_core::checkpoints::{cleanup_metadata, create_checkpoint};
use deltalake_core::kernel::engine::arrow_conversion::TryIntoKernel;
use deltalake_core::kernel::{Action, Add, MetadataExt, Remove, StructType, new_metadata};
use deltalake_core::{ensure_table_uri, open_table_with_version};
use lakemill_files::{Location, Mounts, create_folder_durably, sync_folder};
use lakemill_metastore::{Committed, DataFile, Table, partition_values};
use lakemill_types::{Column, fold};
use serde_json::json;

use crate::error::{AtPath, unless_missing};
use crate::{POSITION_COLUMN, Result};

const CHECKPOINT_INTERVAL: i64 = 100;
/// A few of them wait for the others.
const CHECKPOINT_THREADS: usize = 8;

/// A rule that no row meets. Other programs honour it, so they cannot add commits that the metastore lacks.
const READ_ONLY_CONSTRAINT: (&str, &str) = ("delta.constraints.written_only_by_lakemill", "1 = 0");

/// Names under which new columns can be stored beside those `taken`: their own, wherever Delta allows.
pub fn stored_names<'a>(columns: impl IntoIterator<Item = &'a Column>, taken: &[String]) -> Vec<String> {
    let mut taken: HashSet<_> = taken.iter().map(|name| fold(name)).chain([POSITION_COLUMN.to_owned()]).collect();
    let name_of = |column: &Column| {
        let allowed = column.name.replace(|c| " ,;{}()=\n\t".contains(c), "_");
        let mut name = allowed.clone();
        for suffix in 2.. {
            if taken.insert(fold(&name)) {
                break;
            }
            name = format!("{allowed}_{suffix}");
        }
        name
    };
    columns.into_iter().map(name_of).collect()
}

/// The text of the log entry for one commit.
pub(crate) fn entry(change: &Committed, stored_names: &[String], now: i64) -> Result<String> {
    let Committed { table, previous, operation, changes_rows, .. } = change;
    let partition_names = &stored_names[table.definition.columns.len()..];
    let values_of = |file: &DataFile| -> HashMap<_, _> {
        partition_names
            .iter()
            .cloned()
            .zip(partition_values(&file.partition).map(|value| value.map(String::from)))
            .collect()
    };
    let about = json!({"timestamp": now, "operation": operation, "engineInfo": concat!("Lakemill/", env!("CARGO_PKG_VERSION"))});
    let mut actions = vec![Action::CommitInfo(serde_json::from_value(about)?)];
    if table.version == 0 {
        actions.push(Action::Protocol(serde_json::from_value(json!({"minReaderVersion": 1, "minWriterVersion": 3}))?));
    }
    if previous.as_ref() != Some(&table.definition) {
        actions.push(metadata(table, stored_names)?);
    }
    actions.extend(change.removed.iter().map(|file| {
        Action::Remove(Remove {
            path: file.path.clone(),
            data_change: *changes_rows,
            deletion_timestamp: Some(now),
            ..Remove::default()
        })
    }));
    actions.extend(change.added.iter().map(|file| {
        Action::Add(Add {
            path: file.path.clone(),
            partition_values: values_of(file),
            size: file.size.cast_signed(),
            modification_time: now,
            data_change: *changes_rows,
            stats: Some(file.statistics.clone()),
            tags: Some([("lakemill.positionBase".to_owned(), Some(file.position_base.to_string()))].into()),
            ..Add::default()
        })
    }));
    actions.iter().map(|action| Ok(serde_json::to_string(action)? + "\n")).collect()
}

fn metadata(table: &Table, stored_names: &[String]) -> Result<Action> {
    let fields = table.definition.all_columns().zip(stored_names).map(|(column, name)| column.sql_type.field(name));
    let schema: StructType = (&arrow::datatypes::Schema::new(fields.collect::<Vec<_>>())).try_into_kernel()?;
    let metadata = new_metadata(&schema, &stored_names[table.definition.columns.len()..], [READ_ONLY_CONSTRAINT])?;
    Ok(Action::Metadata(metadata.with_table_id(table.id.as_str().to_owned())?.with_name(table.definition.to_string())?))
}

pub(crate) fn folder(table_folder: &Location) -> Location {
    table_folder.child("_delta_log")
}

pub(crate) fn entry_location(table_folder: &Location, version: i64) -> Location {
    folder(table_folder).child(&format!("{version:020}.json"))
}

pub(crate) fn is_well_formed(entry: &[u8]) -> bool {
    entry.ends_with(b"\n")
        && serde_json::Deserializer::from_slice(entry).into_iter::<Action>().all(|action| action.is_ok())
}

pub(crate) async fn write(mounts: &Mounts, table_folder: &Location, version: i64, actions: &str) -> Result<()> {
    let Some(table_folder) = table_folder.on_host() else {
        return Ok(mounts.put(&entry_location(table_folder, version), actions.into()).await?);
    };
    let log = table_folder.join("_delta_log");
    let (fresh, entry) = (log.join(".entry"), log.join(format!("{version:020}.json")));
    create_folder_durably(&log).at(&log)?;
    let mut file = File::create(&fresh).at(&fresh)?;
    file.write_all(actions.as_bytes())
        .and_then(|()| file.sync_data())
        .and_then(|()| fs::rename(&fresh, &entry))
        .at(&entry)?;
    sync_folder(&log).at(&log)?;
    if version > 0 && version % CHECKPOINT_INTERVAL == 0 {
        // deltalake syncs nothing, so an interrupted attempt may have left these torn.
        let written = [log.join(format!("{version:020}.checkpoint.parquet")), log.join("_last_checkpoint")];
        let discard = || written.iter().try_for_each(|path| unless_missing(fs::remove_file(path))).at(&log);
        discard()?;
        // A checkpoint only saves readers time, so its failure must not hold up later entries.
        if checkpoint(table_folder, version).await.is_err() {
            return discard();
        }
        written.iter().try_for_each(|path| File::open(path)?.sync_data()).and_then(|()| sync_folder(&log)).at(&log)?;
    }
    Ok(())
}

/// On a runtime of its own, since deltalake reads a hundred entries at once and would leave as many threads behind.
async fn checkpoint(table_folder: &Path, version: i64) -> Result<()> {
    let url = ensure_table_uri(table_folder.to_string_lossy())?;
    let work = async move {
        let table = open_table_with_version(url, version.cast_unsigned()).await?;
        // In this order, the entries that the checkpoint is made from are still there if it has to be made again.
        cleanup_metadata(&table, None).await?;
        Ok(create_checkpoint(&table, None).await?)
    };
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.enable_all().worker_threads(1).max_blocking_threads(CHECKPOINT_THREADS).thread_stack_size(16 << 20);
    let folder = table_folder.to_owned();
    let done = tokio::task::spawn_blocking(move || runtime.build().at(&folder)?.block_on(work)).await;
    done.map_err(std::io::Error::from).at(table_folder)?
}
