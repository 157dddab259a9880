//! What is asked of stored rows, and the scan that answers from an index.

use std::ops::{Range, RangeInclusive};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::Column;
use datafusion::error::{DataFusionError, Result};
use lakemill_online::History;

use super::Request;

/// When compiling: by which columns rows will be asked for, as far as that has carried down the plan.
#[derive(Clone, Default)]
pub(super) struct Probe {
    /// Each with its place among a lookup's keys.
    pub keys: Vec<(usize, Column)>,
    pub time: Option<Column>,
    /// Whether every key, and the order, have come this far.
    pub is_whole: bool,
    /// Whether each row from here on up gives one row, so that the newest can be counted off.
    pub is_unfiltered: bool,
    pub max_age_ms: u64,
    pub latest: u64,
}

impl Probe {
    /// For a node's input. `below` gives the column there that has a column's values.
    pub fn through(&self, below: impl Fn(&Column) -> Option<Column>) -> Self {
        let keys: Vec<_> = self.keys.iter().filter_map(|(slot, column)| Some((*slot, below(column)?))).collect();
        let time = self.time.as_ref().and_then(below);
        let is_whole = self.is_whole && keys.len() == self.keys.len() && time.is_some() == self.time.is_some();
        Self { keys, time, is_whole, ..*self }
    }

    pub fn filtered(&self) -> Self {
        Self { is_unfiltered: false, ..self.clone() }
    }
}

pub(super) enum Lookup<'a> {
    /// Arrays of one value each, and stretches of that key's rows.
    Keys(&'a [ArrayRef], &'a [Stretch]),
    /// These rows in place of the scan that serves this need, and none from any other.
    Given(usize, &'a RecordBatch),
}

/// The rows of these times, or only so many of the newest of them.
pub(super) struct Stretch {
    pub times: RangeInclusive<i64>,
    pub newest: Option<usize>,
}

impl Lookup<'_> {
    pub const ALL: Lookup<'static> = Lookup::Keys(&[], &[Stretch { times: i64::MIN..=i64::MAX, newest: None }]);
}

pub(super) struct Scan {
    pub need: usize,
    pub columns: Vec<usize>,
    pub schema: SchemaRef,
    pub probe: Probe,
}

pub(super) fn stored<T>(outcome: lakemill_online::Result<T>) -> Result<T> {
    outcome.map_err(|error| DataFusionError::External(Box::new(error)))
}

impl Scan {
    pub fn history(&self, request: &Request, keys: &[ArrayRef]) -> Option<History> {
        let source = &request.sources[self.need];
        source.index.history(self.probe.keys.iter().map(|(slot, _)| &keys[*slot]), &source.ttl, request.now)
    }

    pub fn first_from(&self, history: &History, least: i64) -> usize {
        if self.probe.time.is_some() { history.first_from(least) } else { history.visible.start }
    }

    pub fn between(&self, history: &History, times: &RangeInclusive<i64>) -> Range<usize> {
        let end = if self.probe.time.is_some() { history.first_after(*times.end()) } else { history.visible.end };
        self.first_from(history, *times.start())..end
    }

    pub fn rows(&self, request: &Request, lookup: &Lookup) -> Result<RecordBatch> {
        let (history, stretches) = match lookup {
            Lookup::Given(need, rows) if *need == self.need => return Ok((*rows).clone()),
            Lookup::Given(..) => (None, &[][..]),
            Lookup::Keys(keys, stretches) => (self.history(request, keys), *stretches),
        };
        let mut batches = Vec::new();
        if let Some(history) = history {
            let ranges = stretches.iter().map(|Stretch { times, newest }| {
                let (rows, newest) =
                    (self.between(&history, times), newest.filter(|_| self.probe.is_whole && self.probe.is_unfiltered));
                newest.map_or(rows.start, |newest| rows.end.saturating_sub(newest).max(rows.start))..rows.end
            });
            let all = ranges
                .filter(|rows| !rows.is_empty())
                .reduce(|all, rows| all.start.min(rows.start)..all.end.max(rows.end));
            batches = stored(history.read(all.unwrap_or_default(), &self.columns, &self.schema))?;
        }
        if batches.len() == 1 { Ok(batches.remove(0)) } else { Ok(concat_batches(&self.schema, &batches)?) }
    }
}
