//! Builds a column of strings or bytes. Unlike Arrow's builder, it can point into the text that the values were cut
//! from without checking their UTF-8 again.

use std::marker::PhantomData;

use arrow::array::{ByteView, GenericByteViewArray, NullBufferBuilder};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ByteViewType, StringViewType};

use crate::words::double_word;

/// The longest value that a view holds itself.
pub const INLINE_BYTES: usize = 12;
/// A view's offset has 32 bits.
const BUFFER_BYTES: usize = 1 << 30;

/// Notes the NULLs of a column, and costs nothing for its other values.
pub struct Nulls(NullBufferBuilder);

impl Default for Nulls {
    fn default() -> Self {
        Self(NullBufferBuilder::new(0))
    }
}

impl Nulls {
    /// Rows are noted in their order.
    pub fn note(&mut self, row: usize) {
        self.0.append_n_non_nulls(row - self.0.len());
        self.0.append_null();
    }

    pub fn finish(mut self, rows: usize) -> Option<NullBuffer> {
        self.0.append_n_non_nulls(rows - self.0.len());
        self.0.finish()
    }
}

pub struct Views<T: ByteViewType = StringViewType> {
    views: Vec<u128>,
    nulls: Nulls,
    source: Buffer,
    uses_source: bool,
    full: Vec<Buffer>,
    copies: Vec<u8>,
    kind: PhantomData<T>,
}

/// Where the value lies in `whole`, reading past its end spares a branch on its length.
#[inline(always)]
fn short_view(value: &[u8], whole: &[u8]) -> Option<u128> {
    const MASKS: [u128; INLINE_BYTES + 1] = {
        let (mut masks, mut length) = ([0; INLINE_BYTES + 1], 1);
        while length <= INLINE_BYTES {
            masks[length] = masks[length - 1] << 8 | 0xff;
            length += 1;
        }
        masks
    };
    let (mask, offset) = (MASKS.get(value.len())?, value.as_ptr().addr().wrapping_sub(whole.as_ptr().addr()));
    let bytes = match whole.get(offset..).and_then(<[u8]>::first_chunk) {
        Some(with_more) => u128::from_le_bytes(*with_more) & mask,
        None => double_word(value),
    };
    Some(bytes << 32 | value.len() as u128)
}

impl<T: ByteViewType> Views<T> {
    pub fn new(capacity: usize) -> Self {
        Self::within(Buffer::default(), capacity)
    }

    /// Values that lie in `source` are not copied.
    pub fn within(source: Buffer, capacity: usize) -> Self {
        let (views, nulls, full, copies) = (Vec::with_capacity(capacity), Nulls::default(), Vec::new(), Vec::new());
        Self { views, nulls, source, uses_source: false, full, copies, kind: PhantomData }
    }

    #[inline(always)]
    pub fn push(&mut self, value: &T::Native) {
        let view = short_view(value.as_ref(), &self.source).unwrap_or_else(|| self.long_view(value.as_ref()));
        self.views.push(view);
    }

    /// Faster than [`Self::push`] for a value that lies in `whole`.
    #[inline(always)]
    pub fn push_from(&mut self, value: &T::Native, whole: &[u8]) {
        let view = short_view(value.as_ref(), whole).unwrap_or_else(|| self.long_view(value.as_ref()));
        self.views.push(view);
    }

    #[inline]
    fn long_view(&mut self, bytes: &[u8]) -> u128 {
        let offset = bytes.as_ptr().addr().wrapping_sub(self.source.as_ptr().addr());
        let is_within = offset < BUFFER_BYTES && offset + bytes.len() <= self.source.len();
        self.uses_source |= is_within;
        let (buffer, offset) = if is_within { (0, offset) } else { self.copy(bytes) };
        ByteView::new(bytes.len() as u32, &bytes[..4]).with_buffer_index(buffer).with_offset(offset as u32).as_u128()
    }

    fn copy(&mut self, bytes: &[u8]) -> (u32, usize) {
        if self.copies.len() >= BUFFER_BYTES {
            self.full.push(std::mem::take(&mut self.copies).into());
        }
        self.copies.extend_from_slice(bytes);
        (self.full.len() as u32 + 1, self.copies.len() - bytes.len())
    }

    #[inline(always)]
    pub fn push_option(&mut self, value: Option<&T::Native>) {
        match value {
            Some(value) => self.push(value),
            None => {
                self.nulls.note(self.views.len());
                self.views.push(0);
            }
        }
    }

    /// Cuts the values to `length`, or adds empty ones. For a caller that keeps the NULLs itself.
    pub fn resize(&mut self, length: usize) {
        self.views.resize(length, 0);
    }

    pub fn finish(mut self) -> GenericByteViewArray<T> {
        let nulls = std::mem::take(&mut self.nulls).finish(self.views.len());
        self.finish_with(nulls)
    }

    #[expect(unsafe_code, reason = "checking each value's UTF-8 again takes as long as parsing it")]
    pub fn finish_with(self, nulls: Option<NullBuffer>) -> GenericByteViewArray<T> {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        // Short values alone must not keep the source alive, and kernels are faster with no buffers at all.
        let source = if self.uses_source { self.source } else { Buffer::default() };
        let copies = (!self.copies.is_empty()).then(|| self.copies.into());
        let buffers =
            (self.uses_source || copies.is_some()).then_some(source).into_iter().chain(self.full).chain(copies);
        // SAFETY: each view is empty, or was made by a push from a whole `T::Native` that lies where the view says.
        unsafe { GenericByteViewArray::new_unchecked(self.views.into(), buffers.collect::<Vec<_>>(), nulls) }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Array;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn arrow_accepts_what_is_built(texts in prop::collection::vec(("[a数]{0,20}", 0..3), 0..30)) {
            let source = Buffer::from(texts.iter().flat_map(|(text, _)| text.bytes()).collect::<Vec<_>>());
            let (mut views, mut rest): (Views, _) = (Views::within(source.clone(), 0), str::from_utf8(&source).unwrap());
            for (text, how) in &texts {
                let own = &rest[..text.len()];
                rest = &rest[text.len()..];
                views.push_option([None, Some(own), Some(text.as_str())][*how as usize]);
            }
            let built = views.finish();
            built.to_data().validate_full().unwrap();
            prop_assert!(built.iter().eq(texts.iter().map(|(text, how)| (*how > 0).then_some(text.as_str()))));
        }
    }
}
