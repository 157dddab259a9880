//! The studio's files, which need no login.

use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

/// Gives the file at a path such as `assets/index.js`.
pub type Studio = fn(&str) -> Option<&'static [u8]>;

const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
                      base-uri 'none'; form-action 'self'; frame-ancestors 'none'";
/// The studio's router has all other paths.
const RESERVED: [&str; 7] = ["api", "assets", "dbs", "healthz", "metrics", "refresh", "signin"];

pub(super) async fn serve(State(studio): State<Studio>, request: Request, next: Next) -> Response {
    let path = request.uri().path().trim_start_matches('/');
    let (name, caching) = match path.split('/').next().unwrap_or_default() {
        // Their names change with their contents.
        "assets" => (path, "public, max-age=31536000, immutable"),
        first if RESERVED.contains(&first) => return next.run(request).await,
        _ => ("index.html", "no-cache"),
    };
    let Some(file) = studio(name).filter(|_| [Method::GET, Method::HEAD].contains(request.method())) else {
        return next.run(request).await;
    };
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("woff2") => "font/woff2",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, caching),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, file).into_response()
}
