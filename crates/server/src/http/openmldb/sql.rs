//! Running SQL in one of OpenMLDB's modes.

use std::io;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::State;
use futures::FutureExt;
use lakemill_types::Zone;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use utoipa_axum::routes;

use super::{Answer, OK, Refusal, Reply, refusal, type_name};
use crate::conversation::{Conversation, Event};
use crate::http::extract::Path;
use crate::http::guard::Viewer;
use crate::http::sql::parameters;
use crate::http::{App, Routes};
use crate::json_rows::{Encoder, strict_json};

const FAILED_STATEMENT: i32 = 2000;
const MAX_REPLY_BYTES: usize = 256 << 20;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(run_in_mode))
}

#[derive(Deserialize)]
struct Question<'a> {
    mode: String,
    sql: String,
    #[serde(borrow)]
    input: Option<Input<'a>>,
    /// In milliseconds.
    timeout: Option<u64>,
    #[serde(default)]
    write_nan_and_inf_null: bool,
}

#[derive(Deserialize)]
struct Input<'a> {
    schema: Vec<String>,
    #[serde(borrow)]
    data: &'a RawValue,
}

enum Part {
    Schema(Vec<String>),
    Rows(String),
    Notice(String),
    Other,
}

/// Run `sql` in `mode`, and give the last result.
#[utoipa::path(post, path = "/dbs/{db}", params(("db" = String, Path)), request_body = Object, responses((status = 200, body = Object)))]
async fn run_in_mode(
    State(app): State<App>,
    Viewer(login): Viewer,
    Path(database): Path<String>,
    body: Bytes,
) -> Answer {
    let body = strict_json(&body);
    let Question { mode, sql, input, timeout, write_nan_and_inf_null } =
        serde_json::from_slice(&body).map_err(|error| refusal(format!("Json parse failed, {error}")))?;
    let (execute_mode, sync_job) = match mode.to_lowercase().as_str() {
        "online" | "onsync" => ("online", "true"),
        "offsync" => ("offline", "true"),
        "offasync" => ("offline", "false"),
        _ => return Err(refusal(format!("Invalid mode {mode}"))),
    };
    let (input, conversation, mut zone) =
        (input.map(|input| (input.schema, input.data.to_owned())), Conversation::open(&app.services, None)?, Zone::UTC);
    let encode = move |event| {
        Ok(match event {
            Event::Heading(heading) => {
                zone = heading.zone;
                Part::Schema(
                    heading
                        .columns
                        .iter()
                        .map(|column| type_name(&column.sql_type))
                        .map(|name| name[..1].to_uppercase() + &name[1..])
                        .collect(),
                )
            }
            Event::Rows(rows) => {
                let mut text = "[".to_owned();
                Encoder { names: None, zone, writes_only_finite: write_nan_and_inf_null }
                    .encode(&rows, &mut text)
                    .map_err(io::Error::other)?;
                Part::Rows(text.split_off(1))
            }
            Event::Notice(notice) => Part::Notice(notice),
            Event::Finished(_) | Event::Printed(_) => Part::Other,
        })
    };
    let mut running = conversation.start(login.caller(), &sql.clone(), encode, move |session, output| {
        async move {
            session
                .settings()
                .set("@@execute_mode", execute_mode)
                .and_then(|()| session.settings().set("@@sync_job", sync_job))?;
            // Clients create a database through its own address.
            session.assume_database(&database)?;
            input.map(|(types, row)| parameters(session, &types, &row, false)).transpose()?;
            session.run("the script", &sql, output).await
        }
        .boxed()
    });
    let cancel = running.cancel.clone();
    let _deadline = timeout.filter(|timeout| *timeout > 0).map(|timeout| {
        tokio_util::task::AbortOnDropHandle::new(tokio::spawn(
            tokio::time::sleep(Duration::from_millis(timeout)).map(move |()| cancel.cancel()),
        ))
    });
    let (mut data, mut notices) = (None::<String>, Vec::new());
    while let Some(part) = running.next().await {
        match (part, &mut data) {
            (Part::Schema(types), _) => data = Some(format!(r#","data":{{"schema":{},"data":["#, json!(types))),
            (Part::Rows(_), Some(data)) if data.len() > MAX_REPLY_BYTES => {
                return Err(refusal(format!(
                    "a reply may take {} MB; use INTO OUTFILE, or /api/sql",
                    MAX_REPLY_BYTES >> 20
                )));
            }
            (Part::Rows(rows), Some(data)) if !rows.is_empty() => {
                data.extend([if data.ends_with('[') { "" } else { "," }, &rows])
            }
            (Part::Notice(notice), _) => notices.push(notice),
            _ => {}
        }
    }
    running.end().await.map_err(|error| Refusal { code: FAILED_STATEMENT, error })?;
    let notices = if notices.is_empty() { String::new() } else { format!(r#","notices":{}"#, json!(notices)) };
    Ok(Reply(format!("{OK}{}{notices}}}", data.map(|data| data + "]}").unwrap_or_default())))
}
