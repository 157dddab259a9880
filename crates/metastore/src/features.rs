//! What the catalog holds for online features. The serialized forms are part of the metastore's format.

use serde::{Deserialize, Serialize};

use crate::{Properties, Reader, Result, Table, TableId, Writer};

/// Orders the online rows of each key by time. Columns go by their position among all of the table's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub keys: Vec<usize>,
    /// Without one, rows are in the order of their insertion.
    pub time: Option<usize>,
    pub ttl: Ttl,
    /// Whether a DEPLOY made it.
    pub is_automatic: bool,
}

/// A zero is no limit of that kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ttl {
    pub kind: TtlKind,
    pub max_age_ms: u64,
    pub latest: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TtlKind {
    #[default]
    Absolute,
    Latest,
    /// A row expires when it is too old or not among the latest.
    AbsOrLat,
    /// A row expires when it is too old and not among the latest.
    AbsAndLat,
}

impl std::fmt::Display for TtlKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Ttl {
    pub fn expires(&self) -> bool {
        if self.kind == TtlKind::AbsAndLat {
            self.max_age_ms > 0 && self.latest > 0
        } else {
            self.max_age_ms > 0 || self.latest > 0
        }
    }

    /// Keeps all that this does, and also the rows that are this young and this many of the latest.
    pub fn covering(self, max_age_ms: u64, latest: u64) -> Self {
        if max_age_ms == u64::MAX || latest == u64::MAX {
            return Self::default();
        }
        let is_sure = |own: u64, other: u64, wanted: u64| {
            wanted == 0 || own >= wanted && (other == 0 || self.kind == TtlKind::AbsAndLat)
        };
        if !self.expires()
            || is_sure(self.max_age_ms, self.latest, max_age_ms) && is_sure(self.latest, self.max_age_ms, latest)
        {
            return self;
        }
        let (max_age_ms, latest) = (self.max_age_ms.max(max_age_ms), self.latest.max(latest));
        let kind = match (max_age_ms, latest) {
            (_, 0) => TtlKind::Absolute,
            (0, _) => TtlKind::Latest,
            _ => TtlKind::AbsAndLat,
        };
        Self { kind, max_age_ms, latest }
    }
}

/// Files that count among a table's offline rows, and are never changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub location: String,
    /// Those of `LOAD DATA INFILE` that say how to read them.
    pub options: Properties,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub name: String,
    pub sql: String,
    /// The one in use when it was made.
    pub database: String,
    pub zone: lakemill_types::Zone,
    /// The tables and views that it reads, which cannot change under it.
    pub tables: Vec<TableId>,
    #[serde(default)]
    pub lineage: crate::lineage::Lineage,
}

/// A Kafka topic whose messages become a table's online rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    /// Names its offsets in the online store, so that a stream that is made again starts afresh.
    pub id: String,
    pub name: String,
    pub table: TableId,
    pub brokers: Vec<String>,
    pub topic: String,
    pub starts_at_end: bool,
    pub zone: lakemill_types::Zone,
}

impl Reader {
    /// With whether it has been dropped.
    pub fn table_by_id(&self, id: &TableId) -> Result<Option<(Table, bool)>> {
        Ok(self.table_row(id)?.map(|row| (row.table, row.dropped)))
    }

    pub fn has_online_commit(&self, id: &str) -> Result<bool> {
        Ok(self.number("SELECT count(*) FROM online_commits WHERE id = ?", [id])? > 0)
    }
}

impl Writer {
    /// Says that the online writes that were prepared under this id are committed.
    pub fn add_online_commit(&self, id: &str) -> Result<()> {
        self.execute("INSERT INTO online_commits VALUES (?)", [id]).map(drop)
    }

    pub fn remove_online_commit(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM online_commits WHERE id = ?", [id]).map(drop)
    }
}
