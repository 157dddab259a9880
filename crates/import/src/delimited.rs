//! CSV and its kin. The csv crate would run on past a quote that never closes, and cannot tell a record's
//! line or where a block of records ends, so the few rules are here.

use std::borrow::Cow;

use itertools::Itertools;
use lakemill_types::parse::find_in_word;
use memchr::{memchr, memchr3};

use crate::blocks::{count_lines, last_line_end};
use crate::source::{Cell, Row};
use crate::{Error, fail};

const DELIMITERS: [u8; 5] = [b',', b'\t', b';', b'|', 1];
/// As many as a sheet of Excel has, whose empty ones are saved too.
const MAX_FIELDS: usize = 16_384;

#[derive(Clone, Copy)]
pub(crate) struct Delimited {
    pub delimiter: u8,
    /// Whether a space after the delimiter is part of it.
    spaced: bool,
}

/// Just past the quote that closes a field whose text starts at `from`, and whether it holds doubled quotes.
fn closing_quote(bytes: &[u8], mut from: usize) -> Option<(usize, bool)> {
    let mut has_doubled = false;
    loop {
        from += memchr(b'"', &bytes[from..])? + 1;
        if bytes.get(from) != Some(&b'"') {
            return Some((from, has_doubled));
        }
        (from, has_doubled) = (from + 1, true);
    }
}

/// Most fields are so short that calling `memchr` would take longer than finding their end.
#[inline(always)]
fn field_end(bytes: &[u8], mut at: usize, delimiter: u8) -> usize {
    for _ in 0..2 {
        let Some(length) = find_in_word(&bytes[at..], [delimiter, b'\n', b'\r']) else { break };
        at += length;
        if length < 8 {
            return at;
        }
    }
    memchr3(delimiter, b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |length| at + length)
}

impl Delimited {
    /// The delimiter that gives most of the first rows one number of fields.
    pub fn sniff(start: &str, given: Option<u8>) -> Self {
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
        let formats = candidates.flat_map(|delimiter| [true, false].map(|spaced| Self { delimiter, spaced }));
        let is_possible = |format: &Self| !format.spaced || judge(Self { spaced: false, ..*format }).2;
        let best = formats.filter(is_possible).max_by_key(|format| (judge(*format).0, format.spaced, judge(*format).1));
        best.unwrap_or(Self { delimiter: b',', spaced: false })
    }

    /// `bytes` begin with a record.
    pub fn last_record_end(self, bytes: &[u8]) -> Option<usize> {
        let (mut found, mut unquoted, mut at) = (None, 0, 0);
        while let Some(quote) = memchr(b'"', &bytes[at..]).map(|offset| at + offset) {
            at = quote + 1;
            let opens = match bytes[..quote] {
                [] | [.., b'\n' | b'\r'] => true,
                [.., delimiter, b' '] if self.spaced => delimiter == self.delimiter,
                [.., delimiter] => delimiter == self.delimiter,
            };
            if opens {
                found = last_line_end(&bytes[unquoted..=quote]).map(|end| unquoted + end).or(found);
                let Some((end, _)) = closing_quote(bytes, at) else { return found };
                (unquoted, at) = (end, end);
            }
        }
        last_line_end(&bytes[unquoted..]).map(|end| unquoted + end).or(found)
    }

    pub fn visit<E: From<Error>>(
        self,
        text: &str,
        mut line: u64,
        visit: &mut dyn FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let (bytes, mut at, mut cells) = (text.as_bytes(), 0, Vec::new());
        while at < bytes.len() {
            let first_line = line;
            cells.clear();
            loop {
                let start = at;
                let value = if bytes.get(at) == Some(&b'"') {
                    let Some((end, has_doubled)) = closing_quote(bytes, at + 1) else {
                        fail!("line {line}: the quote that opens field {} never closes", cells.len() + 1)
                    };
                    let inside = &text[start + 1..end - 1];
                    line += if memchr::memchr2(b'\n', b'\r', inside.as_bytes()).is_some() {
                        count_lines(inside.as_bytes())
                    } else {
                        0
                    };
                    at = end + bytes[end..].iter().take_while(|byte| **byte == b' ' && self.delimiter != b' ').count();
                    if has_doubled { Cow::Owned(inside.replace("\"\"", "\"")) } else { Cow::Borrowed(inside) }
                } else {
                    at = field_end(bytes, at, self.delimiter);
                    Cow::Borrowed(&text[start..at])
                };
                if cells.len() == MAX_FIELDS {
                    fail!("line {line} has more than {MAX_FIELDS} fields, and a table at most 10000 columns");
                }
                cells.push(Cell::written(value));
                let after = bytes.get(at).copied();
                at += 1;
                match after {
                    Some(byte) if byte == self.delimiter => {
                        at += usize::from(self.spaced && bytes.get(at) == Some(&b' '))
                    }
                    Some(b'\n') | None => break,
                    Some(b'\r') => {
                        at += usize::from(bytes.get(at) == Some(&b'\n'));
                        break;
                    }
                    Some(_) => fail!(
                        "line {line}: field {} goes on after its closing quote; a quote inside quotes is written twice",
                        cells.len()
                    ),
                }
            }
            visit(Row { line: first_line, cells: &cells })?;
            line += 1;
        }
        Ok(())
    }
}
