//! Databases and tables, and putting one row.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use lakemill_engine::Session;
use lakemill_metastore::{Table, Transaction};
use lakemill_online::Write;
use lakemill_types::{Column, SqlType, arrow_schema};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::{Answer, Reply, refusal};
use crate::http::extract::Path;
use crate::http::guard::{Editor, Viewer};
use crate::http::{App, Routes};
use crate::json_rows::{Decoder, strict_json};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_dbs)).routes(routes!(list_db_tables)).routes(routes!(get_db_table, put_row))
}

fn catalog_with(app: &App, database: &str) -> Answer<Transaction> {
    let catalog = Transaction::begin(app.services.metastore(), "")?;
    catalog.database(database)?.map(|_| catalog).ok_or_else(|| refusal("DB not found"))
}

fn table(app: &App, database: &str, name: &str) -> Answer<Table> {
    catalog_with(app, database)?.table(database, name)?.ok_or_else(|| refusal("Table not found"))
}

fn data_type(sql_type: &SqlType) -> String {
    match sql_type {
        SqlType::Boolean => "kBool",
        SqlType::SmallInt => "kSmallInt",
        SqlType::Int => "kInt",
        SqlType::BigInt => "kBigInt",
        SqlType::Float => "kFloat",
        SqlType::Double => "kDouble",
        SqlType::Date => "kDate",
        SqlType::Timestamp => "kTimestamp",
        text if text.is_text() => "kVarchar",
        other => return other.to_string(),
    }
    .to_owned()
}

fn described(Table { id, definition, .. }: &Table) -> Value {
    let columns: Vec<&Column> = definition.all_columns().collect();
    let keys = definition.indexes.iter().map(|index| {
        json!({
            "index_name": index.name,
            "col_name": index.keys.iter().map(|key| &columns[*key].name).collect::<Vec<_>>(),
            "ts_name": index.time.map_or("", |time| &columns[time].name),
            "ttl": {"ttl_type": index.ttl.kind, "abs_ttl": index.ttl.max_age_ms.div_ceil(60_000), "lat_ttl": index.ttl.latest},
        })
    });
    let column = |column: &&Column| json!({"name": column.name, "data_type": data_type(&column.sql_type), "not_null": column.not_null});
    json!({
        "name": definition.name,
        "table_partition_size": 1,
        // The end of an id is random.
        "tid": u32::from_str_radix(&id.as_str()[id.as_str().len() - 7..], 16).ok(),
        "partition_num": 1,
        "replica_num": 1,
        "column_desc": columns.iter().map(column).collect::<Value>(),
        "column_key": keys.collect::<Value>(),
        "added_column_desc": [],
        "db": definition.database,
        "partition_key": [],
        "schema_versions": [],
    })
}

/// The databases' names.
#[utoipa::path(get, path = "/dbs", responses((status = 200, body = Object)))]
async fn list_dbs(State(app): State<App>, _: Viewer) -> Answer {
    let all = Transaction::begin(app.services.metastore(), "")?.databases()?;
    Ok(Reply::with(&json!({"dbs": all.iter().map(|database| &database.name).collect::<Vec<_>>()})))
}

/// A database's tables, as OpenMLDB describes them.
#[utoipa::path(get, path = "/dbs/{db}/tables", params(("db" = String, Path)), responses((status = 200, body = Object)))]
async fn list_db_tables(State(app): State<App>, _: Viewer, Path(database): Path<String>) -> Answer {
    let all = catalog_with(&app, &database)?.tables(Some(&database))?;
    Ok(Reply::with(
        &json!({"tables": all.iter().filter(|table| !table.definition.noun().ends_with("view")).map(described).collect::<Value>()}),
    ))
}

/// One table, as OpenMLDB describes it.
#[utoipa::path(get, path = "/dbs/{db}/tables/{table}", params(("db" = String, Path), ("table" = String, Path)), responses((status = 200, body = Object)))]
async fn get_db_table(State(app): State<App>, _: Viewer, Path((database, name)): Path<(String, String)>) -> Answer {
    Ok(Reply::with(&json!({"table": described(&table(&app, &database, &name)?)})))
}

#[derive(Deserialize)]
struct Put<'a> {
    #[serde(borrow)]
    value: [Vec<&'a RawValue>; 1],
}

/// Store the one online row of `value`. It is on disk when this answers.
#[utoipa::path(put, path = "/dbs/{db}/tables/{table}", params(("db" = String, Path), ("table" = String, Path)), request_body = Object, responses((status = 200, body = Object)))]
async fn put_row(
    State(app): State<App>,
    _: Editor,
    Path((database, name)): Path<(String, String)>,
    body: Bytes,
) -> Answer {
    let (body, table) = (strict_json(&body), table(&app, &database, &name)?);
    let Put { value: [values] } = serde_json::from_slice(&body).map_err(|error| {
        match error.is_data() || serde_json::from_slice::<&RawValue>(&body).is_ok() {
            true => refusal("Invalid value in body, only support to put one row"),
            false => refusal(format!("Json parse failed, {error}")),
        }
    })?;
    let (columns, mut session): (Vec<_>, _) =
        (table.definition.all_columns().cloned().collect(), Session::new(Arc::clone(&app.services.engine)));
    if values.len() != columns.len() {
        return Err(refusal("column size != schema size"));
    }
    let decoder = Decoder {
        columns: &columns,
        schema: &arrow_schema(&columns),
        zone: session.settings().zone(),
        is_lenient: false,
    };
    let row = decoder.decode(&[&serde_json::value::to_raw_value(&values)?]).map_err(refusal)?;
    session.write_online(Write::insert(table, vec![row])).await?;
    Ok(Reply::with(&json!({})))
}
