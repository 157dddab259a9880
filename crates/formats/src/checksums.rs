//! Checksums for managed Parquet files. They lie in one entry of the footer, which other readers pass over.
//!
//! The entry's value is hexadecimal numbers of 8 digits: the CRC-32 of the footer with that number set to zeros, and
//! then that of each block of the data before it.

use std::io::{self, Write};
use std::ops::Range;

use crc32fast::{Hasher, hash};

pub(crate) const KEY: &str = "lakemill.checksums";
/// Begins the value, so that it is found before the footer is trusted enough to be parsed.
const MARK: &str = "crc32 by 16 KiB:";
const BLOCK_BYTES: u64 = 16 << 10;
const DIGITS: usize = 8;
/// The footer's length, and Parquet's magic number.
pub const TRAILER_BYTES: usize = 8;

/// A sink that sums the data that passes, and holds the footer back until it can be summed too.
pub(crate) struct Summing<W> {
    sink: W,
    blocks: Vec<u32>,
    block: Hasher,
    bytes: u64,
    footer: Option<Vec<u8>>,
}

impl<W: Write> Summing<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, blocks: Vec::new(), block: Hasher::new(), bytes: 0, footer: None }
    }

    /// Call when all data has been written. Gives the entry's value.
    pub fn begin_footer(&mut self) -> String {
        self.blocks.extend((!self.bytes.is_multiple_of(BLOCK_BYTES)).then(|| self.block.clone().finalize()));
        self.footer = Some(Vec::new());
        [0].iter().chain(&self.blocks).fold(MARK.to_owned(), |text, sum| text + &format!("{sum:08x}"))
    }

    pub fn end_footer(&mut self) -> io::Result<()> {
        let mut footer = self.footer.take().unwrap_or_default();
        if let Some(own) = own_sum(&footer) {
            let sum = format!("{:08x}", hash(&footer));
            footer[own].copy_from_slice(sum.as_bytes());
        }
        self.sink.write_all(&footer).and_then(|()| self.sink.flush())
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, all: &[u8]) -> io::Result<usize> {
        if let Some(footer) = &mut self.footer {
            return footer.write(all);
        }
        self.sink.write_all(all)?;
        let mut rest = all;
        while !rest.is_empty() {
            let own;
            (own, rest) = rest.split_at(rest.len().min((BLOCK_BYTES - self.bytes % BLOCK_BYTES) as usize));
            self.block.update(own);
            self.bytes += own.len() as u64;
            self.blocks
                .extend(self.bytes.is_multiple_of(BLOCK_BYTES).then(|| std::mem::take(&mut self.block).finalize()));
        }
        Ok(all.len())
    }

    /// The sink is flushed once, after the footer.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The last mark, since a user's text may hold one too, in the statistics that come earlier.
fn own_sum(footer: &[u8]) -> Option<Range<usize>> {
    let start = memchr::memmem::rfind(footer, MARK.as_bytes())? + MARK.len();
    Some(start..start + DIGITS).filter(|own| own.end <= footer.len())
}

/// Those of a file. One that was written without them has none, and passes every check.
#[derive(Debug)]
pub struct Checksums {
    blocks: Vec<u32>,
    data_bytes: u64,
}

fn damaged(place: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged: the checksum of {place} is wrong"))
}

impl Checksums {
    /// `footer` is the end of the file, with its trailer.
    pub fn of_footer(footer: &[u8], file_bytes: u64) -> io::Result<Self> {
        let data_bytes = file_bytes - footer.len() as u64;
        let Some(own) = own_sum(footer) else { return Ok(Self { blocks: Vec::new(), data_bytes }) };
        let number = |digits: &[u8]| u32::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok();
        if number(&footer[own.clone()]) != Some(hash(&[&footer[..own.start], b"00000000", &footer[own.end..]].concat()))
        {
            return Err(damaged("its footer".to_owned()));
        }
        let blocks = footer[own.end..].chunks(DIGITS).take(data_bytes.div_ceil(BLOCK_BYTES) as usize);
        Ok(Self { blocks: blocks.filter_map(number).collect(), data_bytes })
    }

    pub fn data_bytes(&self) -> u64 {
        self.data_bytes
    }

    /// What has to be read to check a range of the data.
    pub fn around(&self, range: &Range<u64>) -> Range<u64> {
        range.start - range.start % BLOCK_BYTES
            ..range.end.next_multiple_of(BLOCK_BYTES).min(self.data_bytes).max(range.end)
    }

    /// `bytes` are those of a range from [`Self::around`], which begins at `start`.
    pub fn check(&self, start: u64, bytes: &[u8]) -> io::Result<()> {
        let sums = self.blocks.iter().skip((start / BLOCK_BYTES) as usize);
        match bytes.chunks(BLOCK_BYTES as usize).zip(sums).position(|(block, sum)| hash(block) != *sum) {
            Some(number) => Err(damaged(format!("the block at byte {}", start + number as u64 * BLOCK_BYTES))),
            None => Ok(()),
        }
    }
}
