//! A kept query's rows, by the page or as a file.

use std::io::{self, Seek};

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use lakemill_import::{Charset, Export, ExportFormat};
use lakemill_types::Zone;
use lakemill_types::render::json_rows;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Json, Path, Query};
use super::guard::Viewer;
use super::imports::FileContents;
use super::queries::Outcome;
use super::{App, Routes, blocking};
use crate::error::{Kind, fail};
use crate::{Error, Result};

const MAX_PAGE_ROWS: usize = 100_000;
const MAX_PAGE_BYTES: usize = 64 << 20;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_rows)).routes(routes!(download))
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
    rows: Box<RawValue>,
    /// Null if no more have come. A page of very wide rows may be shorter than was asked.
    next_offset: Option<u64>,
}

/// A page of the rows of one statement, counted from 0. They can be read while the query runs.
#[utoipa::path(get, path = "/api/queries/{id}/results/{result}", params(("id" = String, Path), ("result" = usize, Path), Page), responses((status = 200, body = Rows)))]
async fn get_rows(
    State(app): State<App>,
    Viewer(login): Viewer,
    Path((id, result)): Path<(String, usize)>,
    Query(page): Query<Page>,
) -> Result<Json<Rows>> {
    let limit @ 1..=MAX_PAGE_ROWS = page.limit.unwrap_or(1000) else {
        fail!(Invalid: "a page has 1 to {MAX_PAGE_ROWS} rows")
    };
    let (query, offset) = (app.queries.get(&id, &login)?, page.offset.unwrap_or(0));
    let read = move |_: &_| {
        let Outcome { chunks, heading, rows: total, .. } = query.outcome(result)?;
        let (first, mut json, mut next) =
            (chunks.partition_point(|chunk| chunk.0 <= offset).saturating_sub(1), String::from("["), offset);
        for (first_row, chunk) in &chunks[first..] {
            let wanted = limit - (next - offset) as usize;
            if wanted == 0 || next >= total || json.len() > MAX_PAGE_BYTES {
                break;
            }
            let (batch, skipped) = (query.spool.read(*chunk)?, (next - first_row) as usize);
            let part = batch.slice(skipped, wanted.min(batch.num_rows() - skipped));
            json_rows(&part, heading.as_ref().map_or(Zone::UTC, |heading| heading.zone), next == offset, &mut json)
                .map_err(io::Error::other)?;
            next += part.num_rows() as u64;
        }
        Result::<_>::Ok(Rows {
            rows: RawValue::from_string(json + "]")?,
            next_offset: Some(next).filter(|next| *next < total),
        })
    };
    blocking(&app, read).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Download {
    #[param(inline)]
    format: ExportFormat,
    /// Of CSV: `gb18030`, in place of UTF-8 with a byte-order mark.
    #[param(value_type = Option<String>)]
    encoding: Option<Charset>,
}

/// All the rows of a statement that has ended, as a file. In CSV, text that a spreadsheet would run gets a `'`.
#[utoipa::path(get, path = "/api/queries/{id}/results/{result}/file", params(("id" = String, Path), ("result" = usize, Path), Download), responses((status = 200, body = FileContents, content_type = "application/octet-stream")))]
async fn download(
    State(app): State<App>,
    Viewer(login): Viewer,
    Path((id, result)): Path<(String, usize)>,
    Query(Download { format, encoding }): Query<Download>,
) -> Result<impl IntoResponse> {
    let query = app.queries.get(&id, &login)?;
    let write = move |app: &super::Shared| {
        let Outcome { chunks, heading: Some(heading), rows, done: Some(_), .. } = query.outcome(result)? else {
            fail!(Conflict: "statement {result} is no query, or has not given all its rows")
        };
        let mut file = tempfile::tempfile_in(app.services.engine.warehouse().home())?;
        let mut batches = chunks.iter().map(|(_, chunk)| Ok(query.spool.read(*chunk)?));
        let export = Export { format, encoding, columns: &heading.columns, rows, zone: heading.zone };
        export.write(&mut batches, &file).map_err(|error| Error::new(Kind::Invalid, error))?;
        file.rewind()?;
        Ok((file.metadata()?.len(), file))
    };
    let (length, file) = blocking(&app, write).await?;
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream".to_owned()), (header::CONTENT_LENGTH, length.to_string())];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18))))
}
