//! Joins one batch to a table, and gives a batch at a time however many rows match.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array};
use arrow::compute::{FilterBuilder, and, take};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr_common::datum::apply_cmp;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use itertools::Itertools;
use lakemill_features::batch;
use lakemill_windows::evaluate;

use super::columns::Columns;
use super::index::Candidates;
use super::{Table, alone, keys};

/// With more probe rows than this for each jump, the build side is read in order or seldom.
const ROWS_PER_JUMP: usize = 8;

/// Build rows, and the probe row that goes with each.
type Pairs = (UInt32Array, UInt32Array);

pub(super) struct Probe {
    table: Arc<Table>,
    build: Arc<Columns>,
    rows: RecordBatch,
    keys: Vec<ArrayRef>,
    candidates: Candidates,
    /// For as long as rows are still to be given alone.
    is_matched: Option<BooleanBufferBuilder>,
}

impl Probe {
    pub async fn new(table: Arc<Table>, rows: RecordBatch) -> Result<Self> {
        let (keys, kind) = (keys(&table.join, JoinSide::Right, &rows)?, *table.join.join_type());
        let mut candidates = table.index.candidates(&keys)?;
        let only_asks = matches!(kind, JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark);
        if only_asks && table.index.is_exact() && table.join.filter().is_none() {
            candidates.keep_one_for_each_row();
        }
        let is_matched = alone(kind, JoinSide::Right).map(|_| {
            let mut none = BooleanBufferBuilder::new(rows.num_rows());
            none.append_n(rows.num_rows(), false);
            none
        });
        let build = table.build.get(|| table.index.jumps(&candidates) * ROWS_PER_JUMP > rows.num_rows()).await?;
        Ok(Self { table, build, rows, keys, candidates, is_matched })
    }

    fn with_equal_keys(&self, pairs: Pairs) -> Result<Pairs> {
        let sign = match self.table.join.null_equality() {
            NullEquality::NullEqualsNothing => Operator::Eq,
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        };
        let mut passes: Option<BooleanArray> = None;
        for (build, probe) in self.build.keys.take(&pairs.0)?.into_iter().zip(&self.keys) {
            let probe = ColumnarValue::Array(take(probe, &pairs.1, None)?);
            let own = apply_cmp(sign, &ColumnarValue::Array(build), &probe)?.into_array(pairs.0.len())?;
            passes = Some(passes.map_or_else(|| Ok(own.as_boolean().clone()), |all| and(&all, own.as_boolean()))?);
        }
        passes.map_or(Ok(pairs.clone()), |passes| only(&pairs, &passes))
    }

    fn passing(&self, filter: &JoinFilter, pairs: &Pairs) -> Result<Pairs> {
        let (mut tested, count) = (self.build.tested.take(&pairs.0)?.into_iter(), pairs.0.len());
        let column = |source: &ColumnIndex| match source.side {
            JoinSide::Left if let Some(own) = tested.next() => Ok(own),
            _ => take(self.rows.column(source.index), &pairs.1, None),
        };
        let rows = batch(filter.schema(), filter.column_indices().iter().map(column).try_collect()?, count)?;
        let passes = evaluate(filter.expression(), &rows)?;
        only(pairs, datafusion::common::cast::as_boolean_array(&passes)?)
    }

    fn joined(&mut self, candidates: Pairs) -> Result<RecordBatch> {
        let (mut pairs, join) = (self.with_equal_keys(candidates)?, &self.table.join);
        if let Some(filter) = join.filter().filter(|_| !pairs.0.is_empty()) {
            pairs = self.passing(filter, &pairs)?;
        }
        self.table.note(&pairs.0);
        if let Some(is_matched) = &mut self.is_matched {
            pairs.1.values().iter().for_each(|row| is_matched.set_bit(*row as usize, true));
        }
        match join.join_type() {
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => {
                self.table.result(Some((&self.build, &pairs.0)), Some((&self.rows, &pairs.1)), None)
            }
            _ => Ok(RecordBatch::new_empty(join.schema())),
        }
    }
}

fn only((build, probe): &Pairs, passes: &BooleanArray) -> Result<Pairs> {
    let passes = FilterBuilder::new(passes).build();
    Ok((passes.filter(build)?.as_primitive().clone(), passes.filter(probe)?.as_primitive().clone()))
}

impl Iterator for Probe {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(pairs) = self.table.index.next_pairs(&mut self.candidates, self.table.batch_rows) {
            return Some(self.joined(pairs));
        }
        let is_matched = self.is_matched.take()?.finish();
        let rows = alone(*self.table.join.join_type(), JoinSide::Right)?.rows(&is_matched).into();
        Some(self.table.result(None, Some((&self.rows, &rows)), Some(&is_matched)))
    }
}
