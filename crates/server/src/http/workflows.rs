//! Starting runs: by hand, by backfill and by trigger.

use axum::extract::State;
use lakemill_workflows::{Backfill, Backfilled, Driver, MissingNeed, RunRequest, Timing, TriggerView};
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::{Editor, Viewer};
use super::{App, Routes, blocking};
use crate::Result;
use crate::views::Run;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(start_run))
        .routes(routes!(backfill))
        .routes(routes!(list_triggers))
        .routes(routes!(missing_needs))
        .routes(routes!(next_times))
        .routes(routes!(start_trigger))
        .routes(routes!(pause_trigger))
}

/// Start a run. It does not wait for the run's end.
#[utoipa::path(post, path = "/api/workflows/{name}/runs", params(("name" = String, Path)), request_body = RunRequest, responses((status = 200, body = Run)))]
async fn start_run(
    State(app): State<App>,
    Editor(login): Editor,
    Path(name): Path<String>,
    Json(request): Json<RunRequest>,
) -> Result<Json<Run>> {
    let started = blocking(&app, move |app| {
        let workspace = &app.services.workspace;
        workspace.run(workspace.start(&name, &request, &login.user.name, &Driver::Server)?)
    });
    Ok(Json(started.await?.into()))
}

/// Queue a run for each due time of a range of days.
#[utoipa::path(post, path = "/api/workflows/{name}/backfills", params(("name" = String, Path)), request_body = Backfill, responses((status = 200, body = Vec<Backfilled>)))]
async fn backfill(
    State(app): State<App>,
    Editor(login): Editor,
    Path(name): Path<String>,
    Json(request): Json<Backfill>,
) -> Result<Json<Vec<Backfilled>>> {
    blocking(&app, move |app| app.services.workspace.backfill(&name, &request, &login.user.name, &Driver::Server))
        .await
        .map(Json)
}

/// A workflow's triggers, with their next times.
#[utoipa::path(get, path = "/api/workflows/{name}/triggers", params(("name" = String, Path)), responses((status = 200, body = Vec<TriggerView>)))]
async fn list_triggers(State(app): State<App>, _: Viewer, Path(name): Path<String>) -> Result<Json<Vec<TriggerView>>> {
    blocking(&app, move |app| app.services.workspace.triggers(&name)).await.map(Json)
}

#[derive(serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
struct WorkflowText {
    text: String,
}

/// Where one task of a workflow reads what another writes, and does not wait for it.
#[utoipa::path(post, path = "/api/missing-needs", request_body = WorkflowText, responses((status = 200, body = Vec<MissingNeed>)))]
async fn missing_needs(
    State(app): State<App>,
    _: Viewer,
    Json(workflow): Json<WorkflowText>,
) -> Result<Json<Vec<MissingNeed>>> {
    blocking(&app, move |app| app.services.workspace.missing_needs(workflow.text)).await.map(Json)
}

/// When a trigger would next be due.
#[utoipa::path(post, path = "/api/next-times", request_body = Timing, responses((status = 200, body = Vec<String>)))]
async fn next_times(
    State(app): State<App>,
    _: Viewer,
    Json(timing): Json<Timing>,
) -> Result<Json<Vec<chrono::DateTime<chrono::Utc>>>> {
    blocking(&app, move |app| app.services.workspace.next_times(timing)).await.map(Json)
}

async fn set_started(
    app: &App,
    (workflow, trigger): (String, String),
    is_started: bool,
) -> Result<Json<Vec<TriggerView>>> {
    let changed = blocking(app, move |app| {
        app.services.workspace.set_started(&workflow, Some(&trigger), is_started)?;
        app.services.workspace.triggers(&workflow)
    });
    changed.await.map(Json)
}

/// Start a trigger. It waits for its next due time.
#[utoipa::path(post, path = "/api/workflows/{name}/triggers/{trigger}/start", params(("name" = String, Path), ("trigger" = String, Path)), responses((status = 200, body = Vec<TriggerView>)))]
async fn start_trigger(
    State(app): State<App>,
    _: Editor,
    Path(names): Path<(String, String)>,
) -> Result<Json<Vec<TriggerView>>> {
    set_started(&app, names, true).await
}

/// Pause a trigger. Runs that it has made go on.
#[utoipa::path(post, path = "/api/workflows/{name}/triggers/{trigger}/pause", params(("name" = String, Path), ("trigger" = String, Path)), responses((status = 200, body = Vec<TriggerView>)))]
async fn pause_trigger(
    State(app): State<App>,
    _: Editor,
    Path(names): Path<(String, String)>,
) -> Result<Json<Vec<TriggerView>>> {
    set_started(&app, names, false).await
}
