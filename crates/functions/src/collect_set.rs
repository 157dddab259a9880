//! `collect_set`, which keeps values in the order in which they first came, as Hive's does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap, IndexSet};

use crate::Result;
use crate::lists::{gather, lists_of, span};

pub(crate) fn collect_set() -> AggregateUDF {
    CollectSet(Signature::any(1, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CollectSet(Signature);

fn sort_fields(args: &AccumulatorArgs) -> Vec<SortField> {
    vec![SortField::new(args.expr_fields[0].data_type().clone())]
}

impl AggregateUDFImpl for CollectSet {
    fn name(&self) -> &str {
        "collect_set"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(types[0].clone(), true))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(args.return_field.as_ref().clone().with_name(format!("{}[set]", args.name)))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneSet { item: args.expr_fields[0].data_type().clone(), counts: IndexMap::default(), bytes: 0 }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        RowConverter::supports_fields(&sort_fields(&args))
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Sets {
            converter: RowConverter::new(sort_fields(&args))?,
            members: IndexSet::default(),
            groups: 0,
            bytes: 0,
        }))
    }
}

/// Counts each value, so that a window can take rows out again.
#[derive(Debug)]
struct OneSet {
    item: DataType,
    counts: IndexMap<ScalarValue, usize, RandomState>,
    bytes: usize,
}

fn present(values: &ArrayRef) -> impl Iterator<Item = Result<ScalarValue>> {
    (0..values.len()).filter(|row| values.is_valid(*row)).map(|row| ScalarValue::try_from_array(values, row))
}

impl Accumulator for OneSet {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in present(&values[0]) {
            *self.counts.entry(value?.compacted()).or_insert_with_key(|value| {
                self.bytes += value.size();
                0
            }) += 1;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in present(&values[0]) {
            if let indexmap::map::Entry::Occupied(mut count) = self.counts.entry(value?) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.shift_remove();
                }
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::List(ScalarValue::new_list_from_iter(self.counts.keys().cloned(), &self.item, true)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes
    }
}

/// The sets of all groups in one table: each member is a group's number and a value in row format.
struct Sets {
    converter: RowConverter,
    members: IndexSet<(usize, Box<[u8]>), RandomState>,
    groups: usize,
    bytes: usize,
}

#[derive(Hash)]
struct Candidate<'a>(usize, &'a [u8]);

impl Equivalent<(usize, Box<[u8]>)> for Candidate<'_> {
    fn equivalent(&self, member: &(usize, Box<[u8]>)) -> bool {
        self.0 == member.0 && *self.1 == *member.1
    }
}

impl Sets {
    /// `rows` gives each value's group and place.
    fn add(&mut self, values: &ArrayRef, rows: impl Iterator<Item = (usize, usize)>, groups: usize) -> Result<()> {
        let encoded = self.converter.convert_columns(std::slice::from_ref(values))?;
        self.groups = groups;
        for (group, row) in rows.filter(|(_, row)| values.is_valid(*row)) {
            let value = encoded.row(row).data();
            if !self.members.contains(&Candidate(group, value)) {
                self.bytes += value.len();
                self.members.insert((group, value.into()));
            }
        }
        Ok(())
    }
}

fn passes(filter: Option<&BooleanArray>, row: usize) -> bool {
    filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
}

impl GroupsAccumulator for Sets {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.add(&values[0], groups.iter().copied().zip(0..).filter(|(_, row)| passes(filter, *row)), total)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        let lists = states[0].as_list();
        self.add(
            lists.values(),
            groups.iter().enumerate().flat_map(|(row, group)| span(lists, row).map(|item| (*group, item))),
            total,
        )
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let count = if let EmitTo::First(count) = emit { count } else { self.groups };
        let (mut done, kept): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.members).into_iter().partition(|(group, _)| *group < count);
        self.bytes = kept.iter().map(|(_, value)| value.len()).sum();
        self.members = kept.into_iter().map(|(group, value)| (group - count, value)).collect();
        self.groups -= count;
        done.sort_by_key(|(group, _)| *group);
        let (parser, mut lengths) = (self.converter.parser(), vec![0; count]);
        done.iter().for_each(|(group, _)| lengths[*group] += 1);
        let items = self.converter.convert_rows(done.iter().map(|(_, value)| parser.parse(value)))?.remove(0);
        lists_of(items, OffsetBuffer::from_lengths(lengths), None)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let alone = |row, picks: &mut Vec<usize>| {
            picks.extend(passes(filter, row).then_some(row));
            true
        };
        Ok(vec![gather(values[0].len(), &values[0], alone)?])
    }

    fn size(&self) -> usize {
        self.bytes + self.members.capacity() * 5 * size_of::<usize>()
    }
}
