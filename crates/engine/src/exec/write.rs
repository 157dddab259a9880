//! Writes a plan's rows to new files, a task for each of its streams.

use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use futures::{TryFutureExt, TryStreamExt};
use lakemill_files::Mounts;
use lakemill_formats::Format;
use lakemill_metastore::DataFile;
use lakemill_storage::{LastColumn, Layout, Partitioning, RowWriter, Workplace, in_stream_order};
use tokio::task::JoinSet;

use super::{Batches, Prepared};
use crate::bind::Relation;
use crate::error::{Error, Result};
use crate::ship::Writing;
use crate::work::Work;

/// What each of so many writers may hold.
pub(crate) fn writer_budget(memory_limit: usize, writers: usize) -> usize {
    (memory_limit / 4 / writers).max(16 << 20)
}

/// The plan has exactly the columns that a [`RowWriter`] takes.
pub(crate) async fn write(
    work: &Work,
    plan: LogicalPlan,
    layout: Layout,
    partitioning: Partitioning,
) -> Result<Vec<DataFile>> {
    let (has_positions, prepared) =
        (layout.last_column() == Some(LastColumn::Position), Prepared::new(work, plan).await?);
    let files = match prepared.on_workers() {
        Some((shipment, plan, config)) => {
            shipment
                .write(plan, config, Writing { errand: work.transaction.errand(&layout)?, layout, partitioning })
                .await?
        }
        None => write_here(work, prepared.streams()?, Arc::new(layout), partitioning).await?,
    };
    Ok(if has_positions { files.concat() } else { in_stream_order(files) })
}

async fn write_here(
    work: &Work,
    streams: Vec<Batches>,
    layout: Arc<Layout>,
    partitioning: Partitioning,
) -> Result<Vec<Vec<DataFile>>> {
    let (mut files, mut tasks) = (vec![Vec::new(); streams.len()], JoinSet::new());
    let (workplace, budget) =
        (Workplace::Home(work.transaction.scratch()?), writer_budget(work.memory_limit(), streams.len()));
    for (number, batches) in streams.into_iter().enumerate() {
        let places = work.mounts().as_direct();
        let writing =
            write_stream(batches, Arc::clone(&layout), partitioning.clone(), workplace.clone(), places, budget);
        tasks.spawn(writing.map_ok(move |written| (number, written)));
    }
    while let Some(task) = tasks.join_next().await {
        let (number, written) = task??;
        files[number] = written;
    }
    Ok(files)
}

pub(crate) async fn write_stream(
    mut batches: Batches,
    layout: Arc<Layout>,
    partitioning: Partitioning,
    workplace: Workplace,
    places: Mounts,
    budget: usize,
) -> Result<Vec<DataFile>> {
    let mut writer = RowWriter::new(Arc::clone(&layout), partitioning, workplace.clone(), budget);
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
    }
    drop(batches);
    let mut files = writer.finish()?;
    workplace.deliver(&places, &layout, &mut files).await?;
    Ok(files)
}

/// Writes a plan's rows to so many files in the scratch folder, or with 0 to one for each of its streams.
pub(crate) async fn export(work: &Work, rows: Relation, format: &Format, count: usize) -> Result<(Vec<PathBuf>, u64)> {
    let (columns, prepared, mut paths, mut tasks) =
        (rows.columns(), Prepared::for_reading(work, rows.plan).await?, Vec::new(), JoinSet::new());
    for mut batches in if count == 0 { prepared.streams()? } else { vec![prepared.stream()?] } {
        let mut encoders = Vec::new();
        for _ in 0..count.max(1) {
            let path = work.transaction.scratch()?.folder().join(format!(
                "part-{:05}-{}{}",
                paths.len(),
                uuid::Uuid::now_v7(),
                format.extension()
            ));
            encoders.push(format.encoder(
                Box::new(BufWriter::new(File::create_new(&path)?)),
                &columns,
                work.context.zone,
            )?);
            paths.push(path);
        }
        tasks.spawn(async move {
            let mut written = 0;
            while let Some(batch) = batches.try_next().await? {
                let share = batch.num_rows().div_ceil(encoders.len()).max(1);
                for (encoder, start) in encoders.iter_mut().zip((0..batch.num_rows()).step_by(share)) {
                    encoder.write(&batch.slice(start, share.min(batch.num_rows() - start)))?;
                }
                written += batch.num_rows() as u64;
            }
            encoders.into_iter().try_for_each(|encoder| encoder.finish())?;
            Ok::<_, Error>(written)
        });
    }
    let mut written = 0;
    while let Some(task) = tasks.join_next().await {
        written += task??;
    }
    Ok((paths, written))
}
