//! A text file in blocks of whole records.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;

use arrow::buffer::Buffer;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::json_layout::{self, OnePerLine};
use crate::{Import, Result, fail};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const LAYOUT_BYTES: u64 = 64 << 10;
const MAX_RECORD_BYTES: usize = 128 << 20;

pub(crate) struct TextFile {
    path: PathBuf,
    encoding: Option<&'static Encoding>,
    is_gzip: bool,
    is_spread_json: bool,
    pub size: u64,
}

pub(crate) struct TextBlock {
    pub bytes: Buffer,
    is_decoded: bool,
    pub first_line: u64,
    /// How much of the file has been read, from 0 to 1.
    pub done: f64,
}

impl TextBlock {
    pub fn text(&self) -> Result<&str> {
        let has_zeros = || self.bytes.iter().take(32).filter(|byte| **byte == 0).count() > 2;
        if self.first_line == 1 && (self.bytes.starts_with(GZIP_MAGIC) || has_zeros()) {
            fail!(
                "this is not plain text; for UTF-16 give --encoding utf-16le, for a workbook or Parquet --format, and \
                 for gzip a name that ends in .gz"
            );
        }
        let bad = match simdutf8::compat::from_utf8(&self.bytes) {
            Ok(text) => match self.is_decoded.then(|| text.find('\u{fffd}')).flatten() {
                None => return Ok(text),
                Some(at) => at,
            },
            Err(error) => error.valid_up_to(),
        };
        let line = self.first_line + count_lines(&self.bytes[..bad]);
        match self.is_decoded {
            true => fail!("line {line} is not in the encoding that --encoding names"),
            false => {
                fail!("line {line} is not UTF-8; name the file's encoding, as in --encoding gb18030 (which covers GBK)")
            }
        }
    }
}

/// A line ends in LF, CR LF or CR.
pub(crate) fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Just past the last line end; a CR at the very end may be half of one.
pub(crate) fn last_line_end(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).map(|at| at + 1)
}

impl TextFile {
    pub fn open(import: &Import) -> Result<Self> {
        let metadata = std::fs::metadata(import.path)?;
        if !metadata.is_file() {
            fail!("this is not a plain file; an import may have to read it twice");
        }
        let is_gzip = import.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        Ok(Self {
            path: import.path.to_owned(),
            encoding: import.options.encoding.as_ref().map(|given| given.0).filter(|encoding| *encoding != UTF_8),
            is_gzip,
            is_spread_json: false,
            size: metadata.len(),
        })
    }

    /// With one object on each line, however it was saved.
    pub fn open_json(import: &Import) -> Result<Self> {
        let (plain, mut start) = (Self::open(import)?, Vec::new());
        plain.decoded(File::open(import.path)?).take(LAYOUT_BYTES).read_to_end(&mut start)?;
        Ok(Self { is_spread_json: json_layout::is_spread(&start), ..plain })
    }

    fn decoded(&self, file: File) -> Box<dyn Read + Send> {
        let raw: Box<dyn Read + Send> = if self.is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text =
            DecodeReaderBytesBuilder::new().encoding(self.encoding).utf8_passthru(true).strip_bom(true).build(raw);
        if self.is_spread_json { Box::new(OnePerLine::new(text)) } else { Box::new(text) }
    }

    /// `last_record_end` finds where the whole records in a block's bytes end.
    pub fn blocks(
        &self,
        block_bytes: usize,
        last_record_end: impl Fn(&[u8]) -> Option<usize> + Send,
    ) -> Result<impl Iterator<Item = Result<TextBlock>> + Send> {
        let mut file = File::open(&self.path)?;
        let mut reader = self.decoded(file.try_clone()?);
        let (mut carried, mut line, size, is_decoded) = (Vec::new(), 1, self.size, self.encoding.is_some());
        let mut next = move || {
            let mut bytes = std::mem::take(&mut carried);
            let end = loop {
                let wanted = block_bytes.max(bytes.len());
                bytes.reserve(wanted);
                if reader.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted {
                    break bytes.len();
                }
                match last_record_end(&bytes) {
                    Some(end) => break end,
                    None if bytes.len() > MAX_RECORD_BYTES => fail!(
                        "the row at line {line} is longer than {} MB; a closing quote may be missing",
                        MAX_RECORD_BYTES >> 20
                    ),
                    None => {}
                }
            };
            carried = bytes.split_off(end);
            let (first_line, done) = (line, file.stream_position()? as f64 / size.max(1) as f64);
            line += count_lines(&bytes);
            Ok((end > 0).then_some(TextBlock { bytes: bytes.into(), is_decoded, first_line, done }))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}
