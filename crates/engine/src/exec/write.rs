//! Writes a plan's rows to new files, a task for each of its streams.

use std::sync::Arc;

use futures::TryStreamExt;
use lakemill_metastore::DataFile;
use lakemill_storage::{Layout, Partitioning, RowWriter, in_stream_order};
use tokio::task::JoinSet;

use super::Prepared;
use crate::bind::Relation;
use crate::error::{Error, Result};
use crate::work::Work;

/// What each of so many writers may hold.
pub(crate) fn writer_budget(work: &Work, writers: usize) -> usize {
    (work.memory_limit() / 4 / writers).max(16 << 20)
}

/// The plan has exactly the columns that a [`RowWriter`] takes.
pub(crate) async fn write(
    work: &Work,
    rows: Relation,
    layout: Layout,
    partitioning: Partitioning,
) -> Result<Vec<DataFile>> {
    let has_positions = matches!(layout, Layout::Managed { rewriting: true, .. });
    let (prepared, layout, mut tasks) = (Prepared::new(work, rows.plan).await?, Arc::new(layout), JoinSet::new());
    let streams = prepared.streams()?;
    let (mut files, budget) = (vec![Vec::new(); streams.len()], writer_budget(work, streams.len()));
    for (number, mut batches) in streams.into_iter().enumerate() {
        let mut writer = RowWriter::new(Arc::clone(&layout), partitioning.clone(), work.transaction.scratch()?, budget);
        tasks.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                writer.write(&batch)?;
            }
            drop(batches);
            Ok::<_, Error>((number, writer.finish()?))
        });
    }
    while let Some(task) = tasks.join_next().await {
        let (number, written) = task??;
        files[number] = written;
    }
    Ok(if has_positions { files.concat() } else { in_stream_order(files) })
}
