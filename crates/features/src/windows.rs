//! Works out a node's calls for rows that hold whole keys.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use itertools::Itertools;
use lakemill_types::frame::Frame;
use lakemill_windows::{Aggregation, Span};

use crate::sorting::{KeyEncoder, Sorter};
use crate::{WindowCall, Windows, batch, schema_of};

const LEAST_SLICE_ROWS: usize = 1 << 15;
/// Of frames that are written out for a call that depends on the current row.
const WRITTEN_OUT_ROWS: usize = 1 << 16;

pub struct WindowEvaluator {
    keys: Vec<usize>,
    encoder: KeyEncoder,
    sorter: Sorter,
    first_own_source: i64,
    leaves_out_own_rows: bool,
    values: Vec<usize>,
    value_schema: SchemaRef,
    pub(crate) frames: Vec<Frame>,
    calls: Vec<Call>,
}

struct Call {
    aggregation: Aggregation,
    frame: usize,
    /// The earlier calls whose results follow the values in `schema`.
    fixed: Vec<usize>,
    schema: SchemaRef,
}

pub struct Sorted {
    pub rows: RecordBatch,
    /// The rows that frames are taken from, and their times.
    history: Vec<u32>,
    times: Vec<i64>,
    currents: Vec<Current>,
}

/// A row that gets results.
struct Current {
    row: u32,
    time: i64,
    /// The rows of its key that come before it in the history.
    earlier: Range<u32>,
}

impl WindowEvaluator {
    pub fn new(node: &Windows) -> Result<Self> {
        Self::of_calls(node, &node.calls.iter().collect_vec(), node.input.schema())
    }

    pub(crate) fn of_calls(node: &Windows, calls: &[&WindowCall], input: &DFSchema) -> Result<Self> {
        let (values, frames) = (node.values(calls), calls.iter().map(|call| call.frame).unique().collect_vec());
        let compile = |call: &&WindowCall| {
            let fixed = calls.iter().positions(|other| call.columns().contains(&other.result())).collect_vec();
            let columns = values.iter().cloned().chain(fixed.iter().map(|other| calls[*other].result())).collect_vec();
            let (schema, frame) =
                (schema_of(&node.schema, &columns)?, frames.iter().take_while(|frame| **frame != call.frame).count());
            Ok(Call {
                aggregation: Aggregation::new(&call.aggregate, &schema)?,
                frame,
                fixed,
                schema: Arc::clone(schema.inner()),
            })
        };
        let keys: Vec<_> = node.keys.iter().map(|key| input.index_of_column(key)).try_collect()?;
        Ok(Self {
            encoder: KeyEncoder::new(keys.iter().map(|key| input.field(*key).data_type().clone()))?,
            keys,
            sorter: Sorter::new(&node.ranking, input)?,
            first_own_source: node.first_own_source,
            leaves_out_own_rows: node.leaves_out_own_rows(),
            value_schema: Arc::clone(schema_of(input, &values)?.inner()),
            values: values.iter().map(|value| input.index_of_column(value)).try_collect()?,
            calls: calls.iter().map(compile).collect::<Result<_>>()?,
            frames,
        })
    }

    pub fn keys(&self, rows: &RecordBatch) -> Vec<ArrayRef> {
        self.keys.iter().map(|key| Arc::clone(rows.column(*key))).collect()
    }

    /// The rows before `first_wanted` only supply history.
    pub fn sort(&self, rows: RecordBatch, first_wanted: usize) -> Result<Sorted> {
        let (by_key, count) = (self.sorter.sort(&rows, &self.encoder, &self.keys(&rows))?, rows.num_rows());
        let (history, times) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut sorted = Sorted { rows, history, times, currents: Vec::with_capacity(count - first_wanted) };
        for range in by_key.ranges {
            let start = sorted.history.len() as u32;
            for ranked in &by_key.rows[range] {
                let (row, time, is_own) = (ranked.row, ranked.time, ranked.source >= self.first_own_source);
                if is_own && row as usize >= first_wanted {
                    sorted.currents.push(Current { row, time, earlier: start..sorted.history.len() as u32 });
                }
                if !(is_own && self.leaves_out_own_rows) {
                    sorted.history.push(row);
                    sorted.times.push(time);
                }
            }
        }
        Ok(sorted)
    }

    /// Parts that can be evaluated side by side. Each is at least as long as the history that it must go over first.
    pub fn slices(&self, sorted: &Sorted) -> Vec<Range<usize>> {
        let (mut slices, mut start) = (Vec::new(), 0);
        while let Some(first) = sorted.currents.get(start) {
            let frames = self
                .frames
                .iter()
                .flat_map(|frame| sorted.frames(frame, start..start + 1))
                .filter(|rows| !rows.is_empty());
            let reach = frames.map(|rows| first.earlier.end as usize - rows.start).max().unwrap_or(0);
            let end = sorted.currents.len().min(start + reach.max(LEAST_SLICE_ROWS));
            slices.push(std::mem::replace(&mut start, end)..end);
        }
        slices
    }

    /// Which of the rows the slice holds, and for them each call's results.
    pub fn evaluate(&self, sorted: &Sorted, slice: Range<usize>) -> Result<(UInt32Array, Vec<ArrayRef>)> {
        let (currents, frames) = (
            &sorted.currents[slice.clone()],
            self.frames.iter().map(|frame| sorted.frames(frame, slice.clone())).collect_vec(),
        );
        let own = UInt32Array::from_iter_values(currents.iter().map(|current| current.row));
        let (newest, oldest) = (
            currents.last().map_or(0, |last| last.earlier.end as usize),
            currents.first().map_or(0, |first| first.earlier.end as usize),
        );
        let oldest =
            frames.iter().flatten().filter(|rows| !rows.is_empty()).map(|rows| rows.start).fold(oldest, usize::min);
        // The current rows are among the history, or else follow it.
        let apart = if self.leaves_out_own_rows { own.values() } else { &own.values()[own.len().saturating_sub(1)..] };
        let picked = UInt32Array::from([&sorted.history[oldest..newest], apart].concat());
        let values = self.values.iter().map(|value| Arc::clone(sorted.rows.column(*value))).collect_vec();
        let values = batch(&self.value_schema, take_arrays(&values, &picked, None)?, picked.len())?;
        let spans = self.frames.iter().zip(frames).map(|(frame, earlier)| {
            let span = |(at, (rows, current)): (usize, (Range<usize>, &Current))| {
                let place = if self.leaves_out_own_rows { newest + at } else { current.earlier.end as usize };
                let rows = if rows.is_empty() { 0..0 } else { rows.start - oldest..rows.end - oldest };
                Span::new(rows, frame.holds_current_row().then_some(place - oldest))
            };
            earlier.into_iter().zip(currents).enumerate().map(span).collect_vec()
        });
        let (spans, mut results) = (spans.collect_vec(), Vec::new());
        for call in &self.calls {
            results.push(match call.fixed.as_slice() {
                [] => call.aggregation.slide(&values, &spans[call.frame])?,
                _ => call.written_out(&values, &spans[call.frame], &results)?,
            });
        }
        Ok((own, results))
    }
}

impl Sorted {
    /// For each of these current rows, the part of the history that is in its frame.
    fn frames(&self, frame: &Frame, currents: Range<usize>) -> Vec<Range<usize>> {
        let mut cursors = [None::<usize>; 2];
        let rows_of = |current: &Current| {
            let (start, end) = (current.earlier.start as usize, current.earlier.end as usize);
            frame.select(current.time, start..end, |edge, least| {
                let found = match cursors[edge as usize] {
                    Some(last) => first_from(&self.times, last.max(start).min(end)..end, least),
                    None => start + self.times[start..end].partition_point(|time| *time < least),
                };
                *cursors[edge as usize].insert(found)
            })
        };
        self.currents[currents].iter().map(rows_of).collect()
    }
}

/// The first of the sorted `rows` whose time is at least `least`, or else their end. It is mostly among the first few,
/// and counting those takes no branch that could be mispredicted.
#[inline(always)]
fn first_from(times: &[i64], mut rows: Range<usize>, least: i64) -> usize {
    const FEW: usize = 4;
    while let Some(next) = times[rows.clone()].first_chunk::<FEW>() {
        let passed: usize = next.iter().map(|time| usize::from(*time < least)).sum();
        rows.start += passed;
        if passed < FEW {
            return rows.start;
        }
    }
    rows.start + times[rows].iter().take_while(|time| **time < least).count()
}

impl Call {
    /// No state can slide if the arguments change with the current row, so each frame gets a copy of its rows.
    fn written_out(&self, values: &RecordBatch, spans: &[Span], earlier: &[ArrayRef]) -> Result<ArrayRef> {
        let fixed = self.fixed.iter().map(|call| Arc::clone(&earlier[*call])).collect_vec();
        let (mut spans, mut results) = (spans.iter().zip(0_u32..).peekable(), Vec::new());
        while spans.peek().is_some() {
            let (mut rows, mut owners, mut copies) = (Vec::new(), Vec::new(), Vec::new());
            while rows.len() < WRITTEN_OUT_ROWS
                && let Some((span, owner)) = spans.next()
            {
                rows.extend(span.rows());
                copies.push(Span::new(owners.len()..rows.len(), None));
                owners.resize(rows.len(), owner);
            }
            let (rows, owners) = (UInt32Array::from(rows), UInt32Array::from(owners));
            let columns = [take_arrays(values.columns(), &rows, None)?, take_arrays(&fixed, &owners, None)?].concat();
            results.push(self.aggregation.slide(&batch(&self.schema, columns, rows.len())?, &copies)?);
        }
        Ok(concat(&results.iter().map(|part| &**part).collect_vec())?)
    }
}
