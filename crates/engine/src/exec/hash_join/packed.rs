//! Rows whose values lie side by side, so that fetching one misses the cache a few times, and not once or twice for each
//! column.

use std::hint::black_box;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, make_array};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use itertools::Itertools;
use lakemill_types::views::Views;

const SEGMENT_ROWS: usize = 1 << 14;
/// Fetching copies a row's strings, so longer ones are better shared.
const LONGEST_STRING: u32 = 1024;
/// A record begins with where its text starts and ends.
const SPAN_BYTES: usize = 16;
const PREFETCH_ROWS: usize = 256;

/// Where a column is in a record. A string has its length there.
#[derive(Clone)]
struct Slot {
    data_type: DataType,
    at: usize,
    presence_at: Option<usize>,
}

#[derive(Clone)]
struct Layout {
    slots: Vec<Slot>,
    has_text: bool,
    record_bytes: usize,
}

struct Segment {
    records: Vec<u8>,
    text: Vec<u8>,
}

pub(super) struct Packed {
    layout: Layout,
    segments: Vec<Segment>,
}

/// Calls `$function::<WIDTH>`, so that each value is copied by one instruction.
macro_rules! by_width {
    ($data_type:expr, $function:ident $arguments:tt) => {
        match $data_type.primitive_width() {
            Some(1) => $function::<1> $arguments,
            Some(2) => $function::<2> $arguments,
            Some(4) => $function::<4> $arguments,
            Some(8) => $function::<8> $arguments,
            _ => $function::<16> $arguments,
        }
    };
}

pub(super) fn can_pack(part: &ArrayRef) -> bool {
    match part.as_string_view_opt() {
        Some(strings) => strings.data_buffers().is_empty() || strings.lengths().all(|own| own <= LONGEST_STRING),
        None => part.data_type().primitive_width().is_some_and(|width| width <= 16),
    }
}

impl Layout {
    fn of(batches: &[Vec<ArrayRef>]) -> Self {
        let has_text = batches[0].iter().any(|column| column.as_string_view_opt().is_some());
        let mut record_bytes = if has_text { SPAN_BYTES } else { 0 };
        let mut allot = |bytes: usize| {
            record_bytes += bytes;
            record_bytes - bytes
        };
        let slot = |(number, column): (usize, &ArrayRef)| Slot {
            data_type: column.data_type().clone(),
            at: allot(column.data_type().primitive_width().unwrap_or(size_of::<u16>())),
            presence_at: batches.iter().any(|columns| columns[number].null_count() > 0).then(|| allot(1)),
        };
        Self { slots: batches[0].iter().enumerate().map(slot).collect(), has_text, record_bytes }
    }

    fn pack(&self, batches: Vec<Vec<ArrayRef>>) -> Segment {
        let strings = batches.iter().flatten().filter_map(|column| column.as_string_view_opt());
        let mut text = Vec::with_capacity(strings.flat_map(|own| own.lengths()).map(|own| own as usize).sum());
        let mut records = vec![0; batches.iter().map(|columns| columns[0].len()).sum::<usize>() * self.record_bytes];
        let mut rest = &mut records[..];
        for columns in batches {
            let own;
            (own, rest) = rest.split_at_mut(columns[0].len() * self.record_bytes);
            for (slot, column) in self.slots.iter().zip(&columns) {
                if column.data_type().is_primitive() {
                    by_width!(slot.data_type, spread(&column.to_data(), own, slot.at, self.record_bytes));
                }
                if let Some(at) = slot.presence_at {
                    let records = own.chunks_exact_mut(self.record_bytes).enumerate();
                    records.for_each(|(row, record)| record[at] = column.is_valid(row).into());
                }
            }
            if self.has_text {
                self.pack_text(&columns, own, &mut text);
            }
        }
        Segment { records, text }
    }

    fn pack_text(&self, columns: &[ArrayRef], records: &mut [u8], text: &mut Vec<u8>) {
        let slots = self.slots.iter().zip(columns);
        let strings = slots.filter_map(|(slot, column)| Some((slot.at, column.as_string_view_opt()?))).collect_vec();
        for (row, record) in records.chunks_exact_mut(self.record_bytes).enumerate() {
            record[..8].copy_from_slice(&(text.len() as u64).to_ne_bytes());
            for (at, column) in strings.iter().filter(|(_, column)| column.is_valid(row)) {
                let value = column.value(row).as_bytes();
                record[*at..at + 2].copy_from_slice(&(value.len() as u16).to_ne_bytes());
                text.extend_from_slice(value);
            }
            record[8..SPAN_BYTES].copy_from_slice(&(text.len() as u64).to_ne_bytes());
        }
    }
}

impl Packed {
    /// On all cores, each of which frees its batches for the next segment to use.
    pub async fn new(batches: Vec<Vec<ArrayRef>>) -> Result<Self> {
        let (layout, mut parts, mut rows) = (Layout::of(&batches), Vec::<Vec<_>>::new(), 0);
        for columns in batches {
            let mut start = 0;
            while start < columns[0].len() {
                let length = (SEGMENT_ROWS - rows % SEGMENT_ROWS).min(columns[0].len() - start);
                parts.resize_with(rows / SEGMENT_ROWS + 1, Vec::new);
                parts[rows / SEGMENT_ROWS].push(columns.iter().map(|own| own.slice(start, length)).collect());
                (start, rows) = (start + length, rows + length);
            }
        }
        let pack = |batches| {
            let layout = layout.clone();
            tokio::spawn(async move { layout.pack(batches) })
        };
        let segments = futures::future::try_join_all(parts.into_iter().map(pack).collect_vec()).await;
        Ok(Self { segments: segments.map_err(crate::Error::from)?, layout })
    }

    pub fn take(&self, rows: &[u32]) -> Result<Vec<ArrayRef>> {
        let (size, segment) = (self.layout.record_bytes, |row: &u32| &self.segments[*row as usize / SEGMENT_ROWS]);
        let record = |row: &u32| &segment(row).records[*row as usize % SEGMENT_ROWS * size..][..size];
        let records = joined(&rows.iter().map(record).collect_vec());
        let records = || records.chunks_exact(size);

        let place = |record: &[u8], at| u64::from_ne_bytes(bytes_at(record, at)) as usize;
        let text_of = |(row, record)| &segment(row).text[place(record, 0)..place(record, 8)];
        let texts = if self.layout.has_text { rows.iter().zip(records()).map(text_of).collect() } else { Vec::new() };
        let buffer = Buffer::from(joined(&texts));
        let text = simdutf8::basic::from_utf8(&buffer).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        let advance = |end: &mut usize, own: &&[u8]| Some(std::mem::replace(end, *end + own.len()));
        let mut starts = texts.iter().scan(0, advance).collect_vec();

        let column = |slot: &Slot| {
            let nulls = slot.presence_at.map(|at| NullBuffer::from_iter(records().map(|record| record[at] != 0)));
            if slot.data_type.is_primitive() {
                let values = by_width!(slot.data_type, gathered(records(), slot.at));
                let data = ArrayData::builder(slot.data_type.clone()).len(rows.len()).add_buffer(values).nulls(nulls);
                return Ok(make_array(data.build()?));
            }
            let mut views: Views = Views::within(buffer.clone(), rows.len());
            for (record, start) in records().zip(&mut starts) {
                let end = *start + usize::from(u16::from_ne_bytes(bytes_at(record, slot.at)));
                views.push(&text[std::mem::replace(start, end)..end]);
            }
            Ok(std::sync::Arc::new(views.finish_with(nulls)) as ArrayRef)
        };
        self.layout.slots.iter().map(column).collect()
    }
}

/// Touching many parts at once lets their cache misses overlap, which copying them one by one does not.
fn joined(parts: &[&[u8]]) -> Vec<u8> {
    let mut all = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for parts in parts.chunks(PREFETCH_ROWS) {
        let touch = |part: &&[u8]| [part.first(), part.get(part.len() / 2), part.last()].map(|at| *at.unwrap_or(&0));
        black_box(parts.iter().map(touch).fold(0, |all, [first, middle, last]| all ^ first ^ middle ^ last));
        parts.iter().for_each(|part| all.extend_from_slice(part));
    }
    all
}

#[inline(always)]
fn bytes_at<const WIDTH: usize>(record: &[u8], at: usize) -> [u8; WIDTH] {
    let mut bytes = [0; WIDTH];
    bytes.copy_from_slice(&record[at..at + WIDTH]);
    bytes
}

fn spread<const WIDTH: usize>(column: &ArrayData, records: &mut [u8], at: usize, record_bytes: usize) {
    let values = &column.buffers()[0].as_chunks::<WIDTH>().0[column.offset()..];
    for (record, value) in records.chunks_exact_mut(record_bytes).zip(values) {
        record[at..at + WIDTH].copy_from_slice(value);
    }
}

fn gathered<const WIDTH: usize>(records: std::slice::ChunksExact<u8>, at: usize) -> Buffer {
    let mut values = MutableBuffer::from_len_zeroed(records.len() * WIDTH);
    values.as_chunks_mut::<WIDTH>().0.iter_mut().zip(records).for_each(|(value, record)| *value = bytes_at(record, at));
    values.into()
}
