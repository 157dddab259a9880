//! Errors, and the place in a script that they point at.

use std::fmt;

use datafusion::error::DataFusionError;
use lakemill_syntax::Position;
use lakemill_syntax::ast::{Ident, Spanned};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most of a line that an error shows on either side of its place.
const EXCERPT_REACH: usize = 60;
const VANISHED: &str = "was replaced or removed while it was being read";

#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    message: String,
    /// Within the statement.
    position: Option<Position>,
    place: Option<Box<Place>>,
    kind: ErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Failed,
    /// Other work got in the way, so the same statement may succeed if it runs again.
    Conflict,
    /// The caller's role does not allow it.
    Denied,
    Cancelled,
}

#[derive(Clone, Debug)]
struct Place {
    source: String,
    position: Position,
    before: String,
    after: String,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), position: None, place: None, kind: ErrorKind::Failed }
    }

    pub fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, ..Self::new(message) }
    }

    pub fn cancelled() -> Self {
        Self::of_kind(ErrorKind::Cancelled, "cancelled")
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Without the excerpt of the script.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where in the script it is.
    pub fn position(&self) -> Option<Position> {
        self.place.as_ref().map(|place| place.position)
    }

    /// For an error in text that the user is not looking at, such as a view's.
    pub fn inside(self, what: impl fmt::Display) -> Self {
        Self { message: format!("in {what}: {}", self.message), position: None, ..self }
    }

    /// Shows the error at its place in `statement`, which begins at `start` in the script called `source`.
    pub(crate) fn placed(self, source: &str, statement: &str, start: Position) -> Self {
        if self.place.is_some() {
            return self;
        }
        let Position { line, column } = self.position.unwrap_or(Position { line: 1, column: 1 });
        let text = statement.lines().nth(line as usize - 1).unwrap_or_default().replace('\t', " ");
        let offset = (column as usize).saturating_sub(1);
        let before = text.chars().take(offset).skip(offset.saturating_sub(EXCERPT_REACH)).collect();
        let after = text.chars().skip(offset).take(EXCERPT_REACH).collect();
        let column = if line == 1 { start.column + column - 1 } else { column };
        let position = Position { line: start.line + line - 1, column };
        Self { place: Some(Box::new(Place { source: source.to_owned(), position, before, after })), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        let Some(Place { source, position: Position { line, column }, before, after }) = self.place.as_deref() else {
            return Ok(());
        };
        let indent = unicode_width::UnicodeWidthStr::width(before.as_str());
        write!(f, "\n  at {source}, line {line}, column {column}\n    {before}{after}\n    {:indent$}^", "")
    }
}

/// Returns an error with a formatted message; `at NODE,` first gives it a place.
macro_rules! fail {
    (at $node:expr, $($message:tt)*) => {
        return $crate::error::At::at(Err($crate::Error::new(format!($($message)*))), $node)
    };
    ($($message:tt)*) => {
        return Err($crate::Error::new(format!($($message)*)))
    };
}
pub(crate) use fail;

/// Fails if any of the named pieces of syntax is present.
pub(crate) fn refuse<const N: usize>(syntax: [(bool, &str); N]) -> Result<()> {
    match syntax.into_iter().find(|(present, _)| *present) {
        Some((_, name)) => fail!("{name} is not supported"),
        None => Ok(()),
    }
}

/// Something that was written somewhere in a statement.
pub(crate) trait Written {
    fn start(&self) -> Position;
}

macro_rules! written {
    ($($node:ty),*) => {$(
        impl Written for $node {
            fn start(&self) -> Position {
                let start = self.span().start;
                Position { line: start.line, column: start.column }
            }
        }
    )*};
}
written!(
    lakemill_syntax::ast::Expr,
    lakemill_syntax::ast::ObjectName,
    lakemill_syntax::ast::SelectItem,
    lakemill_syntax::ast::SetExpr,
    lakemill_syntax::ast::TableFactor
);

impl Written for Ident {
    fn start(&self) -> Position {
        Position { line: self.span.start.line, column: self.span.start.column }
    }
}

pub(crate) trait At<T> {
    /// Gives the error this node's place, unless it has a closer one.
    fn at(self, node: &impl Written) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, node: &impl Written) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { position: error.position.or_else(|| Some(node.start()).filter(|start| start.line > 0)), ..error }
        })
    }
}

impl From<lakemill_syntax::Error> for Error {
    fn from(error: lakemill_syntax::Error) -> Self {
        Self { position: error.position.filter(|position| position.line > 0), ..Self::new(error.message) }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(cause) => {
                cause.downcast_ref().cloned().unwrap_or_else(|| Self::new(cause.to_string()))
            }
            DataFusionError::Plan(message) | DataFusionError::Execution(message) => Self::new(message),
            DataFusionError::ResourcesExhausted(message) => Self::new(format!(
                "the statement needs more memory than its cluster or lakemill.memory_limit allows: {message}"
            )),
            DataFusionError::ParquetError(cause) if let parquet::errors::ParquetError::External(cause) = &**cause => {
                Self::new(cause.to_string())
            }
            cause => Self::new(cause.strip_backtrace()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<lakemill_metastore::Error> for Error {
    fn from(error: lakemill_metastore::Error) -> Self {
        let is_conflict = matches!(error, lakemill_metastore::Error::Conflict(_));
        Self::of_kind(if is_conflict { ErrorKind::Conflict } else { ErrorKind::Failed }, error.to_string())
    }
}

impl From<lakemill_files::Error> for Error {
    fn from(error: lakemill_files::Error) -> Self {
        let is_denied = matches!(error, lakemill_files::Error::HostDenied(_));
        Self::of_kind(if is_denied { ErrorKind::Denied } else { ErrorKind::Failed }, error.to_string())
    }
}

impl From<lakemill_storage::Error> for Error {
    fn from(error: lakemill_storage::Error) -> Self {
        match error {
            lakemill_storage::Error::Metastore(error) => error.into(),
            error => Self::new(error.to_string()),
        }
    }
}

impl Error {
    /// An overwrite took a file away between its being listed and read.
    pub(crate) fn vanished(file: &str) -> Self {
        Self::of_kind(ErrorKind::Conflict, format!("{file} {VANISHED}"))
    }

    /// Only its message has come through.
    pub(crate) fn of_worker(self) -> Self {
        Self { kind: if self.message.ends_with(VANISHED) { ErrorKind::Conflict } else { self.kind }, ..self }
    }
}

macro_rules! plain {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::new(error.to_string())
            }
        }
    )*};
}
plain!(
    arrow::error::ArrowError,
    lakemill_connections::Error,
    lakemill_formats::Error,
    lakemill_import::Error,
    lakemill_online::Error,
    std::io::Error,
    tokio::task::JoinError
);
