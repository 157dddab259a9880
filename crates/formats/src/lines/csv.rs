//! `OpenCSVSerde`. It follows opencsv 2.3, the library inside Hive, which differs from RFC 4180:
//! a backslash escapes too, and no field spans lines.

use arrow::array::ArrayRef;
use lakemill_types::Zone;
use lakemill_types::render::Printer;

use super::builder::Record;
use super::{PrintField, has_line_break};
use crate::error::Cause;
use crate::properties::Properties;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Csv {
    pub(super) separator: char,
    quote: char,
    escape: char,
    /// What is written before a quote inside a value.
    quote_escape: char,
}

impl Csv {
    pub fn new(properties: Properties) -> Result<Self> {
        let character = |key, default| properties.text(key).and_then(|text| text.chars().next()).unwrap_or(default);
        let (separator, quote) = (character("separatorChar", ','), character("quoteChar", '"'));
        // Hive's default, `"`, stands for doubled quotes in writing and for a backslash in reading.
        let (escape, quote_escape) = match character("escapeChar", '"') {
            '"' => ('\\', quote),
            escape => (escape, escape),
        };
        if separator == quote || separator == escape || quote == escape {
            return Err(Error::Declaration("separatorChar, quoteChar and escapeChar must all differ".into()));
        }
        Ok(Self { separator, quote, escape, quote_escape })
    }

    pub(super) fn parse(&self, line: &str, row: &mut Record, scratch: &mut String) -> Result<(), String> {
        let (mut start, mut position) = ((!line.is_empty()).then_some(0), 0);
        'members: for member in &mut row.members {
            while position <= member.position {
                let Some((text, next)) = start.and_then(|start| self.field(line, start, scratch)) else {
                    break 'members;
                };
                if position == member.position {
                    member.values.push_text(text);
                }
                (start, position) = (next, position + 1);
            }
        }
        row.close();
        Ok(())
    }

    /// The field at `start`, and the start of the next. `None` if its quote is not closed.
    fn field<'a>(&self, line: &'a str, start: usize, scratch: &'a mut String) -> Option<(&'a str, Option<usize>)> {
        let rest = &line[start..];
        let (text, after) = match rest.strip_prefix(self.quote) {
            Some(inside) => {
                let (text, after) = inside.split_at(inside.find([self.quote, self.escape])?);
                (text, after.strip_prefix(self.quote))
            }
            None => {
                let (text, after) =
                    rest.split_at(rest.find([self.separator, self.quote, self.escape]).unwrap_or(rest.len()));
                (text, Some(after))
            }
        };
        match after {
            Some("") => Some((text, None)),
            Some(after) if after.starts_with(self.separator) => {
                Some((text, Some(line.len() - after.len() + self.separator.len_utf8())))
            }
            _ => self.unusual_field(line, start, scratch),
        }
    }

    /// A field with escapes or inner quotes, by opencsv's own rules.
    fn unusual_field<'a>(&self, line: &str, start: usize, text: &'a mut String) -> Option<(&'a str, Option<usize>)> {
        let (mut in_quotes, mut in_field, mut chars) = (false, false, line[start..].char_indices().peekable());
        text.clear();
        while let Some((offset, c)) = chars.next() {
            let (at, inside) = (start + offset, in_quotes || in_field);
            if c == self.escape {
                text.extend(
                    chars.next_if(|(_, next)| inside && [self.quote, self.escape].contains(next)).map(|(_, c)| c),
                );
            } else if c == self.quote {
                if chars.next_if(|(_, next)| inside && *next == self.quote).is_some() {
                    text.push(c);
                } else {
                    let is_inner = line[..at].chars().nth(2).is_some()
                        && !line[..at].ends_with(self.separator)
                        && chars.peek().is_some_and(|(_, next)| *next != self.separator);
                    if is_inner && !text.is_empty() && text.chars().rev().all(char::is_whitespace) {
                        text.clear();
                    } else if is_inner {
                        text.push(c);
                    }
                    in_quotes = !in_quotes;
                }
                in_field = !in_field;
            } else if c == self.separator && !in_quotes {
                return Some((text, Some(at + c.len_utf8())));
            } else {
                text.push(c);
                in_field = true;
            }
        }
        (!in_quotes).then_some((text, None))
    }

    /// As in Hive, every value is quoted, and NULL is an empty field.
    pub(super) fn printer<'a>(&'a self, array: &'a ArrayRef, zone: Zone) -> Result<PrintField<'a>, Cause> {
        let printer = Printer::new(array.as_ref(), zone)?;
        Ok(Box::new(move |row, out| {
            if printer.is_null(row) {
                return Ok(());
            }
            out.push(self.quote);
            let start = out.len();
            printer.text(row, out);
            if has_line_break(&out[start..]) {
                return Err("a value holds a line break, which would split its row; use ORC or Parquet");
            }
            if let Some(first) = out[start..].find([self.quote, self.escape]) {
                for c in out.split_off(start + first).chars() {
                    match c {
                        _ if c == self.quote => out.extend([self.quote_escape, c]),
                        _ if c == self.escape => out.extend([c, c]),
                        _ => out.push(c),
                    }
                }
            }
            out.push(self.quote);
            Ok(())
        }))
    }
}
