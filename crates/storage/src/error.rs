use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    #[error("a committed change to {subject} has not reached its files, and will once this is put right: {cause}")]
    Unpublished { subject: String, cause: String },
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Metastore(#[from] lakemill_metastore::Error),
    #[error(transparent)]
    Files(#[from] lakemill_files::Error),
    #[error(transparent)]
    Format(#[from] lakemill_formats::Error),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("Delta log: {0}")]
    Delta(#[from] deltalake_core::DeltaTableError),
    #[error("Delta log: {0}")]
    DeltaKernel(#[from] deltalake_core::kernel::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

/// Names the file in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for std::io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), source })
    }
}

/// For removals, which may be repeated.
pub(crate) fn unless_missing(outcome: std::io::Result<()>) -> std::io::Result<()> {
    outcome.or_else(|error| if error.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
