//! Aggregates that are put together from partial results. Those of a whole node of an index are kept with it, so
//! a frame costs its two ragged ends and a few nodes, however many rows it has.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use itertools::Itertools;
use lakemill_online::{Node, Piece};
use lakemill_types::frame::Frame;
use lakemill_windows::{Aggregation, Partial};

use super::Request;
use super::lookup::{Lookup, Scan, stored};
use super::step::{Action, Step};
use super::windows::{pick, places};
use crate::{WindowCall, Windows, batch, schema_of};

/// Fewer rows are not worth the memory that their partial results would take.
const LEAST_KEPT_ROWS: usize = 128;

type Partials = Vec<Box<dyn Partial>>;

pub(super) struct Totals {
    history: Step,
    /// Where the current row has the history's columns.
    columns: Vec<usize>,
    schema: SchemaRef,
    groups: Vec<Group>,
}

/// The calls that have one frame.
struct Group {
    frame: Frame,
    aggregations: Vec<Aggregation>,
    /// One for each scan.
    owners: Vec<Arc<()>>,
}

impl Totals {
    /// With the calls that it works out, in their order.
    pub fn new<'a>(
        node: &Windows,
        calls: &[&'a WindowCall],
        current: &DFSchema,
        history: &mut impl FnMut(&[Column]) -> Result<Option<Step>>,
    ) -> Result<(Option<Self>, Vec<&'a WindowCall>)> {
        let is_tied = |call: &WindowCall| {
            call.columns().any(|column| !current.has_column(column))
                || calls.iter().any(|other| other.columns().contains(&call.result()))
        };
        let has_partial =
            |call: &WindowCall| Aggregation::new(&call.aggregate, current).is_ok_and(|own| own.partial().is_some());
        let mut chosen = calls.iter().copied().filter(|call| !is_tied(call) && has_partial(call)).collect_vec();
        let columns = node.values(&chosen);
        let Some(history) = (!chosen.is_empty()).then(|| history(&columns)).transpose()?.flatten() else {
            return Ok((None, Vec::new()));
        };
        let (scans, schema) = (history.whole_scans().map_or(0, |scans| scans.len()), schema_of(current, &columns)?);
        // Rows can be counted off only in one index.
        chosen.retain(|call| {
            scans > 0 && (call.frame.by_range && call.frame.max_size.is_none() || history.is_one_index())
        });
        let (mut groups, mut ordered) = (Vec::new(), Vec::new());
        for frame in chosen.iter().map(|call| call.frame).unique() {
            let members = chosen.iter().copied().filter(|call| call.frame == frame).collect_vec();
            let aggregations = members.iter().map(|call| Aggregation::new(&call.aggregate, &schema)).try_collect()?;
            groups.push(Group { frame, aggregations, owners: (0..scans).map(|_| Arc::default()).collect() });
            ordered.extend(members);
        }
        let totals = Self { history, columns: places(current, &columns)?, schema: Arc::clone(schema.inner()), groups };
        Ok((Some(totals).filter(|totals| !totals.groups.is_empty()), ordered))
    }

    pub fn results(
        &self,
        request: &Request,
        row: &RecordBatch,
        keys: &[ArrayRef],
        time: i64,
        out: &mut Vec<ArrayRef>,
    ) -> Result<()> {
        let mut partials = self.groups.iter().map(Group::empty).collect_vec();
        for (number, scan) in self.history.whole_scans().into_iter().flatten().enumerate() {
            let Some(history) = scan.history(request, keys) else { continue };
            // Frames mostly end in the same leaf.
            let (earlier, mut leaves) =
                (scan.between(&history, &(i64::MIN..=time)), Vec::<(&Node, RecordBatch)>::new());
            for (group, partials) in self.groups.iter().zip(&mut partials) {
                let (rows, mut pieces) = (
                    group.frame.select(time, earlier.clone(), |_, least| scan.first_from(&history, least)),
                    Vec::new(),
                );
                history.tree.pieces(rows, LEAST_KEPT_ROWS, &mut pieces);
                for piece in pieces {
                    match piece {
                        Piece::Whole(node) => {
                            merge(partials, &*self.kept(request, scan, group, &group.owners[number], node)?)
                        }
                        Piece::Part(leaf, rows) => {
                            let at = leaves.iter().take_while(|(known, _)| !std::ptr::eq(*known, leaf)).count();
                            if at == leaves.len() {
                                leaves.push((leaf, stored(leaf.read(&scan.columns, &scan.schema))?));
                            }
                            self.add(request, scan, group, partials, &leaves[at].1, rows)?;
                        }
                    }
                }
            }
        }
        let current = batch(&self.schema, pick(row, &self.columns), 1)?;
        for (group, mut partials) in self.groups.iter().zip(partials) {
            group.frame.holds_current_row().then(|| group.add(&mut partials, &current, 0..1)).transpose()?;
            out.extend(partials.iter().map(|partial| partial.finish()));
        }
        Ok(())
    }

    /// Adds what the history makes of some rows of a leaf.
    fn add(
        &self,
        request: &Request,
        scan: &Scan,
        group: &Group,
        partials: &mut Partials,
        leaf: &RecordBatch,
        range: Range<usize>,
    ) -> Result<()> {
        if matches!(self.history.action, Action::Scan(_)) {
            return group.add(partials, leaf, range);
        }
        let rows = self.history.rows(request, &Lookup::Given(scan.need, &leaf.slice(range.start, range.len())))?;
        group.add(partials, &rows, 0..rows.num_rows())
    }

    fn kept(
        &self,
        request: &Request,
        scan: &Scan,
        group: &Group,
        owner: &Arc<()>,
        node: &Node,
    ) -> Result<Arc<Partials>> {
        node.note(owner, || {
            let mut partials = group.empty();
            if node.children().is_empty() {
                let rows = stored(node.read(&scan.columns, &scan.schema))?;
                self.add(request, scan, group, &mut partials, &rows, 0..node.rows())?;
            }
            for child in node.children() {
                merge(&mut partials, &*self.kept(request, scan, group, owner, child)?);
            }
            partials.iter_mut().for_each(|partial| partial.seal());
            Ok(partials)
        })
    }
}

fn merge(partials: &mut Partials, others: &Partials) {
    partials.iter_mut().zip(others).for_each(|(partial, other)| partial.merge(&**other));
}

impl Group {
    fn empty(&self) -> Partials {
        self.aggregations.iter().filter_map(Aggregation::partial).collect()
    }

    fn add(&self, partials: &mut Partials, rows: &RecordBatch, range: Range<usize>) -> Result<()> {
        let mut pairs = self.aggregations.iter().zip(partials);
        pairs.try_for_each(|(aggregation, partial)| aggregation.add_to(&mut **partial, rows, range.clone()))
    }
}
