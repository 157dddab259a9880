//! Finds the build rows that may have a key. Each key has a place, which is one bit: by its value if the keys are
//! integers that lie close together, or else by its hash. Most rows without a match go no further than that bit, and the
//! number of bits before it tells where the rows are.
//!
//! Each step is a loop of its own over a whole batch, so that its cache misses overlap.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::NullBuffer;
use datafusion::common::{NullEquality, resources_datafusion_err};
use datafusion::error::Result;
use itertools::Itertools;

use crate::exec::buckets::hashes;
use crate::exec::integers::{as_integers, bounds};

const PLACES_PER_HASH: usize = 16;
const MOST_PLACES_PER_INTEGER: usize = 128;
/// So many cost next to nothing.
const LEAST_PLACES: usize = 1 << 16;
const MOST_PLACES: usize = 1 << 31;
const NEAR_ROWS: u32 = 64;

#[derive(Clone, Copy, Default)]
struct Word {
    taken: u32,
    taken_before: u32,
}

pub(super) struct Index {
    /// The key at the first place, unless keys are hashed.
    least: Option<i64>,
    /// Also the place, never taken, of keys that cannot match.
    places: u32,
    nulls: NullEquality,
    words: Vec<Word>,
    /// For each taken place, where its rows start among `rows`. Empty if each has one.
    starts: Vec<u32>,
    rows: Vec<u32>,
}

/// The rows of a batch whose places are taken, each with its part of [`Index::rows`].
pub(super) struct Candidates {
    spans: Vec<(u32, Range<u32>)>,
    finished: usize,
}

impl Index {
    /// `batches` has the key columns of each batch.
    pub fn new(batches: &[Vec<ArrayRef>], nulls: NullEquality) -> Result<Self> {
        let count: usize = batches.iter().map(|keys| keys[0].len()).sum();
        u32::try_from(count).map_err(|_| resources_datafusion_err!("a join's table of {count} rows"))?;
        let most = (count * MOST_PLACES_PER_INTEGER).clamp(LEAST_PLACES, MOST_PLACES) as u64;
        let (least, places) = match integer_bounds(batches).filter(|_| nulls == NullEquality::NullEqualsNothing) {
            Some((least, greatest)) if greatest.abs_diff(least) < most => (Some(least), greatest.abs_diff(least) + 1),
            _ => (None, (count * PLACES_PER_HASH).clamp(LEAST_PLACES, MOST_PLACES) as u64),
        };
        let words = vec![Word::default(); places as usize / 32 + 1];
        let mut index = Self { least, places: places as u32, nulls, words, starts: Vec::new(), rows: Vec::new() };
        let mut places = Vec::with_capacity(count);
        for keys in batches {
            places.extend(index.places_of(keys)?);
        }
        index.fill(&places);
        Ok(index)
    }

    fn fill(&mut self, places: &[u32]) {
        let nowhere = self.places;
        let placed = || places.iter().zip(0..places.len() as u32).filter(|(place, _)| **place != nowhere);
        placed().for_each(|(place, _)| self.words[*place as usize / 32].taken |= 1 << (place % 32));
        let mut taken = 0;
        for word in &mut self.words {
            word.taken_before = taken;
            taken += word.taken.count_ones();
        }
        let (mut rows, mut starts) = (vec![0; placed().count()], Vec::new());
        if rows.len() == taken as usize {
            placed().for_each(|(place, row)| rows[self.rank(*place)] = row);
        } else {
            starts.resize(taken as usize + 1, 0);
            placed().for_each(|(place, _)| starts[self.rank(*place)] += 1);
            (1..starts.len()).for_each(|rank| starts[rank] += starts[rank - 1]);
            for (place, row) in placed().rev() {
                let start = &mut starts[self.rank(*place)];
                *start -= 1;
                rows[*start as usize] = row;
            }
        }
        (self.rows, self.starts) = (rows, starts);
    }

    /// Whether rows with the same place have the same key.
    pub fn is_exact(&self) -> bool {
        self.least.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn places_of(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let all = u64::from(self.places);
        let mut places = match self.least.and_then(|least| Some((least, as_integers(&keys[0])?))) {
            Some((least, keys)) => {
                keys.values().iter().map(|key| key.wrapping_sub(least).cast_unsigned().min(all) as u32).collect_vec()
            }
            None => {
                // Mixed again, since the rows of a bucket share some bits.
                let place = |hash: u64| (((hash.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) * all) >> 32) as u32;
                hashes(keys, keys[0].len())?.into_iter().map(place).collect()
            }
        };
        if self.nulls == NullEquality::NullEqualsNothing {
            for nulls in keys.iter().filter_map(|key| key.logical_nulls()).map(NullBuffer::into_inner) {
                (!&nulls).set_indices().for_each(|row| places[row] = self.places);
            }
        }
        Ok(places)
    }

    #[inline(always)]
    fn rank(&self, place: u32) -> usize {
        let word = self.words[place as usize / 32];
        (word.taken_before + (word.taken & ((1 << (place % 32)) - 1)).count_ones()) as usize
    }

    pub fn candidates(&self, keys: &[ArrayRef]) -> Result<Candidates> {
        let places = self.places_of(keys)?;
        let (mut found, mut count) = (vec![0; places.len()], 0);
        for (row, place) in places.iter().enumerate() {
            found[count] = row as u32;
            count += (self.words[*place as usize / 32].taken >> (place % 32) & 1) as usize;
        }
        let ranks = found[..count].iter().map(|row| (*row, self.rank(places[*row as usize])));
        let spans = match &self.starts[..] {
            [] => ranks.map(|(row, rank)| (row, rank as u32..rank as u32 + 1)).collect(),
            starts => ranks.map(|(row, rank)| (row, starts[rank]..starts[rank + 1])).collect(),
        };
        Ok(Candidates { spans, finished: 0 })
    }

    /// How often a candidate's build row is far from the one before.
    pub fn jumps(&self, candidates: &Candidates) -> usize {
        let rows = candidates.spans.iter().flat_map(|(_, span)| span.clone().take(2)).map(|at| self.rows[at as usize]);
        rows.tuple_windows().filter(|(last, next)| last.abs_diff(*next) > NEAR_ROWS).count()
    }

    /// Up to `most` more build rows, and the probe row that goes with each.
    pub fn next_pairs(&self, candidates: &mut Candidates, most: usize) -> Option<(UInt32Array, UInt32Array)> {
        let rest = Some(&mut candidates.spans[candidates.finished..]).filter(|rest| !rest.is_empty())?;
        if self.starts.is_empty() {
            let spans = || rest.iter().take(most);
            candidates.finished += spans().len();
            let build = spans().map(|(_, span)| self.rows[span.start as usize]).collect_vec();
            return Some((build.into(), spans().map(|(row, _)| *row).collect_vec().into()));
        }
        let (mut build, mut probe) = (Vec::with_capacity(rest.len()), Vec::with_capacity(rest.len()));
        for (row, span) in rest {
            let end = span.start + span.len().min(most - build.len()) as u32;
            build.extend(std::mem::replace(&mut span.start, end)..end);
            probe.resize(build.len(), *row);
            if span.start < span.end {
                break;
            }
            candidates.finished += 1;
        }
        build.iter_mut().for_each(|at| *at = self.rows[*at as usize]);
        Some((build.into(), probe.into()))
    }
}

impl Candidates {
    pub fn keep_one_for_each_row(&mut self) {
        self.spans.iter_mut().for_each(|(_, span)| span.end = span.start + 1);
    }
}

fn integer_bounds(batches: &[Vec<ArrayRef>]) -> Option<(i64, i64)> {
    let of_batch = |keys: &Vec<ArrayRef>| bounds(&as_integers(keys.iter().exactly_one().ok()?)?);
    batches.iter().filter_map(of_batch).reduce(|all, own| (all.0.min(own.0), all.1.max(own.1)))
}
