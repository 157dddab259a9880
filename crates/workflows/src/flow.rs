//! Running a flow, as a task or by hand.

use std::collections::BTreeMap;

use lakemill_flows::Flow;
use lakemill_metastore::Reader;
use lakemill_metastore::objects::{LATEST, ObjectKind};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::{Error, Job, Result, Workspace, find};

/// A flow, with where its last successful run left off.
#[derive(Clone)]
pub struct FlowRun {
    pub name: String,
    pub flow: Flow,
    pub watermarks: BTreeMap<String, String>,
    /// Whether it reads from the start, whatever the watermarks say.
    pub is_full: bool,
}

#[derive(Default, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FlowRequest {
    pub parameters: BTreeMap<String, String>,
    /// Incremental nodes read from the start, and no earlier result is reused.
    pub full: bool,
}

impl From<lakemill_flows::Error> for Error {
    fn from(error: lakemill_flows::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl FlowRun {
    pub fn new(reader: &Reader, name: &str, text: &str) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            flow: Flow::parse(text)?,
            watermarks: reader.watermarks(name)?,
            is_full: false,
        })
    }

    /// The dates, under the flow's parameters, under those that are given.
    pub fn variables(
        &self,
        mut dates: BTreeMap<String, String>,
        given: BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        dates.extend(self.flow.parameters.clone().into_iter().chain(given));
        dates
    }
}

impl Workspace {
    /// Gives what it logged.
    pub async fn run_flow(
        &self,
        name: &str,
        request: FlowRequest,
        user: &str,
        cancel: CancellationToken,
    ) -> Result<String> {
        let (run, author) = {
            let reader = self.metastore.read()?;
            let saved = find(&reader, ObjectKind::Flow, name, LATEST)?;
            (FlowRun { is_full: request.full, ..FlowRun::new(&reader, name, &saved.object.text)? }, saved.saved_by)
        };
        let (job, place) = self.take_turn(format!("flow {name}"), &[author, user.to_owned()], cancel).await?;
        let (log, variables) = (job.log.clone(), run.variables(self.dates_now(), request.parameters));
        let outcome =
            place.flow(Job { variables, is_full: request.full, ..job }, run, Box::new(|_| Box::new(|_| Ok(())))).await;
        outcome.map(|()| log.text()).map_err(|failure| Error::Invalid(failure.message))
    }
}
