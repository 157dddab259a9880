//! Scripts that run in the background, and whose results are kept.

use std::io;
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::response::NoContent;
use lakemill_engine::Heading;
use lakemill_metastore::past_queries::PastQuery;
use lakemill_metastore::runs;
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::Viewer;
use super::sql::{Done, Script};
use super::{App, Routes, blocking};
use crate::conversation::Event;
use crate::error::{Kind, fail};
use crate::spool::{Chunk, Spool};
use crate::views::Column;
use crate::{Error, Result};

const REMEMBERED_CHARACTERS: usize = 20_000;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(start_query, list_past_queries)).routes(routes!(get_query, drop_query))
}

pub(super) struct Started {
    pub spool: Spool,
    progress: Mutex<Progress>,
    cancel: OnceLock<CancellationToken>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Query)]
struct Progress {
    id: String,
    state: runs::State,
    error: Option<Error>,
    /// One for each statement so far.
    results: Vec<Outcome>,
}

#[derive(Clone, Default, Serialize, ToSchema)]
pub(super) struct Outcome {
    columns: Vec<Column>,
    /// How many can be read so far.
    pub rows: u64,
    /// Notices, and what `dfs` printed.
    messages: Vec<String>,
    /// Absent until the statement has succeeded.
    pub done: Option<Done>,
    #[serde(skip)]
    pub heading: Option<Heading>,
    /// Each with its first row.
    #[serde(skip)]
    pub chunks: Vec<(u64, Chunk)>,
}

impl Started {
    pub fn has_ended(&self) -> bool {
        self.progress.lock().state.has_ended()
    }

    fn add(&self, event: Event) -> io::Result<()> {
        let chunk = if let Event::Rows(batch) = &event { Some(self.spool.add(batch)?) } else { None };
        let results = &mut self.progress.lock().results;
        let mut outcome = results.pop_if(|last| last.done.is_none()).unwrap_or_default();
        outcome.chunks.extend(chunk.map(|chunk| (outcome.rows, chunk)));
        match event {
            Event::Heading(heading) => {
                (outcome.columns, outcome.heading) = (Column::all(&heading.columns), Some(heading))
            }
            Event::Rows(batch) => outcome.rows += batch.num_rows() as u64,
            Event::Finished(summary) => outcome.done = Some(summary.into()),
            Event::Notice(message) => outcome.messages.push(message),
            Event::Printed(bytes) => outcome.messages.push(String::from_utf8_lossy(&bytes).into_owned()),
        }
        results.push(outcome);
        Ok(())
    }

    pub fn outcome(&self, result: usize) -> Result<Outcome> {
        let found = self.progress.lock().results.get(result).cloned();
        found.map_or_else(|| fail!(Unknown: "the query has no result {result}; they count from 0"), Ok)
    }
}

/// Start a script in the background.
#[utoipa::path(post, path = "/api/queries", request_body = Script, responses((status = 200, body = Progress)))]
async fn start_query(
    State(app): State<App>,
    Viewer(login): Viewer,
    Json(script): Json<Script>,
) -> Result<Json<Progress>> {
    let id = uuid::Uuid::new_v4().to_string();
    let progress = Progress { id: id.clone(), state: runs::State::Running, error: None, results: Vec::new() };
    let spool = Spool::new(app.services.engine.warehouse().home())?;
    let query = Started { spool, progress: Mutex::new(progress.clone()), cancel: OnceLock::new() };
    let query = app.queries.insert(&id, &login, query)?;
    let (filling, started_at) = (Arc::clone(&query), chrono::Utc::now().timestamp_millis());
    let sql: String = script.sql.trim().chars().take(REMEMBERED_CHARACTERS).collect();
    let is_cut = sql.len() < script.sql.trim().len();
    let started = script.start(&app, &login, move |event| filling.add(event));
    let (conversation, mut running) = started.inspect_err(|_| drop(app.queries.remove(&id, &login)))?;
    query.cancel.get_or_init(|| running.cancel.clone());
    let app = App::clone(&app);
    tokio::spawn(async move {
        while running.next().await.is_some() {}
        let error = running.end().await.err();
        let state = match &error {
            None => runs::State::Succeeded,
            Some(error) if error.kind == Kind::Cancelled => runs::State::Cancelled,
            Some(_) => runs::State::Failed,
        };
        let past = {
            let mut progress = query.progress.lock();
            (progress.state, progress.error) = (state, error);
            let written = |last: &Outcome| last.done.as_ref()?.rows_written;
            PastQuery {
                sql,
                is_cut,
                cluster: conversation.cluster.clone(),
                started_at,
                ran_ms: chrono::Utc::now().timestamp_millis() - started_at,
                state,
                rows: progress.results.last().map_or(0, |last| written(last).unwrap_or(last.rows)),
                error: progress.error.as_ref().map(ToString::to_string),
            }
        };
        drop(conversation);
        let kept = blocking(&app, move |app| {
            app.services.metastore().write(|writer| writer.add_past_query(&login.user.name, &past))
        });
        kept.await.inspect_err(|error| tracing::error!(%error, "a query cannot be remembered"))
    });
    Ok(Json(progress))
}

/// The last 500 scripts that you started, newest first.
#[utoipa::path(get, path = "/api/queries", responses((status = 200, body = Vec<PastQuery>)))]
async fn list_past_queries(State(app): State<App>, Viewer(login): Viewer) -> Result<Json<Vec<PastQuery>>> {
    blocking(&app, move |app| app.services.metastore().read()?.past_queries(&login.user.name)).await.map(Json)
}

/// How far a query has come.
#[utoipa::path(get, path = "/api/queries/{id}", params(("id" = String, Path)), responses((status = 200, body = Progress)))]
async fn get_query(State(app): State<App>, Viewer(login): Viewer, Path(id): Path<String>) -> Result<Json<Progress>> {
    Ok(Json(app.queries.get(&id, &login)?.progress.lock().clone()))
}

/// Cancel a query if it is running, and drop its results.
#[utoipa::path(delete, path = "/api/queries/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn drop_query(State(app): State<App>, Viewer(login): Viewer, Path(id): Path<String>) -> Result<NoContent> {
    app.queries.remove(&id, &login)?.cancel.get().inspect(|cancel| cancel.cancel());
    Ok(NoContent)
}
