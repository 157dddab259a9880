//! Functions of Java's regular expressions.

use std::sync::Arc;

use datafusion::error::DataFusionError;
use fancy_regex::Regex;
use lakemill_types::{SqlType, java_regex};

use crate::call::Call;
use crate::catalogue::Function;
use crate::lists::text_lists;
use crate::rows::{Bool, Compiled, Int, Kind, Text};
use crate::{Result, Typed, fail};

const STRING: SqlType = SqlType::String;

pub(crate) const FUNCTIONS: &[Function] = &[
    ("rlike regexp regexp_like", "text, pattern", rlike),
    ("regexp_extract", "text, pattern[, group]", extract),
    ("regexp_extract_all", "text, pattern[, group]", extract_all),
    ("regexp_replace", "text, pattern, replacement", replace),
    ("split", "text, pattern[, limit]", split),
];

fn gave_up(error: fancy_regex::Error) -> DataFusionError {
    DataFusionError::Execution(format!("a regular expression could not be matched: {error}"))
}

fn rlike(call: Call) -> Result<Typed> {
    let compiled = Compiled::new(java_regex);
    Ok(call.all(&STRING)?.kernel(SqlType::Boolean, move |args| {
        let (texts, mut patterns, mut results) =
            (args.read::<Text>(0), compiled.argument(args, 1), Bool::builder(args));
        for row in args.complete_rows() {
            results
                .append_option(row.map(|row| patterns.at(row)?.is_match(texts.at(row)).map_err(gave_up)).transpose()?);
        }
        Ok(Arc::new(results.finish()))
    }))
}

fn group_of(pattern: &Regex, number: i32) -> Result<usize> {
    match usize::try_from(number) {
        Ok(number) if number < pattern.captures_len() => Ok(number),
        _ => fail!("the pattern has no group {number}; 0 is the whole match"),
    }
}

fn extract(call: Call) -> Result<Typed> {
    let compiled = Compiled::new(java_regex);
    Ok(call.or(2, 1).taking(&[STRING, STRING, SqlType::Int])?.kernel(STRING, move |args| {
        let (texts, mut patterns, groups) = (args.read::<Text>(0), compiled.argument(args, 1), args.read::<Int>(2));
        args.write_texts(|row, out| {
            let pattern = patterns.at(row)?;
            let Some(found) = pattern.captures(texts.at(row)).map_err(gave_up)? else { return Ok(true) };
            Ok(found.get(group_of(pattern, groups.at(row))?).map(|group| out.push_str(group.as_str())).is_some())
        })
    }))
}

fn extract_all(call: Call) -> Result<Typed> {
    let compiled = Compiled::new(java_regex);
    Ok(call.or(2, 1).taking(&[STRING, STRING, SqlType::Int])?.kernel(SqlType::array(STRING), move |args| {
        let (texts, mut patterns, groups) = (args.read::<Text>(0), compiled.argument(args, 1), args.read::<Int>(2));
        text_lists(args, |row, items| {
            let pattern = patterns.at(row)?;
            for found in pattern.captures_iter(texts.at(row)) {
                items.append_value(
                    found.map_err(gave_up)?.get(group_of(pattern, groups.at(row))?).map_or("", |group| group.as_str()),
                );
            }
            Ok(true)
        })
    }))
}

enum Piece {
    Character(char),
    Digits(String),
    Name(String),
}

/// `$1` and `${name}` are groups, and a backslash makes the next character plain.
fn replacement(written: &str) -> std::result::Result<Vec<Piece>, String> {
    let (mut pieces, mut rest) = (Vec::new(), written.chars().peekable());
    while let Some(c) = rest.next() {
        pieces.push(match c {
            '\\' => {
                Piece::Character(rest.next().ok_or_else(|| format!("the replacement '{written}' ends in a backslash"))?)
            }
            '$' if rest.next_if_eq(&'{').is_some() => Piece::Name(rest.by_ref().take_while(|c| *c != '}').collect()),
            '$' if rest.peek().is_some_and(char::is_ascii_digit) => {
                Piece::Digits(std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)).collect())
            }
            '$' => return Err(format!("in the replacement '{written}', write \\\\$ for a plain $")),
            _ => Piece::Character(c),
        });
    }
    Ok(pieces)
}

/// Calls `visit` with each match. Unlike Rust, Java lets an empty match follow another directly.
fn each_match(pattern: &Regex, text: &str, mut visit: impl FnMut(usize, usize) -> Result<bool>) -> Result<()> {
    let mut from = 0;
    while from <= text.len()
        && let Some(found) = pattern.find_from_pos(text, from).map_err(gave_up)?
        && visit(found.start(), found.end())?
    {
        from = if found.range().is_empty() {
            found.end() + text[found.end()..].chars().next().map_or(1, char::len_utf8)
        } else {
            found.end()
        };
    }
    Ok(())
}

fn expand(pattern: &Regex, text: &str, start: usize, pieces: &[Piece], out: &mut String) -> Result<()> {
    let has_groups = pieces.iter().any(|piece| !matches!(piece, Piece::Character(_)));
    let groups = if has_groups { pattern.captures_from_pos(text, start).map_err(gave_up)? } else { None };
    for piece in pieces {
        match (piece, &groups) {
            (Piece::Character(c), _) => out.push(*c),
            (Piece::Name(name), Some(groups)) => out.extend(groups.name(name).map(|group| group.as_str())),
            (Piece::Digits(digits), Some(groups)) => {
                // As many digits as name a group.
                let number = |length: usize| digits[..length].parse().unwrap_or(i32::MAX);
                let length = (1..=digits.len()).rfind(|length| group_of(pattern, number(*length)).is_ok()).unwrap_or(1);
                out.extend(groups.get(group_of(pattern, number(length))?).map(|group| group.as_str()));
                out.push_str(&digits[length..]);
            }
            _ => {}
        }
    }
    Ok(())
}

fn replace(call: Call) -> Result<Typed> {
    let (patterns, replacements) = (Compiled::new(java_regex), Compiled::new(replacement));
    Ok(call.all(&STRING)?.kernel(STRING, move |args| {
        let (texts, mut patterns, mut replacements) =
            (args.read::<Text>(0), patterns.argument(args, 1), replacements.argument(args, 2));
        args.write_texts(|row, out| {
            let (text, pattern, mut copied) = (texts.at(row), patterns.at(row)?, 0);
            each_match(pattern, text, |start, end| {
                out.push_str(&text[copied..start]);
                copied = end;
                expand(pattern, text, start, replacements.at(row)?, out).map(|()| true)
            })?;
            out.push_str(&text[copied..]);
            Ok(true)
        })
    }))
}

/// Most separators are one plain character, which needs no regex engine.
pub(crate) enum Separator {
    Character(char),
    Pattern(Regex),
}

impl Separator {
    pub fn new(pattern: &str) -> std::result::Result<Self, String> {
        match pattern.chars().collect::<Vec<_>>()[..] {
            [c] if !".$|()[{^?*+\\".contains(c) => Ok(Self::Character(c)),
            ['\\', c] if c.is_ascii_punctuation() => Ok(Self::Character(c)),
            _ => java_regex(pattern).map(Self::Pattern),
        }
    }

    pub fn split<'t>(&self, text: &'t str, limit: usize, mut add: impl FnMut(&'t str)) -> Result<()> {
        let pattern = match self {
            Self::Character(separator) => {
                text.splitn(limit, *separator).for_each(add);
                return Ok(());
            }
            Self::Pattern(pattern) => pattern,
        };
        let (mut taken, mut parts) = (0, 1);
        each_match(pattern, text, |start, end| {
            if end > 0 && parts < limit {
                add(&text[taken..start]);
                (taken, parts) = (end, parts + 1);
            }
            Ok(parts < limit)
        })?;
        add(&text[taken..]);
        Ok(())
    }
}

fn split(call: Call) -> Result<Typed> {
    let compiled = Compiled::new(Separator::new);
    Ok(call.or(2, -1).taking(&[STRING, STRING, SqlType::Int])?.kernel(SqlType::array(STRING), move |args| {
        let (texts, mut separators, limits) = (args.read::<Text>(0), compiled.argument(args, 1), args.read::<Int>(2));
        text_lists(args, |row, items| {
            let limit = if limits.at(row) > 0 { limits.at(row) as usize } else { usize::MAX };
            separators.at(row)?.split(texts.at(row), limit, |part| items.append_value(part)).map(|()| true)
        })
    }))
}
