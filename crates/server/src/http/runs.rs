//! Runs: their history, their events, cancel and repair.

use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures::{TryStreamExt, stream};
use lakemill_metastore::objects::ObjectKind;
use lakemill_types::same_name;
use lakemill_workflows::Driver;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{Json, Path, Query};
use super::guard::{Editor, Viewer};
use super::{App, Routes, blocking};
use crate::error::fail;
use crate::views::{Attempt, Changes, Run};
use crate::{Error, Result};

const MAX_PAGE: u32 = 1000;
const EVENTS_EVERY: Duration = Duration::from_millis(50);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_runs))
        .routes(routes!(list_last_runs))
        .routes(routes!(get_run))
        .routes(routes!(cancel_run))
        .routes(routes!(repair_run))
        .routes(routes!(list_attempts))
        .routes(routes!(watch_runs))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Page {
    workflow: Option<String>,
    /// The last id of the page before.
    before: Option<i64>,
    #[param(maximum = 1000, default = 50)]
    limit: Option<u32>,
}

/// Runs, newest first.
#[utoipa::path(get, path = "/api/runs", params(Page), responses((status = 200, body = Vec<Run>)))]
async fn list_runs(State(app): State<App>, _: Viewer, Query(page): Query<Page>) -> Result<Json<Vec<Run>>> {
    let limit @ ..=MAX_PAGE = page.limit.unwrap_or(50) else { fail!(Invalid: "a page has at most {MAX_PAGE} runs") };
    let runs = blocking(&app, move |app| {
        app.services.workspace.runs(page.workflow.as_deref(), page.before.unwrap_or(i64::MAX), limit)
    });
    Ok(Json(runs.await?.into_iter().map(Run::from).collect()))
}

/// For each workflow, the last of its runs that began and has ended, without its tasks.
#[utoipa::path(get, path = "/api/last-runs", responses((status = 200, body = Vec<Run>)))]
async fn list_last_runs(State(app): State<App>, _: Viewer) -> Result<Json<Vec<Run>>> {
    let runs = blocking(&app, |app| {
        let reader = app.services.metastore().read()?;
        let names = reader.object_names(ObjectKind::Workflow)?;
        names.iter().filter_map(|name| reader.last_ended_run(name).transpose()).collect::<Result<Vec<_>, _>>()
    });
    Ok(Json(runs.await?.into_iter().map(|run| Run::from((run, Vec::new()))).collect()))
}

fn view(app: &App, id: i64) -> Result<Json<Run>> {
    Ok(Json(app.services.workspace.run(id)?.into()))
}

/// One run.
#[utoipa::path(get, path = "/api/runs/{id}", params(("id" = i64, Path)), responses((status = 200, body = Run)))]
async fn get_run(State(app): State<App>, _: Viewer, Path(id): Path<i64>) -> Result<Json<Run>> {
    view(&app, id)
}

/// Cancel a run. One that waits ends at once.
#[utoipa::path(post, path = "/api/runs/{id}/cancel", params(("id" = i64, Path)), responses((status = 200, body = Run)))]
async fn cancel_run(State(app): State<App>, _: Editor, Path(id): Path<i64>) -> Result<Json<Run>> {
    blocking(&app, move |app| app.services.workspace.cancel(id)).await?;
    view(&app, id)
}

/// Run again the tasks that did not succeed, and those that they blocked.
#[utoipa::path(post, path = "/api/runs/{id}/repair", params(("id" = i64, Path)), responses((status = 200, body = Run)))]
async fn repair_run(State(app): State<App>, _: Editor, Path(id): Path<i64>) -> Result<Json<Run>> {
    blocking(&app, move |app| app.services.workspace.repair(id, &Driver::Server)).await?;
    view(&app, id)
}

/// A task's attempts, with their logs. These may show what an administrator's script printed, so viewers get none.
#[utoipa::path(get, path = "/api/runs/{id}/tasks/{task}/attempts", params(("id" = i64, Path), ("task" = String, Path)), responses((status = 200, body = Vec<Attempt>)))]
async fn list_attempts(
    State(app): State<App>,
    _: Editor,
    Path((id, task)): Path<(i64, String)>,
) -> Result<Json<Vec<Attempt>>> {
    let attempts = blocking(&app, move |app| app.services.workspace.attempts(id, &task)).await?;
    Ok(Json(attempts.into_iter().map(Attempt::from).collect()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Watched {
    workflow: Option<String>,
}

/// Server-sent events: a run, with the tasks that changed, whenever one does. `Last-Event-ID` resumes.
#[utoipa::path(get, path = "/api/events", params(Watched), responses((status = 200, body = String, content_type = "text/event-stream")))]
async fn watch_runs(
    State(app): State<App>,
    Viewer(login): Viewer,
    Query(watched): Query<Watched>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let mut changes = Changes::new(app.services.metastore())?;
    if let Some(seen) = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok()) {
        changes.resume_from(seen)?;
    }
    let greeting = Event::default().id(changes.seen.to_string()).comment("watching");
    let batches = stream::try_unfold(changes, move |mut changes| {
        let (app, credential, workflow) = (app.clone(), login.credential.clone(), watched.workflow.clone());
        async move {
            tokio::time::sleep(EVENTS_EVERY).await;
            // The client is refused when it comes back.
            if app.accounts.user_of(&credential).is_err() {
                return Ok(None);
            }
            let runs = changes
                .take()?
                .into_iter()
                .filter(|run| workflow.as_ref().is_none_or(|name| same_name(name, &run.workflow)));
            let mut events =
                runs.map(|run| Ok(Event::default().data(serde_json::to_string(&run)?))).collect::<Result<Vec<_>>>()?;
            // Only the last has the id, so that a client that is cut off before it gets them all again.
            let last = events.pop().map(|event| event.id(changes.seen.to_string()));
            Ok::<_, Error>(Some((stream::iter(events.into_iter().chain(last).map(Ok::<_, Error>)), changes)))
        }
    });
    Ok(Sse::new(futures::StreamExt::chain(stream::iter([Ok(greeting)]), batches.try_flatten()))
        .keep_alive(KeepAlive::default()))
}
