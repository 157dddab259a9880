//! Scripts: where statements end, and the variables in them.

use crate::Position;

/// Variables may be defined by others; this ends a cycle, as Hive's limit does.
const MAX_SUBSTITUTION_DEPTH: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    /// From the statement's first word, without its `;`.
    pub text: String,
    pub start: Position,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    pub statements: Vec<Piece>,
    /// Whether the last statement has its `;`.
    pub terminated: bool,
}

pub fn split(script: &str) -> Script {
    let mut rest = script.trim_start_matches('\u{feff}');
    let (mut statements, mut start) = (Vec::new(), Position::START);
    loop {
        let blank;
        (blank, rest) = rest.split_at(rest.len() - skip_blank(rest).len());
        start = start.after(blank);
        if rest.is_empty() {
            return Script { statements, terminated: true };
        }
        let (text, length) = first_statement(rest);
        if !text.is_empty() {
            statements.push(Piece { text, start });
        }
        let Some(length) = length else { return Script { statements, terminated: false } };
        start = start.after(&rest[..length]);
        rest = &rest[length..];
    }
}

fn skip_blank(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if text.starts_with("--") {
            text = text.split_once('\n').map_or("", |(_, rest)| rest);
        } else if let Some((_, rest)) = text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            text = rest;
        } else {
            return text;
        }
    }
}

/// The first word, in lower case, and what follows it.
pub(crate) fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    (word.to_lowercase(), rest)
}

/// The text, and the length through its `;` if it has one.
fn first_statement(script: &str) -> (String, Option<usize>) {
    // In a command, `/*` is part of a path; and since it is not tokenized, its comments are dropped here.
    let is_shell = script.starts_with('!');
    let is_command = is_shell || matches!(first_word(script).0.as_str(), "dfs" | "set" | "source" | "add" | "reset");
    let (bytes, mut text, mut copied, mut at) = (script.as_bytes(), String::new(), 0, 0);
    let past = |from: usize, end: &str| script[from..].find(end).map_or(bytes.len(), |found| from + found + end.len());
    while at < bytes.len() {
        match bytes[at..] {
            [b';', ..] => return ((text + &script[copied..at]).trim_end().to_owned(), Some(at + 1)),
            [b'\\', b';', ..] => {
                text += &script[copied..at];
                (copied, at) = (at + 1, at + 2);
            }
            [b'-', b'-', ..] if !is_shell => {
                let end = past(at, "\n");
                if is_command {
                    text += &script[copied..at];
                    copied = end;
                }
                at = end;
            }
            [b'/', b'*', ..] if !is_command => at = past(at + 2, "*/"),
            [b'`', ..] => at = past(at + 1, "`"),
            [quote @ (b'\'' | b'"'), ..] => {
                at += 1;
                while at < bytes.len() && bytes[at] != quote {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
            }
            _ => at += 1,
        }
    }
    ((text + &script[copied..]).trim_end().to_owned(), None)
}

/// Replaces each `${name}` that `lookup` knows, inside quotes too.
pub fn substitute(text: &str, lookup: &dyn Fn(&str) -> Option<String>) -> Result<String, crate::Error> {
    let mut text = text.to_owned();
    for _ in 0..MAX_SUBSTITUTION_DEPTH {
        let mut parts = text.split("${");
        let (mut next, mut changed) = (parts.next().unwrap_or_default().to_owned(), false);
        for part in parts {
            match part.split_once('}').and_then(|(name, rest)| Some((lookup(name)?, rest))) {
                Some((value, rest)) => {
                    next.extend([&value, rest]);
                    changed = true;
                }
                None => next.extend(["${", part]),
            }
            crate::tokens::check_length(&next)?;
        }
        if !changed {
            return Ok(text);
        }
        text = next;
    }
    let message = format!("variables refer to each other more than {MAX_SUBSTITUTION_DEPTH} deep");
    Err(crate::Error { message, position: None })
}
