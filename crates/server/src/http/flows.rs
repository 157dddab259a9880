//! Flows and connections. A node's rows are previewed by running the SQL of its plan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::extract::State;
use axum::response::NoContent;
use futures::FutureExt;
use lakemill_flows::{Finding, NodePlan};
use lakemill_workflows::{FlowRequest, FlowRun};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::{Administrator, Editor, Viewer};
use super::{App, Routes, blocking};
use crate::conversation::Conversation;
use crate::error::Kind;
use crate::views::Column;
use crate::{Error, Result};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_node_kinds))
        .routes(routes!(plan_flow))
        .routes(routes!(run_flow))
        .routes(routes!(list_remote_tables))
        .routes(routes!(set_password))
}

/// Every kind of node, with its form.
#[utoipa::path(get, path = "/api/node-kinds", responses((status = 200, body = Vec<lakemill_flows::Kind>)))]
async fn list_node_kinds(_: Viewer) -> Json<&'static [lakemill_flows::Kind]> {
    Json(lakemill_flows::kinds())
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FlowText {
    text: String,
}

#[derive(Serialize, ToSchema)]
struct PlannedOutput {
    columns: Vec<Column>,
    sql: String,
}

#[derive(Serialize, ToSchema)]
struct PlannedNode {
    /// The main one, and perhaps the rest.
    outputs: Vec<PlannedOutput>,
    findings: Vec<Finding>,
    error: Option<String>,
    /// Whether the error is only that something has yet to be chosen or connected.
    is_unconfigured: bool,
}

impl From<NodePlan> for PlannedNode {
    fn from(NodePlan { outputs, findings, error, .. }: NodePlan) -> Self {
        Self {
            outputs: outputs
                .into_iter()
                .map(|own| PlannedOutput { columns: Column::all(&own.columns), sql: own.sql })
                .collect(),
            findings,
            is_unconfigured: matches!(error, Some(lakemill_flows::Error::Unconfigured(_))),
            error: error.map(|error| error.to_string()),
        }
    }
}

/// Each node's columns and SQL, or its mistake, for a text that need not be saved. Nothing is written.
#[utoipa::path(post, path = "/api/flows/{name}/plan", params(("name" = String, Path)), request_body = FlowText, responses((status = 200, body = BTreeMap<String, PlannedNode>)))]
async fn plan_flow(
    State(app): State<App>,
    Viewer(login): Viewer,
    Path(name): Path<String>,
    Json(given): Json<FlowText>,
) -> Result<Json<BTreeMap<String, PlannedNode>>> {
    let label = format!("planning flow {name}");
    let run = blocking(&app, move |app| FlowRun::new(&app.services.metastore().read()?, &name, &given.text)).await?;
    let (engine, variables) =
        (Arc::clone(&app.services.engine), run.variables(app.services.workspace.dates_now(), BTreeMap::new()));
    let conversation = Conversation::open(&app.services, None)?;
    let mut planning = conversation.start(
        login.caller(),
        &label,
        |_| Ok(()),
        move |session, _| {
            async move { Ok(crate::flow::plan(session, &engine, &run, &variables, &HashMap::new())) }.boxed()
        },
    );
    Ok(Json(planning.end().await?.into_iter().map(|(id, node)| (id, node.into())).collect()))
}

/// Run a flow as it is saved, and give its log. Closing the connection cancels.
#[utoipa::path(post, path = "/api/flows/{name}/runs", params(("name" = String, Path)), request_body = FlowRequest, responses((status = 200, body = String, content_type = "application/json")))]
async fn run_flow(
    State(app): State<App>,
    Editor(login): Editor,
    Path(name): Path<String>,
    Json(request): Json<FlowRequest>,
) -> Result<Json<String>> {
    let cancel = CancellationToken::new();
    let _abandoned = cancel.clone().drop_guard();
    Ok(Json(app.services.workspace.run_flow(&name, request, &login.user.name, cancel).await?))
}

/// A connection's tables, each as its schema and its name. This is also its test.
#[utoipa::path(get, path = "/api/connections/{name}/tables", params(("name" = String, Path)), responses((status = 200, body = Vec<Vec<String>>)))]
async fn list_remote_tables(
    State(app): State<App>,
    _: Viewer,
    Path(name): Path<String>,
) -> Result<Json<Vec<(String, String)>>> {
    app.services.engine.connection(&name)?.tables().await.map(Json).map_err(|error| Error::new(Kind::Invalid, error))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Password {
    password: String,
}

/// Store a connection's password, encrypted. Nothing ever returns it.
#[utoipa::path(put, path = "/api/connections/{name}/password", params(("name" = String, Path)), request_body = Password, responses((status = 204)))]
async fn set_password(
    State(app): State<App>,
    _: Administrator,
    Path(name): Path<String>,
    Json(given): Json<Password>,
) -> Result<NoContent> {
    use lakemill_metastore::objects::{LATEST, ObjectKind};
    lakemill_workflows::find(&app.services.metastore().read()?, ObjectKind::Connection, &name, LATEST)?;
    blocking(&app, move |app| app.services.engine.set_password(&name, &given.password)).await.map(|()| NoContent)
}
