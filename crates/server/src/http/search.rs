//! One search over objects, tables and deployments.

use axum::extract::State;
use lakemill_metastore::features::Deployment;
use lakemill_types::fold;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::catalog::catalog;
use super::extract::{Json, Query};
use super::guard::Viewer;
use super::{App, Routes, Shared, blocking};
use crate::Result;

const MAX_FOUND: usize = 50;
const EXCERPT_CHARACTERS: usize = 120;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(search))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Wanted {
    text: String,
}

#[derive(Serialize, ToSchema)]
struct Found {
    /// An object's kind, `table` or `deployment`.
    kind: &'static str,
    database: Option<String>,
    name: String,
    /// The line, column or comment that has the text, unless the name does.
    excerpt: Option<String>,
}

/// The best 50 of the things whose name or contents have this text, in any case.
#[utoipa::path(get, path = "/api/search", params(Wanted), responses((status = 200, body = Vec<Found>)))]
async fn search(State(app): State<App>, _: Viewer, Query(wanted): Query<Wanted>) -> Result<Json<Vec<Found>>> {
    blocking(&app, move |app| find(app, &fold(wanted.text.trim()))).await.map(Json)
}

fn find(app: &Shared, wanted: &str) -> Result<Vec<Found>> {
    let (catalog, mut found) = (catalog(app)?, Vec::new());
    let mut consider = |kind, database: Option<&str>, name: &str, parts: &mut dyn Iterator<Item = &str>| {
        let has = |text: &&str| fold(text).contains(wanted);
        let is_named = has(&&*format!("{}.{name}", database.unwrap_or_default()));
        let excerpt = parts
            .take_while(|_| !is_named)
            .find(has)
            .map(|part| part.trim().chars().take(EXCERPT_CHARACTERS).collect());
        if is_named || excerpt.is_some() {
            found.push(Found { kind, database: database.map(str::to_owned), name: name.to_owned(), excerpt });
        }
    };
    for object in app.services.workspace.objects()? {
        consider(object.kind.as_str(), None, &object.name, &mut object.text.lines());
    }
    for table in catalog.tables(None)?.into_iter().map(|table| table.definition) {
        let columns = table.all_columns().flat_map(|column| [Some(&column.name), column.comment.as_ref()]);
        consider(
            "table",
            Some(&table.database),
            &table.name,
            &mut columns.flatten().chain(&table.comment).map(String::as_str),
        );
    }
    for (database, _, deployment) in catalog.entries::<Deployment>()? {
        consider("deployment", Some(&database), &deployment.name, &mut deployment.sql.lines());
    }
    found.sort_by_key(|found| (found.excerpt.is_some(), found.name.len()));
    found.truncate(MAX_FOUND);
    Ok(found)
}
