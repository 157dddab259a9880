//! The server's health, metrics and description.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use utoipa::openapi::OpenApi;
use utoipa_axum::routes;

use super::extract::Json;
use super::guard::Viewer;
use super::{App, Routes, blocking};
use crate::Result;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(metrics)).routes(routes!(description))
}

/// Whether the server is up and can read its metastore.
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = String)))]
async fn health(State(app): State<App>) -> Result<&'static str> {
    app.services.metastore().read()?.revision()?;
    Ok("ok\n")
}

/// Metrics for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): State<App>, _: Viewer) -> Result<impl IntoResponse> {
    let workers = app.services.engine.workers().await;
    let text = blocking(&app, |app| app.metrics.text(&app.services, workers)).await?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

/// This description.
#[utoipa::path(get, path = "/api/openapi.json", responses((status = 200, body = Object)))]
async fn description(Extension(api): Extension<Arc<OpenApi>>, _: Viewer) -> impl IntoResponse {
    Json(api)
}
