//! Hive's default text, `LazySimpleSerDe`: a separator for each level of nesting, and no quotes.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lakemill_types::Zone;
use lakemill_types::render::Printer;
use memchr::{memchr, memchr2};

use super::builder::{Builder, Record, Shape};
use super::{LINE_BREAK_REFUSAL, PrintField, has_line_break};
use crate::Result;
use crate::error::Cause;
use crate::properties::Properties;

/// The keys that set the first three separators. The misspelt one is Hive 2's.
const SEPARATOR_KEYS: [&[&str]; 3] =
    [&["field.delim", "serialization.format"], &["collection.delim", "colelction.delim"], &["mapkey.delim"]];

/// Hive's separators, by level: the control characters other than tab, line ends, form feed and escape.
const SEPARATORS: [u8; 24] = [1, 2, 3, 4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29];

const TOO_DEEP: &str = "delimited text has separators for only 24 levels of nesting";

#[derive(Clone, Debug)]
pub(crate) struct Delimited {
    separators: Vec<String>,
    escape: Option<u8>,
    null: String,
    last_column_takes_rest: bool,
}

/// As in Hive, a number is a character's code, and of other text only the first character counts.
fn character(properties: Properties, key: &str) -> Result<Option<char>> {
    let Some(text) = properties.text(key) else { return Ok(None) };
    match text.parse::<i8>().map(u8::try_from) {
        Ok(Ok(code)) => Ok(Some(code.into())),
        Ok(Err(_)) => Err(properties.refusal(key, "write the character itself, and declare serialization.encoding")),
        Err(_) => Ok(text.chars().next()),
    }
}

impl Delimited {
    pub fn new(properties: Properties) -> Result<Self> {
        properties.only("hive.lazysimple.extended_boolean_literal", "false")?;
        properties.only("hive.serialization.decode.binary.as.base64", "true")?;
        let mut separators = SEPARATORS.map(|code| char::from(code).to_string()).to_vec();
        for (separator, keys) in separators.iter_mut().zip(SEPARATOR_KEYS) {
            if let Some(key) = keys.iter().find(|key| properties.text(key).is_some())
                && let Some(chosen) = character(properties, key)?
            {
                *separator = chosen.into();
            }
        }
        let escape = match character(properties, "escape.delim")? {
            Some(escape) if !escape.is_ascii() => return Err(properties.refusal("escape.delim", "it must be ASCII")),
            escape => escape.map(|escape| escape as u8),
        };
        Ok(Self {
            separators,
            escape,
            null: properties.text("serialization.null.format").unwrap_or("\\N").to_owned(),
            last_column_takes_rest: properties.flag("serialization.last.column.takes.rest"),
        })
    }

    /// `MultiDelimitSerDe`, for which all of `field.delim` counts.
    pub fn with_long_field_separator(properties: Properties) -> Result<Self> {
        let separator = properties.text("field.delim").filter(|separator| !separator.is_empty());
        let mut format = Self::new(properties)?;
        format.separators[0] = separator.ok_or_else(|| properties.refusal("field.delim", "it is needed"))?.to_owned();
        Ok(format)
    }

    fn separator(&self, level: usize) -> Result<&str, &'static str> {
        self.separators.get(level).map(String::as_str).ok_or(TOO_DEEP)
    }

    /// The text before the first separator that is not escaped, and the text after it, if there is one.
    #[inline]
    fn cut<'a>(&self, text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
        let (bytes, first, mut from) = (text.as_bytes(), separator.as_bytes()[0], 0);
        let find = |rest| self.escape.map_or_else(|| memchr(first, rest), |escape| memchr2(first, escape, rest));
        while let Some(found) = bytes.get(from..).and_then(find) {
            let at = from + found;
            if bytes[at] == first && (separator.len() == 1 || bytes[at..].starts_with(separator.as_bytes())) {
                return (&text[..at], Some(&text[at + separator.len()..]));
            }
            from = at + 1 + usize::from(bytes[at] != first);
        }
        (text, None)
    }

    pub(super) fn parse(&self, line: &str, row: &mut Record, scratch: &mut String) -> Result<(), String> {
        Ok(self.parse_record(line, 0, row, scratch)?)
    }

    fn parse_record(
        &self,
        text: &str,
        level: usize,
        record: &mut Record,
        scratch: &mut String,
    ) -> Result<(), &'static str> {
        let (separator, mut rest, mut position) = (self.separator(level)?, Some(text), 0);
        for member in &mut record.members {
            while position < member.position
                && let Some(text) = rest
            {
                (rest, position) = (self.cut(text, separator).1, position + 1);
            }
            let Some(text) = rest else { break };
            position += 1;
            let takes_rest = self.last_column_takes_rest && level == 0 && position == record.width;
            let field;
            (field, rest) = if takes_rest { (text, None) } else { self.cut(text, separator) };
            self.parse_value(field, level + 1, &mut member.values, scratch)?;
        }
        record.close();
        Ok(())
    }

    #[inline]
    fn parse_value(
        &self,
        text: &str,
        level: usize,
        to: &mut Builder,
        scratch: &mut String,
    ) -> Result<(), &'static str> {
        match to.shape {
            _ if text == self.null => to.push_null(),
            Shape::Scalar(_) => to.push_text(self.unescape(text, scratch)),
            _ => self.parse_nested(text, level, to, scratch)?,
        }
        Ok(())
    }

    fn parse_nested(
        &self,
        text: &str,
        level: usize,
        to: &mut Builder,
        scratch: &mut String,
    ) -> Result<(), &'static str> {
        let (separator, mut rest) = (self.separator(level)?, (!text.is_empty()).then_some(text));
        let items = std::iter::from_fn(|| {
            let item;
            (item, rest) = self.cut(rest?, separator);
            Some(item)
        });
        match &mut to.shape {
            Shape::Array(elements) => {
                for item in items {
                    self.parse_value(item, level + 1, elements, scratch)?;
                }
            }
            Shape::Map(sides) => {
                for item in items {
                    let (key, value) = self.cut(item, self.separator(level + 1)?);
                    self.parse_value(key, level + 2, &mut sides[0], scratch)?;
                    self.parse_value(value.unwrap_or(&self.null), level + 2, &mut sides[1], scratch)?;
                }
            }
            Shape::Struct(record) => self.parse_record(text, level, record, scratch)?,
            Shape::Scalar(_) => {}
        }
        to.close();
        Ok(())
    }

    #[inline]
    fn unescape<'a>(&self, text: &'a str, scratch: &'a mut String) -> &'a str {
        let Some(escape) = self.escape.map(char::from).filter(|escape| text.contains(*escape)) else { return text };
        scratch.clear();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            scratch.push(match (c == escape).then(|| chars.next()).flatten() {
                Some('n') => '\n',
                Some('r') => '\r',
                escaped => escaped.unwrap_or(c),
            });
        }
        scratch
    }

    pub(super) fn field_separator(&self) -> &str {
        &self.separators[0]
    }

    /// `level` is 1 for a column.
    pub(super) fn printer<'a>(
        &'a self,
        array: &'a ArrayRef,
        level: usize,
        zone: Zone,
    ) -> Result<PrintField<'a>, Cause> {
        let print: PrintField = match array.data_type() {
            DataType::List(_) => {
                let (list, separator) = (array.as_list::<i32>(), self.separator(level)?);
                let element = self.printer(list.values(), level + 1, zone)?;
                Box::new(move |row, out| joined(items(list.offsets(), row), separator, out, &element))
            }
            DataType::Map(..) => {
                let (map, separator, colon) = (array.as_map(), self.separator(level)?, self.separator(level + 1)?);
                let sides = [self.printer(map.keys(), level + 2, zone)?, self.printer(map.values(), level + 2, zone)?];
                let entry = move |at, out: &mut String| joined(&sides, colon, out, |side, out| side(at, out));
                Box::new(move |row, out| joined(items(map.offsets(), row), separator, out, &entry))
            }
            DataType::Struct(_) => {
                let members = array.as_struct().columns().iter().map(|member| self.printer(member, level + 1, zone));
                let (members, separator) = (members.collect::<Result<Vec<_>, _>>()?, self.separator(level)?);
                Box::new(move |row, out| joined(&members, separator, out, |member, out| member(row, out)))
            }
            DataType::Utf8View => {
                let texts = array.as_string_view();
                Box::new(move |row, out| self.print_text(texts.value(row), out))
            }
            DataType::BinaryView => {
                let values = array.as_binary_view();
                Box::new(move |row, out| self.print_text(&BASE64_STANDARD.encode(values.value(row)), out))
            }
            _ => {
                let printer = Printer::new(array.as_ref(), zone)?;
                Box::new(move |row, out| {
                    let start = out.len();
                    printer.text(row, out);
                    // A timestamp has spaces and colons, and either may be a separator.
                    if self.escape.is_some() && out[start..].contains(|c| self.needs_escape(c)) {
                        self.print_text(&out.split_off(start), out)?;
                    }
                    Ok(())
                })
            }
        };
        let Some(nulls) = array.logical_nulls() else { return Ok(print) };
        Ok(Box::new(move |row, out| {
            if nulls.is_valid(row) {
                return print(row, out);
            }
            out.push_str(&self.null);
            Ok(())
        }))
    }

    fn needs_escape(&self, c: char) -> bool {
        let (chosen, fixed) = (&self.separators[..SEPARATOR_KEYS.len()], &SEPARATORS[SEPARATOR_KEYS.len()..]);
        self.escape.map(char::from) == Some(c)
            || chosen.iter().any(|separator| separator.starts_with(c))
            || (c < ' ' && fixed.contains(&(c as u8)))
    }

    /// With no escape character, a separator inside a value is written as it is, as Hive does.
    fn print_text(&self, text: &str, out: &mut String) -> Result<(), &'static str> {
        let Some(escape) = self.escape.map(char::from) else {
            out.push_str(text);
            return if has_line_break(text) { Err(LINE_BREAK_REFUSAL) } else { Ok(()) };
        };
        for c in text.chars() {
            match c {
                '\n' => out.extend([escape, 'n']),
                '\r' => out.extend([escape, 'r']),
                _ if self.needs_escape(c) => out.extend([escape, c]),
                _ => out.push(c),
            }
        }
        Ok(())
    }
}

fn items(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn joined<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    out: &mut String,
    print: impl Fn(T, &mut String) -> Result<(), &'static str>,
) -> Result<(), &'static str> {
    items.into_iter().enumerate().try_for_each(|(position, item)| {
        out.push_str(if position > 0 { separator } else { "" });
        print(item, out)
    })
}
