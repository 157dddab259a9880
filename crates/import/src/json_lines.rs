//! One JSON object on each line. Its keys are the columns; a nested value is kept as its JSON text.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexSet;
use jiter::{Jiter, JiterResult, Peek};

use crate::source::{Cell, Origin, Row};
use crate::{Error, Result, fail};

const MAX_KEYS: usize = 10_000;

pub(crate) struct Keys {
    pub names: IndexSet<String>,
    met_another: AtomicBool,
}

/// `find` is given each key, and `add` what that gave, with the value.
#[inline]
fn members<'t, K>(json: &'t str, mut find: impl FnMut(&str) -> K, mut add: impl FnMut(K, Cell<'t>)) -> JiterResult<()> {
    let mut parser = Jiter::new(json.as_bytes()).with_allow_inf_nan();
    let mut next = parser.next_object()?.map(&mut find);
    while let Some(key) = next {
        let (peek, start) = (parser.peek()?, parser.current_index());
        parser.known_skip(peek)?;
        let raw = &json[start..parser.current_index()];
        let (text, origin) = match peek {
            Peek::Null => (Cow::Borrowed(""), Origin::Written),
            Peek::String if raw.bytes().fold(false, |found, byte| found | (byte == b'\\')) => {
                (Jiter::new(raw.as_bytes()).next_str()?.to_owned().into(), Origin::JsonString)
            }
            Peek::String => (raw[1..raw.len() - 1].into(), Origin::JsonString),
            _ => (raw.into(), Origin::Typed),
        };
        add(key, Cell { text, origin });
        next = parser.next_key()?.map(&mut find);
    }
    parser.finish()
}

/// A line ends in LF, CR LF or CR.
fn objects(text: &str, first_line: u64) -> impl Iterator<Item = (u64, &str)> {
    let bytes = text.as_bytes();
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
    let lines = ends.chain([text.len()]).scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    (first_line..).zip(lines).filter(|(_, json)| !json.trim_start().is_empty())
}

fn malformed(line: u64, error: &jiter::JiterError) -> Error {
    Error(format!("line {line} is not one JSON object: {} at byte {}", error.error_type, error.index + 1))
}

pub(crate) fn names(text: &str, first_line: u64) -> Result<IndexSet<String>> {
    let mut names = IndexSet::new();
    for (line, json) in objects(text, first_line) {
        let add = |key: &str| names.contains(key) || names.insert(key.to_owned());
        members(json, add, |_, _| {}).map_err(|error| malformed(line, &error))?;
        if names.len() > MAX_KEYS {
            fail!("by line {line} the objects have more than {MAX_KEYS} different keys");
        }
    }
    Ok(names)
}

impl Keys {
    pub fn new(names: IndexSet<String>) -> Self {
        Self { names, met_another: AtomicBool::new(false) }
    }

    /// Whether a visit has failed at a key that is not one of these.
    pub fn are_too_few(&self) -> bool {
        self.met_another.load(Ordering::Relaxed)
    }

    pub fn visit<E: From<Error>>(
        &self,
        text: &str,
        first_line: u64,
        visit: &mut dyn FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cells = Vec::new();
        for (line, json) in objects(text, first_line) {
            cells.clear();
            cells.resize(self.names.len(), Cell::written("".into()));
            let (mut next, mut has_other) = (0, false);
            // Most objects have their keys in one order.
            let find = |key: &str| {
                let is_next = self.names.get_index(next).is_some_and(|name| name == key);
                if is_next { Some(next) } else { self.names.get_index_of(key) }.inspect(|at| next = at + 1)
            };
            let put = |at: Option<usize>, cell| match at {
                Some(at) => cells[at] = cell,
                None => has_other = true,
            };
            members(json, find, put).map_err(|error| malformed(line, &error))?;
            if has_other {
                self.met_another.store(true, Ordering::Relaxed);
                fail!("line {line} changed while the file was read");
            }
            visit(Row { line, cells: &cells })?;
        }
        Ok(())
    }
}
