//! Decompresses the files whose extensions name one of Hadoop's codecs.

use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::{InBuffer, Operation, OutBuffer};

use super::lzop::Lzop;
use crate::error::Cause;

/// Hadoop's block codecs use 256 KiB; a length far past that is damage.
pub(super) const LARGEST_BLOCK: usize = 64 << 20;

/// Decompresses one stream. A file may hold several in a row.
pub(super) trait Inflate: Send {
    /// Appends to `out`, which has spare capacity. Doing nothing means that more input is needed.
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<Step, Cause>;
}

#[derive(Default)]
pub(super) struct Step {
    pub consumed: usize,
    pub ended: bool,
}

pub(super) type Start = fn() -> Result<Box<dyn Inflate>, Cause>;

pub(super) fn for_file(name: &str) -> Option<Start> {
    Some(match name.rsplit_once('.')?.1 {
        "gz" => || Ok(Box::new(Decompress::new_gzip(15))),
        "deflate" => || Ok(Box::new(Decompress::new(true))),
        "bz2" => || Ok(Box::new(bzip2::Decompress::new(false))),
        "zst" => || Ok(Box::new(zstd::stream::raw::Decoder::new()?)),
        "snappy" => || Ok(Box::new(HadoopSnappy { missing: None })),
        "lzo" => || Ok(Box::new(Lzop::default())),
        "lz4" | "lzo_deflate" => || Err("its compression is not supported; decompress it or use gzip".into()),
        _ => return None,
    })
}

impl Inflate for Decompress {
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<Step, Cause> {
        let before = self.total_in();
        let status = self.decompress_vec(input, out, FlushDecompress::None)?;
        Ok(Step { consumed: (self.total_in() - before) as usize, ended: status == Status::StreamEnd })
    }
}

impl Inflate for bzip2::Decompress {
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<Step, Cause> {
        let before = self.total_in();
        let status = self.decompress_vec(input, out)?;
        Ok(Step { consumed: (self.total_in() - before) as usize, ended: status == bzip2::Status::StreamEnd })
    }
}

impl Inflate for zstd::stream::raw::Decoder<'static> {
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<Step, Cause> {
        let (mut input, filled) = (InBuffer::around(input), out.len());
        let wanted = self.run(&mut input, &mut OutBuffer::around_pos(out, filled))?;
        Ok(Step { consumed: input.pos(), ended: wanted == 0 })
    }
}

/// One block: its decompressed length, then Snappy chunks, each after its own length.
struct HadoopSnappy {
    missing: Option<usize>,
}

impl Inflate for HadoopSnappy {
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<Step, Cause> {
        let Some((length, rest)) = input.split_first_chunk() else { return Ok(Step::default()) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > LARGEST_BLOCK {
            return Err("it is not in Hadoop's Snappy format".into());
        }
        let Some(missing) = &mut self.missing else {
            self.missing = Some(length);
            return Ok(Step { consumed: 4, ended: length == 0 });
        };
        let Some(chunk) = rest.get(..length) else { return Ok(Step::default()) };
        let (start, size) = (out.len(), snap::raw::decompress_len(chunk)?);
        *missing = missing.checked_sub(size).ok_or("a Snappy chunk is larger than its block")?;
        out.resize(start + size, 0);
        snap::raw::Decoder::new().decompress(chunk, &mut out[start..])?;
        Ok(Step { consumed: 4 + length, ended: *missing == 0 })
    }
}
