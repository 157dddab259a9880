//! LAST JOIN in a backfill. The right side is sorted once, and every stream of the left side searches it. If it does
//! not fit in memory, both sides are divided by key on disk first.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use lakemill_features::{JoinEvaluator, Matches, batch};
use tokio::sync::OnceCell;

use super::Batches;
use super::buckets::{MAX_DEPTH, hold, read_ahead, spill};
use super::operator::Operation;

const SORTED_BYTES_PER_ROW: usize = 32;

type Right = Arc<(Matches, MemoryReservation)>;

pub(super) struct SearchingJoin {
    evaluator: JoinEvaluator,
    /// `None` if it did not fit.
    right: OnceCell<Option<Right>>,
}

#[derive(Clone)]
struct Joining {
    join: Arc<SearchingJoin>,
    left: SchemaRef,
    right: SchemaRef,
    schema: SchemaRef,
    context: Arc<TaskContext>,
}

impl SearchingJoin {
    pub fn new(evaluator: JoinEvaluator) -> Self {
        Self { evaluator, right: OnceCell::new() }
    }
}

impl Joining {
    async fn sort(&self, rows: Batches) -> Result<Right> {
        let (rows, reservation) =
            hold(rows, "the right side of a LAST JOIN", SORTED_BYTES_PER_ROW, &self.context).await?;
        let rows = concat_batches(&self.right, &{ rows })?;
        Ok(Arc::new((self.join.evaluator.sort(rows)?, reservation)))
    }

    fn search(self, left: Batches, right: Right) -> Batches {
        let join = move |left: Result<RecordBatch>| {
            let (columns, rows) = self.join.evaluator.join(&left?, &right.0)?;
            batch(&self.schema, columns, rows)
        };
        left.map(join).boxed()
    }

    fn on_disk(self, left: Batches, right: Batches, depth: u32) -> BoxFuture<'static, Result<Batches>> {
        async move {
            let evaluator = &self.join.evaluator;
            let rights =
                spill(right, Arc::clone(&self.right), |rows| evaluator.right_keys(rows), depth, &self.context).await?;
            let lefts =
                spill(left, Arc::clone(&self.left), |rows| evaluator.left_keys(rows), depth, &self.context).await?;
            Ok(stream::iter(lefts.into_iter().zip(rights))
                .then(move |(left, right)| self.clone().bucket(left, right, depth + 1))
                .try_flatten()
                .boxed())
        }
        .boxed()
    }

    async fn bucket(self, left: Batches, right: Batches, depth: u32) -> Result<Batches> {
        match read_ahead(right, &self.context).await? {
            (right, false) if depth < MAX_DEPTH => self.on_disk(left, right, depth).await,
            (right, _) => self.sort(right).await.map(|right| self.search(left, right)),
        }
    }
}

impl Operation for SearchingJoin {
    fn streams(&self, inputs: &[Arc<dyn ExecutionPlan>], _: usize) -> usize {
        inputs[0].output_partitioning().partition_count()
    }

    fn open(
        self: Arc<Self>,
        inputs: &[Arc<dyn ExecutionPlan>],
        schema: SchemaRef,
        number: usize,
        context: Arc<TaskContext>,
    ) -> Batches {
        let (left, right) = (Arc::clone(&inputs[0]), Arc::clone(&inputs[1]));
        let joining =
            Joining { join: self, left: left.schema(), right: right.schema(), schema, context: Arc::clone(&context) };
        let rows = async move {
            // The stream that finds the right side too large does all the work.
            let mut too_large = None;
            let prepare =
                async || match read_ahead(execute_stream(right, Arc::clone(&context))?.boxed(), &context).await? {
                    (rows, true) => joining.sort(rows).await.map(Some),
                    (rows, false) => Ok(too_large.replace(rows).and(None)),
                };
            match (joining.join.right.get_or_try_init(prepare).await?.clone(), too_large) {
                (Some(right), _) => Ok(joining.search(left.execute(number, context)?.boxed(), right)),
                (None, None) => Ok(stream::empty().boxed()),
                (None, Some(right)) => joining.on_disk(execute_stream(left, context)?.boxed(), right, 0).await,
            }
        };
        rows.try_flatten_stream().boxed()
    }
}
