//! Who is asking, and whether they may.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum_extra::extract::CookieJar;
use lakemill_engine::Caller;
use lakemill_metastore::users::{Purpose, Role, User};

use super::{App, openmldb};
use crate::accounts::Credential;
use crate::error::fail;
use crate::{Error, Result};

pub(super) const PUBLIC_PATHS: [&str; 3] = ["/healthz", "/signin", "/api/login"];
pub(super) const COOKIE: &str = "lakemill_session";

#[derive(Clone)]
pub(super) struct Login {
    pub user: User,
    pub credential: Credential,
}

impl Login {
    pub fn caller(&self) -> Caller {
        Caller { user: Some(self.user.name.clone()), role: self.user.role, host: None }
    }
}

pub(super) async fn admit(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let log_in = |credential| app.accounts.user_of(&credential).map(|user| Login { user, credential });
    let login = match credential(&request).and_then(|credential| credential.map(log_in).transpose()) {
        Ok(Some(login)) => login,
        Ok(None) => return next.run(request).await,
        Err(error) => return refused(request.uri().path(), error),
    };
    // Online rows and features come at any rate.
    if !openmldb::owns(request.uri().path())
        && let Err(error) = app.rates.count(&login.user.name, app.services.engine.requests_per_second)
    {
        return error.into_response();
    }
    request.extensions_mut().insert(login.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().insert(login);
    response
}

fn refused(path: &str, error: Error) -> Response {
    if openmldb::owns(path) { openmldb::Refusal::from(error).into_response() } else { error.into_response() }
}

/// `None` if the route needs none.
pub(super) fn credential(request: &Request) -> Result<Option<Credential>> {
    let authorization =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    // A browser adds its cookie to any site's requests, but never a token.
    if token.is_none() && !request.method().is_safe() && is_from_another_site(request) {
        fail!(Denied: "requests from other sites are refused");
    }
    if PUBLIC_PATHS.contains(&request.uri().path()) {
        return Ok(None);
    }
    if let Some((_, secret)) = token {
        return Ok(Some(Credential::token(Purpose::Api, secret.trim())));
    }
    match CookieJar::from_headers(request.headers()).get(COOKIE) {
        Some(cookie) => Ok(Some(Credential::token(Purpose::Session, cookie.value()))),
        None => fail!(NotSignedIn: "sign in, or send `Authorization: Bearer TOKEN`; `lakemill token` prints one"),
    }
}

/// Another port of this host is another site too, which `SameSite` does not see.
fn is_from_another_site(request: &Request) -> bool {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text("host").or(request.uri().authority().map(|authority| authority.as_str()));
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host),
        (None, None) => false,
    }
}

macro_rules! roles {
    ($($role:ident),*) => {$(
        /// A login with at least this role.
        pub(super) struct $role(pub Login);

        impl FromRequestParts<App> for $role {
            type Rejection = Response;

            async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Response> {
                match parts.extensions.get::<Login>() {
                    Some(login) if login.user.role >= Role::$role => Ok(Self(login.clone())),
                    _ => Err(refused(parts.uri.path(), Error::new(crate::error::Kind::Denied, format!("only {}s may do this", Role::$role)))),
                }
            }
        }
    )*};
}
roles!(Viewer, Editor, Administrator);
