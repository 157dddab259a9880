//! Rows by key, and each key's from oldest to newest.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::{DFSchema, exec_err};
use datafusion::error::Result;
use foldhash::HashMap;
use lakemill_online::order_values;
use lakemill_types::views::INLINE_BYTES;
use lakemill_types::words::double_word;

use crate::Ranking;

/// Equal if the keys are, NULLs included.
#[derive(Clone, Copy)]
enum Key<'a> {
    /// Not a `u128`, whose alignment would make a table larger.
    Short([u64; 2]),
    Long(&'a [u8]),
}

impl Key<'_> {
    fn short(bits: u128) -> Self {
        Self::Short([bits as u64, (bits >> 64) as u64])
    }
}

#[derive(Default)]
pub(crate) struct KeyNumbers {
    short: HashMap<[u64; 2], u32>,
    long: HashMap<Box<[u8]>, u32>,
}

impl KeyNumbers {
    fn count(&self) -> usize {
        self.short.len() + self.long.len()
    }

    #[inline(always)]
    fn get(&self, key: Key) -> Option<u32> {
        match key {
            Key::Short(bits) => self.short.get(&bits).copied(),
            Key::Long(bytes) => self.long.get(bytes).copied(),
        }
    }

    fn add(&mut self, key: Key) -> u32 {
        let next = self.count() as u32;
        match key {
            Key::Short(bits) => self.short.insert(bits, next),
            Key::Long(bytes) => self.long.insert(bytes.into(), next),
        };
        next
    }
}

pub(crate) struct KeyEncoder(RowConverter);

impl KeyEncoder {
    pub fn new(types: impl Iterator<Item = DataType>) -> Result<Self> {
        Ok(Self(RowConverter::new(types.map(SortField::new).collect())?))
    }

    #[inline(always)]
    fn map<T>(&self, keys: &[ArrayRef], rows: usize, mut of: impl FnMut(Key) -> T) -> Result<Vec<T>> {
        Ok(match keys {
            [] => (0..rows).map(|_| of(Key::short(0))).collect(),
            // The usual key. A short string's view stands for it.
            [one] if let Some(texts) = one.as_string_view_opt() => {
                let key = |(row, view): (usize, &u128)| match *view as u32 as usize {
                    _ if texts.is_null(row) => Key::short(u128::MAX),
                    ..=INLINE_BYTES => Key::short(*view),
                    _ => Key::Long(texts.value(row).as_bytes()),
                };
                texts.views().iter().enumerate().map(key).map(of).collect()
            }
            _ => {
                let encoded = self.0.convert_columns(keys)?;
                let keys = encoded.iter().map(|row| match row.data() {
                    bytes if bytes.len() < 16 => Key::short(double_word(bytes) << 8 | bytes.len() as u128),
                    bytes => Key::Long(bytes),
                });
                keys.map(of).collect()
            }
        })
    }

    /// Numbers the keys as they first appear. Gives each row's number too.
    pub fn number(&self, keys: &[ArrayRef], rows: usize) -> Result<(KeyNumbers, Vec<u32>)> {
        let mut numbers = KeyNumbers::default();
        let of_rows = self.map(keys, rows, |key| numbers.get(key).unwrap_or_else(|| numbers.add(key)))?;
        Ok((numbers, of_rows))
    }

    pub fn find(&self, numbers: &KeyNumbers, keys: &[ArrayRef], rows: usize) -> Result<Vec<Option<u32>>> {
        // After windows, each key's rows come together.
        let mut last = None;
        self.map(keys, rows, |key| match (key, last) {
            (Key::Short(bits), Some((before, number))) if bits == before => number,
            (Key::Short(bits), _) => last.insert((bits, numbers.get(key))).1,
            (Key::Long(_), _) => numbers.get(key),
        })
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ranked {
    pub time: i64,
    pub source: i64,
    position: i64,
    pub row: u32,
}

pub(crate) struct Sorter([Option<usize>; 3]);

pub(crate) struct ByKey {
    pub numbers: KeyNumbers,
    pub rows: Vec<Ranked>,
    /// For each key's number.
    pub ranges: Vec<Range<usize>>,
}

impl Sorter {
    pub fn new(Ranking { time, source, position }: &Ranking, schema: &DFSchema) -> Result<Self> {
        let index = |column: &Option<_>| column.as_ref().map(|column| schema.index_of_column(column)).transpose();
        Ok(Self([index(time)?, index(source)?, index(position)?]))
    }

    pub fn sort(&self, rows: &RecordBatch, encoder: &KeyEncoder, keys: &[ArrayRef]) -> Result<ByKey> {
        if u32::try_from(rows.num_rows()).is_err() {
            return exec_err!("one key of a window or a LAST JOIN may have at most {} rows", u32::MAX);
        }
        let (numbers, of_rows) = encoder.number(keys, rows.num_rows())?;
        let mut counts = vec![0; numbers.count()];
        of_rows.iter().for_each(|number| counts[*number as usize] += 1);
        let starts = counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count)));
        let (mut ranges, mut ranked): (Vec<_>, _) =
            (starts.map(|start| start..start).collect(), vec![Ranked::default(); of_rows.len()]);
        let columns = self.0.map(|column| column.map(|column| order_values(rows.column(column))));
        for (row, number) in of_rows.into_iter().enumerate() {
            let [time, source, position] =
                columns.each_ref().map(|values| values.as_ref().map_or(0, |values| values[row]));
            let range = &mut ranges[number as usize];
            ranked[range.end] = Ranked { time, source, position, row: row as u32 };
            range.end += 1;
        }
        // Rows mostly come as a few runs in time order, which this sort merges.
        ranges.iter().for_each(|range| ranked[range.clone()].sort());
        Ok(ByKey { numbers, rows: ranked, ranges })
    }
}
