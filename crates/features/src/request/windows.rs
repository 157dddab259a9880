//! Windows in a request's plan.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use itertools::Itertools;
use lakemill_online::order_values;
use lakemill_types::frame::Frame;

use super::Request;
use super::compile::{Branches, Compiler, Role};
use super::lookup::{Lookup, Probe, Stretch};
use super::step::{Action, Step};
use super::totals::Totals;
use crate::{WindowCall, WindowEvaluator, Windows, batch, schema_of};

const FEW_ROWS: usize = 1000;

/// Of a row that derives from the request's. Its columns are followed by the totals' results, and then the others.
pub(super) struct RequestWindows {
    pub current: Step,
    keys: Vec<usize>,
    time: Option<usize>,
    totals: Option<Totals>,
    others: Option<Others>,
}

/// The calls that need their frame's rows.
struct Others {
    history: Option<Step>,
    /// Where the current row has the history's columns.
    columns: Vec<usize>,
    evaluator: WindowEvaluator,
}

/// Of every stored row of a key.
pub(super) struct StoredWindows {
    input: Step,
    evaluator: WindowEvaluator,
}

/// Those that are wanted, and those whose results they read.
fn needed_calls<'a>(node: &'a Windows, wanted: &[Column]) -> Vec<&'a WindowCall> {
    let mut calls: Vec<&WindowCall> = Vec::new();
    for call in node.calls.iter().rev() {
        if wanted.iter().chain(calls.iter().flat_map(|later| later.columns())).contains(&call.result()) {
            calls.insert(0, call);
        }
    }
    calls
}

fn probe_for(node: &Windows, calls: &[&WindowCall]) -> Result<Probe> {
    let time = node.ranking.time.as_ref().map(|time| node.schema.qualified_field_from_column(time)).transpose()?;
    let units_per_ms =
        if time.is_some_and(|(_, field)| matches!(field.data_type(), DataType::Timestamp(..))) { 1000 } else { 1 };
    let reach = |by_range: bool, unit: u64| {
        let farthest =
            |frame: Frame| frame.farthest().map_or(u64::MAX, |farthest| (farthest.max(0) as u64).div_ceil(unit));
        calls.iter().filter(|call| call.frame.by_range == by_range).map(|call| farthest(call.frame)).max().unwrap_or(0)
    };
    let (keys, time) = (node.keys.iter().cloned().enumerate().collect(), node.ranking.time.clone());
    Ok(Probe {
        keys,
        time,
        is_whole: true,
        is_unfiltered: true,
        max_age_ms: reach(true, units_per_ms),
        latest: reach(false, 1),
    })
}

pub(super) fn places(schema: &DFSchema, columns: &[Column]) -> Result<Vec<usize>> {
    columns.iter().map(|column| schema.index_of_column(column)).collect()
}

pub(super) fn pick(row: &RecordBatch, columns: &[usize]) -> Vec<ArrayRef> {
    columns.iter().map(|column| Arc::clone(row.column(*column))).collect()
}

impl Compiler<'_> {
    pub fn windows(&mut self, node: &Windows, wanted: &[Column], role: Role) -> Result<Step> {
        let (calls, own_rows) =
            (needed_calls(node, wanted), if node.first_own_source > 0 { Branches::First } else { Branches::All });
        if calls.is_empty() {
            return self.step(&node.input, wanted, role, own_rows);
        }
        let passed = wanted.iter().filter(|column| node.input.schema().has_column(column)).cloned();
        let read = schema_of(&node.schema, &passed.chain(node.inputs_of(&calls)).unique().collect_vec())?;
        let (action, calls) = match role {
            Role::Stored(probe) => {
                let of_keys = probe.through(|column| Some(column.clone()).filter(|column| node.keys.contains(column)));
                let Probe { max_age_ms, latest, .. } = probe_for(node, &calls)?;
                let input = self.step(
                    &node.input,
                    &read.columns(),
                    Role::Stored(&Probe { keys: of_keys.keys, max_age_ms, latest, ..Probe::default() }),
                    Branches::All,
                )?;
                (
                    Action::StoredWindows(Box::new(StoredWindows {
                        input,
                        evaluator: WindowEvaluator::of_calls(node, &calls, &read)?,
                    })),
                    calls,
                )
            }
            Role::Request { .. } => {
                let current = self.step(&node.input, &read.columns(), role, own_rows)?;
                self.request_windows(node, &calls, current, &read)?
            }
        };
        let all = schema_of(
            &node.schema,
            &read.columns().into_iter().chain(calls.iter().map(|call| call.result())).collect_vec(),
        )?;
        Step::new(action, &all).narrowed(&all, wanted)
    }

    /// Gives the calls in the order of their results.
    fn request_windows<'a>(
        &mut self,
        node: &Windows,
        calls: &[&'a WindowCall],
        current: Step,
        read: &DFSchema,
    ) -> Result<(Action, Vec<&'a WindowCall>)> {
        let probe = probe_for(node, calls)?;
        let mut history = |columns: &[Column]| match (node.leaves_out_own_rows(), node.first_own_source) {
            (true, 0) => Ok(None),
            (true, _) => self.step(&node.input, columns, Role::Stored(&probe), Branches::Others).map(Some),
            (false, _) => self.step(&node.input, columns, Role::Stored(&probe), Branches::All).map(Some),
        };
        let (totals, totalled) = Totals::new(node, calls, read, &mut history)?;
        let others = calls.iter().copied().filter(|call| !totalled.contains(call)).collect_vec();
        let compile = || -> Result<_> {
            let columns = node.inputs_of(&others);
            let evaluator = WindowEvaluator::of_calls(node, &others, &schema_of(read, &columns)?)?;
            Ok(Others { history: history(&columns)?, columns: places(read, &columns)?, evaluator })
        };
        let time = node.ranking.time.as_ref().map(|time| read.index_of_column(time)).transpose()?;
        let step = RequestWindows {
            current,
            keys: places(read, &node.keys)?,
            time,
            totals,
            others: (!others.is_empty()).then(compile).transpose()?,
        };
        Ok((Action::RequestWindows(Box::new(step)), [totalled, others].concat()))
    }
}

impl RequestWindows {
    pub fn is_quick(&self) -> bool {
        let reads_few = |Others { history, evaluator, .. }: &Others| {
            let is_short = |frame: &Frame| frame.most_rows().is_some_and(|rows| rows <= FEW_ROWS);
            history.as_ref().is_none_or(|history| history.is_one_index() && evaluator.frames.iter().all(is_short))
        };
        self.current.is_quick() && self.others.as_ref().is_none_or(reads_few)
    }

    pub fn results(&self, request: &Request, row: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let (keys, time) = (pick(row, &self.keys), self.time.map_or(0, |time| order_values(row.column(time))[0]));
        let mut columns = Vec::with_capacity(schema.fields().len());
        columns.extend_from_slice(row.columns());
        if let Some(totals) = &self.totals {
            totals.results(request, row, &keys, time, &mut columns)?;
        }
        if let Some(Others { history, columns: own, evaluator }) = &self.others {
            let stretch = |frame: &Frame| {
                frame
                    .order_range(time)
                    .map(|(least, greatest)| Stretch { times: least..=greatest, newest: frame.most_rows() })
            };
            let (stretches, mut rows) = (evaluator.frames.iter().filter_map(stretch).collect_vec(), row.project(own)?);
            if let Some(history) = history {
                rows = concat_batches(
                    &history.schema,
                    [&history.rows(request, &Lookup::Keys(&keys, &stretches))?, &rows],
                )?;
            }
            let last = rows.num_rows() - 1;
            columns.extend(evaluator.evaluate(&evaluator.sort(rows, last)?, 0..1)?.1);
        }
        batch(schema, columns, 1)
    }
}

impl StoredWindows {
    pub fn results(&self, request: &Request, lookup: &Lookup, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let sorted = self.evaluator.sort(self.input.rows(request, lookup)?, 0)?;
        let evaluate = |slice| {
            let (own, results) = self.evaluator.evaluate(&sorted, slice)?;
            batch(schema, [take_arrays(sorted.rows.columns(), &own, None)?, results].concat(), own.len())
        };
        self.evaluator.slices(&sorted).into_iter().map(evaluate).collect()
    }
}
