pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} has been moved or deleted", .0.display())]
    Vanished(std::path::PathBuf),
    /// Another commit came first; running the work again may succeed.
    #[error("{0} was changed by another statement at the same time; nothing was written")]
    Conflict(String),
    #[error("this home has format version {found}, and this Lakemill reads up to {supported}; upgrade Lakemill")]
    TooNew { found: usize, supported: usize },
    #[error("metastore: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("metastore: a stored record is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
}
