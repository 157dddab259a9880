//! What the YAML files of a workspace say.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use lakemill_metastore::objects::{Object, ObjectKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, fail};

pub(crate) fn parse<T: DeserializeOwned>(object: &Object) -> Result<T> {
    serde_saphyr::from_str(&object.text).map_err(|error| Error::Invalid(error.to_string()))
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cluster {
    pub size: Size,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Size {
    XSmall,
    #[default]
    Small,
    Medium,
    Large,
    XLarge,
}

impl Size {
    pub fn tasks_at_once(self) -> usize {
        2 << self as usize
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dashboard {
    #[serde(default)]
    pub charts: Vec<Chart>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    pub worksheet: String,
    #[serde(rename = "type")]
    pub kind: ChartKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A column of the worksheet's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axis: Option<String>,
    /// An aggregate over the worksheet's result, in SQL.
    pub value: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChartKind {
    Pie,
    Bar,
    Line,
    Area,
    Scatter,
    Table,
    /// One value, with no axis.
    Number,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Workflow {
    /// Variables, with their defaults.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    pub tasks: IndexMap<String, Task>,
    #[serde(default)]
    pub triggers: Vec<Trigger>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    worksheet: Option<String>,
    dashboard: Option<String>,
    pub cluster: Option<String>,
    #[serde(default)]
    pub needs: Vec<String>,
    #[serde(default)]
    pub retries: u32,
    #[serde(default)]
    pub retry_delay_seconds: u64,
    pub timeout_seconds: Option<u64>,
}

impl Task {
    pub fn object(&self) -> Result<(ObjectKind, &str)> {
        match (&self.worksheet, &self.dashboard) {
            (Some(name), None) => Ok((ObjectKind::Worksheet, name)),
            (None, Some(name)) => Ok((ObjectKind::Dashboard, name)),
            _ => fail!("a task names either a worksheet or a dashboard"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trigger {
    pub cron: String,
    pub timezone: String,
    #[serde(default)]
    pub enabled: bool,
}
