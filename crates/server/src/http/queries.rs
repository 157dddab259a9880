//! Scripts that run in the background, and whose results are read by the page.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::NoContent;
use lakemill_metastore::runs;
use lakemill_types::Zone;
use lakemill_types::render::json_rows;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{self, Json, Path};
use super::guard::{Login, Viewer};
use super::sql::{Done, Script};
use super::{App, Routes, blocking};
use crate::conversation::Event;
use crate::error::{Kind, fail};
use crate::views::Column;
use crate::{Error, Result};

const MAX_STORED_BYTES: u64 = 4 << 30;
const MAX_PAGE_ROWS: usize = 100_000;
const MAX_PAGE_BYTES: usize = 64 << 20;
/// Past this, a user's longest unused query that has ended makes room.
const MAX_QUERIES_OF_A_USER: usize = 32;
const IDLE_LIFE: Duration = Duration::from_secs(3600);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(start_query)).routes(routes!(get_query, drop_query)).routes(routes!(get_rows))
}

#[derive(Default)]
pub(super) struct Queries(Mutex<HashMap<String, Kept>>);

struct Kept {
    user: String,
    used: Instant,
    spool: Arc<Spool>,
    cancel: CancellationToken,
}

impl Kept {
    fn has_ended(&self) -> bool {
        self.spool.progress.lock().state.has_ended()
    }
}

impl Queries {
    pub fn forget_idle(&self) {
        self.0.lock().retain(|_, kept| {
            if !kept.has_ended() {
                kept.used = Instant::now();
            }
            kept.used.elapsed() < IDLE_LIFE
        });
    }

    fn get(&self, id: &str, login: &Login) -> Result<Arc<Spool>> {
        let mut all = self.0.lock();
        let Some(kept) = all.get_mut(id).filter(|kept| kept.user == login.user.name) else {
            fail!(Unknown: "you have no query {id}; one is kept for an hour after its last use")
        };
        kept.used = Instant::now();
        Ok(Arc::clone(&kept.spool))
    }
}

/// The rows, as JSON, in a file that has no name and so goes with the process.
struct Spool {
    file: File,
    progress: Mutex<Progress>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Query)]
struct Progress {
    id: String,
    state: runs::State,
    error: Option<Error>,
    /// One for each statement so far.
    results: Vec<Outcome>,
    #[serde(skip)]
    stored_bytes: u64,
}

#[derive(Clone, Default, Serialize, ToSchema)]
struct Outcome {
    columns: Vec<Column>,
    /// How many can be read so far.
    rows: u64,
    /// Notices, and what `dfs` printed.
    messages: Vec<String>,
    /// Absent until the statement has succeeded.
    done: Option<Done>,
    #[serde(skip)]
    chunks: Vec<Chunk>,
}

#[derive(Clone, Copy)]
struct Chunk {
    first_row: u64,
    position: u64,
    length: usize,
}

impl Spool {
    fn add(&self, event: Event, zone: &mut Zone) -> io::Result<()> {
        let mut json = String::new();
        if let Event::Rows(batch) = &event {
            json.push('[');
            json_rows(batch, *zone, true, &mut json).map_err(io::Error::other)?;
            json.push(']');
        }
        let position = self.progress.lock().stored_bytes;
        if position + json.len() as u64 > MAX_STORED_BYTES {
            return Err(io::Error::other(format!(
                "kept results may take {} GB; /api/sql streams any number",
                MAX_STORED_BYTES >> 30
            )));
        }
        self.file.write_all_at(json.as_bytes(), position)?;
        let progress = &mut *self.progress.lock();
        progress.stored_bytes += json.len() as u64;
        let mut outcome = progress.results.pop_if(|last| last.done.is_none()).unwrap_or_default();
        match event {
            Event::Heading(heading) => (*zone, outcome.columns) = (heading.zone, Column::all(&heading.columns)),
            Event::Rows(batch) => {
                outcome.chunks.push(Chunk { first_row: outcome.rows, position, length: json.len() });
                outcome.rows += batch.num_rows() as u64;
            }
            Event::Finished(summary) => outcome.done = Some(summary.into()),
            Event::Notice(message) => outcome.messages.push(message),
            Event::Printed(bytes) => outcome.messages.push(String::from_utf8_lossy(&bytes).into_owned()),
        }
        progress.results.push(outcome);
        Ok(())
    }

    fn page(&self, result: usize, offset: u64, limit: usize) -> Result<Rows> {
        let Some(Outcome { chunks, rows: total, .. }) = self.progress.lock().results.get(result).cloned() else {
            fail!(Unknown: "the query has no result {result}; they count from 0")
        };
        let (first, mut rows, mut bytes) =
            (chunks.partition_point(|chunk| chunk.first_row <= offset).saturating_sub(1), Vec::new(), 0);
        for chunk in &chunks[first..] {
            if rows.len() == limit || bytes > MAX_PAGE_BYTES {
                break;
            }
            let mut json = vec![0; chunk.length];
            self.file.read_exact_at(&mut json, chunk.position)?;
            let stored: Vec<&RawValue> = serde_json::from_slice(&json)?;
            let wanted =
                stored.into_iter().skip(offset.saturating_sub(chunk.first_row) as usize).take(limit - rows.len());
            rows.extend(wanted.map(ToOwned::to_owned));
            bytes += chunk.length;
        }
        Ok(Rows { next_offset: Some(offset.saturating_add(rows.len() as u64)).filter(|next| *next < total), rows })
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
    let progress =
        Progress { id: id.clone(), state: runs::State::Running, error: None, results: Vec::new(), stored_bytes: 0 };
    let file = tempfile::tempfile_in(app.services.engine.warehouse().home())?;
    let (spool, mut all) = (Arc::new(Spool { file, progress: Mutex::new(progress.clone()) }), app.queries.0.lock());
    let own = || all.iter().filter(|(_, kept)| kept.user == login.user.name);
    if own().count() >= MAX_QUERIES_OF_A_USER {
        let Some(oldest) =
            own().filter(|(_, kept)| kept.has_ended()).min_by_key(|(_, kept)| kept.used).map(|(id, _)| id.clone())
        else {
            fail!(TooMany: "you have {MAX_QUERIES_OF_A_USER} queries running")
        };
        all.remove(&oldest);
    }
    let (filling, mut zone) = (Arc::clone(&spool), Zone::UTC);
    let (conversation, mut running) = script.start(&app, &login, move |event| filling.add(event, &mut zone))?;
    all.insert(
        id,
        Kept { user: login.user.name, used: Instant::now(), spool: Arc::clone(&spool), cancel: running.cancel.clone() },
    );
    tokio::spawn(async move {
        while running.next().await.is_some() {}
        let error = running.end().await.err();
        let state = match &error {
            None => runs::State::Succeeded,
            Some(error) if error.kind == Kind::Cancelled => runs::State::Cancelled,
            Some(_) => runs::State::Failed,
        };
        let mut progress = spool.progress.lock();
        (progress.state, progress.error) = (state, error);
        drop(conversation);
    });
    Ok(Json(progress))
}

/// How far a query has come.
#[utoipa::path(get, path = "/api/queries/{id}", params(("id" = String, Path)), responses((status = 200, body = Progress)))]
async fn get_query(State(app): State<App>, Viewer(login): Viewer, Path(id): Path<String>) -> Result<Json<Progress>> {
    Ok(Json(app.queries.get(&id, &login)?.progress.lock().clone()))
}

/// Cancel a query if it is running, and drop its results.
#[utoipa::path(delete, path = "/api/queries/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn drop_query(State(app): State<App>, Viewer(login): Viewer, Path(id): Path<String>) -> Result<NoContent> {
    app.queries.get(&id, &login)?;
    app.queries.0.lock().remove(&id).inspect(|kept| kept.cancel.cancel());
    Ok(NoContent)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Page {
    offset: Option<u64>,
    #[param(minimum = 1, maximum = 100_000, default = 1000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Rows {
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    rows: Vec<Box<RawValue>>,
    /// Null if no more have come. A page of very wide rows may be shorter than was asked.
    next_offset: Option<u64>,
}

/// A page of the rows of one statement, counted from 0. They can be read while the query runs.
#[utoipa::path(get, path = "/api/queries/{id}/results/{result}", params(("id" = String, Path), ("result" = usize, Path), Page), responses((status = 200, body = Rows)))]
async fn get_rows(
    State(app): State<App>,
    Viewer(login): Viewer,
    Path((id, result)): Path<(String, usize)>,
    extract::Query(page): extract::Query<Page>,
) -> Result<Json<Rows>> {
    let limit @ 1..=MAX_PAGE_ROWS = page.limit.unwrap_or(1000) else {
        fail!(Invalid: "a page has 1 to {MAX_PAGE_ROWS} rows")
    };
    let spool = app.queries.get(&id, &login)?;
    blocking(&app, move |_| spool.page(result, page.offset.unwrap_or(0), limit)).await.map(Json)
}
