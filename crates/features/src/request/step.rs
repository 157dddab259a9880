//! The steps of a request's plan.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use lakemill_windows::{evaluate, evaluate_all};

use super::Request;
use super::join::JoinStep;
use super::lookup::{Lookup, Scan};
use super::windows::{RequestWindows, StoredWindows, pick};
use crate::batch;
use crate::sorting::KeyEncoder;

pub(super) struct Step {
    pub action: Action,
    /// Its readers go by the columns' places, and not their names.
    pub schema: SchemaRef,
}

pub(super) enum Action {
    /// These columns of the request's row.
    Request(Vec<usize>),
    Scan(Scan),
    /// So many rows, of no columns.
    Blank(usize),
    /// These columns of its input.
    Pick(Box<Step>, Vec<usize>),
    Project(Box<Step>, Vec<Arc<dyn PhysicalExpr>>),
    Filter(Box<Step>, Arc<dyn PhysicalExpr>),
    Union(Vec<Step>),
    Distinct(Box<Step>, KeyEncoder),
    Join(Box<JoinStep>),
    RequestWindows(Box<RequestWindows>),
    StoredWindows(Box<StoredWindows>),
}

impl Step {
    pub fn rows(&self, request: &Request, lookup: &Lookup) -> Result<RecordBatch> {
        match &self.action {
            Action::Request(columns) => {
                batch(&self.schema, columns.iter().map(|column| Arc::clone(&request.row[*column])).collect(), 1)
            }
            Action::Scan(scan) => scan.rows(request, lookup),
            Action::Blank(rows) => batch(&self.schema, Vec::new(), *rows),
            Action::Pick(input, columns) => {
                let rows = input.rows(request, lookup)?;
                batch(&self.schema, pick(&rows, columns), rows.num_rows())
            }
            Action::Project(input, exprs) => {
                let rows = input.rows(request, lookup)?;
                batch(&self.schema, evaluate_all(exprs, &rows)?, rows.num_rows())
            }
            Action::Filter(input, condition) => {
                let rows = input.rows(request, lookup)?;
                Ok(filter_record_batch(&rows, evaluate(condition, &rows)?.as_boolean())?)
            }
            Action::Union(branches) => self.together(branches.iter().map(|branch| branch.rows(request, lookup))),
            Action::Distinct(input, encoder) => {
                let (rows, mut seen) = (input.rows(request, lookup)?, 0);
                let is_new = encoder
                    .number(rows.columns(), rows.num_rows())?
                    .1
                    .into_iter()
                    .map(|number| Some(number == seen).inspect(|is_new| seen += u32::from(*is_new)));
                Ok(filter_record_batch(&rows, &is_new.collect::<BooleanArray>())?)
            }
            Action::Join(join) => {
                self.each_row(&join.left.rows(request, lookup)?, |row| join.matches(request, row, &self.schema))
            }
            Action::RequestWindows(windows) => self
                .each_row(&windows.current.rows(request, lookup)?, |row| windows.results(request, row, &self.schema)),
            Action::StoredWindows(windows) => {
                self.together(windows.results(request, lookup, &self.schema)?.into_iter().map(Ok))
            }
        }
    }

    fn each_row(&self, rows: &RecordBatch, work: impl Fn(&RecordBatch) -> Result<RecordBatch>) -> Result<RecordBatch> {
        if rows.num_rows() == 1 {
            work(rows)
        } else {
            self.together((0..rows.num_rows()).map(|row| work(&rows.slice(row, 1))))
        }
    }

    fn together(&self, parts: impl Iterator<Item = Result<RecordBatch>>) -> Result<RecordBatch> {
        Ok(concat_batches(&self.schema, &parts.collect::<Result<Vec<_>>>()?)?)
    }

    /// Its scans, if each gives just the rows that are asked for, and each of those is then taken by itself.
    pub fn whole_scans(&self) -> Option<Vec<&Scan>> {
        match &self.action {
            Action::Scan(scan) => scan.probe.is_whole.then(|| vec![scan]),
            Action::Pick(input, _) | Action::Project(input, _) | Action::Filter(input, _) => input.whole_scans(),
            Action::Union(branches) => {
                Some(branches.iter().map(Self::whole_scans).collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }

    /// Of a step that derives from the request's row.
    pub fn is_quick(&self) -> bool {
        match &self.action {
            Action::Request(_) => true,
            Action::Pick(input, _) | Action::Project(input, _) | Action::Filter(input, _) => input.is_quick(),
            Action::Join(join) => join.is_quick(),
            Action::RequestWindows(windows) => windows.is_quick(),
            _ => false,
        }
    }

    /// Whether its rows are an index's, one for one and in their order.
    pub fn is_one_index(&self) -> bool {
        matches!(self.whole_scans().as_deref(), Some([only]) if only.probe.is_unfiltered)
    }
}
