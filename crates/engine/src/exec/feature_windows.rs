//! Feature windows in a backfill. Rows are divided by key into pieces that fit in a core's cache, on disk if need
//! be. Any stream sorts the next piece, and the slices of a sorted piece go to all streams, so a hot key is shared.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_arrays, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use lakemill_features::{Sorted, WindowEvaluator};
use parking_lot::Mutex;

use super::Batches;
use super::buckets::{MAX_DEPTH, hashes, read_ahead, spill, used_bytes};
use super::operator::{Operation, in_batches};

const PIECE_ROWS: usize = 1 << 16;
const MAX_PIECES: usize = 256;
/// What sorting takes besides a copy of the rows.
const SORTING_BYTES_PER_ROW: usize = 64;

type Slice = (Arc<(Sorted, MemoryReservation)>, Range<usize>);
type Pieces = BoxStream<'static, Result<Vec<RecordBatch>>>;

pub(super) struct SlidingWindows {
    evaluator: Arc<WindowEvaluator>,
    pieces: tokio::sync::Mutex<Option<Pieces>>,
    slices: Mutex<VecDeque<Slice>>,
}

impl SlidingWindows {
    pub fn new(evaluator: WindowEvaluator) -> Self {
        Self { evaluator: Arc::new(evaluator), pieces: Default::default(), slices: Mutex::default() }
    }

    async fn next(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        schema: &SchemaRef,
        context: &Arc<TaskContext>,
    ) -> Result<Option<RecordBatch>> {
        loop {
            tokio::task::consume_budget().await;
            let slice = self.slices.lock().pop_front();
            if let Some((sorted, slice)) = slice {
                let (own, results) = self.evaluator.evaluate(&sorted.0, slice)?;
                return Ok(Some(RecordBatch::try_new(
                    Arc::clone(schema),
                    [take_arrays(sorted.0.rows.columns(), &own, None)?, results].concat(),
                )?));
            }
            let Some(piece) = self.next_piece(input, context).await? else { return Ok(None) };
            let reservation = MemoryConsumer::new("the rows of one key of a window").register(context.memory_pool());
            reservation
                .try_grow(piece.iter().map(|rows| used_bytes(rows) + rows.num_rows() * SORTING_BYTES_PER_ROW).sum())?;
            let rows = concat_batches(&input.schema(), &{ piece })?;
            let sorted = Arc::new((self.evaluator.sort(rows, 0)?, reservation));
            self.slices
                .lock()
                .extend(self.evaluator.slices(&sorted.0).into_iter().map(|slice| (Arc::clone(&sorted), slice)));
        }
    }

    async fn next_piece(
        &self,
        input: &Arc<dyn ExecutionPlan>,
        context: &Arc<TaskContext>,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let mut slot = self.pieces.lock().await;
        let pieces = match slot.take() {
            Some(pieces) => pieces,
            None => {
                let rows = execute_stream(Arc::clone(input), Arc::clone(context))?.boxed();
                divide(Arc::clone(&self.evaluator), rows, input.schema(), 0, Arc::clone(context))
                    .try_flatten_stream()
                    .fuse()
                    .boxed()
            }
        };
        slot.insert(pieces).try_next().await
    }
}

fn divide(
    evaluator: Arc<WindowEvaluator>,
    rows: Batches,
    schema: SchemaRef,
    depth: u32,
    context: Arc<TaskContext>,
) -> BoxFuture<'static, Result<Pieces>> {
    async move {
        let (rows, fits) = read_ahead(rows, &context).await?;
        if !fits && depth < MAX_DEPTH {
            let buckets = spill(rows, Arc::clone(&schema), |rows| Ok(evaluator.keys(rows)), depth, &context).await?;
            let again =
                move |rows| divide(Arc::clone(&evaluator), rows, Arc::clone(&schema), depth + 1, Arc::clone(&context));
            return Ok(stream::iter(buckets).then(again).try_flatten().boxed());
        }
        let reservation = MemoryConsumer::new("the rows of one key of a window").register(context.memory_pool());
        let held: Vec<_> = rows
            .map(|rows| rows.and_then(|rows| reservation.try_grow(used_bytes(&rows)).map(|()| rows)))
            .try_collect()
            .await?;
        let pieces = by_key(&evaluator, held).await?;
        let share = reservation.size() / pieces.len();
        Ok(stream::iter(pieces).inspect(move |_| reservation.shrink(share)).map(Ok).boxed())
    }
    .boxed()
}

/// The largest first, so that no core is left alone with it at the end.
async fn by_key(evaluator: &Arc<WindowEvaluator>, batches: Vec<RecordBatch>) -> Result<Vec<Vec<RecordBatch>>> {
    let count = batches.iter().map(RecordBatch::num_rows).sum::<usize>().div_ceil(PIECE_ROWS).min(MAX_PIECES);
    if count <= 1 {
        return Ok(vec![batches]);
    }
    let (mut pieces, cores) = (vec![Vec::new(); count], tokio::runtime::Handle::current().metrics().num_workers());
    let spawn = |rows| {
        let evaluator = Arc::clone(evaluator);
        tokio::spawn(async move { scatter(&evaluator, &rows, count) })
    };
    let mut scattered = stream::iter(batches).map(spawn).buffered(4 * cores);
    while let Some(parts) = scattered.try_next().await.map_err(crate::Error::from)? {
        pieces.iter_mut().zip(parts?).for_each(|(piece, part)| piece.push(part));
    }
    pieces.sort_by_cached_key(|piece| std::cmp::Reverse(piece.iter().map(RecordBatch::num_rows).sum::<usize>()));
    Ok(pieces)
}

fn scatter(evaluator: &WindowEvaluator, rows: &RecordBatch, count: usize) -> Result<Vec<RecordBatch>> {
    let mut members = vec![Vec::new(); count];
    (0_u32..)
        .zip(hashes(&evaluator.keys(rows), rows.num_rows())?)
        .for_each(|(row, hash)| members[((u64::from(hash as u32) * count as u64) >> 32) as usize].push(row));
    let (arranged, mut end) = (take_record_batch(rows, &UInt32Array::from(members.concat()))?, 0);
    let part = |members: &Vec<u32>| {
        end += members.len();
        arranged.slice(end - members.len(), members.len())
    };
    Ok(members.iter().map(part).collect_vec())
}

impl Operation for SlidingWindows {
    fn streams(&self, _: &[Arc<dyn ExecutionPlan>], cores: usize) -> usize {
        cores
    }

    fn open(
        self: Arc<Self>,
        inputs: &[Arc<dyn ExecutionPlan>],
        schema: SchemaRef,
        _: usize,
        context: Arc<TaskContext>,
    ) -> Batches {
        let (input, batch_rows) = (Arc::clone(&inputs[0]), context.session_config().batch_size());
        let results = stream::try_unfold((self, input, schema, context), async |state| {
            Ok(state.0.next(&state.1, &state.2, &state.3).await?.map(|rows| (rows, state)))
        });
        in_batches(results.boxed(), batch_rows)
    }
}
