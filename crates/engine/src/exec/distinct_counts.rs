//! `count(DISTINCT x)` for each group. DataFusion looks up every row in a table of all groups' values, or keeps a set for
//! each group. Here rows are only noted, and now and then gathered by group and thinned out within the cache.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, filter, take};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{ScalarValue, resources_datafusion_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use foldhash::fast::RandomState;
use itertools::Itertools;

use super::integers::{as_integers, is_integer};

/// Rows wait until there are so many, and so many times the values that are kept.
const LEAST_WAITING: usize = 1 << 20;
const WAITING_PER_KEPT: usize = 2;

/// DataFusion's `count` in all else.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CountByLists(Arc<AggregateUDF>);

/// The function to use for distinct values of this type, if there is one.
pub(super) fn count_by_lists(values: &DataType) -> Option<Arc<AggregateUDF>> {
    (is_integer(values) || *values == DataType::Utf8View).then(|| Arc::new(CountByLists(count_udaf()).into()))
}

impl AggregateUDFImpl for CountByLists {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn is_nullable(&self) -> bool {
        self.0.is_nullable()
    }

    fn default_value(&self, result: &DataType) -> Result<ScalarValue> {
        self.0.default_value(result)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(args)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Lists::new(args.expr_fields[0].data_type())?))
    }
}

struct Lists {
    item: FieldRef,
    /// Numbers the values, unless they are integers.
    numbering: Option<Box<dyn GroupValues>>,
    groups: usize,
    /// Each group's distinct values, and where they end.
    kept: Vec<i64>,
    ends: Vec<usize>,
    waiting: Vec<(Vec<u32>, Int64Array)>,
    waiting_rows: usize,
}

impl Lists {
    fn new(values: &DataType) -> Result<Self> {
        let item = Arc::new(Field::new_list_field(values.clone(), true));
        let numbering = || new_group_values(Arc::new(Schema::new([Arc::clone(&item)])), &GroupOrdering::None);
        let (numbering, (groups, kept, ends, waiting, waiting_rows)) =
            ((!is_integer(values)).then(numbering).transpose()?, Default::default());
        Ok(Self { item, numbering, groups, kept, ends, waiting, waiting_rows })
    }

    fn add(&mut self, groups: Vec<u32>, values: &ArrayRef, all_groups: usize) -> Result<()> {
        let mut numbers = Vec::new();
        if let Some(numbering) = &mut self.numbering {
            numbering.intern(std::slice::from_ref(values), &mut numbers)?;
        }
        let values = as_integers(values).unwrap_or_else(|| numbers.iter().map(|own| *own as i64).collect_vec().into());
        (self.groups, self.waiting_rows) = (all_groups, self.waiting_rows + groups.len());
        self.waiting.push((groups, values));
        if self.waiting_rows >= LEAST_WAITING.max(self.kept.len() * WAITING_PER_KEPT).max(all_groups) {
            self.thin_out();
        }
        Ok(())
    }

    fn thin_out(&mut self) {
        let earlier = || lists(&self.ends).map(|list| &self.kept[list]);
        let mut next = earlier().map(<[_]>::len).pad_using(self.groups, |_| 0).collect_vec();
        self.waiting.iter().flat_map(|(groups, _)| groups).for_each(|group| next[*group as usize] += 1);
        let mut all = vec![0; next.iter_mut().fold(0, |start, own| start + std::mem::replace(own, start))];
        for (list, next) in earlier().zip(&mut next) {
            all[*next..][..list.len()].copy_from_slice(list);
            *next += list.len();
        }
        for (groups, values) in self.waiting.drain(..) {
            for (group, value) in groups.into_iter().zip(values.values()) {
                all[next[group as usize]] = *value;
                next[group as usize] += 1;
            }
        }
        (self.kept, self.ends, self.waiting_rows) = (all, next, 0);
        drop_repeats(&mut self.kept, &mut self.ends);
    }

    /// Gives the first groups, or all, and forgets them.
    fn emit(&mut self, which: EmitTo) -> Result<ListArray> {
        self.thin_out();
        let old = std::mem::replace(self, Self::new(self.item.data_type())?);
        i32::try_from(old.kept.len()).map_err(|_| resources_datafusion_err!("{} distinct values", old.kept.len()))?;
        let values = match (Int64Array::from(old.kept), old.numbering) {
            (numbers, Some(mut numbering)) => take(&numbering.emit(EmitTo::All)?[0], &numbers, None)?,
            (integers, None) => cast(&integers, old.item.data_type())?,
        };
        let all = ListArray::try_new(
            old.item,
            OffsetBuffer::from_lengths(lists(&old.ends).map(|own| own.len())),
            values,
            None,
        )?;
        let EmitTo::First(count) = which else { return Ok(all) };
        let rest = all.len() - count;
        self.merge_batch(&[Arc::new(all.slice(count, rest))], &(0..rest).collect_vec(), rest)?;
        Ok(all.slice(0, count))
    }
}

fn lists(ends: &[usize]) -> impl Iterator<Item = std::ops::Range<usize>> {
    [0].iter().chain(ends).zip(ends).map(|(start, end)| *start..*end)
}

/// Each list has a table of its own size, in which a slot holds one more than a kept value's place in the list.
fn drop_repeats(values: &mut Vec<i64>, ends: &mut [usize]) {
    let (hasher, mut slots, mut start, mut kept) = (RandomState::default(), Vec::new(), 0, 0);
    for end in ends {
        let (first, mask) = (kept, ((*end - start) * 2).next_power_of_two() - 1);
        slots.clear();
        slots.resize(mask + 1, 0_u32);
        for at in start..*end {
            let (value, mut slot) = (values[at], hasher.hash_one(values[at]) as usize & mask);
            while slots[slot] != 0 && values[first + slots[slot] as usize - 1] != value {
                slot = (slot + 1) & mask;
            }
            if slots[slot] == 0 {
                values[kept] = value;
                kept += 1;
                slots[slot] = (kept - first) as u32;
            }
        }
        (start, *end) = (*end, kept);
    }
    values.truncate(kept);
}

impl GroupsAccumulator for Lists {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        only: Option<&BooleanArray>,
        all: usize,
    ) -> Result<()> {
        let masks = [
            only.map(|own| own.values()),
            only.and_then(Array::nulls).map(|own| own.inner()),
            values[0].nulls().map(|own| own.inner()),
        ];
        match masks.into_iter().flatten().cloned().reduce(|all, own| &all & &own) {
            None => self.add(groups.iter().map(|group| *group as u32).collect(), &values[0], all),
            Some(counts) => {
                let groups = counts.set_indices().map(|row| groups[row] as u32).collect();
                self.add(groups, &filter(&values[0], &counts.into())?, all)
            }
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], all: usize) -> Result<()> {
        let (lists, mut of_values) = (states[0].as_list::<i32>(), Vec::new());
        for (group, length) in groups.iter().zip(lists.offsets().lengths()) {
            of_values.resize(of_values.len() + length, *group as u32);
        }
        let values = lists.values().slice(lists.offsets()[0] as usize, of_values.len());
        self.add(of_values, &values, all)
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.emit(which)?)])
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(self.emit(which)?.offsets().lengths().map(|length| length as i64))))
    }

    fn convert_to_state(&self, values: &[ArrayRef], only: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut apart, rows) = (Self::new(self.item.data_type())?, values[0].len());
        apart.update_batch(values, &(0..rows).collect_vec(), only, rows)?;
        apart.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        let numbering = self.numbering.as_ref().map_or(0, |own| own.size());
        // A waiting row is counted with the room that thinning out needs for it.
        (self.kept.capacity() + self.groups) * 8 + self.waiting_rows * 20 + numbering
    }
}
