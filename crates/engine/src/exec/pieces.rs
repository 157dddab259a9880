//! Divides rows by key into pieces that fit in a core's cache. What memory does not hold waits on disk.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;

use super::Batches;
use super::buckets::{BUCKET_BITS, MAX_DEPTH, hashes, place, spill, used_bytes};

const PIECE_ROWS: usize = 1 << 16;
/// Rows are arranged this many at a time, so that a piece is made of few slices.
const CHUNK_ROWS: usize = 1 << 17;
const CHUNK_BYTES: usize = 16 << 20;
const BIN_BITS: u32 = 10;
const ALL_BINS: Range<usize> = 0..1 << BIN_BITS;
const BINS_IN_BUCKET: usize = 1 << (BIN_BITS - BUCKET_BITS);

/// Each has whole keys, whose rows are in the order in which they came. A key with many rows makes a large piece.
pub(super) type Pieces = BoxStream<'static, Result<Batches>>;
type Keys = dyn Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Send + Sync;

#[derive(Clone)]
pub(super) struct Divider {
    pub keys: Arc<Keys>,
    pub schema: SchemaRef,
    pub context: Arc<TaskContext>,
}

/// Rows in the order of their bins, each of which is a range of hashes.
struct Chunk {
    rows: RecordBatch,
    /// Where each bin starts, and where the last ends.
    starts: Vec<usize>,
}

type Chunks = Arc<(Vec<Chunk>, MemoryReservation)>;

impl Divider {
    pub fn divide(self, rows: Batches, depth: u32) -> BoxFuture<'static, Result<Pieces>> {
        async move {
            let (held, rest) = self.hold(rows, depth).await?;
            let rest = match rest {
                Some(rest) if depth < MAX_DEPTH => rest,
                rest => return Ok(pieces(vec![held], rest, ALL_BINS)),
            };
            let mut spilled = 0;
            let buckets = self.spill(rest.inspect_ok(|rows| spilled += used_bytes(rows)).boxed(), depth).await?;
            // While each bucket is small beside what is held, that need never go to disk.
            if spilled <= 2 * held.1.size() {
                let with_held = move |(number, bucket): (usize, Batches)| {
                    let (own, held) = (self.clone(), Arc::clone(&held));
                    async move {
                        let bins = number * BINS_IN_BUCKET..(number + 1) * BINS_IN_BUCKET;
                        own.hold(bucket, depth).await.map(|(read, rest)| pieces(vec![held, read], rest, bins))
                    }
                };
                return Ok(stream::iter(buckets).enumerate().then(with_held).try_flatten().boxed());
            }
            let earlier = self.spill(cut(vec![held], ALL_BINS), depth).await?;
            let again =
                move |(earlier, later): (Batches, _)| self.clone().divide(earlier.chain(later).boxed(), depth + 1);
            Ok(stream::iter(earlier).zip(stream::iter(buckets)).then(again).try_flatten().boxed())
        }
        .boxed()
    }

    async fn spill(&self, rows: BoxStream<'_, Result<RecordBatch>>, depth: u32) -> Result<Vec<Batches>> {
        spill(rows, Arc::clone(&self.schema), |rows| (self.keys)(rows), depth, &self.context).await
    }

    /// Arranges rows on all cores as they come. Also gives those that found no room.
    async fn hold(&self, mut rows: Batches, depth: u32) -> Result<(Chunks, Option<Batches>)> {
        let consumer = MemoryConsumer::new("rows that are being divided").with_can_spill(true);
        let (reservation, mut tasks) = (consumer.register(self.context.memory_pool()), Vec::new());
        let mut arrange = |(batches, ..): (Vec<RecordBatch>, usize, usize)| {
            let own = self.clone();
            tasks.push(tokio::spawn(async move { own.arrange(&batches, depth) }));
        };
        let (mut waiting, mut rest) = ((Vec::new(), 0, 0), None);
        while let Some(batch) = rows.try_next().await? {
            let bytes = used_bytes(&batch);
            if reservation.try_grow(bytes).is_err() {
                rest = Some(stream::iter([Ok(batch)]).chain(rows).boxed());
                break;
            }
            (waiting.1, waiting.2) = (waiting.1 + batch.num_rows(), waiting.2 + bytes);
            waiting.0.push(batch);
            if waiting.1 >= CHUNK_ROWS || waiting.2 >= CHUNK_BYTES {
                arrange(std::mem::take(&mut waiting));
            }
        }
        if waiting.1 > 0 {
            arrange(waiting);
        }
        let chunks = futures::future::try_join_all(tasks).await.map_err(crate::Error::from)?;
        Ok((Arc::new((chunks.into_iter().try_collect()?, reservation)), rest))
    }

    fn arrange(&self, batches: &[RecordBatch], depth: u32) -> Result<Chunk> {
        let rows = concat_batches(&self.schema, batches)?;
        let bins = hashes(&(self.keys)(&rows)?, rows.num_rows())?.into_iter().map(|hash| place(hash, depth, BIN_BITS));
        let (bins, mut starts, mut order) =
            (bins.collect_vec(), vec![0; (1 << BIN_BITS) + 1], vec![0; rows.num_rows()]);
        bins.iter().for_each(|bin| starts[*bin] += 1);
        (1..starts.len()).for_each(|bin| starts[bin] += starts[bin - 1]);
        for (row, bin) in bins.into_iter().enumerate().rev() {
            starts[bin] -= 1;
            order[starts[bin]] = row as u32;
        }
        Ok(Chunk { rows: take_record_batch(&rows, &UInt32Array::from(order))?, starts })
    }
}

fn cut(all: Vec<Chunks>, bins: Range<usize>) -> Batches {
    let slice = |Chunk { rows, starts }: &Chunk| rows.slice(starts[bins.start], starts[bins.end] - starts[bins.start]);
    let parts = all.iter().flat_map(|own| &own.0).map(slice).filter(|part| part.num_rows() > 0).collect_vec();
    // The chunks stay counted for as long as they are read.
    stream::iter(parts).map(Ok).chain(stream::once(async move { drop(all) }).filter_map(async |()| None)).boxed()
}

/// The largest first, so that no core is left alone with it at the end. With a `rest` that is not arranged, there
/// can be only one.
fn pieces(all: Vec<Chunks>, rest: Option<Batches>, bins: Range<usize>) -> Pieces {
    if let Some(rest) = rest {
        return stream::iter([Ok(cut(all, bins).chain(rest).boxed())]).boxed();
    }
    let rows_in =
        |bin: usize| all.iter().flat_map(|own| &own.0).map(|chunk| chunk.starts[bin + 1] - chunk.starts[bin]).sum();
    let join = |(first, rows): (Range<usize>, usize), (next, more): (Range<usize>, usize)| match rows + more {
        together @ ..=PIECE_ROWS => Ok((first.start..next.end, together)),
        _ => Err(((first, rows), (next, more))),
    };
    let ranges = bins.map(|bin| (bin..bin + 1, rows_in(bin))).coalesce(join).filter(|(_, rows)| *rows > 0);
    let ranges = ranges.sorted_by_key(|(_, rows)| std::cmp::Reverse(*rows));
    stream::iter(ranges).map(move |(bins, _)| Ok(cut(all.clone(), bins))).boxed()
}
