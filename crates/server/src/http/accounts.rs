//! Signing in, tokens and users.

use std::net::SocketAddr;

use axum::extract::{ConnectInfo, DefaultBodyLimit, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, NoContent, Redirect};
use chrono::{DateTime, Utc};
use lakemill_metastore::users::{self, User};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Json, Path, Query};
use super::guard::{Administrator, COOKIE, Viewer};
use super::{App, Routes, blocking};
use crate::Result;
use crate::accounts::{SESSION_LIFE, UserChange};
use crate::error::fail;
use crate::views::time;

const MAX_BODY_BYTES: usize = 8 << 10;
const MAX_TOKENS: usize = 1000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(log_in))
        .routes(routes!(follow_link))
        .routes(routes!(log_out))
        .routes(routes!(me))
        .routes(routes!(change_password))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(list_users))
        .routes(routes!(put_user, remove_user))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

type SetCookie = [(header::HeaderName, String); 1];

fn cookie(app: &App, request: &HeaderMap, secret: &str, seconds: i64) -> SetCookie {
    // Behind a proxy, the browser or the proxy tells that the page came over TLS.
    let says_https = |name| request.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
    let secure = if app.has_tls || says_https("origin") || says_https("x-forwarded-proto") { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{COOKIE}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}

async fn begin_session(app: &App, request: &HeaderMap, user: User) -> Result<SetCookie> {
    let secret = blocking(app, move |app| app.accounts.begin_session(&user)).await?;
    Ok(cookie(app, request, &secret, SESSION_LIFE.num_seconds()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NameAndPassword {
    name: String,
    password: String,
}

/// Sign in, and get a session cookie.
#[utoipa::path(post, path = "/api/login", request_body = NameAndPassword, responses((status = 200, body = User)))]
async fn log_in(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Json(given): Json<NameAndPassword>,
) -> Result<impl IntoResponse> {
    let user = app.accounts.check_password(&given.name, given.password, peer.ip()).await?;
    Ok((begin_session(&app, &headers, user.clone()).await?, Json(user)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Link {
    code: String,
}

/// Sign in by the link that the server printed, which works once.
#[utoipa::path(get, path = "/signin", params(Link), responses((status = 303)))]
async fn follow_link(
    State(app): State<App>,
    headers: HeaderMap,
    Query(link): Query<Link>,
) -> Result<impl IntoResponse> {
    let user = blocking(&app, move |app| app.accounts.use_link(&link.code)).await?;
    Ok((begin_session(&app, &headers, user).await?, Redirect::to("/")))
}

/// End the cookie's session.
#[utoipa::path(post, path = "/api/logout", responses((status = 204)))]
async fn log_out(State(app): State<App>, headers: HeaderMap, Viewer(login): Viewer) -> Result<impl IntoResponse> {
    blocking(&app, move |app| app.accounts.end_session(&login.credential)).await?;
    Ok((cookie(&app, &headers, "", 0), NoContent))
}

/// Who is signed in.
#[utoipa::path(get, path = "/api/me", responses((status = 200, body = User)))]
async fn me(Viewer(login): Viewer) -> Json<User> {
    Json(login.user)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PasswordChange {
    /// Needed if there is one.
    current: Option<String>,
    new: String,
}

/// Change your password, which ends your browsers' sessions.
#[utoipa::path(put, path = "/api/me/password", request_body = PasswordChange, responses((status = 204)))]
async fn change_password(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Viewer(login): Viewer,
    Json(change): Json<PasswordChange>,
) -> Result<NoContent> {
    if login.user.password_hash.is_some() {
        app.accounts.check_password(&login.user.name, change.current.unwrap_or_default(), peer.ip()).await?;
    }
    app.accounts
        .put_user(&login.user.name, UserChange { password: Some(change.new), ..UserChange::default() })
        .await
        .map(|_| NoContent)
}

#[derive(Serialize, ToSchema)]
struct Token {
    id: i64,
    name: String,
    created_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
    /// Given once, when the token is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

impl Token {
    fn new(users::Token { id, name, created_at, expires_at }: users::Token, secret: Option<String>) -> Self {
        Self { id, name, created_at: time(created_at), expires_at: expires_at.map(time), secret }
    }
}

/// Your API tokens.
#[utoipa::path(get, path = "/api/tokens", responses((status = 200, body = Vec<Token>)))]
async fn list_tokens(State(app): State<App>, Viewer(login): Viewer) -> Result<Json<Vec<Token>>> {
    let tokens = app.services.metastore().read()?.api_tokens(&login.user.name)?;
    Ok(Json(tokens.into_iter().map(|token| Token::new(token, None)).collect()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    name: String,
    /// Without it, the token lasts until it is revoked.
    #[schema(maximum = 65535)]
    days: Option<u16>,
}

/// Make an API token with your own rights.
#[utoipa::path(post, path = "/api/tokens", request_body = NewToken, responses((status = 200, body = Token)))]
async fn create_token(
    State(app): State<App>,
    Viewer(login): Viewer,
    Json(wanted): Json<NewToken>,
) -> Result<Json<Token>> {
    if app.services.metastore().read()?.api_tokens(&login.user.name)?.len() >= MAX_TOKENS {
        fail!(TooMany: "you have {MAX_TOKENS} tokens; revoke some");
    }
    let (token, secret) =
        blocking(&app, move |app| app.accounts.api_token(&login.user.name, &wanted.name, wanted.days)).await?;
    Ok(Json(Token::new(token, Some(secret))))
}

/// Revoke one of your tokens.
#[utoipa::path(delete, path = "/api/tokens/{id}", params(("id" = i64, Path)), responses((status = 204)))]
async fn revoke_token(State(app): State<App>, Viewer(login): Viewer, Path(id): Path<i64>) -> Result<NoContent> {
    blocking(&app, move |app| app.accounts.revoke_token(&login.user.name, id)).await.map(|()| NoContent)
}

/// All users.
#[utoipa::path(get, path = "/api/users", responses((status = 200, body = Vec<User>)))]
async fn list_users(State(app): State<App>, _: Administrator) -> Result<Json<Vec<User>>> {
    Ok(Json(app.services.metastore().read()?.users()?))
}

/// Make a user, or change one.
#[utoipa::path(put, path = "/api/users/{name}", params(("name" = String, Path)), request_body = UserChange, responses((status = 200, body = User)))]
async fn put_user(
    State(app): State<App>,
    _: Administrator,
    Path(name): Path<String>,
    Json(change): Json<UserChange>,
) -> Result<Json<User>> {
    app.accounts.put_user(&name, change).await.map(Json)
}

/// Remove a user and their tokens.
#[utoipa::path(delete, path = "/api/users/{name}", params(("name" = String, Path)), responses((status = 204)))]
async fn remove_user(
    State(app): State<App>,
    Administrator(login): Administrator,
    Path(name): Path<String>,
) -> Result<NoContent> {
    if lakemill_types::same_name(&login.user.name, &name) {
        fail!(Invalid: "another administrator has to remove you");
    }
    blocking(&app, move |app| app.accounts.remove_user(&name)).await.map(|()| NoContent)
}
