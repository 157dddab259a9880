//! Databases and tables. SQL's SHOW and DESCRIBE tell the rest.

use axum::extract::State;
use lakemill_metastore::{Definition, Kind, Transaction};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::Viewer;
use super::{App, Routes, Shared, blocking};
use crate::Result;
use crate::error::fail;
use crate::views::Column;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_databases))
        .routes(routes!(list_tables))
        .routes(routes!(get_table))
        .routes(routes!(list_partitions))
}

pub(super) fn catalog(app: &Shared) -> Result<Transaction> {
    Ok(Transaction::begin(app.services.metastore(), "")?)
}

#[derive(Serialize, ToSchema)]
struct Database {
    name: String,
    comment: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Table {
    name: String,
    /// `table`, `external table`, `view` or `materialized view`.
    kind: &'static str,
    comment: Option<String>,
    location: Option<String>,
    columns: Vec<Column>,
    partition_columns: Vec<Column>,
}

impl From<Definition> for Table {
    fn from(table: Definition) -> Self {
        Self {
            kind: table.noun(),
            columns: Column::all(&table.columns),
            partition_columns: Column::all(&table.partition_columns),
            location: if let Kind::Folder { location, .. } = table.kind { Some(location) } else { None },
            name: table.name,
            comment: table.comment,
        }
    }
}

/// All databases.
#[utoipa::path(get, path = "/api/databases", responses((status = 200, body = Vec<Database>)))]
async fn list_databases(State(app): State<App>, _: Viewer) -> Result<Json<Vec<Database>>> {
    let all = catalog(&app)?.databases()?.into_iter();
    Ok(Json(all.map(|database| Database { name: database.name, comment: database.comment }).collect()))
}

/// A database's tables and views.
#[utoipa::path(get, path = "/api/databases/{database}/tables", params(("database" = String, Path)), responses((status = 200, body = Vec<Table>)))]
async fn list_tables(State(app): State<App>, _: Viewer, Path(database): Path<String>) -> Result<Json<Vec<Table>>> {
    blocking(&app, move |app| {
        let catalog = catalog(app)?;
        if catalog.database(&database)?.is_none() {
            fail!(Unknown: "unknown database `{database}`");
        }
        Ok(Json(catalog.tables(Some(&database))?.into_iter().map(|table| table.definition.into()).collect()))
    })
    .await
}

/// One table or view.
#[utoipa::path(get, path = "/api/databases/{database}/tables/{table}", params(("database" = String, Path), ("table" = String, Path)), responses((status = 200, body = Table)))]
async fn get_table(
    State(app): State<App>,
    _: Viewer,
    Path((database, name)): Path<(String, String)>,
) -> Result<Json<Table>> {
    Ok(Json(find(&catalog(&app)?, &database, &name)?.definition.into()))
}

pub(super) fn find(catalog: &Transaction, database: &str, name: &str) -> Result<lakemill_metastore::Table> {
    catalog.table(database, name)?.map_or_else(|| fail!(Unknown: "unknown table `{database}.{name}`"), Ok)
}

#[derive(Serialize, ToSchema)]
struct Partition {
    name: String,
    location: Option<String>,
    /// Both are known of a managed table only.
    rows: Option<u64>,
    bytes: Option<u64>,
}

/// A table's partitions. One that is not partitioned has one, with an empty name.
#[utoipa::path(get, path = "/api/databases/{database}/tables/{table}/partitions", params(("database" = String, Path), ("table" = String, Path)), responses((status = 200, body = Vec<Partition>)))]
async fn list_partitions(
    State(app): State<App>,
    _: Viewer,
    Path((database, name)): Path<(String, String)>,
) -> Result<Json<Vec<Partition>>> {
    let list = move |app: &Shared| {
        let catalog = catalog(app)?;
        let table = find(&catalog, &database, &name)?;
        let view = |lakemill_metastore::Partition { name, location }| {
            let files = table.definition.is_managed().then(|| catalog.files(&table, &name)).transpose()?;
            let totals = files
                .map(|files| files.iter().fold((0, 0), |(rows, bytes), file| (rows + file.rows, bytes + file.size)));
            let (rows, bytes) = totals.unzip();
            Ok(Partition { name, location, rows, bytes })
        };
        let whole = lakemill_metastore::Partition { name: String::new(), location: None };
        let all =
            if table.definition.partition_columns.is_empty() { vec![whole] } else { catalog.partitions(&table)? };
        all.into_iter().map(view).collect::<Result<_>>()
    };
    blocking(&app, list).await.map(Json)
}
