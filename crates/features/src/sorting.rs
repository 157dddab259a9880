//! Rows by key, and each key's from oldest to newest.

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::{DFSchema, exec_err};
use datafusion::error::Result;
use foldhash::HashMap;
use lakemill_online::order_values;

use crate::Ranking;

type KeyNumbers = HashMap<Box<[u8]>, u32>;

/// Turns keys into bytes that are equal if the keys are, NULLs included.
pub(crate) struct KeyEncoder(RowConverter);

impl KeyEncoder {
    pub fn new(types: impl Iterator<Item = DataType>) -> Result<Self> {
        Ok(Self(RowConverter::new(types.map(SortField::new).collect())?))
    }

    pub fn each(&self, keys: &[ArrayRef], rows: usize, mut visit: impl FnMut(&[u8])) -> Result<()> {
        match keys {
            [] => (0..rows).for_each(|_| visit(&[])),
            _ => self.0.convert_columns(keys)?.iter().for_each(|key| visit(key.as_ref())),
        }
        Ok(())
    }

    /// Numbers the keys as they first appear. Gives each row's number too.
    pub fn number(&self, keys: &[ArrayRef], rows: usize) -> Result<(KeyNumbers, Vec<u32>)> {
        let (mut numbers, mut of_rows) = (KeyNumbers::default(), Vec::with_capacity(rows));
        self.each(keys, rows, |key| {
            let next = numbers.len() as u32;
            of_rows.push(numbers.get(key).copied().unwrap_or_else(|| *numbers.entry(key.into()).or_insert(next)));
        })?;
        Ok((numbers, of_rows))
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
    pub numbers: HashMap<Box<[u8]>, u32>,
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
        let mut counts = vec![0; numbers.len()];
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
