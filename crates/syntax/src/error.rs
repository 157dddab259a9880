//! Syntax errors and their places.

use sqlparser::parser::ParserError;
use sqlparser::tokenizer::Location;

/// Both count from 1; a column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    pub(crate) fn after(self, text: &str) -> Self {
        match text.rsplit_once('\n') {
            Some((_, last)) => {
                Self { line: self.line + text.matches('\n').count() as u64, column: last.chars().count() as u64 + 1 }
            }
            None => Self { column: self.column + text.chars().count() as u64, ..self },
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub position: Option<Position>,
}

pub(crate) type Parsed<T> = Result<T, ParserError>;

/// sqlparser's errors carry their place at the end of the message, so ours do too.
pub(crate) fn error_at<T>(place: Location, message: impl std::fmt::Display) -> Parsed<T> {
    Err(ParserError::ParserError(format!("{message}{place}")))
}

impl Error {
    /// An error with no place is about the end of `text`.
    pub(crate) fn within(text: &str, error: ParserError) -> Self {
        let (ParserError::TokenizerError(message) | ParserError::ParserError(message)) = error else {
            return Self { message: "the statement is nested too deeply".to_owned(), position: None };
        };
        let placed = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Position { line: line.parse().ok()?, column: column.parse().ok()? }))
        });
        let (message, position) = placed.unwrap_or((&message, Position::START.after(text.trim_end())));
        let message = message.replacen("Expected: ", "expected ", 1).replace("found: EOF", "found the end");
        Self { message: message.replacen(", found: ", ", found ", 1), position: Some(position) }
    }
}
