//! The container of `.lzo` files, which the `lzop` program and hadoop-lzo write.

use bytes::{Buf, TryGetError};

use super::inflate::{Inflate, LARGEST_BLOCK, Step};
use crate::error::Cause;

const MAGIC: &[u8] = b"\x89LZO\0\r\n\x1a\n";
/// From this version on, the header has three more fields.
const LONG_HEADER: u16 = 0x0940;

/// Flags that each add a checksum to a block: Adler-32 and CRC-32.
const DATA_CHECKSUMS: [u32; 2] = [0x1, 0x100];
const COMPRESSED_CHECKSUMS: u32 = 0x2 | 0x200;
/// An extra header field, several parts, or a filter.
const UNUSUAL: u32 = 0x40 | 0x400 | 0x800;

#[derive(Default)]
pub(super) struct Lzop {
    /// Known once the header is read.
    flags: Option<u32>,
}

impl Inflate for Lzop {
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<Step, Cause> {
        let mut rest = input;
        let ended = match self.flags {
            None => header(&mut rest).map(|flags| self.flags = Some(flags)).map(|()| false),
            Some(flags) => block(&mut rest, flags, out),
        };
        match ended {
            Ok(ended) => Ok(Step { consumed: input.len() - rest.len(), ended }),
            Err(cause) if cause.is::<TryGetError>() => Ok(Step::default()),
            Err(cause) => Err(cause),
        }
    }
}

fn take<'a>(input: &mut &'a [u8], requested: usize) -> Result<&'a [u8], TryGetError> {
    let available = input.len();
    input.split_off(..requested).ok_or(TryGetError { requested, available })
}

fn header(input: &mut &[u8]) -> Result<u32, Cause> {
    if take(input, MAGIC.len())? != MAGIC {
        return Err("it is not an lzop file".into());
    }
    let is_long = input.try_get_u16()? >= LONG_HEADER;
    // The versions, method and level; the flags; the mode and time; the name and the header's checksum.
    take(input, if is_long { 6 } else { 3 })?;
    let flags = input.try_get_u32()?;
    take(input, if is_long { 12 } else { 8 })?;
    let name_length = input.try_get_u8()?;
    take(input, usize::from(name_length) + 4)?;
    if flags & UNUSUAL != 0 {
        return Err("lzop's filters, parts and extra fields are not supported".into());
    }
    Ok(flags)
}

/// Whether this was the end marker.
fn block(input: &mut &[u8], flags: u32, out: &mut Vec<u8>) -> Result<bool, Cause> {
    let size = input.try_get_u32()? as usize;
    if size == 0 {
        return Ok(true);
    }
    let stored_size = input.try_get_u32()? as usize;
    if size > LARGEST_BLOCK || stored_size > size {
        return Err("an LZO block is damaged".into());
    }
    let [adler, crc] = DATA_CHECKSUMS.map(|flag| (flags & flag != 0).then(|| input.try_get_u32()).transpose());
    let (adler, crc, start) = (adler?, crc?, out.len());
    if stored_size == size {
        out.extend_from_slice(take(input, size)?);
    } else {
        take(input, 4 * (flags & COMPRESSED_CHECKSUMS).count_ones() as usize)?;
        out.extend(lzokay_native::decompress_all(take(input, stored_size)?, Some(size))?);
    }
    let data = &out[start..];
    if data.len() != size || adler.is_some_and(|sum| sum != adler32(data)) || crc.is_some_and(|sum| sum != crc32(data))
    {
        return Err("an LZO block does not match its checksum".into());
    }
    Ok(false)
}

fn adler32(data: &[u8]) -> u32 {
    const MODULUS: u64 = 65_521;
    let (low, high) = data.chunks(1 << 20).fold((1, 0), |sums, chunk| {
        let (low, high) =
            chunk.iter().fold(sums, |(low, high), byte| (low + u64::from(*byte), high + low + u64::from(*byte)));
        (low % MODULUS, high % MODULUS)
    });
    (high << 16 | low) as u32
}

fn crc32(data: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(data);
    crc.sum()
}
