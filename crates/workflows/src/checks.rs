//! Data checks: queries that count what is wrong.

use itertools::Itertools;
use lakemill_syntax::split;
use lakemill_types::quote_name;
use serde::Deserialize;

use crate::{Failure, Job, Place, Result, fail};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    table: Option<String>,
    #[serde(rename = "where")]
    filter: Option<String>,
    #[serde(default)]
    not_null: Vec<String>,
    /// Together, the columns of a key.
    #[serde(default)]
    unique: Vec<String>,
    /// Conditions that every row must meet.
    #[serde(default)]
    holds: Vec<String>,
    min_rows: Option<u64>,
    /// A query that must give no rows.
    no_rows: Option<String>,
}

/// What the number that `sql` gives is a count of. The check passes if it is 0.
pub(crate) struct Count {
    faults: String,
    sql: String,
}

impl Check {
    pub fn counts(&self) -> Result<Vec<Count>> {
        let has_rules =
            self.min_rows.is_some() || [&self.not_null, &self.unique, &self.holds].iter().any(|all| !all.is_empty());
        match (&self.table, &self.no_rows) {
            (Some(table), None) if has_rules => Ok(self.counts_of(table)),
            (None, Some(query)) if !has_rules && self.filter.is_none() => {
                let [query] = &split(query).statements[..] else { fail!("`no_rows` takes one query") };
                let sql = format!("SELECT count(*) FROM ({}\n) found", query.text);
                Ok(vec![Count { faults: format!("rows from {}", query.text), sql }])
            }
            _ => fail!("a check has `no_rows`, or a `table` with some of `not_null`, `unique`, `holds` and `min_rows`"),
        }
    }

    fn counts_of(&self, table: &str) -> Vec<Count> {
        let name = table.split('.').map(quote_name).join(".");
        let rows = format!("FROM {name} WHERE ({}\n)", self.filter.as_deref().unwrap_or("true"));
        let nulls = self.not_null.iter().map(|column| Count {
            faults: format!("rows of {table} where {column} is NULL"),
            sql: format!("SELECT count(*) {rows} AND {} IS NULL", quote_name(column)),
        });
        let breaches = self.holds.iter().map(|condition| Count {
            faults: format!("rows of {table} where {condition} is not true"),
            sql: format!("SELECT count(*) {rows} AND NOT coalesce({condition}\n, false)"),
        });
        let key = self.unique.iter().map(|column| quote_name(column)).join(", ");
        let repeats = (!self.unique.is_empty()).then(|| Count {
            faults: format!("values of {} that repeat in {table}", self.unique.join(", ")),
            sql: format!("SELECT count(*) FROM (SELECT 1 {rows} GROUP BY {key} HAVING count(*) > 1) repeated"),
        });
        let shortfall = self.min_rows.map(|least| Count {
            faults: format!("rows that {table} lacks of {least}"),
            sql: format!("SELECT greatest({least} - count(*), 0) {rows}"),
        });
        nulls.chain(breaches).chain(repeats).chain(shortfall).collect()
    }
}

/// Runs them all, so that one run shows everything that is wrong.
pub(crate) async fn run(counts: &[Count], place: &dyn Place, job: &Job) -> Result<(), Failure> {
    let mut failed = Vec::new();
    for Count { faults, sql } in counts {
        let rows = place.read(Job { text: sql.clone(), ..job.clone() }).await?;
        let [[count]]: [[u64; 1]; 1] = serde_json::from_str(&rows.json).map_err(Failure::new)?;
        job.log.line(format!("-- {faults}: {count}"));
        failed.extend((count > 0).then(|| format!("{faults}: {count}")));
    }
    if failed.is_empty() { Ok(()) } else { Err(Failure::new(format!("data checks failed\n{}", failed.join("\n")))) }
}
