//! Scripts whose results are streamed, and the sessions that scripts may share.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, NoContent};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{FutureExt, StreamExt, stream};
use lakemill_engine::{Session, Summary};
use lakemill_types::render::json_rows;
use lakemill_types::{SqlType, Zone, arrow_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::{Login, Viewer};
use super::{App, Routes};
use crate::Result;
use crate::conversation::{Conversation, Encoder, Event, Running};
use crate::error::fail;
use crate::json_rows::Decoder;
use crate::views::Column;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(run_sql))
        .routes(routes!(split_script))
        .routes(routes!(open_session))
        .routes(routes!(close_session))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Script {
    /// Statements, run in turn until one fails. Each is all or nothing.
    pub sql: String,
    database: Option<String>,
    /// What `${name}` stands for. A value is put into the SQL as it is, as in Hive.
    #[serde(default)]
    variables: BTreeMap<String, String>,
    /// Without one, the script gets a session of its own.
    session: Option<String>,
    cluster: Option<String>,
    parameters: Option<Parameters>,
    /// Whether `/api/sql` gives `arrow` lines in place of `rows`.
    #[serde(default)]
    arrow: bool,
}

/// What each `?` of a statement stands for.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Parameters {
    types: Vec<String>,
    /// Any of them may be given as text.
    #[schema(value_type = Vec<serde_json::Value>)]
    values: Box<RawValue>,
}

/// `row` is an array with a value for each of `types`, and may be null where the type is `void`.
pub(super) fn parameters(
    session: &mut Session,
    types: &[String],
    row: &RawValue,
    is_lenient: bool,
) -> lakemill_engine::Result<()> {
    let type_of = |name: &String| if name == "void" { Ok(SqlType::Void) } else { lakemill_syntax::parse_type(name) };
    let column =
        |(number, name)| type_of(name).map(|sql_type| lakemill_types::Column::new(format!("?{number}"), sql_type));
    let columns: Vec<_> = (1..)
        .zip(types)
        .map(column)
        .collect::<Result<_, _>>()
        .map_err(|error| lakemill_engine::Error::new(error.message))?;
    if columns.is_empty() {
        return Ok(());
    }
    let decoder =
        Decoder { columns: &columns, schema: &arrow_schema(&columns), zone: session.settings().zone(), is_lenient };
    session.set_parameters(&columns, &decoder.decode(&[row]).map_err(lakemill_engine::Error::new)?)
}

impl Script {
    /// The conversation must be kept for as long as the script runs.
    pub fn start<T: Send + 'static>(
        self,
        app: &App,
        login: &Login,
        encode: impl Encoder<T>,
    ) -> Result<(Arc<Conversation>, Running<T>)> {
        let conversation = match (&self.session, &self.cluster) {
            (Some(_), Some(_)) => fail!(Invalid: "a session keeps the cluster that it was opened with"),
            (Some(id), None) => app.sessions.get(id, login)?,
            (None, cluster) => Arc::new(Conversation::open(&app.services, cluster.as_deref())?),
        };
        let label = self.sql.clone();
        let running = conversation.start(login.caller(), &label, encode, |session, output| {
            async move {
                self.variables
                    .iter()
                    .try_for_each(|(name, value)| session.settings().set(&format!("hivevar:{name}"), value))?;
                self.database.map(|name| session.use_database(&name)).transpose()?;
                self.parameters.map(|given| parameters(session, &given.types, &given.values, true)).transpose()?;
                let outcome = session.run("the script", &self.sql, output).await;
                session.set_parameters(&[], &RecordBatch::new_empty(arrow_schema(&[]))).and(outcome)
            }
            .boxed()
        });
        Ok((conversation, running))
    }
}

/// Of a statement that has succeeded.
#[derive(Clone, Serialize, ToSchema)]
pub(super) struct Done {
    rows_returned: Option<u64>,
    pub rows_written: Option<u64>,
    ran_ms: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reuses: Vec<lakemill_metastore::results::Reuse>,
}

impl From<Summary> for Done {
    fn from(Summary { rows_returned, rows_written, elapsed, reuses }: Summary) -> Self {
        Self { rows_returned, rows_written, ran_ms: elapsed.as_millis() as u64, reuses }
    }
}

/// A whole Arrow stream, in Base64.
fn arrow_line(batch: &RecordBatch) -> Result<String, ArrowError> {
    Ok(format!("{{\"arrow\":\"{}\"}}\n", BASE64_STANDARD.encode(crate::spool::to_arrow(batch)?)))
}

fn as_lines(wants_arrow: bool) -> impl Encoder<String> {
    let mut zone = Zone::UTC;
    move |event| {
        let line = match event {
            Event::Rows(batch) if wants_arrow => return arrow_line(&batch).map_err(io::Error::other),
            Event::Heading(heading) if wants_arrow => {
                let types =
                    arrow_line(&RecordBatch::new_empty(arrow_schema(&heading.columns))).map_err(io::Error::other)?;
                return Ok(format!("{}\n{types}", json!({"columns": Column::all(&heading.columns)})));
            }
            Event::Rows(batch) => {
                let mut line = r#"{"rows":["#.to_owned();
                json_rows(&batch, zone, true, &mut line).map_err(io::Error::other)?;
                return Ok(line + "]}\n");
            }
            Event::Heading(heading) => {
                zone = heading.zone;
                json!({"columns": Column::all(&heading.columns)})
            }
            Event::Finished(summary) => json!({"done": Done::from(summary)}),
            Event::Notice(message) => json!({"notice": message}),
            Event::Printed(bytes) => json!({"printed": String::from_utf8_lossy(&bytes)}),
        };
        Ok(format!("{line}\n"))
    }
}

/// Run a script, and stream its results. Closing the connection cancels.
///
/// Each line is a JSON object with one key. A statement gives `columns` and any number of `rows` if it is a query,
/// perhaps `notice` and `printed`, and then `done`. The last line is `end` or `error`. An error that comes before
/// any line is an ordinary error response.
#[utoipa::path(post, path = "/api/sql", request_body = Script, responses((status = 200, body = String, content_type = "application/x-ndjson")))]
async fn run_sql(
    State(app): State<App>,
    Viewer(login): Viewer,
    Json(script): Json<Script>,
) -> Result<impl IntoResponse> {
    const END: &str = "{\"end\":true}\n";
    let lines = as_lines(script.arrow);
    let (conversation, mut running) = script.start(&app, &login, lines)?;
    let (first, rest) = match running.next().await {
        Some(line) => (line, Some((conversation, running))),
        None => (running.end().await.map(|_| END.to_owned())?, None),
    };
    let rest = stream::unfold(rest, async |state| {
        let (conversation, mut running) = state?;
        Some(match running.next().await {
            Some(line) => (line, Some((conversation, running))),
            None => (
                running.end().await.map_or_else(|error| format!("{}\n", json!({"error": error})), |_| END.to_owned()),
                None,
            ),
        })
    });
    let lines = stream::iter([first]).chain(rest).map(Ok::<_, !>);
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Text {
    sql: String,
}

#[derive(Serialize, ToSchema)]
struct Statement {
    text: String,
    /// Both count from 1; a column counts characters.
    line: u64,
    column: u64,
    is_query: bool,
    /// Of syntax, with its place within `text`. A statement that has variables is not checked.
    error: Option<crate::Error>,
}

/// A script's statements, as a run would divide it.
#[utoipa::path(post, path = "/api/statements", request_body = Text, responses((status = 200, body = Vec<Statement>)))]
async fn split_script(
    State(app): State<App>,
    _: Viewer,
    Json(Text { sql }): Json<Text>,
) -> Result<Json<Vec<Statement>>> {
    let statement = |lakemill_syntax::Piece { text, start }| {
        let filled = lakemill_syntax::substitute(&text, &|_| Some("x".to_owned())).unwrap_or_default();
        let parsed = lakemill_syntax::parse(&filled);
        let is_query = matches!(parsed, Ok(lakemill_syntax::Statement::Query(_)));
        let error = parsed.err().filter(|_| filled == text).map(|error| {
            let (line, column) = error.position.map(|place| (place.line, place.column)).unzip();
            crate::Error { line, column, ..crate::Error::new(crate::error::Kind::Invalid, error) }
        });
        Statement { text, line: start.line, column: start.column, is_query, error }
    };
    super::blocking(&app, move |_| {
        Result::<_>::Ok(Json(lakemill_syntax::split(&sql).statements.into_iter().map(statement).collect()))
    })
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewSession {
    cluster: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Opened {
    id: String,
}

/// Open a session, which keeps its database, settings and temporary tables from one script to the next.
#[utoipa::path(post, path = "/api/sessions", request_body = NewSession, responses((status = 200, body = Opened)))]
async fn open_session(
    State(app): State<App>,
    Viewer(login): Viewer,
    Json(wanted): Json<NewSession>,
) -> Result<Json<Opened>> {
    let id = uuid::Uuid::new_v4().to_string();
    app.sessions.insert(&id, &login, Conversation::open(&app.services, wanted.cluster.as_deref())?)?;
    Ok(Json(Opened { id }))
}

/// Close a session, and drop its temporary tables.
#[utoipa::path(delete, path = "/api/sessions/{id}", params(("id" = String, Path)), responses((status = 204)))]
async fn close_session(State(app): State<App>, Viewer(login): Viewer, Path(id): Path<String>) -> Result<NoContent> {
    app.sessions.remove(&id, &login).map(|_| NoContent)
}
