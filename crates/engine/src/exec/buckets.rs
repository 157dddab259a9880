//! Rows spilled to disk, divided by the hash of their keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::Batches;

const BUCKET_BITS: u32 = 4;
/// Each bucket gathers this many rows before it writes.
const BATCH_ROWS: usize = 4096;

pub(super) fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::with_seed(0x6c61_6b65), &mut hashes)?;
    Ok(hashes)
}

/// Writes out all of `batches`, and returns each bucket's rows in their order. Each `depth` divides by other
/// bits, so a bucket that is still too large can be divided again.
pub(super) async fn spill(
    mut batches: Batches,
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
            let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            buckets[(mixed << (depth * BUCKET_BITS) >> (64 - BUCKET_BITS)) as usize].2.push(row);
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
