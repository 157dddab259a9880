//! What the catalog holds. The serialized forms are part of the metastore's format.

use std::collections::BTreeMap;
use std::fmt;

use lakemill_types::Column;
use serde::{Deserialize, Serialize};

pub type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Database {
    pub name: String,
    pub comment: Option<String>,
    /// Where its external tables go when they name no location.
    pub location: Option<String>,
    pub properties: Properties,
}

/// Stays with a table through renames, drops and undrops.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub(crate) String);

impl TableId {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().to_string())
    }

    pub fn stored(text: String) -> Self {
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A table or view as one transaction sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub id: TableId,
    /// For a managed table, also the version of its Delta log.
    pub version: i64,
    /// Whether this is `version` as it was, rather than the table as it is now.
    pub historical: bool,
    pub temporary: bool,
    pub definition: Definition,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub database: String,
    pub name: String,
    pub kind: Kind,
    pub columns: Vec<Column>,
    pub partition_columns: Vec<Column>,
    pub comment: Option<String>,
    /// As declared. A managed table uses it only to read the files of `LOAD DATA`.
    pub format: DeclaredFormat,
    pub buckets: Option<Buckets>,
    pub properties: Properties,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<crate::features::Index>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<crate::features::Link>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A Delta table in the home.
    Managed {
        /// The name in Delta of each column, then of each partition column.
        stored_names: Vec<String>,
        /// The query of a materialized view.
        query: Option<SavedQuery>,
    },
    /// Files in their declared format under a location. Dropping an external one keeps them.
    Folder {
        location: String,
        external: bool,
    },
    View(SavedQuery),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedQuery {
    pub sql: String,
    /// The database in use when it was written.
    pub database: String,
    /// The columns that each `*` stood for then, in the order that planning meets them.
    pub wildcards: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredFormat {
    pub serde: Option<String>,
    pub stored_as: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buckets {
    pub columns: Vec<String>,
    /// Each with whether it is ascending.
    pub sorted_by: Vec<(String, bool)>,
    pub count: u32,
}

impl Definition {
    /// The columns as `SELECT *` gives them.
    pub fn all_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().chain(&self.partition_columns)
    }

    pub fn is_managed(&self) -> bool {
        matches!(self.kind, Kind::Managed { .. })
    }

    /// What users call this kind of relation.
    pub fn noun(&self) -> &'static str {
        match self.kind {
            Kind::View(_) => "view",
            Kind::Managed { query: Some(_), .. } => "materialized view",
            Kind::Folder { external: true, .. } => "external table",
            Kind::Managed { .. } | Kind::Folder { .. } => "table",
        }
    }
}

impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    /// See [`crate::partition_name`]. An unpartitioned table's rows are in the partition named `""`.
    pub name: String,
    /// Its folder, in a table of [`Kind::Folder`].
    pub location: Option<String>,
}

/// One Parquet file of a managed table. It never changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub partition: String,
    /// Relative to the table's folder.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// Added to the number stored with a row, gives the row's place in insertion order.
    pub position_base: i64,
    /// The place of its first row; sorts a table's files.
    pub first_position: i64,
    /// Delta's `stats` JSON.
    pub statistics: String,
    pub origin: Origin,
}

/// What reuse knows of a file's rows. It stays with them when they are merged or linked into another file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Whether its rows may go when an input only gains rows, as the unmatched rows of a left join do.
    pub is_provisional: bool,
    /// In the file's order. Empty if it holds the rows of one write, under the name that the write gave it.
    pub pieces: Vec<Piece>,
}

/// The rows that one write put in one file, or several such in a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// That of several pieces is the sum of theirs.
    pub digest: u128,
    /// The number stored with its first row.
    pub start: i64,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub version: i64,
    pub committed_at: i64,
    pub operation: String,
}
