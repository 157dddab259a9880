//! A join that keeps the unmatched rows of its build side, and gives them a batch at a time. DataFusion gathers them all
//! at once, and in cutting that into batches may give each one room for the strings of all.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, UInt64Array, new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt64Type};
use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::join::with_sides;
use super::{Batches, Streams};

struct OuterJoin {
    /// Without the unmatched build rows, and with each build row's number as its last column.
    matches: Arc<dyn ExecutionPlan>,
    build: RecordBatch,
    schema: SchemaRef,
    /// Where each column of the result is among those of both sides.
    columns: Vec<usize>,
    progress: Mutex<Progress>,
    context: Arc<TaskContext>,
}

struct Progress {
    is_matched: BooleanBufferBuilder,
    unfinished_streams: usize,
}

/// The join that leaves out the build side's unmatched rows, if `own` keeps them.
pub(super) fn without_unmatched(own: JoinType) -> Option<JoinType> {
    match own {
        JoinType::Left => Some(JoinType::Inner),
        JoinType::Full => Some(JoinType::Right),
        _ => None,
    }
}

/// `build` fits in memory, and `narrower` is from [`without_unmatched`].
pub(super) async fn plan(
    join: &HashJoinExec,
    narrower: JoinType,
    build: Batches,
    probe: Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let build = in_one_batch(join.left().schema(), build).await?;
    let (width, streams) = (build.num_columns(), probe.output_partitioning().partition_count());
    let all = || (0..join.join_schema().fields().len()).collect();
    let columns = join.projection.as_deref().map_or_else(all, <[usize]>::to_vec);

    let number = Arc::new(Field::new("build row", DataType::UInt64, false));
    let numbered = RecordBatch::try_new(
        Arc::new(Schema::new([&build.schema().fields()[..], &[number]].concat())),
        [build.columns(), &[Arc::new(UInt64Array::from_iter_values(0..build.num_rows() as u64))]].concat(),
    )?;
    let numbered = Streams::once(numbered.schema(), stream::iter([Ok(numbered)]).boxed());
    let projection = columns.iter().map(|at| at + usize::from(*at >= width)).chain([width]).collect();
    let matches = with_sides(join.builder().with_type(narrower).with_projection(Some(projection)), numbered, probe)?;

    let mut is_matched = BooleanBufferBuilder::new(build.num_rows());
    is_matched.append_n(build.num_rows(), false);
    let (progress, context) = (Mutex::new(Progress { is_matched, unfinished_streams: streams }), Arc::clone(context));
    let own = Arc::new(OuterJoin { matches, build, schema: join.schema(), columns, progress, context });
    let open = move |number| stream::iter([Arc::clone(&own).open(number)]).try_flatten().boxed();
    Ok(Streams::new("outer join".to_owned(), join.schema(), streams, None, open))
}

/// On all cores, since every stream waits for it.
async fn in_one_batch(schema: SchemaRef, rows: Batches) -> Result<RecordBatch> {
    let batches: Vec<_> =
        stream::iter([Ok(RecordBatch::new_empty(Arc::clone(&schema)))]).chain(rows).try_collect().await?;
    let column = |at: usize| {
        let parts = batches.iter().map(|batch| Arc::clone(batch.column(at))).collect_vec();
        tokio::spawn(async move { concat(&parts.iter().map(AsRef::as_ref).collect_vec()) })
    };
    let tasks = (0..schema.fields().len()).map(column).collect_vec();
    drop(batches);
    let columns = futures::future::try_join_all(tasks).await.map_err(crate::Error::from)?;
    Ok(RecordBatch::try_new(schema, columns.into_iter().try_collect()?)?)
}

impl OuterJoin {
    fn open(self: Arc<Self>, number: usize) -> Result<Batches> {
        let (matches, own) = (self.matches.execute(number, Arc::clone(&self.context))?, Arc::clone(&self));
        let rest = stream::once(async move { self.unmatched() }).flatten();
        Ok(matches.map(move |rows| own.noted(&rows?)).chain(rest).boxed())
    }

    fn batch(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }

    fn noted(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (numbers, mut progress) = (rows.column(self.columns.len()), self.progress.lock());
        numbers.as_primitive::<UInt64Type>().iter().flatten().for_each(|row| {
            progress.is_matched.set_bit(row as usize, true);
        });
        self.batch(rows.columns()[..self.columns.len()].to_vec(), rows.num_rows())
    }

    /// Only the stream that finishes last knows them.
    fn unmatched(self: Arc<Self>) -> Batches {
        let mut progress = self.progress.lock();
        progress.unfinished_streams -= 1;
        if progress.unfinished_streams > 0 {
            return stream::empty().boxed();
        }
        let rows = (!&progress.is_matched.finish()).set_indices().map(|row| row as u64).collect_vec();
        drop(progress);
        let batch_rows = self.context.session_config().batch_size();
        stream::iter(rows).chunks(batch_rows).map(move |rows| self.beside_nulls(&rows.into())).boxed()
    }

    fn beside_nulls(&self, rows: &UInt64Array) -> Result<RecordBatch> {
        let column = |(at, field): (&usize, &FieldRef)| match self.build.columns().get(*at) {
            Some(own) => take(own, rows, None),
            None => Ok(new_null_array(field.data_type(), rows.len())),
        };
        self.batch(self.columns.iter().zip(self.schema.fields()).map(column).try_collect()?, rows.len())
    }
}
