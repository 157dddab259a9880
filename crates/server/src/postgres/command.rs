//! Tells the statements that PostgreSQL's clients send for themselves from those that are for the engine.

use itertools::Itertools;

use super::lexer::{Lexeme, Sql};
use super::wire::{Outcome, refuse};

/// Reported at login. None can be set to anything else.
pub(super) const SETTINGS: &[(&str, &str)] = &[
    ("server_version", "16.0"),
    ("server_encoding", "UTF8"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, MDY"),
    ("integer_datetimes", "on"),
    ("standard_conforming_strings", "on"),
];

const OTHER_SETTINGS: &[(&str, &str)] =
    &[("transaction_isolation", "read committed"), ("max_identifier_length", "200"), ("server_version_num", "160000")];

/// They change no result.
const IGNORED_SETTINGS: &[&str] = &["application_name", "extra_float_digits", "client_min_messages", "intervalstyle"];
const CATALOG_FUNCTIONS: &[&str] =
    &["version", "current_schema", "current_schemas", "current_setting", "to_regtype", "format_type"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Command {
    Begin {
        is_read_only: bool,
    },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// `None` is all.
    Deallocate(Option<String>),
    Set(String, String),
    Show(&'static str),
    /// A query of `pg_catalog` or `information_schema`, unless it names this table and the table exists.
    Catalog {
        unless_table: Option<String>,
    },
    Engine,
}

fn spelled(lexeme: &Lexeme) -> String {
    match lexeme {
        Lexeme::Word(word) => word.to_lowercase(),
        Lexeme::Name(text) | Lexeme::Text(text) => text.clone(),
        Lexeme::Mark(mark) => mark.to_string(),
        Lexeme::Parameter(_) | Lexeme::Blank => String::new(),
    }
}

pub(super) fn setting(name: &str) -> Option<(&'static str, &'static str)> {
    SETTINGS.iter().chain(OTHER_SETTINGS).copied().find(|(known, _)| known.eq_ignore_ascii_case(name))
}

/// Whether setting it to `value` needs nothing done.
pub(super) fn is_settled(name: &str, value: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(['-', ' '], "");
    let is_current =
        |(_, current): (&str, &str)| plain(current).starts_with(&plain(value)) || plain(value) == "unicode";
    IGNORED_SETTINGS.contains(&name) || setting(name).is_some_and(is_current)
}

impl Command {
    pub fn of(sql: &Sql) -> Outcome<Self> {
        let start = sql.significant().take(16).map(spelled).collect_vec();
        let mut words = start.iter().map(String::as_str).collect_vec();
        if matches!(words[..], [_, "work" | "transaction" | "savepoint" | "prepare" | "session", ..]) {
            words.remove(1);
        }
        let is_known = |name: &str| {
            IGNORED_SETTINGS.contains(&name) || setting(name).is_some() || ["timezone", "search_path"].contains(&name)
        };
        Ok(match words[..] {
            ["begin" | "start", ref modes @ ..] => match modes
                .iter()
                .filter(|word| **word != ",")
                .join(" ")
                .replace("isolation level read committed", "")
                .trim()
            {
                "" | "read write" => Self::Begin { is_read_only: false },
                "read only" => Self::Begin { is_read_only: true },
                other => refuse!("0A000", "a transaction that is {other} is not supported"),
            },
            ["commit" | "end"] => Self::Commit,
            ["rollback" | "abort"] => Self::Rollback,
            ["rollback", "to", .., name] => Self::RollbackTo(name.to_owned()),
            ["savepoint", name] => Self::Savepoint(name.to_owned()),
            ["release", name] => Self::Release(name.to_owned()),
            ["deallocate", name] => Self::Deallocate((name != "all").then(|| name.to_owned())),
            ["set", name, "to" | "=", ref value @ ..] if is_known(name) => Self::Set(name.to_owned(), value.concat()),
            // The engine would take any key, and nobody would learn that these did nothing.
            [
                "set",
                name @ ("statement_timeout"
                | "lock_timeout"
                | "role"
                | "default_transaction_read_only"
                | "characteristics"),
                ..,
            ] => {
                refuse!("0A000", "SET {name} is not supported")
            }
            ["show", "isolation", "level"] => Self::Show("transaction_isolation"),
            ["show", "timezone"] | ["show", "time", "zone"] => Self::Show("TimeZone"),
            ["show", "search_path"] => Self::Show("search_path"),
            ["show", name] if let Some((name, _)) = setting(name) => Self::Show(name),
            ["select" | "with" | "(", ..] => of_query(sql),
            _ => Self::Engine,
        })
    }
}

fn of_query(sql: &Sql) -> Command {
    let word = |lexeme: &Lexeme| if matches!(lexeme, Lexeme::Text(_)) { String::new() } else { spelled(lexeme) };
    let mut unless_table = None;
    for (first, second) in sql.significant().map(word).tuple_windows() {
        match (first.as_str(), second.as_str()) {
            ("pg_catalog" | "information_schema", ".") => return Command::Catalog { unless_table: None },
            (name, "(") if name.starts_with("pg_") || CATALOG_FUNCTIONS.contains(&name) => {
                return Command::Catalog { unless_table: None };
            }
            ("from" | "join", name) if name.starts_with("pg_") => unless_table = unless_table.or(Some(second)),
            _ => {}
        }
    }
    unless_table.map_or(Command::Engine, |table| Command::Catalog { unless_table: Some(table) })
}
