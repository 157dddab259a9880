//! Running a notebook's cells by hand, their outputs, and Jupyter's files.

use std::sync::Arc;

use axum::extract::State;
use axum::response::NoContent;
use futures::FutureExt;
use lakemill_metastore::cell_runs::Owner;
use lakemill_metastore::objects::{LATEST, Object, ObjectKind};
use lakemill_types::fold;
use lakemill_workflows::notebook::{CellRun, Notebook};
use lakemill_workflows::{find, ipynb};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::{Editor, Viewer};
use super::{App, Routes, Shared, blocking};
use crate::Result;
use crate::conversation::Conversation;
use crate::error::fail;
use crate::notebook::{Cells, Occasion};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(run_cell, list_cell_runs))
        .routes(routes!(restart_notebook))
        .routes(routes!(export_notebook, import_notebook))
        .routes(routes!(list_task_cells))
}

/// One user's session and kernel for one notebook.
pub(super) struct OpenNotebook {
    conversation: Conversation,
    cells: tokio::sync::Mutex<Cells>,
}

/// With its version.
fn current(app: &Shared, name: &str) -> Result<(Notebook, i64)> {
    let saved = find(&app.services.metastore().read()?, ObjectKind::Notebook, name, LATEST)?;
    Ok((Notebook::parse(&saved.object)?, saved.version))
}

fn stored_runs(app: &Shared, name: &str) -> Result<Vec<CellRun>> {
    Ok(app.services.metastore().read()?.cell_runs(Owner::Notebook(name))?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CellRequest {
    /// Its id.
    cell: String,
    /// The notebook's, as you have read it, so that you never run code that you have not seen.
    version: i64,
}

/// Run a cell, after any earlier queries whose named results it lacks. Closing the connection cancels.
#[utoipa::path(post, path = "/api/notebooks/{name}/cells", params(("name" = String, Path)), request_body = CellRequest, responses((status = 200, body = Vec<CellRun>)))]
async fn run_cell(
    State(app): State<App>,
    Editor(login): Editor,
    Path(name): Path<String>,
    Json(wanted): Json<CellRequest>,
) -> Result<Json<Vec<CellRun>>> {
    let (notebook, version) = current(&app, &name)?;
    if version != wanted.version {
        fail!(Conflict: "notebook `{name}` is at version {version}, and you have read {}", wanted.version);
    }
    let Some(position) = notebook.cells.iter().position(|cell| cell.id == wanted.cell) else {
        fail!(Unknown: "notebook `{name}` has no cell `{}`", wanted.cell)
    };
    let open = app.notebooks.get(&fold(&name), &login).or_else(|_| {
        let (conversation, cells) = (Conversation::open(&app.services, None)?, Cells::new(&app.services.engine.python));
        app.notebooks.insert(&fold(&name), &login, OpenNotebook { conversation, cells: cells.into() })
    })?;
    let (own, mut parameters, label) =
        (Arc::clone(&open), app.services.workspace.dates_now(), format!("notebook {name}"));
    let ids: Vec<_> = notebook.cells.iter().map(|cell| cell.id.clone()).collect();
    let mut running = open.conversation.start(
        login.caller(),
        &label,
        |_| Ok(()),
        move |session, _| {
            async move {
                let (mut cells, mut ran) = (own.cells.lock().await, Vec::<CellRun>::new());
                parameters.extend(notebook.parameters);
                let occasion = Occasion { user: &login.user, parameters: &parameters };
                for position in cells.missing(&notebook.cells, position).into_iter().chain([position]) {
                    if ran.iter().all(|run| run.error.is_none()) {
                        ran.push(cells.run(session, &notebook.cells, position, &occasion).await.0);
                    }
                }
                Ok(ran)
            }
            .boxed()
        },
    );
    let ran = running.end().await?;
    let keep = move |app: &Shared| {
        app.services.metastore().write(|writer| {
            writer.retain_cell_runs(Owner::Notebook(&name), &ids.iter().map(String::as_str).collect::<Vec<_>>())?;
            ran.iter().try_for_each(|run| writer.save_cell_run(Owner::Notebook(&name), &run.cell.id, run))
        })?;
        Result::<_>::Ok(Json(ran))
    };
    blocking(&app, keep).await
}

/// What each cell last gave.
#[utoipa::path(get, path = "/api/notebooks/{name}/cells", params(("name" = String, Path)), responses((status = 200, body = Vec<CellRun>)))]
async fn list_cell_runs(State(app): State<App>, _: Viewer, Path(name): Path<String>) -> Result<Json<Vec<CellRun>>> {
    blocking(&app, move |app| current(app, &name).and_then(|_| stored_runs(app, &name))).await.map(Json)
}

/// End your session and kernel for a notebook, if you have them.
#[utoipa::path(post, path = "/api/notebooks/{name}/restart", params(("name" = String, Path)), responses((status = 204)))]
async fn restart_notebook(State(app): State<App>, Editor(login): Editor, Path(name): Path<String>) -> NoContent {
    app.notebooks.remove(&fold(&name), &login).ok();
    NoContent
}

/// A notebook with its outputs, as an `.ipynb` file.
#[utoipa::path(get, path = "/api/notebooks/{name}/ipynb", params(("name" = String, Path)), responses((status = 200, body = Object)))]
async fn export_notebook(
    State(app): State<App>,
    _: Viewer,
    Path(name): Path<String>,
) -> Result<Json<serde_json::Value>> {
    blocking(&app, move |app| Result::<_>::Ok(ipynb::export(&current(app, &name)?.0, &stored_runs(app, &name)?)))
        .await
        .map(Json)
}

/// Make a new notebook from an `.ipynb` file.
#[utoipa::path(put, path = "/api/notebooks/{name}/ipynb", params(("name" = String, Path)), request_body = Object, responses((status = 204)))]
async fn import_notebook(
    State(app): State<App>,
    Editor(login): Editor,
    Path(name): Path<String>,
    Json(file): Json<Box<RawValue>>,
) -> Result<NoContent> {
    let save = move |app: &Shared| {
        let object = Object { kind: ObjectKind::Notebook, name, text: ipynb::import(file.get())? };
        app.services.workspace.save(object, 0, &login.user)
    };
    blocking(&app, save).await.map(|_| NoContent)
}

/// What a notebook's cells gave in a task's last attempt. Like logs, viewers get none.
#[utoipa::path(get, path = "/api/runs/{id}/tasks/{task}/cells", params(("id" = i64, Path), ("task" = String, Path)), responses((status = 200, body = Vec<CellRun>)))]
async fn list_task_cells(
    State(app): State<App>,
    _: Editor,
    Path((id, task)): Path<(i64, String)>,
) -> Result<Json<Vec<CellRun>>> {
    blocking(&app, move |app| app.services.workspace.cell_runs(id, &task)).await.map(Json)
}
