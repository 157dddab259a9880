//! What can go wrong with a location.

use std::io;

use crate::Location;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every message names the location in the user's namespace, not the place it is mounted on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid location '{text}': {reason}")]
    Invalid { text: String, reason: String },
    #[error("invalid mount \"{prefix}\" in lakemill.toml: {reason}")]
    InvalidMount { prefix: String, reason: String },
    #[error(
        "{location} is on a file system that is not mounted. Add this to {config}:\n\n[mounts]\n\
         \"{}\" = \"{}\"  # a folder, an s3:// URL or an hdfs:// URL{}",
        location.file_system(),
        suggested_target(location),
        if location.scheme() == "hdfs" { DEFAULT_FILE_SYSTEM_HINT } else { "" }
    )]
    NotMounted { location: Location, config: String },
    #[error("{location} covers or lies inside Lakemill's own data in {home}; choose another location")]
    OwnData { location: Location, home: String },
    #[error("{0} is a file of the server's machine, which only administrators may reach")]
    HostDenied(String),
    #[error("{location}: {cause}")]
    Io { location: Location, cause: io::Error },
}

impl Error {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    pub(crate) fn invalid(text: impl ToString, reason: impl ToString) -> Self {
        Self::Invalid { text: text.to_string(), reason: reason.to_string() }
    }
}

const DEFAULT_FILE_SYSTEM_HINT: &str = "\n\nIf it is where paths such as /logs lie too, mount \"/\" on the same place.";

fn suggested_target(location: &Location) -> &str {
    match location.scheme() {
        "hdfs" | "s3" | "s3a" | "s3n" => location.file_system(),
        _ => "/srv/lake",
    }
}

/// Says where an I/O error happened.
pub(crate) trait At<T> {
    fn at(self, location: &Location) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, location: &Location) -> Result<T> {
        self.map_err(|cause| Error::Io { location: location.clone(), cause })
    }
}
