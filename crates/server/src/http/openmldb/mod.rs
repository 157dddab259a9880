//! OpenMLDB's REST API. Its errors come with status 200, but for those of logins and rights.

mod requests;
mod sql;
mod tables;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use lakemill_types::SqlType;
use serde_json::{Value, json};
use utoipa_axum::routes;

pub(super) use self::requests::{counted_call, plain_names, request_route};
use super::Routes;
use super::guard::Viewer;
use crate::Error;
use crate::error::Kind;

const OK: &str = r#"{"code":0,"msg":"ok""#;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(refresh)).merge(requests::routes()).merge(sql::routes()).merge(tables::routes())
}

/// A whole JSON body.
pub(super) struct Reply(String);

impl Reply {
    /// `fields` is an object.
    fn with(fields: &Value) -> Self {
        let fields = fields.to_string();
        Self(format!("{OK}{}{}", if fields.len() > 2 { "," } else { "" }, &fields[1..]))
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], self.0).into_response()
    }
}

pub(super) struct Refusal {
    code: i32,
    error: Error,
}

type Answer<T = Reply> = Result<T, Refusal>;

pub(super) fn refusal(message: impl ToString) -> Refusal {
    Error::new(Kind::Invalid, message).into()
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self { code: -1, error: error.into() }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let reply = Reply(json!({"code": self.code, "msg": self.error.message}).to_string());
        match self.error.kind {
            Kind::NotSignedIn => (self.error.status(), [(header::WWW_AUTHENTICATE, "Bearer")], reply).into_response(),
            Kind::Denied => (self.error.status(), reply).into_response(),
            _ => reply.into_response(),
        }
    }
}

pub(super) fn owns(path: &str) -> bool {
    path == "/dbs" || path.starts_with("/dbs/") || path == "/refresh"
}

fn type_name(sql_type: &SqlType) -> String {
    match sql_type {
        SqlType::Boolean => "bool".to_owned(),
        SqlType::SmallInt => "int16".to_owned(),
        SqlType::Int => "int32".to_owned(),
        SqlType::BigInt => "int64".to_owned(),
        text if text.is_text() => "string".to_owned(),
        other => other.to_string(),
    }
}

/// OpenMLDB's way to have a server notice new tables, which here it always does.
#[utoipa::path(post, path = "/refresh", responses((status = 200, body = Object)))]
async fn refresh(_: Viewer) -> Reply {
    Reply::with(&json!({}))
}
