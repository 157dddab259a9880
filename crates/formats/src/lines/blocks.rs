//! A file as blocks of whole lines. As in Hadoop, a line ends in `\n`, `\r\n` or `\r`.

use std::ops::Range;

use bytes::{Buf, Bytes};
use memchr::{memchr2, memrchr2};

use super::inflate::{Inflate, Start};
use crate::Split;
use crate::error::Cause;

const FETCH_BYTES: u64 = 4 << 20;
/// For finding one line's end.
const PROBE_BYTES: u64 = 16 << 10;
const INFLATED_BYTES: usize = 2 << 20;
const LONGEST_LINE: usize = 256 << 20;

/// The length of the first line, and that with its end.
pub(super) fn first_line(bytes: &[u8]) -> (usize, usize) {
    match memchr2(b'\n', b'\r', bytes) {
        Some(end) => (end, end + 1 + usize::from(bytes[end] == b'\r' && bytes.get(end + 1) == Some(&b'\n'))),
        None => (bytes.len(), bytes.len()),
    }
}

/// Drops up to `count` lines from the front, and returns how many it did.
pub(super) fn skip_lines(block: &mut Bytes, count: usize) -> usize {
    let mut skipped = 0;
    while skipped < count && !block.is_empty() {
        block.advance(first_line(block).1);
        skipped += 1;
    }
    skipped
}

/// The length of the lines that are certainly whole: a `\r` at the very end may have a `\n` to come.
fn whole_lines(bytes: &[u8]) -> Result<Option<usize>, Cause> {
    match memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)) {
        None if bytes.len() >= LONGEST_LINE => Err(format!("a line is longer than {} MiB", LONGEST_LINE >> 20).into()),
        end => Ok(end.map(|end| end + 1)),
    }
}

pub(super) enum Blocks {
    Plain(Plain),
    Compressed(Compressed),
}

impl Blocks {
    pub async fn next(&mut self, split: &Split) -> Result<Option<Bytes>, Cause> {
        match self {
            Self::Plain(plain) => plain.next(split, FETCH_BYTES).await,
            Self::Compressed(compressed) => compressed.next(split).await,
        }
    }
}

/// The bytes that are left, which end where a line does.
pub(super) struct Plain(pub Range<u64>);

impl Plain {
    /// The lines that start within the split's range.
    pub async fn of(split: &Split) -> Result<Self, Cause> {
        Ok(Self(line_start(split, split.range.start).await?..line_start(split, split.range.end).await?))
    }

    /// Counts the lines before these, but no further than `most`.
    pub async fn lines_before(&self, split: &Split, most: usize) -> Result<usize, Cause> {
        let (mut before, mut count) = (Self(0..self.0.start), 0);
        while count < most
            && let Some(mut block) = before.next(split, PROBE_BYTES).await?
        {
            count += skip_lines(&mut block, most - count);
        }
        Ok(count)
    }

    /// The unfinished line at a block's end is fetched again with the next, so nothing is copied.
    async fn next(&mut self, split: &Split, mut size: u64) -> Result<Option<Bytes>, Cause> {
        while !self.0.is_empty() {
            let end = self.0.end.min(self.0.start + size);
            let bytes = split.fetch(self.0.start..end).await?;
            if let Some(length) = if end == self.0.end { Some(bytes.len()) } else { whole_lines(&bytes)? } {
                self.0.start += length as u64;
                return Ok(Some(bytes.slice(..length)));
            }
            size *= 2;
        }
        Ok(None)
    }
}

/// The first position, from `position` on, at which a line starts or the file ends.
async fn line_start(split: &Split, position: u64) -> Result<u64, Cause> {
    if position == 0 || position >= split.size {
        return Ok(position.min(split.size));
    }
    let block = Plain(position - 1..split.size).next(split, PROBE_BYTES).await?.unwrap_or_default();
    Ok(position - 1 + first_line(&block).1 as u64)
}

pub(super) struct Compressed {
    start: Start,
    /// `None` between two streams.
    stream: Option<Box<dyn Inflate>>,
    fetched: u64,
    input: Bytes,
    unfinished_line: Vec<u8>,
}

impl Compressed {
    pub fn new(start: Start) -> Self {
        Self { start, stream: None, fetched: 0, input: Bytes::new(), unfinished_line: Vec::new() }
    }

    async fn next(&mut self, split: &Split) -> Result<Option<Bytes>, Cause> {
        let mut block = std::mem::take(&mut self.unfinished_line);
        while !self.is_done(split) {
            // A small file gets a small block, since a batch keeps its block alive.
            let room = INFLATED_BYTES.min(split.size.saturating_mul(16) as usize).max(block.len());
            block.reserve_exact(room);
            self.fill(split, &mut block).await?;
            if !self.is_done(split)
                && let Some(length) = whole_lines(&block)?
            {
                self.unfinished_line = block.split_off(length);
                break;
            }
        }
        Ok((!block.is_empty()).then(|| block.into()))
    }

    fn is_done(&self, split: &Split) -> bool {
        self.stream.is_none() && self.input.is_empty() && self.fetched == split.size
    }

    async fn fill(&mut self, split: &Split, block: &mut Vec<u8>) -> Result<(), Cause> {
        let full = block.capacity();
        while block.len() < full && !self.is_done(split) {
            let mut stream = self.stream.take().map_or_else(self.start, Ok)?;
            let filled = block.len();
            let step = stream.step(&self.input, block)?;
            self.input.advance(step.consumed);
            self.stream = (!step.ended).then_some(stream);
            if step.consumed == 0 && block.len() == filled && !step.ended {
                self.fetch(split).await?;
            }
        }
        Ok(())
    }

    async fn fetch(&mut self, split: &Split) -> Result<(), Cause> {
        if self.fetched == split.size {
            return Err("the compressed data is cut short".into());
        }
        let range = self.fetched - self.input.len() as u64..split.size.min(self.fetched + FETCH_BYTES);
        (self.fetched, self.input) = (range.end, split.fetch(range).await?);
        Ok(())
    }
}
