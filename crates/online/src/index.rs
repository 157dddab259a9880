//! One index of a table: a tree for each key.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use lakemill_metastore::features::{Index, Ttl, TtlKind};
use parking_lot::RwLock;

use crate::Result;
use crate::key::put_key;
use crate::packed::order_values;
use crate::tree::{Node, Piece, Shape};

/// A map that grows holds up its readers while it is copied, so each is kept small.
const SHARDS: usize = 256;
const ENTRY_BYTES: usize = 40;
/// A sequence number is the time of its row's insertion in milliseconds, times this, plus a count.
pub(crate) const SEQUENCES_PER_MS: i64 = 1 << 20;

type Trees = HashMap<Box<[u8]>, Arc<Node>>;

pub struct OnlineIndex {
    keys: Vec<usize>,
    time: Option<usize>,
    shape: Shape,
    hasher: RandomState,
    shards: Box<[RwLock<Trees>]>,
    bytes: AtomicUsize,
}

/// One key's rows as they were at one moment. Those before `visible` have expired.
pub struct History {
    pub tree: Arc<Node>,
    pub visible: Range<usize>,
    order_column: usize,
}

impl History {
    /// The first visible row whose time is at least `least`.
    pub fn first_from(&self, least: i64) -> usize {
        self.tree.first_from(self.order_column, least).max(self.visible.start)
    }

    pub fn first_after(&self, greatest: i64) -> usize {
        greatest.checked_add(1).map_or(self.visible.end, |next| self.first_from(next))
    }

    pub fn read(&self, rows: Range<usize>, columns: &[usize], schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let mut pieces = Vec::new();
        self.tree.pieces(rows, usize::MAX, &mut pieces);
        let read = |piece| match piece {
            Piece::Part(leaf, rows) if rows.len() < leaf.rows() => {
                Ok(leaf.read(columns, schema)?.slice(rows.start, rows.len()))
            }
            Piece::Part(leaf, _) | Piece::Whole(leaf) => leaf.read(columns, schema),
        };
        pieces.into_iter().map(read).collect()
    }
}

pub(crate) fn sequences(rows: &RecordBatch) -> &[i64] {
    rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>().values()
}

impl OnlineIndex {
    pub(crate) fn new(index: &Index, schema: &SchemaRef) -> Self {
        let shape = Shape { schema: Arc::clone(schema), order_column: index.time.unwrap_or(schema.fields().len() - 1) };
        let (shards, (hasher, bytes)) = ((0..SHARDS).map(|_| RwLock::default()).collect(), Default::default());
        Self { keys: index.keys.clone(), time: index.time, shape, hasher, shards, bytes }
    }

    pub(crate) fn emptied(&self) -> Self {
        Self::new(&Index { keys: self.keys.clone(), time: self.time, ..Index::default() }, &self.shape.schema)
    }

    pub(crate) fn serves(&self, index: &Index) -> bool {
        (&self.keys, self.time) == (&index.keys, index.time)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    fn shard(&self, key: &[u8]) -> &RwLock<Trees> {
        &self.shards[self.hasher.hash_one(key) as usize % SHARDS]
    }

    /// `key` has one value for each of the index's key columns. `now` is in milliseconds.
    pub fn history<'a>(&self, key: impl Iterator<Item = &'a ArrayRef>, ttl: &Ttl, now: i64) -> Option<History> {
        let mut bytes = Vec::with_capacity(32);
        put_key(key, 0, &mut bytes);
        self.tree(&bytes).map(|tree| self.visible(tree, ttl, now))
    }

    /// Of every key.
    pub fn histories(&self, ttl: &Ttl, now: i64) -> Vec<History> {
        let trees = self.shards.iter().flat_map(|shard| shard.read().values().cloned().collect_vec());
        trees.map(|tree| self.visible(tree, ttl, now)).collect()
    }

    fn tree(&self, key: &[u8]) -> Option<Arc<Node>> {
        self.shard(key).read().get(key).cloned()
    }

    fn visible(&self, tree: Arc<Node>, ttl: &Ttl, now: i64) -> History {
        let order_column = self.shape.order_column;
        let units_per_ms = match self.time.map(|column| self.shape.schema.field(column).data_type()) {
            None => SEQUENCES_PER_MS,
            Some(DataType::Timestamp(..)) => 1000,
            Some(_) => 1,
        };
        let oldest = now.saturating_sub_unsigned(ttl.max_age_ms).saturating_mul(units_per_ms);
        let by_age = if ttl.max_age_ms == 0 { 0 } else { tree.first_from(order_column, oldest) };
        let by_count = if ttl.latest == 0 { 0 } else { tree.rows().saturating_sub(ttl.latest as usize) };
        let first = if ttl.kind == TtlKind::AbsAndLat { by_age.min(by_count) } else { by_age.max(by_count) };
        History { visible: first..tree.rows(), tree, order_column }
    }

    /// Calls `each` with each key of `rows`, and that key's rows and their order values, sorted.
    fn by_key(&self, rows: &RecordBatch, mut each: impl FnMut(&[u8], RecordBatch, &[i64]) -> Result<()>) -> Result<()> {
        let (mut numbers, mut key, orders) =
            (HashMap::<Box<[u8]>, u32>::default(), Vec::new(), order_values(rows.column(self.shape.order_column)));
        let mut places = Vec::with_capacity(orders.len());
        for (row, order) in orders.into_iter().enumerate() {
            key.clear();
            put_key(self.keys.iter().map(|column| rows.column(*column)), row, &mut key);
            let next = numbers.len() as u32;
            let number =
                numbers.get(&key[..]).copied().unwrap_or_else(|| *numbers.entry(key[..].into()).or_insert(next));
            places.push((number, order, row as u32));
        }
        places.sort_unstable();
        let sorted = take_record_batch(rows, &UInt32Array::from_iter_values(places.iter().map(|place| place.2)))?;
        let (keys, mut start) = (numbers.into_iter().sorted_unstable_by_key(|(_, number)| *number), 0);
        for ((key, _), group) in keys.zip(places.chunk_by(|a, b| a.0 == b.0)) {
            each(&key, sorted.slice(start, group.len()), &group.iter().map(|place| place.1).collect_vec())?;
            start += group.len();
        }
        Ok(())
    }

    /// Only the writer calls this, so the tree cannot change between its being read and replaced.
    fn replace(&self, key: &[u8], tree: Option<Arc<Node>>) {
        let size = |tree: &Option<Arc<Node>>| tree.as_ref().map_or(0, |tree| tree.bytes + key.len() + ENTRY_BYTES);
        self.bytes.fetch_add(size(&tree), Relaxed);
        let old = match tree {
            Some(tree) => self.shard(key).write().insert(key.into(), tree),
            None => self.shard(key).write().remove(key),
        };
        self.bytes.fetch_sub(size(&old), Relaxed);
    }

    pub(crate) fn insert(&self, rows: &RecordBatch) -> Result<()> {
        self.by_key(rows, |key, rows, orders| {
            self.shape.insert(self.tree(key).as_ref(), &rows, orders).map(|tree| self.replace(key, tree))
        })
    }

    pub(crate) fn remove(&self, rows: &RecordBatch) -> Result<()> {
        self.by_key(rows, |key, rows, orders| {
            let Some(history) = self.tree(key).map(|tree| self.visible(tree, &Ttl::default(), 0)) else {
                return Ok(());
            };
            let gone: HashSet<_> = sequences(&rows).iter().collect();
            let keep = |leaf: RecordBatch| {
                Ok(filter_record_batch(
                    &leaf,
                    &sequences(&leaf).iter().map(|own| Some(!gone.contains(own))).collect::<BooleanArray>(),
                )?)
            };
            let range = history.first_from(orders[0])..history.first_after(orders[orders.len() - 1]);
            self.shape.retain(&history.tree, range, &keep).map(|tree| self.replace(key, tree))
        })
    }

    /// Takes on the rows of `other`, key by key, so that a reader never finds a key between the two.
    pub(crate) fn become_like(&self, other: &Self) {
        let all = |index: &Self| {
            index.shards.iter().flat_map(|shard| shard.read().keys().cloned().collect_vec()).collect_vec()
        };
        all(self).into_iter().chain(all(other)).for_each(|key| self.replace(&key, other.tree(&key)));
    }

    /// The visible rows that have the key of any of `rows`, and a time among theirs.
    pub(crate) fn neighbours(&self, rows: &RecordBatch, ttl: &Ttl, now: i64) -> Result<Vec<RecordBatch>> {
        let (columns, mut found) = ((0..rows.num_columns()).collect_vec(), Vec::new());
        self.by_key(rows, |key, _, orders| {
            let Some(history) = self.tree(key).map(|tree| self.visible(tree, ttl, now)) else { return Ok(()) };
            let by_time =
                self.time.map(|_| history.first_from(orders[0])..history.first_after(orders[orders.len() - 1]));
            found.extend(history.read(by_time.unwrap_or(history.visible.clone()), &columns, &self.shape.schema)?);
            Ok(())
        })?;
        Ok(found)
    }
}
