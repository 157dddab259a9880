//! Aggregates that keep something for each category of a frame. The first argument is the category.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Float32Type, Float64Type, Int64Type};
use datafusion::error::Result;
use itertools::Itertools;
use lakemill_types::Zone;
use lakemill_types::render::Printer;

use crate::fold::Queue;
use crate::moments::Wide;
use crate::{Held, Sliding, Span};

/// Of `key:value` text, which stops at the last whole item that fits.
const MAX_PAIRS_BYTES: usize = 4096;

/// Of the second argument, a BIGINT or a DOUBLE unless it is only counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    Count,
    Sum,
    Mean,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Report {
    /// `key:value` for all keys, ascending.
    Pairs,
    /// For so many of the greatest keys.
    TopKeys(usize),
    /// For the keys of so many of the greatest values.
    TopValues(usize),
    /// So many of the greatest keys, each as often as it occurs.
    Greatest(usize),
    /// So many of the most frequent keys.
    Frequent(usize),
    TopShare,
    Entropy,
}

pub(crate) struct Tally {
    pub statistic: Statistic,
    pub report: Report,
    pub zone: Zone,
}

/// Integers use `whole`, and doubles `real`; the other stays 0.
#[derive(Clone, Copy, Default)]
struct Cell {
    count: i64,
    whole: i64,
    real: Wide,
}

impl Statistic {
    fn merge(self, older: Cell, newer: Cell) -> Cell {
        let count = older.count + newer.count;
        match self {
            Self::Min | Self::Max => {
                let is_less =
                    older.whole.cmp(&newer.whole).then(older.real.value().total_cmp(&newer.real.value())).is_lt();
                let keeps_older = newer.count == 0 || older.count > 0 && is_less == (self == Self::Min);
                Cell { count, ..if keeps_older { older } else { newer } }
            }
            _ => Cell { count, whole: older.whole.wrapping_add(newer.whole), real: older.real.plus(newer.real) },
        }
    }

    fn value(self, cell: Cell) -> (i64, f64) {
        match self {
            Self::Count => (cell.count, 0.0),
            Self::Mean => (0, cell.real.value() / cell.count as f64),
            _ => (cell.whole, cell.real.value()),
        }
    }
}

impl Tally {
    /// Calls `report` for each span with its categories, ascending, each as one of its rows and its cell.
    fn each_frame(
        &self,
        args: &[ArrayRef],
        spans: &[Span],
        mut report: impl FnMut(&mut Vec<(usize, Cell)>, &Span),
    ) -> Result<()> {
        let (ranks, values) = (crate::pick::ranks(&args[0], false)?, args.get(1).unwrap_or(&args[0]));
        let nulls = NullBuffer::union(args[0].logical_nulls().as_ref(), values.logical_nulls().as_ref());
        let is_counted = |row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
        let (wholes, reals) = (values.as_primitive_opt::<Int64Type>(), values.as_primitive_opt::<Float64Type>());
        let cell = |row: usize| Cell {
            count: 1,
            whole: wholes.map_or(0, |all| all.value(row)),
            real: Wide::of(reals.map_or(0.0, |all| all.value(row))),
        };
        let merge = |older, newer| self.statistic.merge(older, newer);

        // A category's rows lie together here, and those in the frame are a run of them that slides.
        let by_category = (0..ranks.len()).filter(is_counted).sorted_by_key(|row| ranks[*row]).collect_vec();
        let mut places = vec![0; ranks.len()];
        by_category.iter().enumerate().for_each(|(place, row)| places[*row] = place);
        let (mut runs, mut suffixes) =
            (vec![(0..0, Queue::default()); ranks.len() + 1], vec![Cell::default(); by_category.len()]);
        let (mut held, mut present, mut cells) = (Held::default(), BTreeSet::new(), Vec::new());
        for span in spans {
            let (leaving, entering) = held.move_to(span.earlier());
            for row in leaving.filter(is_counted) {
                let (run, _) = &mut runs[ranks[row] as usize];
                run.start += 1;
                if run.start == run.end {
                    present.remove(&ranks[row]);
                }
            }
            for row in entering.filter(is_counted) {
                let (run, _) = &mut runs[ranks[row] as usize];
                *run = if present.insert(ranks[row]) { places[row] } else { run.start }..places[row] + 1;
            }
            cells.clear();
            cells.extend(present.iter().map(|category| {
                let (run, queue) = &mut runs[*category as usize];
                (
                    by_category[run.start],
                    queue.state_of(run.clone(), &mut suffixes, |place| cell(by_category[place]), merge),
                )
            }));
            if let Some(row) = span.current.map(|row| row as usize).filter(is_counted) {
                match cells.binary_search_by_key(&ranks[row], |(own, _)| ranks[*own]) {
                    Ok(at) => cells[at].1 = merge(cells[at].1, cell(row)),
                    Err(at) => cells.insert(at, (row, cell(row))),
                }
            }
            report(&mut cells, span);
        }
        Ok(())
    }

    fn number(&self, cells: &[(usize, Cell)]) -> Option<f64> {
        let counts = cells.iter().map(|(_, cell)| cell.count as f64);
        let total: f64 = counts.clone().sum();
        match self.report {
            Report::TopShare => Some(counts.fold(0.0, f64::max) / total.max(1.0)),
            _ => (total > 0.0).then(|| counts.fold(0.0, |sum, count| sum - count / total * (count / total).log2())),
        }
    }

    fn text(
        &self,
        cells: &mut [(usize, Cell)],
        is_real: bool,
        span: &Span,
        label: impl Fn(usize, &mut String),
        out: &mut String,
    ) {
        let value = |(_, cell): &(usize, Cell)| self.statistic.value(*cell);
        let mut item = |row: Option<usize>| {
            match row {
                Some(row) => label(row, out),
                None => out.push_str("NULL"),
            }
            out.push(',');
        };
        let shown = match self.report {
            Report::Greatest(most) => {
                return cells
                    .iter()
                    .rev()
                    .flat_map(|(row, cell)| std::iter::repeat_n(Some(*row), cell.count as usize))
                    .take(most)
                    .for_each(item);
            }
            Report::Frequent(most) => {
                cells.sort_by_key(|(_, cell)| Reverse(cell.count));
                // Rows that are all NULL are padded too.
                let has_rows = span.current.is_some() || !span.earlier().is_empty();
                let padding = std::iter::repeat_n(None, if has_rows { most } else { 0 });
                return cells.iter().map(|(row, _)| Some(*row)).chain(padding).take(most).for_each(&mut item);
            }
            Report::TopKeys(most) | Report::TopValues(most) => {
                cells.reverse();
                if self.report == Report::TopValues(most) {
                    cells.sort_by(|a, b| value(b).0.cmp(&value(a).0).then(value(b).1.total_cmp(&value(a).1)));
                }
                most
            }
            _ => usize::MAX,
        };
        for pair in cells.iter().take(shown) {
            let (before, (whole, real)) = (out.len(), value(pair));
            label(pair.0, out);
            if is_real { write!(out, ":{real:.6},") } else { write!(out, ":{whole},") }.unwrap_or_default();
            if out.len() > MAX_PAIRS_BYTES + 1 {
                return out.truncate(before);
            }
        }
    }
}

impl Sliding for Tally {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        if matches!(self.report, Report::TopShare | Report::Entropy) {
            let mut numbers = Vec::new();
            self.each_frame(args, spans, |cells, _| numbers.push(self.number(cells)))?;
            return Ok(Arc::new(Float64Array::from(numbers)));
        }
        let (keys, printer) = (&args[0], Printer::new(&args[0], self.zone)?);
        let label = |row, out: &mut String| match (
            keys.as_primitive_opt::<Float64Type>(),
            keys.as_primitive_opt::<Float32Type>(),
        ) {
            (Some(reals), _) => write!(out, "{:.6}", reals.value(row)).unwrap_or_default(),
            (_, Some(reals)) => write!(out, "{:.6}", reals.value(row)).unwrap_or_default(),
            _ => {
                printer.text(row, out);
                if keys.data_type().is_temporal()
                    && let Some(point) = out.rfind(['.', ',']).filter(|at| out[*at..].starts_with('.'))
                {
                    out.truncate(point);
                }
            }
        };
        let is_real =
            self.statistic != Statistic::Count && args.get(1).is_some_and(|values| values.data_type().is_floating());
        let (mut texts, mut text) = (StringViewBuilder::with_capacity(spans.len()), String::new());
        self.each_frame(args, spans, |cells, span| {
            text.clear();
            self.text(cells, is_real, span, label, &mut text);
            text.pop();
            texts.append_value(&text);
        })?;
        Ok(Arc::new(texts.finish()))
    }
}
