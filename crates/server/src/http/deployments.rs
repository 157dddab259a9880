//! What deployments are made of, and how they fare. They are called through OpenMLDB's routes.

use axum::extract::State;
use itertools::Itertools;
use lakemill_engine::Interval;
use lakemill_metastore::features::Deployment;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::catalog::catalog;
use super::extract::{Json, Path};
use super::guard::Viewer;
use super::{App, Routes};
use crate::Result;
use crate::views::Column;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_deployments)).routes(routes!(get_deployment))
}

#[derive(Serialize, ToSchema)]
struct DeploymentEntry {
    database: String,
    name: String,
    sql: String,
}

/// The deployments of all databases.
#[utoipa::path(get, path = "/api/deployments", responses((status = 200, body = Vec<DeploymentEntry>)))]
async fn list_deployments(State(app): State<App>, _: Viewer) -> Result<Json<Vec<DeploymentEntry>>> {
    let all = catalog(&app)?.entries::<Deployment>()?.into_iter();
    Ok(Json(all.map(|(database, _, own)| DeploymentEntry { database, name: own.name, sql: own.sql }).collect()))
}

#[derive(Serialize, ToSchema)]
struct Described {
    sql: String,
    input: Vec<Column>,
    output: Vec<Column>,
    /// Of the tables that it reads.
    indexes: Vec<Index>,
    /// The last 360 that had calls, since the server started.
    traffic: Vec<Interval>,
}

#[derive(Serialize, ToSchema)]
struct Index {
    database: String,
    table: String,
    keys: Vec<String>,
    time: Option<String>,
    /// As in `TTL_TYPE`. Of its two limits, a zero is none.
    ttl_type: String,
    max_age_ms: u64,
    latest: u64,
}

/// One deployment.
#[utoipa::path(get, path = "/api/deployments/{database}/{name}", params(("database" = String, Path), ("name" = String, Path)), responses((status = 200, body = Described)))]
async fn get_deployment(
    State(app): State<App>,
    _: Viewer,
    Path((database, name)): Path<(String, String)>,
) -> Result<Json<Described>> {
    let (deployed, entry) = app.services.engine.deployment(&database, &name).await?;
    let mut indexes = Vec::new();
    for table in deployed.tables.iter().unique_by(|table| &table.id).map(|table| &table.definition) {
        let name = |at: &usize| table.all_columns().nth(*at).map(|column| column.name.clone());
        indexes.extend(table.indexes.iter().map(|index| Index {
            database: table.database.clone(),
            table: table.name.clone(),
            keys: index.keys.iter().filter_map(name).collect(),
            time: index.time.as_ref().and_then(name),
            ttl_type: index.ttl.kind.to_string(),
            max_age_ms: index.ttl.max_age_ms,
            latest: index.ttl.latest,
        }));
    }
    let (input, output) = (Column::all(&deployed.input), Column::all(&deployed.output));
    Ok(Json(Described { sql: entry.sql.clone(), input, output, indexes, traffic: deployed.traffic.intervals() }))
}
