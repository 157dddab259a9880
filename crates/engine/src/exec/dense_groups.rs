//! The first step of an aggregation by one integer, which finds each row's group by the key's value and needs no hash.
//! Keys that come in order are let go as they are passed. If the keys lie too far apart, DataFusion's step takes over.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use lakemill_windows::{evaluate, evaluate_all};

use super::aggregate::with_input;
use super::integers::{as_integers, bounds, is_integer};
use super::operator::in_batches;
use super::substitute::Open;
use super::{Batches, Streams};

/// So many groups fit in a core's cache, and are worth keeping even if the keys seem to have passed them.
const KEPT_GROUPS: usize = 1 << 14;
const LEAST_SLOTS: usize = 1 << 16;
const MOST_SLOTS: usize = 1 << 28;

struct Groups {
    step: AggregateExec,
    /// For each key from `least` on, one more than its group's number, or 0.
    slots: Vec<u32>,
    least: i64,
    most_slots: usize,
    /// Of the keys that have groups.
    bounds: Option<(i64, i64)>,
    keys: Vec<i64>,
    null_group: Option<usize>,
    states: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
}

pub(super) fn instead_of(node: &Arc<dyn ExecutionPlan>, rows_per_stream: usize) -> Option<Open> {
    let step = node.downcast_ref::<AggregateExec>()?.clone();
    let is_suited = *step.mode() == AggregateMode::Partial
        && step.group_expr().is_single()
        && step.group_expr().expr().len() == 1
        && is_integer(step.schema().field(0).data_type())
        && step.limit_options().is_none()
        && node.output_ordering().is_none()
        && step.aggr_expr().iter().all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
    // Clearing a slot costs far less than reading a row.
    let most_slots = (rows_per_stream / 2).clamp(LEAST_SLOTS, MOST_SLOTS);
    let open = move |number, context: Arc<TaskContext>| {
        let rows = step.input().execute(number, Arc::clone(&context))?.boxed();
        Ok(Groups::new(step.clone(), most_slots, &context)?.of(rows, context))
    };
    is_suited.then(|| Box::new(open) as Open)
}

impl Groups {
    fn new(step: AggregateExec, most_slots: usize, context: &TaskContext) -> Result<Self> {
        Ok(Self {
            slots: Vec::new(),
            least: 0,
            most_slots,
            bounds: None,
            keys: Vec::new(),
            null_group: None,
            states: step.aggr_expr().iter().map(|call| call.create_groups_accumulator()).try_collect()?,
            memory: MemoryConsumer::new("groups by an integer").with_can_spill(true).register(context.memory_pool()),
            step,
        })
    }

    fn of(self, rows: Batches, context: Arc<TaskContext>) -> Batches {
        let batch_rows = context.session_config().batch_size();
        let parts = stream::try_unfold(Some((self, rows)), move |state| {
            let context = Arc::clone(&context);
            async move {
                let Some((mut groups, mut rows)) = state else { return Ok(None) };
                let Some(batch) = rows.try_next().await? else {
                    return Ok(Some((stream::iter(groups.let_go().transpose()).boxed(), None)));
                };
                let (done, was_added) = groups.offer(&batch)?;
                if was_added {
                    return Ok(Some((stream::iter(done).map(Ok).boxed(), Some((groups, rows)))));
                }
                let rest = Streams::once(batch.schema(), stream::iter([Ok(batch)]).chain(rows).boxed());
                let hashed = with_input(&groups.step, rest)?.execute(0, context)?;
                Result::<_>::Ok(Some((stream::iter(done).map(Ok).chain(hashed).boxed(), None)))
            }
        });
        in_batches(parts.try_flatten().boxed(), batch_rows)
    }

    /// Gives any groups that were let go, and whether the rows were added. If not, no group is left.
    fn offer(&mut self, rows: &RecordBatch) -> Result<(Option<RecordBatch>, bool)> {
        let keys = evaluate(&self.step.group_expr().expr()[0].0, rows)?;
        let Some(keys) = as_integers(&keys) else { return Ok((self.let_go()?, false)) };
        let wanted = bounds(&keys);
        let is_past = wanted.zip(self.bounds).is_some_and(|(new, old)| new.0 >= old.1 || new.1 <= old.0);
        let done = if is_past && self.keys.len() >= KEPT_GROUPS { self.let_go()? } else { None };
        if !wanted.is_none_or(|wanted| self.make_room(wanted)) {
            return Ok((done.map_or_else(|| self.let_go(), |done| Ok(Some(done)))?, false));
        }
        self.add(&keys, rows)?;
        let states: usize = self.states.iter().map(|state| state.size()).sum();
        let fits = self.memory.try_resize(states + self.keys.capacity() * 8 + self.slots.len() * 4).is_ok();
        Ok((if fits || done.is_some() { done } else { self.let_go()? }, true))
    }

    fn make_room(&mut self, wanted: (i64, i64)) -> bool {
        let (least, greatest) = self.bounds.map_or(wanted, |old| (old.0.min(wanted.0), old.1.max(wanted.1)));
        let range = greatest.abs_diff(least);
        if least < self.least || greatest.abs_diff(self.least) >= self.slots.len() as u64 {
            if range >= self.most_slots as u64 {
                return false;
            }
            // With room on both sides, so that it seldom moves.
            let (margin, before) = (range as usize / 4, self.slots.len());
            let slots = range as usize + 1 + 2 * margin;
            if self.memory.try_grow(slots.saturating_sub(before) * 4).is_err() {
                return false;
            }
            (self.slots, self.least) = (vec![0; slots], least.saturating_sub(margin as i64));
            for (group, key) in self.keys.iter().enumerate().filter(|(group, _)| Some(*group) != self.null_group) {
                self.slots[key.abs_diff(self.least) as usize] = group as u32 + 1;
            }
        }
        self.bounds = Some((least, greatest));
        true
    }

    fn add(&mut self, keys: &Int64Array, rows: &RecordBatch) -> Result<()> {
        let slot = |key: &i64| key.wrapping_sub(self.least) as usize;
        // With no branch on what it loads, so that the cache misses overlap.
        let known = |key| self.slots.get(slot(key)).map_or(0, |group| *group as usize).wrapping_sub(1);
        let mut groups = keys.values().iter().map(known).collect_vec();
        if let Some(nulls) = keys.nulls().filter(|nulls| nulls.null_count() > 0) {
            let own = *self.null_group.get_or_insert(self.keys.len());
            self.keys.resize(self.keys.len().max(own + 1), 0);
            (!nulls.inner()).set_indices().for_each(|row| groups[row] = own);
        }
        let mut count = self.keys.len();
        self.keys.resize(count + keys.len(), 0);
        for (group, key) in groups.iter_mut().zip(keys.values()).filter(|(group, _)| **group == usize::MAX) {
            let own = &mut self.slots[slot(key)];
            self.keys[count] = *key;
            count += usize::from(*own == 0);
            *own = std::hint::select_unpredictable(*own == 0, count as u32, *own);
            *group = *own as usize - 1;
        }
        self.keys.truncate(count);

        for ((state, call), filter) in self.states.iter_mut().zip(self.step.aggr_expr()).zip(self.step.filter_expr()) {
            let arguments = evaluate_all(&call.expressions(), rows)?;
            let filter = filter.as_ref().map(|own| evaluate(own, rows)).transpose()?;
            state.update_batch(&arguments, &groups, filter.as_ref().map(AsArray::as_boolean), count)?;
        }
        Ok(())
    }

    fn let_go(&mut self) -> Result<Option<RecordBatch>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let (keys, schema) = (std::mem::take(&mut self.keys), self.step.schema());
        let nulls = self.null_group.take().map(|own| NullBuffer::from_iter((0..keys.len()).map(|group| group != own)));
        let mut columns = vec![cast(&Int64Array::new(keys.into(), nulls), schema.field(0).data_type())?];
        for (state, call) in self.states.iter_mut().zip(self.step.aggr_expr()) {
            columns.extend(std::mem::replace(state, call.create_groups_accumulator()?).state(EmitTo::All)?);
        }
        (self.slots, self.bounds) = (Vec::new(), None);
        self.memory.free();
        Ok(Some(RecordBatch::try_new(schema, columns)?))
    }
}
