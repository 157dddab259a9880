//! Errors, sorted by what the client should do about them.

use lakemill_engine::ErrorKind;
use serde::Serialize;
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error, Serialize, ToSchema)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// Of an error in a script.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ErrorKind)]
pub enum Kind {
    Invalid,
    NotSignedIn,
    Denied,
    Unknown,
    Conflict,
    Cancelled,
    TooLarge,
    TooMany,
    /// The server's fault, or its disk's.
    Internal,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), line: None, column: None }
    }
}

macro_rules! fail {
    ($kind:ident: $($message:tt)*) => {
        return Err($crate::Error::new($crate::error::Kind::$kind, format!($($message)*)))
    };
}
pub(crate) use fail;

impl From<lakemill_engine::Error> for Error {
    fn from(error: lakemill_engine::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Failed => Kind::Invalid,
            ErrorKind::Conflict => Kind::Conflict,
            ErrorKind::Denied => Kind::Denied,
            ErrorKind::Cancelled => Kind::Cancelled,
        };
        let (line, column) = error.position().map(|position| (position.line, position.column)).unzip();
        Self { line, column, ..Self::new(kind, error) }
    }
}

impl From<lakemill_workflows::Error> for Error {
    fn from(error: lakemill_workflows::Error) -> Self {
        use lakemill_workflows::Error as E;
        let kind = match error {
            E::Invalid(_) => Kind::Invalid,
            E::Unknown(_) => Kind::Unknown,
            E::Denied(_) => Kind::Denied,
            E::Conflict(_) => Kind::Conflict,
            E::File { .. } | E::Metastore(_) => Kind::Internal,
        };
        Self::new(kind, error)
    }
}

macro_rules! internal {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::new(Kind::Internal, error)
            }
        }
    )*};
}
internal!(lakemill_metastore::Error, serde_json::Error, std::io::Error, tokio::task::JoinError);
