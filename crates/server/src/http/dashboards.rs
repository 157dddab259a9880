//! Charts' data: stored, refreshed, or filtered.

use axum::extract::State;
use lakemill_workflows::{Chart, Exploration};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Json, Path, Query};
use super::guard::{Editor, Viewer};
use super::{App, Routes, blocking};
use crate::Result;
use crate::views::{Charts, Column};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_charts))
        .routes(routes!(refresh_charts))
        .routes(routes!(explore_chart))
        .routes(routes!(chart_sql))
}

async fn charts(app: &App, dashboard: String) -> Result<Json<Charts>> {
    blocking(app, move |app| Charts::new(app.services.workspace.charts(&dashboard)?)).await.map(Json)
}

/// A dashboard's data, as of its last refresh.
#[utoipa::path(get, path = "/api/dashboards/{name}", params(("name" = String, Path)), responses((status = 200, body = Charts)))]
async fn get_charts(State(app): State<App>, _: Viewer, Path(name): Path<String>) -> Result<Json<Charts>> {
    charts(&app, name).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Only {
    /// Only the chart at this position, counted from 0.
    chart: Option<usize>,
}

/// Compute a dashboard's charts. Closing the connection cancels.
#[utoipa::path(post, path = "/api/dashboards/{name}/refresh", params(("name" = String, Path), Only), responses((status = 200, body = Charts)))]
async fn refresh_charts(
    State(app): State<App>,
    _: Editor,
    Path(name): Path<String>,
    Query(only): Query<Only>,
) -> Result<Json<Charts>> {
    let cancel = CancellationToken::new();
    let _abandoned = cancel.clone().drop_guard();
    app.services.workspace.refresh(&name, only.chart, cancel).await?;
    charts(&app, name).await
}

#[derive(Serialize, ToSchema)]
struct Explored {
    /// Of the chart's worksheet.
    columns: Vec<Column>,
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    rows: Box<RawValue>,
}

/// Compute one chart, counted from 0, under filters. Nothing is stored. Closing the connection cancels.
#[utoipa::path(post, path = "/api/dashboards/{name}/charts/{chart}", params(("name" = String, Path), ("chart" = usize, Path)), request_body = Exploration, responses((status = 200, body = Explored)))]
async fn explore_chart(
    State(app): State<App>,
    _: Viewer,
    Path((name, chart)): Path<(String, usize)>,
    Json(wanted): Json<Exploration>,
) -> Result<Json<Explored>> {
    let cancel = CancellationToken::new();
    let _abandoned = cancel.clone().drop_guard();
    let found = app.services.workspace.explore(&name, chart, &wanted, cancel).await?;
    Ok(Json(Explored { columns: Column::all(&found.columns), rows: RawValue::from_string(found.json)? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChartOfQuery {
    chart: Chart,
    sql: String,
}

/// The SQL that computes a chart of a query.
#[utoipa::path(post, path = "/api/chart-sql", request_body = ChartOfQuery, responses((status = 200, body = String, content_type = "application/json")))]
async fn chart_sql(State(app): State<App>, _: Viewer, Json(given): Json<ChartOfQuery>) -> Result<Json<String>> {
    blocking(&app, move |_| given.chart.script(&given.sql, &[])).await.map(Json)
}
