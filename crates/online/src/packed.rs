//! A few hundred rows in one allocation, column by column.
//!
//! It begins with where each column does. A column is a flag and perhaps a bitmap for its NULLs, and then runs of
//! integers, each stored as offsets from its least in as few bytes as they need. So a key, which is the same in
//! every row, takes none. Doubles with few decimal places, such as prices, are scaled to integers. Strings are a run
//! of lengths and their bytes. This form is never written to disk.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::*;
use itertools::Itertools;
use lakemill_types::frame::NO_ORDER;

use crate::log::{from_ipc, to_ipc};
use crate::{Error, Result};

/// Timestamps are in microseconds, and mostly whole milliseconds.
const COARSE_STEP: u64 = 1000;

/// The first stands for a double's own bits.
const SCALES: [f64; 4] = [0.0, 1.0, 100.0, 10_000.0];

pub(crate) struct Packed(Box<[u8]>);

/// Whatever is in the place of a NULL is left as it is.
fn as_integers(array: &dyn Array) -> Option<Vec<i64>> {
    fn each<T: ArrowPrimitiveType>(array: &dyn Array, widen: impl Fn(T::Native) -> i64) -> Vec<i64> {
        array.as_primitive::<T>().values().iter().map(|value| widen(*value)).collect()
    }
    Some(match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Int8 => each::<Int8Type>(array, i64::from),
        DataType::Int16 => each::<Int16Type>(array, i64::from),
        DataType::Int32 => each::<Int32Type>(array, i64::from),
        DataType::Int64 => each::<Int64Type>(array, i64::from),
        DataType::Date32 => each::<Date32Type>(array, i64::from),
        DataType::Timestamp(..) => each::<TimestampMicrosecondType>(array, i64::from),
        DataType::Float32 => each::<Float32Type>(array, |value| value.to_bits().into()),
        DataType::Float64 => each::<Float64Type>(array, |value| value.to_bits().cast_signed()),
        _ => return None,
    })
}

/// Of integers or timestamps.
pub fn order_values(array: &dyn Array) -> Vec<i64> {
    let mut values = as_integers(array).unwrap_or_else(|| vec![NO_ORDER; array.len()]);
    if let Some(nulls) = array.nulls() {
        values.iter_mut().zip(nulls).filter(|(_, is_valid)| !is_valid).for_each(|(value, _)| *value = NO_ORDER);
    }
    values
}

fn put_integers(values: &[i64], out: &mut Vec<u8>) {
    let (least, most) =
        values.iter().fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(*value), most.max(*value)));
    let is_coarse = values.iter().all(|value| value.abs_diff(least).is_multiple_of(COARSE_STEP));
    let reduced = |value: &i64| if is_coarse { value.abs_diff(least) / COARSE_STEP } else { value.abs_diff(least) };
    let width = [0, 1, 2, 3, 4, 5].into_iter().find(|width| reduced(&most) >> (8 * width) == 0).unwrap_or(8);
    out.extend([width as u8, is_coarse.into()]);
    out.extend(least.to_le_bytes());
    fn put<const WIDTH: usize>(offsets: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
        offsets.for_each(|offset| out.extend_from_slice(&offset.to_le_bytes()[..WIDTH]));
    }
    match (width, values.iter().map(reduced)) {
        (0, _) => {}
        (1, offsets) => put::<1>(offsets, out),
        (2, offsets) => put::<2>(offsets, out),
        (3, offsets) => put::<3>(offsets, out),
        (4, offsets) => put::<4>(offsets, out),
        (5, offsets) => put::<5>(offsets, out),
        (_, offsets) => put::<8>(offsets, out),
    }
}

#[derive(Clone, Copy)]
struct Integers<'a> {
    width: usize,
    step: u64,
    least: i64,
    offsets: &'a [u8],
}

impl<'a> Integers<'a> {
    /// With what follows them.
    fn at(bytes: &'a [u8], rows: usize) -> (Self, &'a [u8]) {
        let (width, step) = (usize::from(bytes[0]), if bytes[1] == 0 { 1 } else { COARSE_STEP });
        let (offsets, rest) = bytes[10..].split_at(rows * width);
        (
            Self {
                width,
                step,
                least: bytes[2..].first_chunk().map_or(0, |least| i64::from_le_bytes(*least)),
                offsets,
            },
            rest,
        )
    }

    fn value(&self, offset: &[u8]) -> i64 {
        let mut padded = [0; 8];
        padded[..offset.len()].copy_from_slice(offset);
        self.least.wrapping_add_unsigned(u64::from_le_bytes(padded) * self.step)
    }

    fn get(&self, row: usize) -> i64 {
        let rest = &self.offsets[row * self.width..];
        // A load and a mask, where a copy of unknown length would be a call.
        match rest.first_chunk().filter(|_| self.width < 8) {
            Some(word) => self.value(&(u64::from_le_bytes(*word) & ((1 << (8 * self.width)) - 1)).to_le_bytes()),
            None => self.value(&rest[..self.width]),
        }
    }

    fn collect<T: Clone>(&self, rows: usize, narrow: impl Fn(i64) -> T) -> Vec<T> {
        macro_rules! of_width {
            ($width:literal) => {
                self.offsets.as_chunks::<$width>().0.iter().map(|offset| narrow(self.value(offset))).collect()
            };
        }
        match self.width {
            0 => vec![narrow(self.least); rows],
            1 => of_width!(1),
            2 => of_width!(2),
            3 => of_width!(3),
            4 => of_width!(4),
            5 => of_width!(5),
            _ => of_width!(8),
        }
    }
}

/// Replaces their bits if one of the scales gives every one back exactly, and says which.
fn scale_doubles(bits: &mut Vec<i64>) -> u8 {
    for (number, scale) in (0..).zip(SCALES).skip(1) {
        let whole = |bits: &i64| {
            let scaled = f64::from_bits(bits.cast_unsigned()) * scale;
            Some((scaled + 0.5_f64.copysign(scaled)) as i64)
                .filter(|whole| (*whole as f64 / scale).to_bits() == bits.cast_unsigned())
        };
        if let Some(scaled) = bits.iter().map(whole).collect() {
            *bits = scaled;
            return number;
        }
    }
    0
}

fn put_column(array: &ArrayRef, out: &mut Vec<u8>) -> Result<()> {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    out.push(nulls.is_some().into());
    out.extend(nulls.iter().flat_map(|nulls| nulls.inner().sliced()[..array.len().div_ceil(8)].to_vec()));
    if let Some(mut values) = as_integers(array) {
        // What stands in for a NULL must not widen the run.
        if let Some(nulls) = nulls {
            let filler = nulls.valid_indices().next().map_or(0, |row| values[row]);
            values.iter_mut().zip(nulls).filter(|(_, is_valid)| !is_valid).for_each(|(value, _)| *value = filler);
        }
        if *array.data_type() == DataType::Float64 {
            out.push(scale_doubles(&mut values));
        }
        put_integers(&values, out);
    } else if let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() {
        for shift in [0, 64] {
            put_integers(&decimals.values().iter().map(|digits| (digits >> shift) as i64).collect_vec(), out);
        }
    } else if let Some(texts) = array.as_string_view_opt() {
        let (texts, is_constant) = (texts.iter().map(Option::unwrap_or_default), texts.iter().all_equal());
        put_integers(&texts.clone().map(|text| text.len() as i64).collect_vec(), out);
        out.push(is_constant.into());
        texts.take(if is_constant { 1 } else { usize::MAX }).for_each(|text| out.extend(text.as_bytes()));
    } else {
        out.extend(to_ipc(&RecordBatch::try_from_iter([("", Arc::clone(array))])?)?);
    }
    Ok(())
}

impl Packed {
    pub fn new(batch: &RecordBatch) -> Result<Self> {
        let mut bytes = Vec::with_capacity(batch.num_columns() * (16 + 8 * batch.num_rows()));
        bytes.resize(4 * batch.num_columns(), 0);
        for (column, array) in batch.columns().iter().enumerate() {
            let start = u32::try_from(bytes.len())
                .map_err(|_| Error("these rows are too large for the online store".into()))?;
            bytes[4 * column..][..4].copy_from_slice(&start.to_le_bytes());
            put_column(array, &mut bytes)?;
        }
        Ok(Self(bytes.as_slice().into()))
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// A column's bitmap of NULLs, if it has one, and the rest of it.
    fn parts(&self, column: usize, rows: usize) -> (Option<&[u8]>, &[u8]) {
        let start = |column: usize| self.0[4 * column..].first_chunk().map_or(0, |at| u32::from_le_bytes(*at) as usize);
        let bytes = &self.0[start(column)..if 4 * (column + 1) < start(0) { start(column + 1) } else { self.0.len() }];
        if bytes[0] == 0 {
            (None, &bytes[1..])
        } else {
            (Some(&bytes[1..][..rows.div_ceil(8)]), &bytes[1 + rows.div_ceil(8)..])
        }
    }

    /// The first of the rows whose value in this sorted column is at least `least`.
    pub fn first_from(&self, column: usize, rows: usize, least: i64) -> usize {
        let (valid, bytes) = self.parts(column, rows);
        let (values, mut range): (_, Range<usize>) = (Integers::at(bytes, rows).0, 0..rows);
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            let order = if valid.is_none_or(|valid| arrow::util::bit_util::get_bit(valid, middle)) {
                values.get(middle)
            } else {
                NO_ORDER
            };
            range = if order < least { middle + 1..range.end } else { range.start..middle };
        }
        range.start
    }

    pub fn column(&self, column: usize, rows: usize, data_type: &DataType) -> Result<ArrayRef> {
        let (valid, bytes) = self.parts(column, rows);
        let nulls = valid.map(|valid| NullBuffer::new(BooleanBuffer::new(Buffer::from(valid), 0, rows)));
        macro_rules! primitive {
            ($arrow:ty, $narrow:expr) => {
                primitive!($arrow, bytes, $narrow)
            };
            ($arrow:ty, $bytes:expr, $narrow:expr) => {{
                let values = Integers::at($bytes, rows).0.collect(rows, $narrow);
                Arc::new(PrimitiveArray::<$arrow>::new(values.into(), nulls).with_data_type(data_type.clone()))
            }};
        }
        Ok(match data_type {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(Integers::at(bytes, rows).0.collect(rows, |bit| bit != 0).into(), nulls))
            }
            DataType::Int8 => primitive!(Int8Type, |value| value as i8),
            DataType::Int16 => primitive!(Int16Type, |value| value as i16),
            DataType::Int32 => primitive!(Int32Type, |value| value as i32),
            DataType::Int64 => primitive!(Int64Type, |value| value),
            DataType::Date32 => primitive!(Date32Type, |value| value as i32),
            DataType::Timestamp(..) => primitive!(TimestampMicrosecondType, |value| value),
            DataType::Float32 => primitive!(Float32Type, |bits| f32::from_bits(bits as u32)),
            DataType::Float64 => match SCALES[usize::from(bytes[0])] {
                0.0 => primitive!(Float64Type, &bytes[1..], |bits| f64::from_bits(bits.cast_unsigned())),
                scale => primitive!(Float64Type, &bytes[1..], |whole| whole as f64 / scale),
            },
            DataType::Decimal128(..) => {
                let (low, rest) = Integers::at(bytes, rows);
                let high = Integers::at(rest, rows).0;
                let digits =
                    (0..rows).map(|row| i128::from(high.get(row)) << 64 | i128::from(low.get(row).cast_unsigned()));
                Arc::new(Decimal128Array::new(digits.collect(), nulls).with_data_type(data_type.clone()))
            }
            DataType::Utf8View => Arc::new(texts(bytes, rows, nulls)?),
            _ => Arc::clone(from_ipc(bytes)?.column(0)),
        })
    }
}

fn texts(bytes: &[u8], rows: usize, nulls: Option<NullBuffer>) -> Result<StringViewArray> {
    let (lengths, rest) = Integers::at(bytes, rows);
    let all = if rest[0] == 0 { Buffer::from(&rest[1..]) } else { rest[1..].repeat(rows).into() };
    // By way of offsets, as views are made from those several times faster than they are appended.
    let ends = arrow::buffer::OffsetBuffer::<i64>::from_lengths(lengths.collect(rows, |length| length as usize));
    Ok(StringViewArray::from(&LargeStringArray::try_new(ends, all, nulls)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_come_back_bit_for_bit() {
        let odd = [-0.0, 0.1 + 0.2, f64::NAN, f64::INFINITY, 1e300, 9.3e18, -9.3e18, 5e-324, 12.3456, -0.07, 3.0];
        for value in odd {
            let given: ArrayRef = Arc::new(Float64Array::from(vec![Some(19.99), None, Some(value)]));
            let packed = Packed::new(&RecordBatch::try_from_iter([("", Arc::clone(&given))]).unwrap()).unwrap();
            assert_eq!(packed.column(0, 3, &DataType::Float64).unwrap().to_data(), given.to_data());
        }
    }
}
