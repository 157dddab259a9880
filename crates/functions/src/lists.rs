//! Building arrays of lists.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayBuilder, ArrayRef, ListArray, NullBufferBuilder, StringViewBuilder, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::Field;
use arrow::row::{RowConverter, Rows, SortField};

use crate::Result;
use crate::kernel::Args;

/// Where a list's items lie in the array of all items.
pub(crate) fn span(lists: &ListArray, row: usize) -> Range<usize> {
    lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize
}

pub(crate) fn lists_of(items: ArrayRef, offsets: OffsetBuffer<i32>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    Ok(Arc::new(ListArray::try_new(
        Arc::new(Field::new_list_field(items.data_type().clone(), true)),
        offsets,
        items,
        nulls,
    )?))
}

/// Values as bytes that compare as the values do, NULL first.
pub(crate) fn comparable_rows(values: &ArrayRef) -> Result<Rows> {
    Ok(RowConverter::new(vec![SortField::new(values.data_type().clone())])?
        .convert_columns(std::slice::from_ref(values))?)
}

/// The lengths of the lists built so far.
pub(crate) struct Shape {
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl Shape {
    pub fn new(rows: usize) -> Self {
        Self { offsets: vec![0], nulls: NullBufferBuilder::new(rows) }
    }

    /// Ends a list after the first `items` items of all.
    pub fn end(&mut self, items: usize, is_valid: bool) -> Result<()> {
        let Ok(end) = i32::try_from(items) else { crate::fail!("the arrays of one batch of rows have too many items") };
        self.offsets.push(end);
        self.nulls.append(is_valid);
        Ok(())
    }

    pub fn finish(mut self) -> (OffsetBuffer<i32>, Option<NullBuffer>) {
        (OffsetBuffer::new(self.offsets.into()), self.nulls.finish())
    }

    pub fn with_items(self, items: ArrayRef) -> Result<ArrayRef> {
        let (offsets, nulls) = self.finish();
        lists_of(items, offsets, nulls)
    }
}

/// Lists of the `items` that `pick` chooses for each row; NULL where it says `false`.
pub(crate) fn gather(
    rows: usize,
    items: &ArrayRef,
    mut pick: impl FnMut(usize, &mut Vec<usize>) -> bool,
) -> Result<ArrayRef> {
    let (mut shape, mut all, mut own) = (Shape::new(rows), Vec::new(), Vec::new());
    for row in 0..rows {
        own.clear();
        let is_valid = pick(row, &mut own);
        all.extend(own.iter().filter(|_| is_valid).map(|item| *item as u32));
        shape.end(all.len(), is_valid)?;
    }
    shape.with_items(take(items, &UInt32Array::from(all), None)?)
}

/// Lists of the strings that `add` appends; NULL where it says `false` or an argument is NULL.
pub(crate) fn text_lists(
    args: &Args,
    mut add: impl FnMut(usize, &mut StringViewBuilder) -> Result<bool>,
) -> Result<ArrayRef> {
    let (mut shape, mut items) = (Shape::new(args.rows), StringViewBuilder::new());
    for row in args.complete_rows() {
        let is_valid = row.map_or(Ok(false), |row| add(row, &mut items))?;
        shape.end(items.len(), is_valid)?;
    }
    shape.with_items(Arc::new(items.finish()))
}
