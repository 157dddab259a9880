//! `count(DISTINCT …)`.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, downcast_primitive_array};
use arrow::datatypes::{DataType, ToByteSlice};
use datafusion::error::Result;
use foldhash::{HashMap, HashSet};
use lakemill_types::views::INLINE_BYTES;

use crate::{Held, Partial, Sliding, Span};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity<'a> {
    Short(u128),
    Long(&'a str),
}

pub(crate) fn can_count(data_type: &DataType) -> bool {
    data_type.is_primitive() && data_type.primitive_width() <= Some(16)
        || matches!(data_type, DataType::Boolean | DataType::Utf8View)
}

/// Of the rows that are not NULL.
#[inline]
fn identities<'a>(values: &'a dyn Array, rows: Range<usize>, mut each: impl FnMut(usize, Identity<'a>)) {
    let nulls = values.nulls();
    let valid = rows.filter(|row| nulls.is_none_or(|nulls| nulls.is_valid(*row)));
    downcast_primitive_array!(
        values => valid.for_each(|row| {
            let (mut padded, value) = ([0; 16], values.value(row));
            padded.iter_mut().zip(value.to_byte_slice()).for_each(|(to, from)| *to = *from);
            each(row, Identity::Short(u128::from_le_bytes(padded)));
        }),
        DataType::Boolean => valid.for_each(|row| each(row, Identity::Short(values.as_boolean().value(row).into()))),
        _ => {
            let texts = values.as_string_view();
            valid.for_each(|row| match texts.views()[row] {
                view if view as u32 as usize <= INLINE_BYTES => each(row, Identity::Short(view)),
                _ => each(row, Identity::Long(texts.value(row))),
            });
        }
    );
}

#[derive(Default)]
pub(crate) struct Distinct {
    short: HashSet<u128>,
    long: HashSet<Box<str>>,
    /// `short`, once it is sealed.
    sealed: Box<[u128]>,
}

impl Sliding for Distinct {
    fn slide(&self, args: &[ArrayRef], spans: &[Span]) -> Result<ArrayRef> {
        // NULL is code 0, and counts as already there.
        let (mut known, mut codes) = (HashMap::default(), vec![0; args[0].len()]);
        identities(&args[0], 0..codes.len(), |row, identity| {
            let next = known.len() as u32 + 1;
            codes[row] = *known.entry(identity).or_insert(next);
        });
        let (mut copies, mut held, mut count) = (vec![0_u32; known.len() + 1], Held::default(), 0);
        copies[0] = 1;
        let counts = spans.iter().map(|span| {
            let (leaving, entering) = held.move_to(span.earlier());
            for &code in &codes[leaving] {
                copies[code as usize] -= 1;
                count -= i64::from(copies[code as usize] == 0);
            }
            for &code in &codes[entering] {
                count += i64::from(copies[code as usize] == 0);
                copies[code as usize] += 1;
            }
            count + i64::from(span.current.is_some_and(|row| copies[codes[row as usize] as usize] == 0))
        });
        Ok(Arc::new(Int64Array::from_iter_values(counts)))
    }

    fn partial(&self) -> Option<Box<dyn Partial>> {
        Some(Box::new(Self::default()))
    }
}

impl Distinct {
    fn add_long(&mut self, text: &str) {
        if !self.long.contains(text) {
            self.long.insert(text.into());
        }
    }
}

impl Partial for Distinct {
    fn add(&mut self, values: &ArrayRef, rows: Range<usize>) {
        self.short.reserve(rows.len());
        identities(values, rows, |_, identity| match identity {
            Identity::Short(bits) => self.short.extend([bits]),
            Identity::Long(text) => self.add_long(text),
        });
    }

    fn merge(&mut self, other: &dyn Partial) {
        let Some(other) = (other as &dyn Any).downcast_ref::<Self>() else { return };
        self.short.extend(&other.sealed);
        self.short.extend(&other.short);
        other.long.iter().for_each(|text| self.add_long(text));
    }

    fn seal(&mut self) {
        self.sealed = std::mem::take(&mut self.short).into_iter().collect();
    }

    fn finish(&self) -> ArrayRef {
        Arc::new(Int64Array::from_value((self.short.len() + self.sealed.len() + self.long.len()) as i64, 1))
    }
}
