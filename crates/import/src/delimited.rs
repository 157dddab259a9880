//! CSV and its kin. The csv crate would run on past a quote that never closes, and cannot tell a record's
//! line or where a block of records ends, so the few rules are here.

use std::borrow::Cow;

use itertools::Itertools;
use memchr::{memchr, memrchr_iter};

use crate::blocks::{count_lines, last_line_end};
use crate::marks::Marks;
use crate::source::{Cell, Row};
use crate::{Error, fail};

const DELIMITERS: [u8; 5] = [b',', b'\t', b';', b'|', 1];
/// As many as a sheet of Excel has, whose empty ones are saved too.
const MAX_FIELDS: usize = 16_384;
/// Where a block's last record most likely ends.
const TAIL_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Delimited {
    pub delimiter: u8,
    /// Whether a space after the delimiter is part of it.
    spaced: bool,
    /// Whether a quote at a field's start opens a quoted value, if the user has said.
    quotes: Option<bool>,
}

/// Just past the quote that closes a field whose text starts at `from`. `next_quote` finds the first from a place.
#[inline(always)]
fn closing_quote(bytes: &[u8], mut from: usize, mut next_quote: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    loop {
        from = next_quote(from)? + 1;
        if bytes.get(from) != Some(&b'"') {
            return Some(from);
        }
        from += 1;
    }
}

impl Delimited {
    /// The delimiter that gives most of the first rows one number of fields.
    pub fn sniff(start: &str, given: Option<u8>, quotes: Option<bool>) -> Self {
        let judge = |format: Self| {
            let (mut widths, mut spaced) = (Vec::new(), Vec::new());
            format
                .visit(start, 1, &mut |row: Row| {
                    if widths.len() == 200 {
                        fail!("enough");
                    }
                    widths.push(row.cells.len());
                    spaced.push(row.cells.len() > 1 && row.cells[1..].iter().all(|cell| cell.text.starts_with(' ')));
                    Ok::<_, Error>(())
                })
                .ok();
            let (rows, width) = widths
                .iter()
                .filter(|width| **width > 1)
                .counts()
                .into_iter()
                .map(|(width, rows)| (rows, *width))
                .max()
                .unwrap_or_default();
            let first = widths.iter().position(|own| *own == width);
            (rows, width, first.is_some_and(|first| spaced[first]))
        };
        let candidates = given.map_or(DELIMITERS.to_vec(), |given| vec![given]).into_iter().rev();
        let formats = candidates.flat_map(|delimiter| [true, false].map(|spaced| Self { delimiter, spaced, quotes }));
        let is_possible = |format: &Self| !format.spaced || judge(Self { spaced: false, ..*format }).2;
        let best = formats.filter(is_possible).max_by_key(|format| (judge(*format).0, format.spaced, judge(*format).1));
        best.unwrap_or(Self { delimiter: b',', spaced: false, quotes })
    }

    /// `bytes` begin with a record.
    pub fn last_record_end(self, bytes: &[u8]) -> Option<usize> {
        self.record_end_after(bytes, bytes.len().saturating_sub(TAIL_BYTES)).or_else(|| self.record_end_after(bytes, 0))
    }

    /// A place shortly before `end` that is outside quotes whatever came earlier, or else 0. A quote that can neither
    /// open a field nor be one of a pair either closes a field or is text in an unquoted one.
    fn unquoted_before(self, bytes: &[u8], end: usize) -> usize {
        let start = end.saturating_sub(TAIL_BYTES);
        let is_certain = |quote: &usize| {
            matches!(bytes.get(quote.wrapping_sub(1)..quote + 2), Some(&[before, _, after])
                if ![self.delimiter, b' ', b'\n', b'\r', b'"'].contains(&before) && after != b'"')
        };
        memrchr_iter(b'"', &bytes[start..end]).map(|at| start + at).find(is_certain).map_or(0, |quote| quote + 1)
    }

    fn record_end_after(self, bytes: &[u8], least: usize) -> Option<usize> {
        let start = self.unquoted_before(bytes, least);
        let (mut found, mut unquoted, mut at) = (None, start, start);
        let next_quote = |from: usize| Some(from + memchr(b'"', &bytes[from..])?);
        while let Some(quote) = next_quote(at).filter(|_| self.quotes != Some(false)) {
            at = quote + 1;
            let opens = match bytes[..quote] {
                [] | [.., b'\n' | b'\r'] => true,
                [.., delimiter, b' '] if self.spaced => delimiter == self.delimiter,
                [.., delimiter] => delimiter == self.delimiter,
            };
            if opens {
                if quote >= least {
                    found = last_line_end(&bytes[unquoted..=quote]).map(|end| unquoted + end).or(found);
                }
                let Some(end) = closing_quote(bytes, at, next_quote) else { return found };
                (unquoted, at) = (end, end);
            }
        }
        last_line_end(&bytes[unquoted..]).map(|end| unquoted + end).or(found)
    }

    /// The field whose opening quote is at `start`, and the place after it.
    #[inline(always)]
    fn quoted<'t>(
        self,
        text: &'t str,
        start: usize,
        marks: &mut Marks,
        line: &mut u64,
    ) -> Result<(Cow<'t, str>, usize), &'static str> {
        let (bytes, mut quotes, mut has_line_end) = (text.as_bytes(), 0, false);
        let next_quote = |from: usize| loop {
            let at = marks.next_from(from);
            match *bytes.get(at)? {
                b'"' => break Some(at).inspect(|_| quotes += 1),
                other => has_line_end |= other != self.delimiter,
            }
        };
        let end = closing_quote(bytes, start + 1, next_quote).ok_or("the quote that opens field # never closes")?;
        let inside = &text[start + 1..end - 1];
        if has_line_end {
            // Databases write tabs and no quotes, so two stray quotes would swallow the rows between them.
            if self.delimiter == b'\t' && self.quotes.is_none() && inside.contains('\t') {
                return Err("the quotes of field # hold tabs and line ends; if that is meant, use --quotes true");
            }
            *line += count_lines(inside.as_bytes());
        }
        let after = end + bytes[end..].iter().take_while(|byte| **byte == b' ' && self.delimiter != b' ').count();
        if bytes.get(after).is_some_and(|byte| ![self.delimiter, b'\n', b'\r'].contains(byte)) {
            return Err("field # goes on after its closing quote; a quote inside quotes is written twice");
        }
        Ok((if quotes > 1 { inside.replace("\"\"", "\"").into() } else { inside.into() }, after))
    }

    pub fn visit<E: From<Error>>(
        self,
        text: &str,
        mut line: u64,
        visit: &mut dyn FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let (bytes, mut at, mut cells) = (text.as_bytes(), 0, Vec::new());
        let mut marks = Marks::new(bytes, self.delimiter);
        while at < bytes.len() {
            let first_line = line;
            cells.clear();
            loop {
                if cells.len() == MAX_FIELDS {
                    fail!("line {line} has more than {MAX_FIELDS} fields, and a table at most 10000 columns");
                }
                let (start, mut end) = (at, marks.next_from(at));
                if end == start && bytes.get(end) == Some(&b'"') && self.quotes != Some(false) {
                    let (value, after) = self.quoted(text, start, &mut marks, &mut line).map_err(|fault| {
                        let fault = fault.replace('#', &(cells.len() + 1).to_string());
                        Error(format!("line {line}: {fault}; if quotes are only text here, use --quotes false"))
                    })?;
                    cells.push(Cell::written(value));
                    end = after;
                } else {
                    while bytes.get(end) == Some(&b'"') {
                        end = marks.next_from(end);
                    }
                    cells.push(Cell::written(text[start..end].into()));
                }
                at = end + 1;
                match bytes.get(end) {
                    Some(byte) if *byte == self.delimiter => {
                        at += usize::from(self.spaced && bytes.get(at) == Some(&b' '))
                    }
                    line_end => {
                        at += usize::from(line_end == Some(&b'\r') && bytes.get(at) == Some(&b'\n'));
                        break;
                    }
                }
            }
            visit(Row { line: first_line, cells: &cells })?;
            line += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_tail_tells_the_same_last_record_as_the_whole(text in "[\"\",a \r\n]{0,30}", least in 0..30_usize, spaced: bool) {
            let (format, bytes) = (Delimited { delimiter: b',', spaced, quotes: None }, text.as_bytes());
            if let Some(end) = format.record_end_after(bytes, least.min(bytes.len())) {
                prop_assert_eq!(Some(end), format.record_end_after(bytes, 0));
            }
        }
    }
}
