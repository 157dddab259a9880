//! Workspace objects in all their versions, and the data of dashboards' charts.

use std::fmt;

use lakemill_types::fold;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::cell_runs::Owner;
use crate::{Reader, Result, Writer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ObjectKind {
    Cluster,
    Connection,
    Worksheet,
    Notebook,
    Flow,
    Dashboard,
    Workflow,
}

impl ObjectKind {
    /// An object refers only to kinds that come before its own.
    pub const ALL: [Self; 7] =
        [Self::Cluster, Self::Connection, Self::Worksheet, Self::Notebook, Self::Flow, Self::Dashboard, Self::Workflow];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Connection => "connection",
            Self::Flow => "flow",
            Self::Worksheet => "worksheet",
            Self::Notebook => "notebook",
            Self::Dashboard => "dashboard",
            Self::Workflow => "workflow",
        }
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// An object as its author wrote it, comments and all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = WorkspaceObject)]
pub struct Object {
    pub kind: ObjectKind,
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectVersion {
    /// Counts from 1.
    pub version: i64,
    pub saved_at: i64,
    pub saved_by: String,
    /// `None` if this version removed the object.
    pub text: Option<String>,
}

/// One version of an object.
#[derive(Clone, Debug)]
pub struct Saved {
    pub object: Object,
    pub version: i64,
    pub saved_by: String,
}

/// What lists say of an object.
#[derive(Debug, Serialize, ToSchema)]
pub struct Listed {
    pub kind: ObjectKind,
    pub name: String,
    /// In milliseconds from 1970.
    pub saved_at: i64,
    pub saved_by: String,
}

/// As a revision, the present.
pub const LATEST: i64 = i64::MAX;

/// What a chart's refreshes have left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChartData {
    /// A JSON array, from the last refresh that succeeded.
    pub rows: Option<String>,
    pub refreshed_at: Option<i64>,
    /// Why the last refresh failed.
    pub error: Option<String>,
}

impl Reader {
    /// Names the present state of all objects.
    pub fn revision(&self) -> Result<i64> {
        self.number("SELECT coalesce(max(revision), 0) FROM objects", [])
    }

    pub fn object(&self, kind: ObjectKind, name: &str, revision: i64) -> Result<Option<Saved>> {
        let sql = "SELECT name, text, version, saved_by FROM objects WHERE kind = ? AND key = ? AND revision <= ?
                   ORDER BY version DESC LIMIT 1";
        let found = self.rows(sql, (kind.as_str(), fold(name), revision), |row| {
            let Some(text) = row.get(1)? else { return Ok(None) };
            Ok(Some(Saved {
                object: Object { kind, name: row.get(0)?, text },
                version: row.get(2)?,
                saved_by: row.get(3)?,
            }))
        })?;
        Ok(found.into_iter().flatten().next())
    }

    pub fn is_cluster_stopped(&self, name: &str) -> Result<bool> {
        Ok(self.number("SELECT count(*) FROM stopped_clusters WHERE key = ?", [fold(name)])? > 0)
    }

    pub fn objects(&self, kind: ObjectKind) -> Result<Vec<Object>> {
        self.rows("SELECT name, text FROM current_objects WHERE kind = ? ORDER BY key", [kind.as_str()], |row| {
            Ok(Object { kind, name: row.get(0)?, text: row.get(1)? })
        })
    }

    /// Of all kinds, the last saved first.
    pub fn listed_objects(&self) -> Result<Vec<Listed>> {
        self.rows("SELECT kind, name, saved_at, saved_by FROM current_objects ORDER BY revision DESC", [], |row| {
            let kind = serde_json::from_value(row.get::<_, String>(0)?.into())?;
            Ok(Listed { kind, name: row.get(1)?, saved_at: row.get(2)?, saved_by: row.get(3)? })
        })
    }

    pub fn object_names(&self, kind: ObjectKind) -> Result<Vec<String>> {
        self.rows(
            "SELECT name FROM current_objects WHERE kind = ? ORDER BY key",
            [kind.as_str()],
            |row| Ok(row.get(0)?),
        )
    }

    /// Oldest first. A removed object keeps its versions.
    pub fn object_versions(&self, kind: ObjectKind, name: &str) -> Result<Vec<ObjectVersion>> {
        let sql = "SELECT version, saved_at, text, saved_by FROM objects WHERE kind = ? AND key = ? ORDER BY version";
        self.rows(sql, (kind.as_str(), fold(name)), |row| {
            Ok(ObjectVersion { version: row.get(0)?, saved_at: row.get(1)?, text: row.get(2)?, saved_by: row.get(3)? })
        })
    }

    pub fn chart_data(&self, dashboard: &str, chart: &str) -> Result<ChartData> {
        let sql = "SELECT rows, refreshed_at, error FROM chart_data WHERE dashboard_key = ? AND chart = ?";
        let found = self.rows(sql, (fold(dashboard), chart), |row| {
            Ok(ChartData { rows: row.get(0)?, refreshed_at: row.get(1)?, error: row.get(2)? })
        })?;
        Ok(found.into_iter().next().unwrap_or_default())
    }
}

impl Writer {
    /// Adds a version and returns its number.
    pub fn save_object(&self, object: &Object, user: &str, now: i64) -> Result<i64> {
        self.add_version(object.kind, &object.name, Some(&object.text), user, now)
    }

    /// Adds the version that removes an object, and returns its number.
    pub fn remove_object(&self, kind: ObjectKind, name: &str, user: &str, now: i64) -> Result<i64> {
        match kind {
            ObjectKind::Dashboard => self.retain_charts(name, &[])?,
            ObjectKind::Notebook => self.retain_cell_runs(Owner::Notebook(name), &[])?,
            _ => {}
        }
        self.add_version(kind, name, None, user, now)
    }

    /// Gives another name a copy of an object's versions, and its stored results.
    pub fn hand_over(&self, kind: ObjectKind, from: &str, to: &str) -> Result<()> {
        for old in self.object_versions(kind, from)? {
            self.add_version(kind, to, old.text.as_deref(), &old.saved_by, old.saved_at)?;
        }
        let (sql, keys) = match kind {
            ObjectKind::Dashboard => {
                ("UPDATE chart_data SET dashboard_key = ? WHERE dashboard_key = ?", [to, from].map(fold))
            }
            ObjectKind::Notebook => {
                ("UPDATE cell_runs SET owner = ? WHERE owner = ?", [to, from].map(|name| Owner::Notebook(name).key()))
            }
            _ => return Ok(()),
        };
        self.execute(sql, keys).map(drop)
    }

    fn add_version(&self, kind: ObjectKind, name: &str, text: Option<&str>, user: &str, now: i64) -> Result<i64> {
        let sql = "INSERT INTO objects SELECT NULL, ?1, ?2, coalesce(max(version), 0) + 1, ?3, ?4, ?5, ?6
                   FROM objects WHERE kind = ?1 AND key = ?2 RETURNING version";
        self.number(sql, (kind.as_str(), fold(name), name, text, now, user))
    }

    pub fn set_cluster_stopped(&self, name: &str, is_stopped: bool) -> Result<()> {
        let sql = match is_stopped {
            true => "INSERT OR IGNORE INTO stopped_clusters VALUES (?)",
            false => "DELETE FROM stopped_clusters WHERE key = ?",
        };
        self.execute(sql, [fold(name)]).map(drop)
    }

    pub fn save_chart_rows(&self, dashboard: &str, chart: &str, rows: &str, now: i64) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO chart_data VALUES (?, ?, NULL, ?, ?)";
        self.execute(sql, (fold(dashboard), chart, now, rows)).map(drop)
    }

    /// Keeps the chart's earlier rows.
    pub fn save_chart_error(&self, dashboard: &str, chart: &str, error: &str) -> Result<()> {
        let sql = "INSERT INTO chart_data VALUES (?1, ?2, ?3, NULL, NULL) ON CONFLICT DO UPDATE SET error = ?3";
        self.execute(sql, (fold(dashboard), chart, error)).map(drop)
    }

    /// Forgets the data of the dashboard's other charts.
    pub fn retain_charts(&self, dashboard: &str, charts: &[String]) -> Result<()> {
        let sql = "DELETE FROM chart_data WHERE dashboard_key = ? AND chart NOT IN (SELECT value FROM json_each(?))";
        self.execute(sql, (fold(dashboard), serde_json::to_string(charts)?)).map(drop)
    }
}
