//! What the YAML files of a workspace say.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use lakemill_metastore::Reader;
use lakemill_metastore::objects::{Object, ObjectKind, Saved};
use lakemill_metastore::runs::TaskKind;
use lakemill_types::{Zone, did_you_mean, same_name};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::chart::Chart;
use crate::checks::Check;
use crate::dates::DateParameter;
use crate::trigger::Trigger;
use crate::{DEFAULT_CLUSTER, Error, Result, fail, find};

pub(crate) fn parse<T: DeserializeOwned>(object: &Object) -> Result<T> {
    serde_saphyr::from_str(&object.text).map_err(|error| Error::Invalid(error.to_string()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dashboard {
    #[serde(default)]
    pub charts: Vec<Chart>,
    /// The columns that the studio offers to filter by.
    #[serde(default, rename = "filters")]
    _filters: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Workflow {
    /// Variables, with their defaults.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    #[serde(default)]
    pub dates: BTreeMap<String, DateParameter>,
    pub tasks: IndexMap<String, Task>,
    #[serde(default)]
    pub triggers: Vec<Trigger>,
    /// Names of webhooks.
    #[serde(default)]
    pub on_failure: Vec<String>,
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub version: i64,
    #[serde(skip)]
    pub saved_by: String,
}

impl Workflow {
    pub fn find(reader: &Reader, name: &str, revision: i64) -> Result<Self> {
        let saved = find(reader, ObjectKind::Workflow, name, revision)?;
        let mut own: Self = parse(&saved.object)?;
        for (number, trigger) in (1..).zip(&mut own.triggers).filter(|(_, trigger)| trigger.name.is_empty()) {
            trigger.name = format!("{number}");
        }
        Ok(Self { name: saved.object.name, version: saved.version, saved_by: saved.saved_by, ..own })
    }

    pub fn of_run(reader: &Reader, run: &lakemill_metastore::runs::Run) -> Result<Self> {
        if run.job.is_none() {
            return Self::find(reader, &run.workflow, run.revision);
        }
        let tasks = [(crate::jobs::JOB_TASK.to_owned(), Task::default())].into();
        Ok(Self { tasks, saved_by: run.started_by.clone().unwrap_or_default(), ..Self::default() })
    }

    pub fn trigger(&self, name: &str) -> Result<&Trigger> {
        let Some(found) = self.triggers.iter().find(|trigger| same_name(&trigger.name, name)) else {
            let hint = did_you_mean(name, self.triggers.iter().map(|trigger| &trigger.name));
            fail!(Unknown: "workflow `{}` has no trigger `{name}`{hint}", self.name)
        };
        Ok(found)
    }

    /// The trigger whose times a run for a given date stands in for.
    pub fn first_timed_trigger(&self) -> Option<&Trigger> {
        self.triggers.iter().find(|trigger| matches!(trigger.schedule(), Ok(Some(_))))
    }

    /// Where dates are reckoned: by this trigger, else the first that has a time zone, else the process.
    pub fn zone(&self, trigger: Option<&Trigger>) -> Zone {
        let named = trigger.into_iter().chain(&self.triggers).find_map(|trigger| trigger.zone().ok()?);
        named.map_or_else(Zone::of_process, Zone::Named)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    worksheet: Option<String>,
    notebook: Option<String>,
    flow: Option<String>,
    dashboard: Option<String>,
    pub checks: Option<Vec<Check>>,
    pub shell: Option<String>,
    cluster: Option<String>,
    #[serde(default)]
    pub needs: Vec<String>,
    #[serde(default)]
    pub run_if: RunIf,
    #[serde(default)]
    pub retries: u32,
    #[serde(default)]
    pub retry_delay_seconds: u32,
    pub timeout_seconds: Option<u32>,
    /// Where the studio draws it.
    #[serde(rename = "at")]
    _at: Option<[i32; 2]>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunIf {
    #[default]
    AllSucceeded,
    AllDone,
    AnyFailed,
}

impl Task {
    pub fn kind(&self) -> Result<TaskKind> {
        let given = [
            self.worksheet.as_ref().map(|_| TaskKind::Worksheet),
            self.notebook.as_ref().map(|_| TaskKind::Notebook),
            self.flow.as_ref().map(|_| TaskKind::Flow),
            self.dashboard.as_ref().map(|_| TaskKind::Dashboard),
            self.checks.as_ref().map(|_| TaskKind::Checks),
            self.shell.as_ref().map(|_| TaskKind::Shell),
        ];
        match given.into_iter().flatten().collect::<Vec<_>>()[..] {
            [kind] if !self.checks.as_ref().is_some_and(Vec::is_empty) => Ok(kind),
            _ => fail!("a task has one of `worksheet`, `notebook`, `flow`, `dashboard`, `checks` and `shell`"),
        }
    }

    /// The object that it runs.
    pub fn object(&self, reader: &Reader, revision: i64) -> Result<Option<Saved>> {
        let named = [
            (ObjectKind::Worksheet, &self.worksheet),
            (ObjectKind::Notebook, &self.notebook),
            (ObjectKind::Flow, &self.flow),
            (ObjectKind::Dashboard, &self.dashboard),
        ];
        named.into_iter().find_map(|(kind, name)| Some(find(reader, kind, name.as_ref()?, revision))).transpose()
    }

    pub fn cluster(&self) -> &str {
        self.cluster.as_deref().unwrap_or(DEFAULT_CLUSTER)
    }
}
