//! Finds each left row's match among right rows that are sorted by key and time.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{ExprSchemable, Operator};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use lakemill_online::order_values;
use lakemill_types::frame::NO_ORDER;
use lakemill_windows::{evaluate, evaluate_all, physical};

use crate::condition::Condition;
use crate::sorting::{ByKey, KeyEncoder, KeyNumbers, Sorter};
use crate::{LastJoin, Ranking, batch, schema_of};

/// About how many pairs of rows are tested at once.
const TESTED_PAIRS: usize = 1 << 16;

pub struct JoinEvaluator {
    left_keys: Vec<(Arc<dyn PhysicalExpr>, bool)>,
    right_keys: Vec<Arc<dyn PhysicalExpr>>,
    bounds: Vec<(Operator, Arc<dyn PhysicalExpr>)>,
    /// With the columns that it reads, counted over both sides.
    rest: Option<(Arc<dyn PhysicalExpr>, Vec<usize>, SchemaRef)>,
    encoder: KeyEncoder,
    sorter: Sorter,
    /// As a LEFT JOIN does.
    keeps_all_matches: bool,
}

pub struct Matches {
    rows: RecordBatch,
    numbers: KeyNumbers,
    /// Where each key's rows start in the two lists, and where the last one's end. All three are as small as can be,
    /// since searching them is mostly waiting for memory.
    starts: Vec<u32>,
    times: Vec<i64>,
    order: Vec<u32>,
}

impl JoinEvaluator {
    pub fn new(node: &LastJoin) -> Result<Self> {
        let (left, right) = (node.left.schema(), node.right.schema());
        Self::of(
            &Condition::new(&node.condition, left, right, node.ranking.time.as_ref()),
            Some(&node.ranking),
            left,
            right,
        )
    }

    /// Without a ranking, it keeps all matches.
    pub(crate) fn of(
        condition: &Condition,
        ranking: Option<&Ranking>,
        left: &DFSchema,
        right: &DFSchema,
    ) -> Result<Self> {
        let (Condition { keys, bounds, rest }, both) = (condition, left.join(right)?);
        let rest = rest.as_ref().map(|rest| -> Result<_> {
            let columns = rest.column_refs().into_iter().collect_vec();
            let schema = schema_of(&both, columns.iter().copied())?;
            Ok((
                physical(rest, &schema)?,
                columns.iter().map(|column| both.index_of_column(column)).try_collect()?,
                Arc::clone(schema.inner()),
            ))
        });
        Ok(Self {
            left_keys: keys
                .iter()
                .map(|key| physical(&key.left, left).map(|value| (value, key.matches_null)))
                .try_collect()?,
            right_keys: keys.iter().map(|key| physical(&key.right, right)).try_collect()?,
            bounds: bounds.iter().map(|(op, value)| physical(value, left).map(|value| (*op, value))).try_collect()?,
            rest: rest.transpose()?,
            encoder: KeyEncoder::new(
                keys.iter().map(|key| key.right.get_type(right)).collect::<Result<Vec<_>>>()?.into_iter(),
            )?,
            sorter: Sorter::new(ranking.unwrap_or(&Ranking::default()), right)?,
            keeps_all_matches: ranking.is_none(),
        })
    }

    pub fn left_keys(&self, left: &RecordBatch) -> Result<Vec<ArrayRef>> {
        evaluate_all(self.left_keys.iter().map(|(key, _)| key), left)
    }

    pub fn right_keys(&self, right: &RecordBatch) -> Result<Vec<ArrayRef>> {
        evaluate_all(&self.right_keys, right)
    }

    /// For each left row, the times that a match can have. Empty if a NULL rules out any.
    pub(crate) fn times(&self, left: &RecordBatch, keys: &[ArrayRef]) -> Result<Vec<RangeInclusive<i64>>> {
        let mut times = vec![NO_ORDER + i64::from(!self.bounds.is_empty())..=i64::MAX; left.num_rows()];
        let bounds = evaluate_all(self.bounds.iter().map(|(_, value)| value), left)?;
        let none = RangeInclusive::new(1, 0);
        for ((op, _), values) in self.bounds.iter().zip(&bounds) {
            for (range, value) in times.iter_mut().zip(order_values(values)) {
                let (least, greatest) = (*range.start(), *range.end());
                *range = match op {
                    Operator::LtEq => least..=greatest.min(value),
                    Operator::GtEq => least.max(value)..=greatest,
                    Operator::Lt => least..=greatest.min(value.saturating_sub(1)),
                    _ => value.checked_add(1).map_or(none.clone(), |next| least.max(next)..=greatest),
                };
            }
        }
        let strict_keys = keys.iter().zip(&self.left_keys).filter(|(_, (_, matches_null))| !matches_null);
        for nulls in strict_keys.map(|(key, _)| key).chain(&bounds).filter_map(Array::logical_nulls) {
            times.iter_mut().zip(&nulls).filter(|(_, is_valid)| !is_valid).for_each(|(range, _)| *range = none.clone());
        }
        Ok(times)
    }

    pub fn sort(&self, right: RecordBatch) -> Result<Matches> {
        let ByKey { numbers, rows, ranges } = self.sorter.sort(&right, &self.encoder, &self.right_keys(&right)?)?;
        let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end as u32)).collect();
        let (times, order) = rows.iter().map(|ranked| (ranked.time, ranked.row)).unzip();
        Ok(Matches { rows: right, numbers, starts, times, order })
    }

    /// The columns of both sides, and the number of rows.
    pub fn join(&self, left: &RecordBatch, right: &Matches) -> Result<(Vec<ArrayRef>, usize)> {
        let keys = self.left_keys(left)?;
        // Each step is a loop of its own, so that the cache misses of many rows overlap.
        let rows_of = |key: u32| right.starts[key as usize] as usize..right.starts[key as usize + 1] as usize;
        let numbers = self.encoder.find(&right.numbers, &keys, left.num_rows())?;
        let mut candidates = numbers.into_iter().map(|key| key.map_or(0..0, rows_of)).collect_vec();
        let middle = |rows: &Range<usize>| right.times.get(rows.start.midpoint(rows.end)).copied().unwrap_or(0);
        std::hint::black_box(candidates.iter().map(middle).fold(0, i64::wrapping_add));
        for (all, wanted) in candidates.iter_mut().zip(self.times(left, &keys)?) {
            let times = &right.times[all.clone()];
            let start =
                if *wanted.start() == NO_ORDER { 0 } else { times.partition_point(|time| time < wanted.start()) };
            *all = all.start + start..all.start + times.partition_point(|time| time <= wanted.end());
        }
        if self.rest.is_none() && !self.keeps_all_matches {
            let last: UInt32Array = candidates.into_iter().map(|rows| Some(right.order[rows.last()?])).collect();
            return Ok(([left.columns(), &take_arrays(right.rows.columns(), &last, None)?].concat(), last.len()));
        }
        let (own, matched): (Vec<_>, Vec<_>) = self.test(left, right, candidates)?.into_iter().sorted().unzip();
        let (own, matched) = (UInt32Array::from(own), UInt32Array::from(matched));
        Ok((
            [take_arrays(left.columns(), &own, None)?, take_arrays(right.rows.columns(), &matched, None)?].concat(),
            own.len(),
        ))
    }

    /// Tries each row's candidates from the newest, more of them in each round. A row with no match gets `None`.
    fn test(
        &self,
        left: &RecordBatch,
        right: &Matches,
        candidates: Vec<Range<usize>>,
    ) -> Result<Vec<(u32, Option<u32>)>> {
        let (mut has_match, mut pairs, mut step) = (vec![false; candidates.len()], Vec::new(), 1);
        let mut open = (0_u32..).zip(candidates).filter(|(_, rows)| !rows.is_empty()).collect_vec();
        while !open.is_empty() {
            let tried = open.iter_mut().flat_map(|(own, rows)| rows.rev().take(step).map(|at| (*own, right.order[at])));
            let (own, other): (Vec<_>, Vec<_>) = tried.unzip();
            let (own, other) = (UInt32Array::from(own), UInt32Array::from(other));
            for at in self.passing(left, &own, &right.rows, &other)? {
                if !std::mem::replace(&mut has_match[own.value(at) as usize], true) || self.keeps_all_matches {
                    pairs.push((own.value(at), Some(other.value(at))));
                }
            }
            open.retain(|(own, rows)| !rows.is_empty() && (self.keeps_all_matches || !has_match[*own as usize]));
            step = (step * 2).min(TESTED_PAIRS / open.len().max(1)).max(1);
        }
        pairs.extend(has_match.iter().positions(|has| !has).map(|own| (own as u32, None)));
        Ok(pairs)
    }

    fn passing(
        &self,
        left: &RecordBatch,
        own: &UInt32Array,
        right: &RecordBatch,
        other: &UInt32Array,
    ) -> Result<Vec<usize>> {
        let Some((test, columns, schema)) = &self.rest else { return Ok((0..own.len()).collect()) };
        let column = |column: &usize| match column.checked_sub(left.num_columns()) {
            Some(column) => take(right.column(column), other, None),
            None => take(left.column(*column), own, None),
        };
        let holds = evaluate(test, &batch(schema, columns.iter().map(column).try_collect()?, own.len())?)?;
        Ok(holds.as_boolean().iter().positions(|holds| holds == Some(true)).collect())
    }
}
