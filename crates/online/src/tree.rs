//! One key's rows, by time and then by insertion, as a tree that is never changed in place.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::Result;
use crate::packed::{Packed, order_values};

const LEAF_ROWS: usize = 256;
const FAN_OUT: usize = 16;

type Note = Arc<dyn Any + Send + Sync>;

pub struct Node {
    rows: usize,
    /// The order value of its first row.
    first: i64,
    pub(crate) bytes: usize,
    body: Body,
    notes: Mutex<Vec<(Weak<()>, Note)>>,
}

enum Body {
    Leaf(Packed),
    Branch(Box<[Arc<Node>]>),
}

/// Part of a range of rows.
pub enum Piece<'a> {
    Whole(&'a Node),
    /// Some rows of a leaf.
    Part(&'a Node, Range<usize>),
}

/// How a tree's rows are laid out.
pub(crate) struct Shape {
    pub schema: SchemaRef,
    pub order_column: usize,
}

impl Node {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// None if it is a leaf.
    pub fn children(&self) -> &[Arc<Self>] {
        if let Body::Branch(children) = &self.body { children } else { &[] }
    }

    /// What `owner` has worked out from these rows, such as their partial aggregates. A write makes new nodes,
    /// so a note is never out of date; it lasts as long as the node and its owner both do.
    pub fn note<T: Any + Send + Sync, E>(
        &self,
        owner: &Arc<()>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let kept = self
            .notes
            .lock()
            .iter()
            .find(|(own, _)| own.as_ptr() == Arc::as_ptr(owner))
            .map(|(_, note)| Arc::clone(note));
        if let Some(Ok(note)) = kept.map(Arc::downcast) {
            return Ok(note);
        }
        let (note, mut notes) = (Arc::new(make()?), self.notes.lock());
        notes.retain(|(own, _)| own.strong_count() > 0 && own.as_ptr() != Arc::as_ptr(owner));
        notes.push((Arc::downgrade(owner), Arc::clone(&note) as Note));
        Ok(note)
    }

    /// These columns of a leaf, under `schema`.
    pub fn read(&self, columns: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
        let Body::Leaf(packed) = &self.body else { return Ok(RecordBatch::new_empty(Arc::clone(schema))) };
        let arrays = columns
            .iter()
            .zip(schema.fields())
            .map(|(column, field)| packed.column(*column, self.rows, field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(schema), arrays.try_collect()?, &options)?)
    }

    /// The fewest pieces that make up the range, in order. A node of fewer than `least_whole` rows is taken apart.
    pub fn pieces<'a>(&'a self, range: Range<usize>, least_whole: usize, out: &mut Vec<Piece<'a>>) {
        match &self.body {
            _ if range.is_empty() => {}
            _ if range.len() == self.rows && self.rows >= least_whole => out.push(Piece::Whole(self)),
            Body::Leaf(_) => out.push(Piece::Part(self, range)),
            Body::Branch(children) => {
                let mut start = 0;
                for child in children {
                    let within = |row: usize| row.saturating_sub(start).min(child.rows);
                    child.pieces(within(range.start)..within(range.end), least_whole, out);
                    start += child.rows;
                }
            }
        }
    }

    pub(crate) fn first_from(&self, order_column: usize, least: i64) -> usize {
        match &self.body {
            _ if self.first >= least => 0,
            Body::Leaf(packed) => packed.first_from(order_column, self.rows, least),
            Body::Branch(children) => {
                let last = children.partition_point(|child| child.first < least) - 1;
                children[..last].iter().map(|child| child.rows).sum::<usize>()
                    + children[last].first_from(order_column, least)
            }
        }
    }

    fn new(rows: usize, first: i64, bytes: usize, body: Body) -> Arc<Self> {
        Arc::new(Self { rows, first, bytes: bytes + size_of::<Self>() + 24, body, notes: Mutex::default() })
    }
}

fn branches(nodes: &[Arc<Node>]) -> Vec<Arc<Node>> {
    let branch = |children: &[Arc<Node>]| {
        let total = |of: fn(&Node) -> usize| children.iter().map(|child| of(child)).sum();
        Node::new(
            total(|child| child.rows),
            children[0].first,
            total(|child| child.bytes),
            Body::Branch(children.into()),
        )
    };
    nodes.chunks(even_share(nodes.len(), FAN_OUT)).map(branch).collect()
}

/// The size of the fewest equal parts that have at most `most` each.
fn even_share(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most).max(1)).max(1)
}

fn root_of(mut nodes: Vec<Arc<Node>>) -> Option<Arc<Node>> {
    while nodes.len() > 1 {
        nodes = branches(&nodes);
    }
    nodes.pop()
}

impl Shape {
    fn whole(&self, leaf: &Node) -> Result<RecordBatch> {
        leaf.read(&(0..self.schema.fields().len()).collect_vec(), &self.schema)
    }

    fn leaves(&self, rows: &RecordBatch, each: usize) -> Result<Vec<Arc<Node>>> {
        let leaf = |start: usize| {
            let part = rows.slice(start, each.min(rows.num_rows() - start));
            let (packed, first) = (Packed::new(&part)?, order_values(&part.column(self.order_column).slice(0, 1))[0]);
            Ok(Node::new(part.num_rows(), first, packed.bytes(), Body::Leaf(packed)))
        };
        (0..rows.num_rows()).step_by(each).map(leaf).collect()
    }

    /// `rows` are sorted by `orders`, and were inserted after all of the tree's.
    pub fn insert(&self, tree: Option<&Arc<Node>>, rows: &RecordBatch, orders: &[i64]) -> Result<Option<Arc<Node>>> {
        tree.map_or_else(|| self.leaves(rows, LEAF_ROWS), |node| self.insert_into(node, rows, orders)).map(root_of)
    }

    fn insert_into(&self, node: &Arc<Node>, rows: &RecordBatch, orders: &[i64]) -> Result<Vec<Arc<Node>>> {
        if orders.is_empty() {
            return Ok(vec![Arc::clone(node)]);
        }
        if let Body::Branch(children) = &node.body {
            let (mut start, mut changed) = (0, Vec::new());
            for (index, child) in children.iter().enumerate() {
                let end = children
                    .get(index + 1)
                    .map_or(orders.len(), |next| orders.partition_point(|order| *order < next.first));
                match end - start {
                    0 => changed.push(Arc::clone(child)),
                    count => changed.extend(self.insert_into(child, &rows.slice(start, count), &orders[start..end])?),
                }
                start = end;
            }
            return Ok(branches(&changed));
        }
        // Rows mostly come in time order, and then leaves are left full. A late one splits its leaf evenly.
        let is_append =
            orders[0].checked_add(1).is_none_or(|next| node.first_from(self.order_column, next) == node.rows);
        if is_append && node.rows == LEAF_ROWS {
            return Ok([vec![Arc::clone(node)], self.leaves(rows, LEAF_ROWS)?].concat());
        }
        let old = self.whole(node)?;
        let old_orders = order_values(old.column(self.order_column));
        let (earlier, later) = (
            old_orders.iter().zip(0..).map(|(order, row)| (order, 0, row)),
            orders.iter().zip(0..).map(|(order, row)| (order, 1, row)),
        );
        let merged = interleave_record_batch(
            &[&old, rows],
            &earlier.merge(later).map(|(_, side, row)| (side, row)).collect_vec(),
        )?;
        self.leaves(&merged, if is_append { LEAF_ROWS } else { even_share(merged.num_rows(), LEAF_ROWS) })
    }

    /// Keeps the rows that `keep` gives back, of each leaf that has any in `range`.
    pub fn retain(
        &self,
        node: &Arc<Node>,
        range: Range<usize>,
        keep: &impl Fn(RecordBatch) -> Result<RecordBatch>,
    ) -> Result<Option<Arc<Node>>> {
        if range.is_empty() {
            return Ok(Some(Arc::clone(node)));
        }
        let Body::Branch(children) = &node.body else {
            return self.leaves(&keep(self.whole(node)?)?, LEAF_ROWS).map(root_of);
        };
        let (mut start, mut kept) = (0, Vec::new());
        for child in children {
            let within = |row: usize| row.saturating_sub(start).min(child.rows);
            kept.extend(self.retain(child, within(range.start)..within(range.end), keep)?);
            start += child.rows;
        }
        Ok(root_of(kept))
    }
}
