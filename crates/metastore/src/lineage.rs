//! Where the rows of tables and charts come from. The serialized form is part of the metastore's format.

use std::collections::BTreeSet;

use lakemill_types::fold;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::json;
use crate::{Definition, Reader, Result, TableId, Writer};

/// Sources go by name, as scripts know them, so that lineage outlasts DROP and CREATE.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// The tables and views that are named directly, as `database.table` or `connection.schema.table`.
    pub reads: BTreeSet<String>,
    pub columns: BTreeSet<ColumnLink>,
}

/// The values of `source_column` of `source` go into `column`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct ColumnLink {
    pub column: String,
    pub source: String,
    pub source_column: String,
}

impl Lineage {
    pub fn extend(&mut self, other: Self) {
        self.reads.extend(other.reads);
        self.columns.extend(other.columns);
    }
}

impl Reader {
    /// Of the tables that exist, once for each of their writers.
    pub fn table_lineage(&self) -> Result<Vec<(Definition, String, Lineage)>> {
        let sql = "SELECT definition, writer, record FROM table_lineage JOIN tables ON id = table_id
                   WHERE dropped_at IS NULL AND session = ''";
        self.rows(sql, [], |row| Ok((json(row, 0)?, row.get(1)?, json(row, 2)?)))
    }

    /// Of each chart, with its dashboard's name. The dashboard's columns are named `chart.column`.
    pub fn chart_lineage(&self) -> Result<Vec<(String, Lineage)>> {
        let sql = "SELECT name, chart, lineage FROM chart_sources JOIN current_objects ON kind = 'dashboard' AND key = dashboard_key";
        self.rows(sql, [], |row| {
            let (chart, Lineage { reads, columns }): (String, _) = (row.get(1)?, json(row, 2)?);
            let named =
                columns.into_iter().map(|link| ColumnLink { column: format!("{chart}.{}", link.column), ..link });
            Ok((row.get(0)?, Lineage { reads, columns: named.collect() }))
        })
    }

    /// Of the plan and the inputs that gave the chart's stored rows.
    pub fn chart_fingerprint(&self, dashboard: &str, chart: &str) -> Result<Option<String>> {
        let sql = "SELECT fingerprint FROM chart_sources WHERE dashboard_key = ? AND chart = ?";
        Ok(self.rows(sql, (fold(dashboard), chart), |row| Ok(row.get(0)?))?.pop().flatten())
    }
}

impl Writer {
    /// Takes the place of what this writer last recorded. Does nothing if the table has gone.
    pub fn save_table_lineage(&self, table: &TableId, writer: &str, lineage: &Lineage) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO table_lineage SELECT id, ?2, ?3 FROM tables WHERE id = ?1";
        self.execute(sql, (table.as_str(), writer, serde_json::to_string(lineage)?)).map(drop)
    }

    /// Call after saving its rows.
    pub fn save_chart_sources(
        &self,
        dashboard: &str,
        chart: &str,
        fingerprint: Option<&str>,
        lineage: &Lineage,
    ) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO chart_sources VALUES (?, ?, ?, ?)";
        self.execute(sql, (fold(dashboard), chart, fingerprint, serde_json::to_string(lineage)?)).map(drop)
    }

    /// Records that the stored rows still hold, unless another refresh has replaced them.
    pub fn confirm_chart_rows(
        &self,
        dashboard: &str,
        chart: &str,
        fingerprint: &str,
        lineage: &Lineage,
        now: i64,
    ) -> Result<()> {
        let sql = "UPDATE chart_data SET refreshed_at = ?4, error = NULL WHERE (dashboard_key, chart) IN
                   (SELECT dashboard_key, chart FROM chart_sources WHERE dashboard_key = ?1 AND chart = ?2 AND fingerprint = ?3)";
        let is_same = self.execute(sql, (fold(dashboard), chart, fingerprint, now))? > 0;
        if is_same { self.save_chart_sources(dashboard, chart, Some(fingerprint), lineage) } else { Ok(()) }
    }
}
