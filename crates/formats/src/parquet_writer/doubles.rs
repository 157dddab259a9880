//! Columns of doubles: by a dictionary while their values repeat, and then plain.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use foldhash::HashMap;
use parquet::basic::Encoding;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;

use super::{Chunk, Values, dictionary_pays};

pub(super) struct Doubles {
    page: Vec<f64>,
    /// By the values' bits.
    codes: HashMap<u64, u32>,
    entries: Vec<f64>,
    uses: usize,
    has_left_dictionary: bool,
    least: f64,
    most: f64,
    has_nan: bool,
}

fn plain(values: &[f64]) -> impl Iterator<Item = u8> {
    values.iter().flat_map(|value| value.to_le_bytes())
}

impl Doubles {
    pub fn new() -> Self {
        let (page, codes, entries, uses, has_left_dictionary, has_nan) = Default::default();
        Self { page, codes, entries, uses, has_left_dictionary, least: f64::INFINITY, most: f64::NEG_INFINITY, has_nan }
    }

    /// `None` once a dictionary no longer pays.
    fn page_codes(&mut self) -> Option<Vec<u32>> {
        let (known, mut last) = (self.entries.len(), None);
        let code_of = |value: &f64| match last {
            Some((bits, code)) if bits == value.to_bits() => code,
            _ => {
                let code = *self.codes.entry(value.to_bits()).or_insert_with(|| {
                    self.entries.push(*value);
                    self.entries.len() as u32 - 1
                });
                last.insert((value.to_bits(), code)).1
            }
        };
        let codes = self.page.iter().map(code_of).collect();
        self.uses += self.page.len();
        // A code is a quarter of a double, so values must repeat more than strings do.
        self.has_left_dictionary = !dictionary_pays(self.entries.len(), self.uses * 2 / 3);
        if self.has_left_dictionary {
            self.entries.truncate(known);
            self.codes = HashMap::default();
        }
        (!self.has_left_dictionary).then_some(codes)
    }
}

impl Values for Doubles {
    fn add(&mut self, array: &ArrayRef, _: &mut Chunk) -> Result<()> {
        let values = array.as_primitive::<Float64Type>().values();
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => nulls.valid_slices().for_each(|(start, end)| self.page.extend(&values[start..end])),
            None => self.page.extend_from_slice(values),
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.page.capacity() * size_of::<f64>() + self.entries.len() * 40
    }

    fn end_page(&mut self, chunk: &mut Chunk) -> Result<()> {
        for &value in &self.page {
            if !(self.least..=self.most).contains(&value) {
                (self.least, self.most) = (self.least.min(value), self.most.max(value));
                self.has_nan |= value.is_nan();
            }
        }
        // Some readers take no dictionary page after a plain one, and a page of only NULLs may have no dictionary.
        self.has_left_dictionary |= self.page.is_empty() && self.entries.is_empty();
        match (!self.has_left_dictionary).then(|| self.page_codes()).flatten() {
            Some(codes) => chunk.end_page_of_codes(&codes, self.entries.len())?,
            None => chunk.end_page(Encoding::PLAIN, |out| out.extend(plain(&self.page)))?,
        }
        self.page.clear();
        Ok(())
    }

    fn finish(&mut self, chunk: &mut Chunk) -> Result<()> {
        if !self.entries.is_empty() {
            chunk.set_dictionary(plain(&self.entries).collect(), self.entries.len())?;
        }
        // NaN is greater than any bound. Parquet asks for the zero that lies outside.
        let outer = |bound: f64, zero: f64| if bound == 0.0 { zero } else { bound };
        let bounds =
            (self.least <= self.most && !self.has_nan).then(|| (outer(self.least, -0.0), outer(self.most, 0.0)));
        let (least, most) = bounds.unzip();
        chunk.statistics = Some(Statistics::double(least, most, None, Some(chunk.nulls), false));
        Ok(())
    }
}
