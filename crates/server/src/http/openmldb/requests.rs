//! Calling a deployment.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use lakemill_engine::Deployed;
use lakemill_types::Column;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::{Answer, OK, Reply, refusal, type_name};
use crate::http::extract::Path;
use crate::http::guard::{Viewer, credential};
use crate::http::{App, MAX_BODY_BYTES, Routes};
use crate::json_rows::{Decoder, Encoder, strict_json};

/// A larger call, or one whose cost is not known, must not hold up the threads that answer the others.
const QUICK_BODY_BYTES: usize = 2048;
const MAX_ROWS: usize = 100_000;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(describe_deployment))
}

/// It checks the login itself, and is not logged: the usual layers would cost more than its answer does.
pub(in crate::http) fn request_route() -> Routes {
    Routes::new().routes(routes!(call_deployment))
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    #[serde(default)]
    need_schema: bool,
    #[serde(default)]
    write_nan_and_inf_null: bool,
}

/// The features of each row of `input`, as OpenMLDB gives them.
#[utoipa::path(post, path = "/dbs/{db}/deployments/{name}", params(("db" = String, Path), ("name" = String, Path)), request_body = Object, responses((status = 200, body = Object)))]
async fn call_deployment(
    State(app): State<App>,
    Path((database, name)): Path<(String, String)>,
    request: Request,
) -> Response {
    counted_call(&app, &database, &name, request).await
}

/// The database and deployment of a call whose path has nothing to decode, so that it can pass the router by.
pub(in crate::http) fn plain_names<'a>(method: &Method, path: &'a str) -> Option<(&'a str, &'a str)> {
    let (database, name) = path.strip_prefix("/dbs/").filter(|_| method == Method::POST)?.split_once('/')?;
    Some((database, name.strip_prefix("deployments/")?)).filter(|(database, name)| {
        [database, name].iter().all(|part| !part.is_empty() && part.bytes().all(|byte| byte != b'/' && byte != b'%'))
    })
}

pub(in crate::http) async fn counted_call(app: &App, database: &str, name: &str, request: Request) -> Response {
    let started = Instant::now();
    let answer = call(app, database, name, request, started).await;
    app.metrics.count_feature_request(answer.is_ok(), started.elapsed());
    answer.into_response()
}

async fn call(app: &App, database: &str, name: &str, request: Request, started: Instant) -> Answer {
    credential(&request)?.map(|credential| app.accounts.check_recently(&credential)).transpose()?;
    let body = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await.map_err(refusal)?;
    let engine = &app.services.engine;
    let deployed = match engine.kept_deployment(database, name) {
        Some(deployed) => deployed,
        None => {
            let (engine, database, name) = (Arc::clone(engine), database.to_owned(), name.to_owned());
            tokio::spawn(async move { engine.deployment(&database, &name).await }).await??.0
        }
    };
    let is_quick = deployed.is_quick() && body.len() <= QUICK_BODY_BYTES;
    let work = move || {
        let answer = answer(&deployed, &body);
        deployed.traffic.count(answer.is_ok(), started.elapsed());
        answer
    };
    if is_quick { work() } else { tokio::task::spawn_blocking(work).await? }
}

fn answer(deployed: &Deployed, body: &[u8]) -> Answer {
    let (body, zone) = (strict_json(body), deployed.zone);
    let call: Call = serde_json::from_slice(&body).map_err(|_| refusal("Request body json parse failed"))?;
    let rows = call
        .input
        .and_then(|input| serde_json::from_str::<Vec<&RawValue>>(input.get()).ok())
        .filter(|rows| !rows.is_empty());
    let rows = rows.ok_or_else(|| refusal("Field input is invalid"))?;
    if rows.len() > MAX_ROWS {
        return Err(refusal(format!("a call may have at most {MAX_ROWS} rows")));
    }
    let given = Decoder { columns: &deployed.input, schema: &deployed.input_schema, zone, is_lenient: false }
        .decode(&rows)
        .map_err(refusal)?;
    let mut reply = String::with_capacity(512);
    reply.extend([OK, r#","data":{"#]);
    if call.need_schema {
        reply += &format!(r#""schema":{},"#, schema(&deployed.output));
    }
    reply += r#""data":["#;
    let encoder = Encoder {
        names: rows[0].get().starts_with('{').then_some(&deployed.output),
        zone,
        writes_only_finite: call.write_nan_and_inf_null,
    };
    encoder.encode(&deployed.answer(&given)?, &mut reply).map_err(refusal)?;
    Ok(Reply(reply + "]}}"))
}

fn schema(columns: &[Column]) -> Value {
    columns.iter().map(|column| json!({"name": column.name, "type": type_name(&column.sql_type)})).collect()
}

/// A deployment's SQL, and the columns that it takes and gives.
#[utoipa::path(get, path = "/dbs/{db}/deployments/{name}", params(("db" = String, Path), ("name" = String, Path)), responses((status = 200, body = Object)))]
async fn describe_deployment(
    State(app): State<App>,
    _: Viewer,
    Path((database, name)): Path<(String, String)>,
) -> Answer {
    let (deployed, entry) = app.services.engine.deployment(&database, &name).await?;
    let tables = itertools::Itertools::unique_by(deployed.tables.iter(), |table| &table.id)
        .map(|table| (&table.definition.database, &table.definition.name));
    let (databases, tables): (Vec<_>, Vec<_>) = tables.unzip();
    Ok(Reply::with(&json!({"data": {
        "name": entry.name,
        "procedure": entry.sql,
        "input_schema": schema(&deployed.input),
        "input_common_cols": [],
        "output_schema": schema(&deployed.output),
        "output_common_cols": [],
        "dbs": databases,
        "tables": tables,
    }})))
}
