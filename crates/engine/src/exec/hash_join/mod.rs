//! A hash join whose build side is in memory. DataFusion's plans it, and this runs it, with a smaller table that misses
//! the cache less, and with the unmatched rows of an outer join a batch at a time.

mod columns;
mod held;
mod index;
mod narrowing;
mod packed;
mod probe;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::FieldRef;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemill_features::batch;
use lakemill_windows::evaluate_all;

use self::columns::{Columns, LazyColumns};
use self::index::Index;
use self::probe::Probe;
use super::Batches;
use super::buckets::{TABLE_BYTES_PER_ROW, hold};
use super::streams::coalesced;

/// Which of one side's rows a join gives without a partner.
#[derive(Clone, Copy, PartialEq)]
enum Alone {
    Unmatched,
    Matched,
    /// Each with a mark that tells whether it matched.
    All,
}

pub(super) struct Table {
    join: Arc<HashJoinExec>,
    index: Index,
    build: LazyColumns,
    /// Where each column of the result comes from.
    columns: Vec<ColumnIndex>,
    /// Empty if no build row is given alone.
    is_matched: Vec<AtomicBool>,
    unfinished_streams: AtomicUsize,
    batch_rows: usize,
    _memory: MemoryReservation,
}

fn alone(kind: JoinType, side: JoinSide) -> Option<Alone> {
    match if side == JoinSide::Left { kind } else { kind.swap() } {
        JoinType::Left | JoinType::Full | JoinType::LeftAnti => Some(Alone::Unmatched),
        JoinType::LeftSemi => Some(Alone::Matched),
        JoinType::LeftMark => Some(Alone::All),
        _ => None,
    }
}

impl Alone {
    fn rows(self, is_matched: &BooleanBuffer) -> Vec<u32> {
        match self {
            Self::Unmatched => (!is_matched).set_indices_u32().collect(),
            Self::Matched => is_matched.set_indices_u32().collect(),
            Self::All => (0..is_matched.len() as u32).collect(),
        }
    }
}

pub(super) fn keys(join: &HashJoinExec, side: JoinSide, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    evaluate_all(join.on().iter().map(|(left, right)| if side == JoinSide::Left { left } else { right }), rows)
}

impl Table {
    /// For so many calls of [`Self::probe`].
    pub async fn new(
        join: Arc<HashJoinExec>,
        rows: Batches,
        streams: usize,
        context: &TaskContext,
    ) -> Result<Arc<Self>> {
        let (mut batches, memory) = hold(rows, "a join's table", TABLE_BYTES_PER_ROW, context).await?;
        batches.push(RecordBatch::new_empty(join.left().schema()));
        let mut keys: Vec<_> = batches.iter().map(|rows| keys(&join, JoinSide::Left, rows)).try_collect()?;
        let index = Index::new(&keys, join.null_equality())?;
        narrowing::narrow_probe(&join, &keys)?;
        if index.is_exact() {
            keys = vec![Vec::new()];
        }

        let (_, all) = build_join_schema(&join.left().schema(), &join.right().schema(), join.join_type());
        let columns =
            join.projection.as_ref().map_or(all.clone(), |own| own.iter().map(|at| all[*at].clone()).collect());
        let select = |columns: &[ColumnIndex]| {
            let own = || columns.iter().filter(|column| column.side == JoinSide::Left);
            batches.iter().map(|rows| own().map(|column| Arc::clone(rows.column(column.index))).collect()).collect_vec()
        };
        let (tested, shown) = (select(join.filter().map_or(&[], |own| own.column_indices())), select(&columns));
        let rows: usize = batches.into_iter().map(|rows| rows.num_rows()).sum();
        let noted = alone(*join.join_type(), JoinSide::Left).map_or(0, |_| rows);
        Ok(Arc::new(Self {
            build: LazyColumns::new(Columns { keys, tested, shown }),
            is_matched: std::iter::repeat_with(AtomicBool::default).take(noted).collect(),
            unfinished_streams: streams.into(),
            batch_rows: context.session_config().batch_size(),
            _memory: memory,
            join,
            index,
            columns,
        }))
    }

    pub fn probe(self: Arc<Self>, rows: Batches) -> Batches {
        let (schema, batch_rows, own) = (self.join.schema(), self.batch_rows, Arc::clone(&self));
        let needs_matches = matches!(alone(*self.join.join_type(), JoinSide::Right), None | Some(Alone::Matched));
        let rows = if self.index.is_empty() && needs_matches { stream::empty().boxed() } else { rows };
        let joined = rows.and_then(move |rows| Probe::new(Arc::clone(&own), rows)).map_ok(stream::iter).try_flatten();
        let rest = self.build_rows_alone().try_flatten_stream();
        coalesced(schema, joined.chain(rest).boxed(), batch_rows)
    }

    fn note(&self, matched: &UInt32Array) {
        for flag in matched.values().iter().filter_map(|row| self.is_matched.get(*row as usize)) {
            // A store would take the cache line from the other cores.
            if !flag.load(Ordering::Relaxed) {
                flag.store(true, Ordering::Relaxed);
            }
        }
    }

    /// Only the stream that finishes last knows them.
    async fn build_rows_alone(self: Arc<Self>) -> Result<Batches> {
        let is_last = self.unfinished_streams.fetch_sub(1, Ordering::AcqRel) == 1;
        let Some(which) = alone(*self.join.join_type(), JoinSide::Left).filter(|_| is_last) else {
            return Ok(stream::empty().boxed());
        };
        let build = self.build.get(|| false).await?;
        let is_matched: BooleanBuffer = self.is_matched.iter().map(|flag| flag.load(Ordering::Relaxed)).collect();
        let rows = stream::iter(which.rows(&is_matched)).chunks(self.batch_rows).map(UInt32Array::from);
        Ok(rows.map(move |rows| self.result(Some((&build, &rows)), None, Some(&is_matched))).boxed())
    }

    /// A side that is not given is NULL. Marks are of all rows of the one side that is.
    fn result(
        &self,
        build: Option<(&Columns, &UInt32Array)>,
        probe: Option<(&RecordBatch, &UInt32Array)>,
        marks: Option<&BooleanBuffer>,
    ) -> Result<RecordBatch> {
        let none = UInt32Array::new_null(0);
        let (rows, schema) = (probe.map(|own| own.1).or(build.map(|own| own.1)).unwrap_or(&none), self.join.schema());
        let mut shown = build.map(|(all, rows)| all.shown.take(rows)).transpose()?.into_iter().flatten();
        let is_whole = probe.is_some_and(|(all, rows)| rows.values().iter().copied().eq(0..all.num_rows() as u32));
        let column = |(source, field): (&ColumnIndex, &FieldRef)| -> Result<ArrayRef> {
            Ok(match (source.side, probe, marks) {
                (JoinSide::Left, ..) if let Some(own) = shown.next() => own,
                (JoinSide::Right, Some((all, _)), _) if is_whole => Arc::clone(all.column(source.index)),
                (JoinSide::Right, Some((all, _)), _) => take(all.column(source.index), rows, None)?,
                (JoinSide::None, _, Some(marks)) => take(&BooleanArray::from(marks.clone()), rows, None)?,
                _ => new_null_array(field.data_type(), rows.len()),
            })
        };
        batch(&schema, self.columns.iter().zip(schema.fields()).map(column).try_collect()?, rows.len())
    }
}
