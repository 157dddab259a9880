//! The HTTP API. Every route needs a login unless it is listed as public, and each handler names the role it needs.

mod accounts;
mod catalog;
mod clusters;
mod dashboards;
mod deployments;
mod description;
mod extract;
mod flows;
mod guard;
mod imports;
mod kept;
mod lineage;
mod notebooks;
mod objects;
mod openmldb;
mod queries;
mod results;
mod runs;
mod search;
mod sql;
mod status;
mod studio;
mod workflows;

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::extract::{DefaultBodyLimit, MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, Version, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use hyper::body::Incoming;
use tower::{Service, ServiceExt};
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_axum::router::OpenApiRouter;

use self::kept::Kept;
pub use self::studio::Studio;
use crate::conversation::Conversation;
use crate::error::Kind;
use crate::metrics::Metrics;
use crate::throttle::RequestRates;
use crate::{Accounts, Error, Result, Services};

const MAX_BODY_BYTES: usize = 32 << 20;

pub(crate) type App = Arc<Shared>;
type Routes = OpenApiRouter<App>;

pub(crate) struct Shared {
    pub services: Services,
    pub accounts: Accounts,
    pub metrics: Metrics,
    has_tls: bool,
    rates: RequestRates,
    sessions: Kept<Conversation>,
    uploads: Kept<imports::Upload>,
    notebooks: Kept<notebooks::OpenNotebook>,
    queries: Kept<queries::Started>,
}

impl Shared {
    pub fn new(services: Services, has_tls: bool) -> Self {
        Self {
            accounts: Accounts::new(services.metastore().clone()),
            services,
            metrics: Metrics::new(),
            has_tls,
            rates: RequestRates::default(),
            sessions: Kept::new("session", 100),
            uploads: Kept::new("upload", 32),
            notebooks: Kept::new("open notebook", 32),
            queries: Kept::new("query", 32).making_room(queries::Started::has_ended),
        }
    }

    pub fn forget_idle_clients(&self) {
        self.sessions.forget_idle();
        self.uploads.forget_idle();
        self.notebooks.forget_idle();
        self.queries.forget_idle();
    }
}

pub(crate) fn service(
    app: App,
    studio: Studio,
) -> impl Service<Request<Incoming>, Response = Response, Error = !, Future: Send> + Clone + Send {
    let shared = Arc::new((router(Arc::clone(&app), studio), app));
    tower::service_fn(move |request: Request<Incoming>| {
        let request = request.map(Body::new);
        let (shared, uri) = (Arc::clone(&shared), request.uri().clone());
        async move {
            let (router, app) = &*shared;
            match openmldb::plain_names(request.method(), uri.path()) {
                Some((database, name)) => Ok(openmldb::counted_call(app, database, name, request).await),
                None => router.clone().oneshot(request).await,
            }
        }
    })
}

fn routes() -> Routes {
    let parts = [
        accounts::routes(),
        catalog::routes(),
        clusters::routes(),
        dashboards::routes(),
        deployments::routes(),
        flows::routes(),
        imports::routes(),
        lineage::routes(),
        notebooks::routes(),
        objects::routes(),
        openmldb::routes(),
        queries::routes(),
        results::routes(),
        runs::routes(),
        search::routes(),
        sql::routes(),
        status::routes(),
        workflows::routes(),
    ];
    parts.into_iter().fold(description::base(), Routes::merge)
}

/// Of every route.
pub fn description() -> utoipa::openapi::OpenApi {
    description::complete(routes().merge(openmldb::request_route()).into_openapi())
}

fn router(app: App, studio: Studio) -> Router {
    let (router, requests) = (Router::from(routes()), Router::from(openmldb::request_route()));
    router
        .fallback(async |uri: Uri| {
            unknown(&uri, Error::new(Kind::Unknown, "there is no such route; /api/openapi.json lists them"))
        })
        .method_not_allowed_fallback(async |uri: Uri| unknown(&uri, StatusCode::METHOD_NOT_ALLOWED))
        .layer(Extension(Arc::new(description())))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(Arc::clone(&app), guard::admit))
        .layer(CatchPanicLayer::custom(|_| Error::new(Kind::Internal, "this is a bug in Lakemill").into_response()))
        .layer(from_fn_with_state(Arc::clone(&app), observe))
        .layer(from_fn_with_state(studio, studio::serve))
        .merge(requests)
        .with_state(app)
}

fn unknown(uri: &Uri, otherwise: impl IntoResponse) -> Response {
    if openmldb::owns(uri.path()) {
        openmldb::refusal("no match method").into_response()
    } else {
        otherwise.into_response()
    }
}

async fn observe(State(app): State<App>, request: Request, next: Next) -> Response {
    // The query is left out of the log, as it may hold a sign-in code.
    let (started, method, path) = (Instant::now(), request.method().clone(), request.uri().path().to_owned());
    let route = request.extensions().get::<MatchedPath>().map_or("none", MatchedPath::as_str).to_owned();
    let may_leave_body = request.version() <= Version::HTTP_11 && !request.body().is_end_stream();
    let mut response = next.run(request).await;
    // A refusal may come before the body is read, and then the connection cannot be used again.
    if may_leave_body && response.status().is_client_error() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let (status, user) =
        (response.status().as_u16(), response.extensions().get::<guard::Login>().map(|login| &*login.user.name));
    app.metrics.count_request(&route, status, started.elapsed());
    if route != "/healthz" {
        tracing::info!(%method, path, status, user, ms = started.elapsed().as_millis() as u64, "request");
    }
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// For work on the metastore that may wait for its lock, or be long.
async fn blocking<T: Send + 'static, E: Into<Error>>(
    app: &App,
    work: impl FnOnce(&Shared) -> Result<T, E> + Send + 'static,
) -> Result<T> {
    let app = Arc::clone(app);
    tokio::task::spawn_blocking(move || work(&app).map_err(Into::into)).await?
}
