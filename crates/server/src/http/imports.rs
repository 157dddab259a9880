//! Files that are imported at once, or uploaded to be previewed first.

use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Uri, header};
use axum::response::NoContent;
use futures::TryStreamExt;
use lakemill_engine::ImportMode;
use lakemill_import::{Options, Summary};
use lakemill_storage::Scratch;
use lakemill_types::render::json_rows;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Json, Path, Query};
use super::guard::{Editor, Login};
use super::{App, Routes, blocking};
use crate::conversation::{Conversation, Import};
use crate::error::{Kind, fail};
use crate::views::Column;
use crate::{Error, Result};

const MAX_UPLOAD_BYTES: u64 = 100 << 30;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(import))
        .routes(routes!(upload))
        .routes(routes!(get_progress, drop_upload))
        .routes(routes!(preview))
        .routes(routes!(import_upload))
}

pub(super) struct Upload {
    path: PathBuf,
    /// Of its import.
    progress: Mutex<f64>,
    _scratch: Scratch,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FileName {
    /// The file's name, which tells its format.
    file: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Target {
    /// As `database.table`.
    table: String,
    #[param(inline)]
    mode: Option<ImportMode>,
    cluster: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Imported {
    rows: u64,
    columns: Vec<Column>,
    /// What was skipped or decided that you may not expect.
    notes: Vec<String>,
    /// Each row that `max_bad_rows` let it leave out, with the reason.
    bad_rows: Vec<String>,
}

impl From<Summary> for Imported {
    fn from(Summary { rows, columns, notes, bad_rows }: Summary) -> Self {
        Self { rows, columns: Column::all(&columns), notes, bad_rows }
    }
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(super) struct FileContents(#[expect(dead_code, reason = "it only describes the body")] Vec<u8>);

/// Apart from the target's, so that a misspelled option is refused.
fn options(uri: &Uri) -> Result<Options> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let others = pairs.filter(|(key, _)| !["table", "file", "mode", "cluster"].contains(&&**key));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(others).finish();
    let uri = format!("/?{query}").parse().map_err(|error| Error::new(Kind::Invalid, error))?;
    Ok(axum_extra::extract::Query::try_from_uri(&uri)?.0)
}

impl Upload {
    async fn receive(app: &App, file: &str, request: Request<Body>) -> Result<Self> {
        if !(1..=200).contains(&file.len()) || file.starts_with('.') || file.contains(['/', '\0']) {
            fail!(Invalid: "`file` is a name such as orders.csv, of at most 200 bytes");
        }
        let too_large =
            || Error::new(Kind::TooLarge, format!("an upload may be at most {} GB", MAX_UPLOAD_BYTES >> 30));
        let length =
            request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        if length > Some(MAX_UPLOAD_BYTES) {
            return Err(too_large());
        }
        let scratch = Scratch::create(app.services.engine.warehouse(), &uuid::Uuid::now_v7().to_string());
        let scratch = scratch.map_err(|error| Error::new(Kind::Internal, error))?;
        // In a folder of its own, so that no name can meet those of the scratch folder's own files.
        let folder = scratch.folder().join("upload");
        let path = folder.join(file);
        tokio::fs::create_dir(&folder).await?;
        let body = request.into_body().into_data_stream().map_err(std::io::Error::other);
        let mut arriving = StreamReader::new(body).take(MAX_UPLOAD_BYTES + 1);
        if tokio::io::copy_buf(&mut arriving, &mut tokio::fs::File::create(&path).await?).await? > MAX_UPLOAD_BYTES {
            return Err(too_large());
        }
        Ok(Self { path, progress: Mutex::new(0.0), _scratch: scratch })
    }

    async fn import(
        self: Arc<Self>,
        app: &App,
        login: &Login,
        target: Target,
        options: Options,
    ) -> Result<Json<Imported>> {
        let (conversation, own) = (Conversation::open(&app.services, target.cluster.as_deref())?, Arc::clone(&self));
        let import =
            Import { path: self.path.clone(), table: target.table, mode: target.mode.unwrap_or_default(), options };
        let outcome = conversation
            .import(login.caller(), import, move |done| *own.progress.lock() = done, |_| Ok(()))
            .end()
            .await;
        Ok(Json(outcome?.into()))
    }
}

/// Import the body, a CSV, TSV, Excel, JSON or Parquet file, all or nothing. Closing the connection cancels.
#[utoipa::path(post, path = "/api/imports", params(FileName, Target, Options), request_body(content = FileContents, content_type = "application/octet-stream"), responses((status = 200, body = Imported)))]
async fn import(
    State(app): State<App>,
    Editor(login): Editor,
    Query(name): Query<FileName>,
    Query(target): Query<Target>,
    request: Request,
) -> Result<Json<Imported>> {
    let options = options(request.uri())?;
    Arc::new(Upload::receive(&app, &name.file, request).await?).import(&app, &login, target, options).await
}

#[derive(Serialize, ToSchema)]
struct Uploaded {
    id: String,
    /// Of a workbook.
    sheets: Vec<String>,
}

/// Keep a file, to be previewed and imported.
#[utoipa::path(post, path = "/api/uploads", params(FileName), request_body(content = FileContents, content_type = "application/octet-stream"), responses((status = 200, body = Uploaded)))]
async fn upload(
    State(app): State<App>,
    Editor(login): Editor,
    Query(name): Query<FileName>,
    request: Request,
) -> Result<Json<Uploaded>> {
    let (id, upload) = (uuid::Uuid::new_v4().to_string(), Upload::receive(&app, &name.file, request).await?);
    let keep = move |app: &super::Shared| {
        let sheets = lakemill_import::sheet_names(&upload.path);
        app.uploads.insert(&id, &login, upload).map(|_| Json(Uploaded { id, sheets }))
    };
    blocking(&app, keep).await
}

/// How far an upload's import has come, from 0 to 1.
#[utoipa::path(get, path = "/api/uploads/{id}", params(("id" = String, Path)), responses((status = 200, body = f64, content_type = "application/json")))]
async fn get_progress(State(app): State<App>, Editor(login): Editor, Path(id): Path<String>) -> Result<Json<f64>> {
    Ok(Json(*app.uploads.get(&id, &login)?.progress.lock()))
}

/// Drop an upload.
#[utoipa::path(delete, path = "/api/uploads/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn drop_upload(State(app): State<App>, Editor(login): Editor, Path(id): Path<String>) -> Result<NoContent> {
    app.uploads.remove(&id, &login)?;
    app.services.engine.warehouse().sweep().await;
    Ok(NoContent)
}

#[derive(Serialize, ToSchema)]
struct Preview {
    columns: Vec<Column>,
    /// The first 100.
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    rows: Box<RawValue>,
    /// What an import would report. Null if the file is too long to tell; a later row may then widen a type.
    whole: Option<Imported>,
}

/// How an upload would be read into a new table.
#[utoipa::path(get, path = "/api/uploads/{id}/preview", params(("id" = String, Path), Options), responses((status = 200, body = Preview)))]
async fn preview(
    State(app): State<App>,
    Editor(login): Editor,
    Path(id): Path<String>,
    Query(options): Query<Options>,
) -> Result<Json<Preview>> {
    let (upload, zone) = (app.uploads.get(&id, &login)?, app.services.session().settings().zone());
    let read = move |_: &_| {
        let found = lakemill_import::Preview::of(&upload.path, &options, zone)
            .map_err(|error| Error::new(Kind::Invalid, error))?;
        let mut rows = String::from("[");
        found
            .first_rows
            .map(|first| json_rows(&first, zone, true, &mut rows))
            .transpose()
            .map_err(std::io::Error::other)?;
        Result::<_>::Ok(Preview {
            columns: Column::all(&found.columns),
            rows: RawValue::from_string(rows + "]")?,
            whole: found.whole.map(Into::into),
        })
    };
    blocking(&app, read).await.map(Json)
}

/// Import an upload, all or nothing. Closing the connection cancels.
#[utoipa::path(post, path = "/api/uploads/{id}/import", params(("id" = String, Path), Target, Options), responses((status = 200, body = Imported)))]
async fn import_upload(
    State(app): State<App>,
    Editor(login): Editor,
    Path(id): Path<String>,
    Query(target): Query<Target>,
    uri: Uri,
) -> Result<Json<Imported>> {
    app.uploads.get(&id, &login)?.import(&app, &login, target, options(&uri)?).await
}
