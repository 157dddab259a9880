//! Results that are some of the frame's own values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, take};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::exec_err;
use datafusion::error::Result;

use crate::fold::Queue;
use crate::{Sliding, Span};

/// 1 is the oldest row and -1 the newest. Where there is no such row, the second argument, if any.
pub(crate) struct Nth(pub i64);

impl Sliding for Nth {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        let skipped = (self.0.unsigned_abs() as usize).wrapping_sub(1);
        let rows: UInt32Array = spans
            .iter()
            .map(|span| if self.0 > 0 { span.rows().nth(skipped) } else { span.rows().nth_back(skipped) })
            .collect();
        let found = take(&args[0], &rows, None)?;
        match args.get(1).filter(|defaults| !defaults.is_empty()) {
            Some(defaults) => Ok(zip(&is_not_null(&rows)?, &found, &arrow::array::Scalar::new(defaults.slice(0, 1)))?),
            None => Ok(found),
        }
    }

    fn takes_default(&self) -> bool {
        true
    }
}

/// Equal values have equal ranks, and NULL the least. Arrow does not rank views.
pub(crate) fn ranks(values: &ArrayRef, descending: bool) -> Result<Vec<u32>> {
    let plain = match values.data_type() {
        DataType::Utf8View => arrow::compute::cast(values, &DataType::LargeUtf8)?,
        DataType::BinaryView => arrow::compute::cast(values, &DataType::LargeBinary)?,
        _ => Arc::clone(values),
    };
    Ok(arrow::compute::rank(&plain, Some(arrow::compute::SortOptions { descending, nulls_first: true }))?)
}

/// The least or greatest of values that are not numbers.
pub(crate) struct Extreme {
    pub is_least: bool,
}

impl Sliding for Extreme {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        let ranks = ranks(&args[0], self.is_least)?;
        let (of, mut queue, mut suffixes) =
            (|row: usize| Some((ranks[row], row as u32)), Queue::default(), vec![None; ranks.len()]);
        let best = spans.iter().map(|span| {
            let earlier = queue.state_of(span.earlier(), &mut suffixes, of, Ord::max);
            earlier.max(span.current.and_then(|row| of(row as usize))).map(|(_, row)| row)
        });
        Ok(take(&args[0], &best.collect::<UInt32Array>(), None)?)
    }
}

/// The values that are not NULL, oldest first.
pub(crate) struct Collect(pub FieldRef);

impl Sliding for Collect {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        let (nulls, mut rows, mut offsets) = (args[0].logical_nulls(), Vec::new(), vec![0]);
        for span in spans {
            rows.extend(span.rows().filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row as usize))));
            let Ok(end) = i32::try_from(rows.len()) else { return exec_err!("a window's lists are too long") };
            offsets.push(end);
        }
        let items = take(&args[0], &UInt32Array::from(rows), None)?;
        Ok(Arc::new(ListArray::try_new(Arc::clone(&self.0), OffsetBuffer::new(offsets.into()), items, None)?))
    }
}
