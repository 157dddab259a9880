//! String columns: by a dictionary while their values repeat, and then as lengths and bytes.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use lakemill_types::views::INLINE_BYTES;
use lakemill_types::words::double_word;
use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::packing::deltas;
use super::{Chunk, Values, dictionary_pays};

const MOST_DICTIONARY_BYTES: usize = 2 << 20;
const PREFETCH_ROWS: usize = 1024;

#[derive(Default)]
struct Dictionary {
    hasher: RandomState,
    codes: HashTable<u32>,
    /// For each entry, its length up to 16, and its bytes if they fit or else their hash.
    keys: Vec<u128>,
    /// The entries in PLAIN encoding, and where each one's bytes are.
    plain: Vec<u8>,
    places: Vec<Range<usize>>,
    uses: usize,
}

impl Dictionary {
    #[inline(never)]
    fn push(&mut self, key: u128, value: &[u8]) -> u32 {
        let code = self.keys.len() as u32;
        self.keys.push(key);
        self.codes
            .insert_unique(self.hasher.hash_one(key), code, |code| self.hasher.hash_one(self.keys[*code as usize]));
        self.plain.extend((value.len() as u32).to_le_bytes());
        self.places.push(self.plain.len()..self.plain.len() + value.len());
        self.plain.extend_from_slice(value);
        code
    }

    #[inline(always)]
    fn code(&mut self, view: u128, value: &[u8]) -> u32 {
        let key = match value.len() {
            ..=INLINE_BYTES => view,
            length @ ..16 => double_word(value) << 8 | length as u128,
            _ => return self.long_code(value),
        };
        let found = self.codes.find(self.hasher.hash_one(key), |code| self.keys[*code as usize] == key);
        found.copied().unwrap_or_else(|| self.push(key, value))
    }

    #[inline(never)]
    fn long_code(&mut self, value: &[u8]) -> u32 {
        let key = u128::from(self.hasher.hash_one(value)) << 8 | 16;
        let is_same = |code: usize| self.keys[code] == key && self.plain[self.places[code].clone()] == *value;
        let found = self.codes.find(self.hasher.hash_one(key), |code| is_same(*code as usize));
        found.copied().unwrap_or_else(|| self.push(key, value))
    }

    /// The other columns have pushed the keys out of the cache, and reading them in order is the quickest way back.
    fn prefetch(&self, lookups: usize) {
        if self.keys.len() <= lookups * 8 {
            std::hint::black_box(self.keys.iter().step_by(4).fold(0, |all, key| all ^ *key as u64));
        }
    }

    fn pays(&self) -> bool {
        self.plain.len() < MOST_DICTIONARY_BYTES && dictionary_pays(self.places.len(), self.uses)
    }
}

#[derive(Default)]
pub(super) struct Strings {
    dictionary: Dictionary,
    has_left_dictionary: bool,
    codes: Vec<u32>,
    lengths: Vec<i64>,
    bytes: Vec<u8>,
    /// The least and the greatest [`prefix`].
    bounds: Option<(u128, u128)>,
}

/// The first 16 bytes of the value that begins `bytes`, as a number that sorts as they do.
#[inline(always)]
fn prefix(bytes: &[u8], length: usize) -> u128 {
    double_word(&bytes[..length.min(16)]).swap_bytes()
}

fn text_of(prefix: u128) -> String {
    prefix.to_be_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid()).trim_end_matches('\0').to_owned()
}

#[inline(always)]
fn each_value<'a>(strings: &'a StringViewArray, mut visit: impl FnMut(u128, &'a [u8])) {
    let nulls = strings.nulls().filter(|nulls| nulls.null_count() > 0);
    for (row, (view, value)) in strings.views().iter().zip(strings.bytes_iter()).enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            visit(*view, value);
        }
    }
}

/// After a join the values lie all over memory. Touching many at once lets their cache misses overlap, which
/// copying them one by one does not.
fn prefetch(strings: &StringViewArray) {
    let ends = |value: &[u8]| value.first().unwrap_or(&0) ^ value.last().unwrap_or(&0);
    std::hint::black_box(strings.bytes_iter().map(ends).fold(0, |all, byte| all ^ byte));
}

impl Strings {
    fn widen_bounds(&mut self, prefixes: impl Iterator<Item = u128>) {
        let (mut least, mut most) = self.bounds.unwrap_or((u128::MAX, 0));
        for next in prefixes {
            // Seldom, so a branch is faster than a chain of minimums.
            if next < least || next > most {
                std::hint::cold_path();
                (least, most) = (least.min(next), most.max(next));
            }
        }
        self.bounds = (least <= most).then_some((least, most));
    }

    /// The pages so far keep their dictionary; the one that is being filled is spelled out.
    fn leave_dictionary(&mut self, chunk: &Chunk) {
        for code in self.codes.drain(..) {
            let value = &self.dictionary.plain[self.dictionary.places[code as usize].clone()];
            self.lengths.push(value.len() as i64);
            self.bytes.extend_from_slice(value);
        }
        if !chunk.has_pages() {
            self.dictionary = Dictionary::default();
        }
        self.has_left_dictionary = true;
    }
}

impl Values for Strings {
    fn add(&mut self, array: &ArrayRef, chunk: &mut Chunk) -> Result<()> {
        if self.has_left_dictionary {
            for start in (0..array.len()).step_by(PREFETCH_ROWS) {
                let strings = array.as_string_view().slice(start, PREFETCH_ROWS.min(array.len() - start));
                prefetch(&strings);
                each_value(&strings, |_, value| {
                    self.lengths.push(value.len() as i64);
                    self.bytes.extend_from_slice(value);
                });
            }
            return Ok(());
        }
        self.dictionary.prefetch(array.len());
        each_value(array.as_string_view(), |view, value| self.codes.push(self.dictionary.code(view, value)));
        self.dictionary.uses += array.len() - array.null_count();
        if !self.dictionary.pays() {
            self.leave_dictionary(chunk);
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.dictionary.plain.len()
            + self.dictionary.places.len() * 48
            + self.codes.len() * 4
            + self.lengths.len() * 8
            + self.bytes.capacity()
    }

    fn end_page(&mut self, chunk: &mut Chunk) -> Result<()> {
        if !self.has_left_dictionary {
            // A page of only NULLs needs a dictionary too.
            if self.dictionary.places.is_empty() {
                self.dictionary.code(0, b"");
            }
            chunk.end_page_of_codes(&self.codes, self.dictionary.places.len())?;
            self.codes.clear();
            return Ok(());
        }
        let (mut bytes, mut lengths, mut end) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.lengths), 0);
        self.widen_bounds(lengths.iter().map(|length| {
            end += *length as usize;
            prefix(&bytes[end - *length as usize..], *length as usize)
        }));
        chunk.end_page(Encoding::DELTA_LENGTH_BYTE_ARRAY, |out| {
            deltas(&lengths, true, out);
            out.extend_from_slice(&bytes);
        })?;
        bytes.clear();
        lengths.clear();
        (self.bytes, self.lengths) = (bytes, lengths);
        Ok(())
    }

    fn finish(&mut self, chunk: &mut Chunk) -> Result<()> {
        let Dictionary { plain, places, .. } = std::mem::take(&mut self.dictionary);
        self.widen_bounds(places.iter().map(|place| prefix(&plain[place.start..], place.len())));
        if !places.is_empty() {
            chunk.set_dictionary(plain, places.len())?;
        }
        // Whatever begins with the greatest prefix sorts before that prefix with its last character raised.
        let above = |prefix| {
            let mut text = text_of(prefix);
            let raised = char::from_u32(u32::from(text.pop()?) + 1)?;
            Some(format!("{text}{raised}"))
        };
        let bounds = self.bounds.and_then(|(least, most)| Some((text_of(least), above(most)?)));
        let (least, most) = bounds
            .map(|(least, most)| (ByteArray::from(least.into_bytes()), ByteArray::from(most.into_bytes())))
            .unzip();
        let statistics = ValueStatistics::new(least, most, None, Some(chunk.nulls), false);
        chunk.statistics = Some(Statistics::ByteArray(statistics.with_min_is_exact(false).with_max_is_exact(false)));
        Ok(())
    }
}
