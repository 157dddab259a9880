//! Columns that Parquet stores as integers: also dates, timestamps and decimals of up to 18 digits.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::*;
use parquet::basic::{Encoding, Type};
use parquet::errors::Result;
use parquet::file::statistics::Statistics;

use super::packing::deltas;
use super::{Chunk, Values};

pub(super) struct Integers {
    is_32_bit: bool,
    page: Vec<i64>,
    least: i64,
    most: i64,
}

/// `None` for a type that is not stored as an integer.
fn widen(array: &ArrayRef, out: &mut Vec<i64>) -> Option<()> {
    fn of<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &ArrayRef, out: &mut Vec<i64>) {
        let values = array.as_primitive::<T>().values();
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => out.extend(nulls.valid_indices().map(|row| values[row].into() as i64)),
            None => out.extend(values.iter().map(|value| (*value).into() as i64)),
        }
    }
    match array.data_type() {
        DataType::Int8 => of::<Int8Type>(array, out),
        DataType::Int16 => of::<Int16Type>(array, out),
        DataType::Int32 => of::<Int32Type>(array, out),
        DataType::Int64 => of::<Int64Type>(array, out),
        DataType::Date32 => of::<Date32Type>(array, out),
        DataType::Decimal128(..) => of::<Decimal128Type>(array, out),
        DataType::Timestamp(TimeUnit::Microsecond, _) => of::<TimestampMicrosecondType>(array, out),
        _ => return None,
    }
    Some(())
}

impl Integers {
    /// `None` also where the first values are few and far apart, which a dictionary stores better.
    pub fn suited_to(first: &ArrayRef, stored_as: Type) -> Option<Self> {
        let mut sample = Vec::new();
        widen(&first.slice(0, first.len().min(1024)), &mut sample)
            .filter(|()| matches!(stored_as, Type::INT32 | Type::INT64))?;
        let (count, jumps) =
            (sample.len(), sample.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) > 1 << 24).count());
        if jumps * 2 > count {
            sample.sort_unstable();
            sample.dedup();
        }
        (sample.len() * 2 >= count).then(|| Self {
            is_32_bit: stored_as == Type::INT32,
            page: Vec::new(),
            least: i64::MAX,
            most: i64::MIN,
        })
    }
}

impl Values for Integers {
    fn add(&mut self, array: &ArrayRef, _: &mut Chunk) -> Result<()> {
        widen(array, &mut self.page);
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.page.capacity() * size_of::<i64>()
    }

    fn end_page(&mut self, chunk: &mut Chunk) -> Result<()> {
        (self.least, self.most) = self
            .page
            .iter()
            .fold((self.least, self.most), |(least, most), value| (least.min(*value), most.max(*value)));
        chunk.end_page(Encoding::DELTA_BINARY_PACKED, |out| deltas(&self.page, self.is_32_bit, out))?;
        self.page.clear();
        Ok(())
    }

    fn finish(&mut self, chunk: &mut Chunk) -> Result<()> {
        let ((least, most), nulls) =
            ((self.least <= self.most).then_some((self.least, self.most)).unzip(), Some(chunk.nulls));
        chunk.statistics = Some(match self.is_32_bit {
            true => {
                Statistics::int32(least.map(|least| least as i32), most.map(|most| most as i32), None, nulls, false)
            }
            false => Statistics::int64(least, most, None, nulls, false),
        });
        Ok(())
    }
}
