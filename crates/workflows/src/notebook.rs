//! What a notebook says, and what its cells give.

use std::collections::BTreeMap;

use itertools::Itertools;
use lakemill_metastore::objects::Object;
use lakemill_types::{fold, quote_name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::definitions::parse;
use crate::validate::Within;
use crate::{Chart, Result, fail};

const MAX_CELLS: usize = 1000;

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Notebook {
    /// Variables, with the values that they have unless a run gives others.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    pub cells: Vec<Cell>,
}

/// It has one of `markdown`, `sql`, `python` and `chart`.
#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cell {
    /// Ties it to its outputs. Without one, it is the cell's number.
    pub id: String,
    /// What later cells call the result of its SQL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The named result, or `database.table`, that its chart is of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub markdown: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
pub struct CellRun {
    /// As it was then.
    pub cell: Cell,
    pub parameters: BTreeMap<String, String>,
    /// In milliseconds from 1970.
    pub started_at: i64,
    pub ran_ms: i64,
    pub outputs: Vec<CellOutput>,
    pub error: Option<String>,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum CellOutput {
    /// The first rows of `total`, as text.
    Table {
        names: Vec<String>,
        types: Vec<String>,
        rows: Vec<Vec<Option<String>>>,
        total: u64,
    },
    Text {
        text: String,
    },
    /// In Base64.
    Png {
        data: String,
    },
}

impl Notebook {
    pub fn parse(object: &Object) -> Result<Self> {
        let mut own: Self = parse(object)?;
        if own.cells.len() > MAX_CELLS {
            fail!("a notebook has at most {MAX_CELLS} cells");
        }
        for (number, cell) in (1..).zip(&mut own.cells) {
            cell.validate().within(format!("cell {number}"))?;
            if cell.id.is_empty() {
                cell.id = format!("{number}");
            }
        }
        let names = own.cells.iter().filter_map(|cell| cell.name.as_deref().map(fold));
        if let Some(twice) = names.duplicates().chain(own.cells.iter().map(|cell| cell.id.clone()).duplicates()).next()
        {
            fail!("two cells are called `{twice}`");
        }
        Ok(own)
    }

    pub fn has_python(&self) -> bool {
        self.cells.iter().any(|cell| cell.python.is_some())
    }
}

impl Cell {
    fn validate(&self) -> Result<()> {
        if [&self.markdown, &self.sql, &self.python].into_iter().flatten().count() + self.chart.iter().count() != 1 {
            fail!("a cell has one of `markdown`, `sql`, `python` and `chart`");
        }
        if self.name.is_some() && self.sql.is_none() || self.source.is_some() != self.chart.is_some() {
            fail!("`name` goes with `sql`, and `source` with `chart`");
        }
        self.script().map(drop)
    }

    /// The SQL that it runs, if any.
    pub fn script(&self) -> Result<Option<String>> {
        let Some((chart, source)) = self.chart.as_ref().zip(self.source.as_ref()) else { return Ok(self.sql.clone()) };
        chart.script(&format!("SELECT * FROM {}", source.splitn(2, '.').map(quote_name).join(".")), &[]).map(Some)
    }
}
