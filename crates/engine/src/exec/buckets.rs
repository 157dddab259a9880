//! Rows that may not fit in memory: read ahead to find out, and then spilled to disk, divided by the hash of their keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, take_record_batch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::Batches;

/// Dividing further cannot help: what is left shares a few keys.
pub(super) const MAX_DEPTH: u32 = 3;
pub(super) const TABLE_BYTES_PER_ROW: usize = 32;
pub(super) const BUCKET_BITS: u32 = 4;
/// Each bucket gathers this many rows before it writes.
const BATCH_ROWS: usize = 4096;

pub(super) fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::with_seed(0x6c61_6b65), &mut hashes)?;
    Ok(hashes)
}

/// So many bits of a hash, after those that have divided the rows already.
pub(super) fn place(hash: u64, depth: u32, bits: u32) -> usize {
    (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) << (depth * BUCKET_BITS) >> (64 - bits)) as usize
}

/// The memory of a batch's own rows. Batches often share buffers, so counting those would count them many times.
pub(crate) fn used_bytes(batch: &RecordBatch) -> usize {
    fn of(array: &ArrayRef) -> usize {
        let items = |offsets: &[i32], items: &ArrayRef| {
            of(&items.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize))
        };
        match array.data_type() {
            DataType::Utf8View if array.as_string_view().data_buffers().is_empty() => array.len() * 16,
            DataType::Utf8View => array.len() * 16 + array.as_string_view().total_buffer_bytes_used(),
            DataType::BinaryView => array.len() * 16 + array.as_binary_view().total_buffer_bytes_used(),
            DataType::List(_) => {
                array.len() * 4 + items(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
            }
            DataType::Struct(_) => array.as_struct().columns().iter().map(of).sum(),
            own if let Some(width) = own.primitive_width() => array.len() * width,
            _ => array.to_data().get_slice_memory_size().unwrap_or(0),
        }
    }
    batch.columns().iter().map(of).sum()
}

/// For a batch that is kept. One that was gathered from others has a megabyte for each column's strings, however few.
fn trimmed(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut columns, rows) = batch.into_parts();
    columns.iter_mut().for_each(Array::shrink_to_fit);
    lakemill_features::batch(&schema, columns, rows)
}

/// Reads ahead while there is memory for a table. Returns all the rows, and whether they fit.
pub(super) async fn read_ahead(rows: Batches, context: &TaskContext) -> Result<(Batches, bool)> {
    read_up_to(rows, usize::MAX, context).await
}

/// As [`read_ahead`], but more than `most` rows do not fit either.
pub(super) async fn read_up_to(mut rows: Batches, most: usize, context: &TaskContext) -> Result<(Batches, bool)> {
    let reservation = MemoryConsumer::new("a hash table's input").with_can_spill(true).register(context.memory_pool());
    let (mut held, mut count, mut fits) = (Vec::new(), 0, true);
    while fits && let Some(batch) = rows.try_next().await? {
        count += batch.num_rows();
        fits =
            count <= most && reservation.try_grow(used_bytes(&batch) + batch.num_rows() * TABLE_BYTES_PER_ROW).is_ok();
        held.push(trimmed(batch)?);
    }
    let share = reservation.size() / held.len().max(1);
    let held = stream::iter(held).map(move |batch| {
        reservation.shrink(share);
        Ok(batch)
    });
    Ok(if fits { (held.boxed(), true) } else { (held.chain(rows).boxed(), false) })
}

/// All the rows, for an operator that cannot do with fewer, and needs so many more bytes for each.
pub(super) async fn hold(
    rows: Batches,
    holder: &str,
    bytes_per_row: usize,
    context: &TaskContext,
) -> Result<(Vec<RecordBatch>, MemoryReservation)> {
    let reservation = MemoryConsumer::new(holder).register(context.memory_pool());
    let count =
        |rows: RecordBatch| reservation.try_grow(used_bytes(&rows) + rows.num_rows() * bytes_per_row).map(|()| rows);
    Ok((rows.map(|rows| count(trimmed(rows?)?)).try_collect().await?, reservation))
}

/// Writes out all of `batches`, and returns each bucket's rows in their order. Each `depth` divides by other
/// bits, so a bucket that is still too large can be divided again.
pub(super) async fn spill(
    mut batches: BoxStream<'_, Result<RecordBatch>>,
    schema: SchemaRef,
    keys: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>>,
    depth: u32,
    context: &TaskContext,
) -> Result<Vec<Batches>> {
    let manager = SpillManager::new(
        context.runtime_env(),
        SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0),
        Arc::clone(&schema),
    );
    let mut buckets = Vec::new();
    for _ in 0..1 << BUCKET_BITS {
        buckets.push((
            BatchCoalescer::new(Arc::clone(&schema), BATCH_ROWS),
            manager.create_in_progress_file("bucket")?,
            Vec::new(),
        ));
    }
    while let Some(batch) = batches.try_next().await? {
        for (row, hash) in (0..).zip(hashes(&keys(&batch)?, batch.num_rows())?) {
            buckets[place(hash, depth, BUCKET_BITS)].2.push(row);
        }
        for (waiting, file, rows) in &mut buckets {
            waiting.push_batch(take_record_batch(&batch, &UInt32Array::from(std::mem::take(rows)))?)?;
            while let Some(full) = waiting.next_completed_batch() {
                file.append_batch(&full)?;
            }
        }
    }
    let mut streams = Vec::new();
    for (mut waiting, mut file, _) in buckets {
        waiting.finish_buffered_batch()?;
        while let Some(last) = waiting.next_completed_batch() {
            file.append_batch(&last)?;
        }
        let manager = manager.clone();
        let read = move |file: Arc<dyn SpillFile>| manager.read_spill_as_stream_unbuffered(file, None);
        streams.push(stream::iter(file.finish()?).map(read).try_flatten().boxed());
    }
    Ok(streams)
}
