//! Uploads.

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri, header};
use futures::TryStreamExt;
use lakemill_engine::ImportMode;
use lakemill_import::Options;
use lakemill_storage::Scratch;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Json, Query};
use super::guard::Editor;
use super::{App, Routes};
use crate::conversation::{Conversation, Import};
use crate::error::{Kind, fail};
use crate::views::Column;
use crate::{Error, Result};

const MAX_UPLOAD_BYTES: u64 = 100 << 30;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(import))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Target {
    /// As `database.table`.
    table: String,
    /// The file's name, which tells its format.
    file: String,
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
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct FileContents(#[expect(dead_code, reason = "it only describes the body")] Vec<u8>);

/// Apart from the target's, so that a misspelled option is refused.
fn options(uri: &Uri) -> Result<Options> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let others = pairs.filter(|(key, _)| !["table", "file", "mode", "cluster"].contains(&&**key));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(others).finish();
    let uri = format!("/?{query}").parse().map_err(|error| Error::new(Kind::Invalid, error))?;
    Ok(axum_extra::extract::Query::try_from_uri(&uri)?.0)
}

/// Import the body, a CSV, TSV, Excel, JSON lines or Parquet file, all or nothing. Closing the connection cancels.
#[utoipa::path(post, path = "/api/imports", params(Target, Options), request_body(content = FileContents, content_type = "application/octet-stream"), responses((status = 200, body = Imported)))]
async fn import(
    State(app): State<App>,
    Editor(login): Editor,
    Query(target): Query<Target>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Imported>> {
    let (options, conversation) = (options(&uri)?, Conversation::open(&app.services, target.cluster.as_deref())?);
    if !(1..=200).contains(&target.file.len()) || target.file.starts_with('.') || target.file.contains(['/', '\0']) {
        fail!(Invalid: "`file` is a name such as orders.csv, of at most 200 bytes");
    }
    let too_large = || Error::new(Kind::TooLarge, format!("an upload may be at most {} GB", MAX_UPLOAD_BYTES >> 30));
    if headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok())
        > Some(MAX_UPLOAD_BYTES)
    {
        return Err(too_large());
    }
    let scratch = Scratch::create(app.services.engine.warehouse(), &uuid::Uuid::now_v7().to_string());
    let scratch = scratch.map_err(|error| Error::new(Kind::Internal, error))?;
    // In a folder of its own, so that no name can meet those of the scratch folder's own files.
    let folder = scratch.folder().join("upload");
    let path = folder.join(&target.file);
    tokio::fs::create_dir(&folder).await?;
    let mut arriving =
        StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)).take(MAX_UPLOAD_BYTES + 1);
    if tokio::io::copy_buf(&mut arriving, &mut tokio::fs::File::create(&path).await?).await? > MAX_UPLOAD_BYTES {
        return Err(too_large());
    }
    let import = Import { path, table: target.table, mode: target.mode.unwrap_or_default(), options };
    let outcome = conversation.import(login.caller(), import, |_| {}, |_| Ok(())).end().await;
    let summary = outcome
        .map_err(|error| Error { message: error.message.replace(&format!("{}/", folder.display()), ""), ..error })?;
    Ok(Json(Imported { rows: summary.rows, columns: Column::all(&summary.columns), notes: summary.notes }))
}
