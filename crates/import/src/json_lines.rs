//! One JSON object on each line. Its keys are the columns; a nested value is kept as its JSON text.

use std::borrow::Cow;

use indexmap::IndexSet;
use jiter::{Jiter, JiterResult, Peek};

use crate::source::{Cell, Origin, Row};
use crate::{Error, Result, fail};

const MAX_KEYS: usize = 10_000;

fn members<'t>(json: &'t str, mut add: impl FnMut(&str, Cell<'t>)) -> JiterResult<()> {
    let (mut parser, mut key) = (Jiter::new(json.as_bytes()).with_allow_inf_nan(), String::new());
    let mut next = parser.next_object()?.map(|name| name.clone_into(&mut key));
    while next.is_some() {
        let (peek, start) = (parser.peek()?, parser.current_index());
        parser.known_skip(peek)?;
        let raw = &json[start..parser.current_index()];
        let (text, origin) = match peek {
            Peek::Null => (Cow::Borrowed(""), Origin::Written),
            Peek::String if raw.contains('\\') => {
                (Jiter::new(raw.as_bytes()).next_str()?.to_owned().into(), Origin::JsonString)
            }
            Peek::String => (raw[1..raw.len() - 1].into(), Origin::JsonString),
            _ => (raw.into(), Origin::Typed),
        };
        add(&key, Cell { text, origin });
        next = parser.next_key()?.map(|name| name.clone_into(&mut key));
    }
    parser.finish()
}

fn objects(text: &str, first_line: u64) -> impl Iterator<Item = (u64, &str)> {
    (first_line..).zip(text.lines()).filter(|(_, json)| !json.trim().is_empty())
}

fn malformed(line: u64, error: &jiter::JiterError) -> Error {
    Error(format!("line {line} is not one JSON object: {} at byte {}", error.error_type, error.index + 1))
}

pub(crate) fn keys(text: &str, first_line: u64) -> Result<IndexSet<String>> {
    let mut keys = IndexSet::new();
    for (line, json) in objects(text, first_line) {
        let add = |key: &str, _| {
            if !keys.contains(key) {
                keys.insert(key.to_owned());
            }
        };
        members(json, add).map_err(|error| malformed(line, &error))?;
        if keys.len() > MAX_KEYS {
            fail!("by line {line} the objects have more than {MAX_KEYS} different keys");
        }
    }
    Ok(keys)
}

pub(crate) fn visit<E: From<Error>>(
    keys: &IndexSet<String>,
    text: &str,
    first_line: u64,
    visit: &mut dyn FnMut(Row) -> Result<(), E>,
) -> Result<(), E> {
    let mut cells = Vec::new();
    for (line, json) in objects(text, first_line) {
        cells.clear();
        cells.resize(keys.len(), Cell::written("".into()));
        let put =
            |key: &str, cell| keys.get_index_of(key).into_iter().zip([cell]).for_each(|(at, cell)| cells[at] = cell);
        members(json, put).map_err(|error| malformed(line, &error))?;
        visit(Row { line, cells: &cells })?;
    }
    Ok(())
}
