//! From a split's lines to batches.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use bytes::{Buf, Bytes};
use futures::{Stream, stream};

use super::blocks::{Blocks, Compressed, Plain, first_line, skip_lines};
use super::builder::{Duplicates, Record, Source};
use super::{Lines, Syntax, inflate};
use crate::columnar::Wanted;
use crate::error::Cause;
use crate::{BATCH_ROWS, Split};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const EXCERPT_CHARS: usize = 80;

struct Reader {
    format: Lines,
    split: Split,
    wanted: Wanted,
    blocks: Blocks,
    /// The byte at which this reader's lines start, and how many it has passed.
    start: u64,
    lines: usize,
    header_left: usize,
    /// The last lines so far, which are the footer if no others follow.
    footer: Bytes,
    /// The lines that are ready to parse.
    ready: Bytes,
}

impl Lines {
    pub async fn read(
        self: Box<Self>,
        split: Split,
        wanted: Wanted,
    ) -> Result<impl Stream<Item = Result<RecordBatch, Cause>>, Cause> {
        if let Syntax::Pattern(pattern) = &self.syntax {
            pattern.check_width(wanted.columns.len())?;
        }
        // hadoop-lzo keeps an index beside each file.
        let is_skipped =
            split.file_name().ends_with(".lzo.index") || (split.range.start > 0 && !self.splittable(split.file_name()));
        let (mut start, mut header_left) = (0, self.header_lines);
        let blocks = match inflate::for_file(split.file_name()) {
            _ if is_skipped => Blocks::Plain(Plain(0..0)),
            Some(codec) => Blocks::Compressed(Compressed::new(codec)),
            None if self.footer_lines > 0 => Blocks::Plain(Plain(0..split.size)),
            None => {
                let plain = Plain::of(&split).await?;
                start = plain.0.start;
                header_left -= plain.lines_before(&split, header_left).await?;
                Blocks::Plain(plain)
            }
        };
        let (footer, ready) = Default::default();
        let reader = Reader { format: *self, split, wanted, blocks, start, lines: 0, header_left, footer, ready };
        Ok(stream::try_unfold(reader, |mut reader| async { Ok(reader.next().await?.map(|batch| (batch, reader))) }))
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<RecordBatch>, Cause> {
        while self.ready.is_empty() {
            let Some(mut block) = self.blocks.next(&self.split).await? else { return Ok(None) };
            if self.start == 0 && self.lines == 0 && self.footer.is_empty() && block.starts_with(BYTE_ORDER_MARK) {
                block.advance(BYTE_ORDER_MARK.len());
            }
            let skipped = skip_lines(&mut block, self.header_left);
            self.header_left -= skipped;
            self.lines += skipped;
            let block = self.without_footer(block);
            self.ready = self.format.charset.decode(block);
        }
        self.parse().map(Some)
    }

    fn without_footer(&mut self, block: Bytes) -> Bytes {
        if self.format.footer_lines == 0 {
            return block;
        }
        self.footer = [std::mem::take(&mut self.footer), block].concat().into();
        let (mut last_starts, mut start) = (VecDeque::new(), 0);
        while start < self.footer.len() {
            if last_starts.len() == self.format.footer_lines {
                last_starts.pop_front();
            }
            last_starts.push_back(start);
            start += first_line(&self.footer[start..]).1;
        }
        self.footer.split_to(last_starts.pop_front().unwrap_or(0))
    }

    /// Takes one batch from the ready lines.
    fn parse(&mut self) -> Result<RecordBatch, Cause> {
        let (mut lines, mut start) = (Vec::new(), 0);
        while start < self.ready.len() && lines.len() < BATCH_ROWS {
            let (length, with_end) = first_line(&self.ready[start..]);
            lines.push(start..start + length);
            start += with_end;
        }
        let Ok(text) = simdutf8::basic::from_utf8(&self.ready[..start]) else {
            // As in Hive, bytes that are not UTF-8 read as U+FFFD.
            self.ready = String::from_utf8_lossy(&self.ready).into_owned().into();
            return self.parse();
        };
        let duplicates = match self.format.syntax {
            Syntax::Json(_) => Duplicates::LastWins,
            _ => Duplicates::FirstWins,
        };
        let source = Source { text: self.ready.slice(..start).into(), zone: self.wanted.zone, duplicates };
        let (mut record, mut scratch) = (Record::of_row(&self.wanted, &source, lines.len()), String::new());
        for line in lines.into_iter().map(|range| &text[range]) {
            self.lines += 1;
            match &self.format.syntax {
                Syntax::Delimited(delimited) => delimited.parse(line, &mut record, &mut scratch),
                Syntax::Csv(csv) => csv.parse(line, &mut record, &mut scratch),
                Syntax::Json(json) => json.parse(line, &mut record),
                Syntax::Pattern(pattern) => pattern.parse(line, &mut record),
            }
            .map_err(|reason| self.at_line(line, &reason))?;
        }
        self.ready.advance(start);
        Ok(record.into_batch(&self.wanted, &source)?)
    }

    fn at_line(&self, line: &str, reason: &str) -> String {
        let from = if self.start == 0 { String::new() } else { format!(" from byte {}", self.start) };
        let excerpt: String = line.chars().take(EXCERPT_CHARS).collect();
        let more = if excerpt.len() < line.len() { "…" } else { "" };
        format!("line {}{from}: {reason}: {excerpt}{more}", self.lines)
    }
}
