//! What can go wrong with a format or a file.

use lakemill_types::quote_name;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file cannot be read. [`crate::Format::read`] adds the file's name.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The table's declaration has to change.
    #[error("{0}")]
    Declaration(String),
    #[error("cannot read {file} as {format}: {cause}")]
    Read { file: String, format: &'static str, cause: Cause },
    /// The format cannot hold a type or a value.
    #[error("cannot write column {}: {reason}", quote_name(column))]
    Column { column: String, reason: String },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
}

impl Error {
    pub(crate) fn column(column: &str, reason: impl ToString) -> Self {
        Self::Column { column: column.to_owned(), reason: reason.to_string() }
    }
}
