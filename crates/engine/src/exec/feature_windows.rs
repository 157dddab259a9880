//! Feature windows in a backfill. Any stream sorts the next piece of rows, and the slices of a sorted piece go to all
//! streams, so a hot key is shared.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use lakemill_features::{Sorted, WindowEvaluator};
use parking_lot::Mutex;

use super::Batches;
use super::buckets::hold;
use super::operator::{Operation, in_batches};
use super::pieces::{Divider, Pieces};

/// What sorting takes besides a copy of the rows.
const SORTING_BYTES_PER_ROW: usize = 64;

type Slice = (Arc<(Sorted, MemoryReservation)>, Range<usize>);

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
            // A stream that waited for the pieces is woken on this thread, and would wait on while another idles.
            tokio::task::yield_now().await;
            let (rows, reservation) =
                hold(piece, "the rows of one key of a window", SORTING_BYTES_PER_ROW, context).await?;
            let rows = concat_batches(&input.schema(), &{ rows })?;
            let sorted = Arc::new((self.evaluator.sort(rows, 0)?, reservation));
            self.slices
                .lock()
                .extend(self.evaluator.slices(&sorted.0).into_iter().map(|slice| (Arc::clone(&sorted), slice)));
        }
    }

    async fn next_piece(&self, input: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<Option<Batches>> {
        let mut slot = self.pieces.lock().await;
        let pieces = match slot.take() {
            Some(pieces) => pieces,
            None => {
                let rows = execute_stream(Arc::clone(input), Arc::clone(context))?.boxed();
                let evaluator = Arc::clone(&self.evaluator);
                let keys = Arc::new(move |rows: &RecordBatch| Ok(evaluator.keys(rows)));
                Divider { keys, schema: input.schema(), context: Arc::clone(context) }
                    .divide(rows, 0)
                    .try_flatten_stream()
                    .fuse()
                    .boxed()
            }
        };
        slot.insert(pieces).try_next().await
    }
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
