//! What a table is made from, and what is made from it.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::State;
use itertools::Itertools;
use lakemill_metastore::features::Deployment;
use lakemill_metastore::lineage::ColumnLink;
use lakemill_types::fold;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::catalog::{catalog, find};
use super::extract::{Json, Path};
use super::guard::Viewer;
use super::{App, Routes, Shared, blocking};
use crate::Result;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_lineage))
}

#[derive(Clone, Serialize, ToSchema)]
struct LineageNode {
    id: String,
    /// That of a table, or `dashboard`, `deployment`, or `missing` for a table that is dropped or in another database.
    kind: &'static str,
    database: Option<String>,
    name: String,
}

#[derive(Serialize, ToSchema)]
struct LineageEdge {
    from: String,
    to: String,
    /// The worksheets, notebooks and flows that wrote along it, as in `flow orders`.
    writers: BTreeSet<String>,
    columns: BTreeSet<ColumnLink>,
}

#[derive(Serialize, ToSchema)]
struct LineageGraph {
    /// The id of the table that was asked about.
    table: String,
    nodes: Vec<LineageNode>,
    edges: Vec<LineageEdge>,
    /// The ids of all that is made from it, nearest first.
    dependants: Vec<String>,
}

fn node(kind: &'static str, database: Option<String>, name: String) -> LineageNode {
    let prefix = if matches!(kind, "dashboard" | "deployment") { kind } else { "table" };
    LineageNode { id: fold(&format!("{prefix}:{}", database.iter().chain([&name]).join("."))), kind, database, name }
}

/// From the table, each once.
fn reached<'a>(start: &'a str, steps: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<&'a str> {
    let (steps, mut found, mut seen) = (steps.into_group_map(), vec![start], BTreeSet::from([start]));
    for at in 0.. {
        let Some(own) = found.get(at) else { break };
        found.extend(steps.get(own).into_iter().flatten().filter(|next| seen.insert(**next)));
    }
    found
}

fn graph(app: &Shared, database: &str, name: &str) -> Result<LineageGraph> {
    let (catalog, reader) = (catalog(app)?, app.services.metastore().read()?);
    let of_table = |own: lakemill_metastore::Definition| node(own.noun(), Some(own.database), own.name);
    let tables = reader.table_lineage()?.into_iter().map(|(table, writer, own)| (of_table(table), writer, own));
    let charts =
        reader.chart_lineage()?.into_iter().map(|(name, own)| (node("dashboard", None, name), String::new(), own));
    let deployments = catalog.entries::<Deployment>()?.into_iter();
    let deployments = deployments
        .map(|(database, _, own)| (node("deployment", Some(database), own.name), String::new(), own.lineage));
    let (table, mut nodes, mut edges) =
        (of_table(find(&catalog, database, name)?.definition), BTreeMap::new(), BTreeMap::new());
    for (target, writer, lineage) in tables.chain(charts).chain(deployments) {
        for source in lineage.reads {
            let (database, name) = source.split_once('.').unwrap_or_default();
            let from = node("missing", Some(database.to_owned()), name.to_owned());
            let (writers, columns): &mut (BTreeSet<_>, BTreeSet<_>) =
                edges.entry((from.id.clone(), target.id.clone())).or_default();
            writers.extend(Some(writer.clone()).filter(|writer| !writer.is_empty()));
            columns.extend(lineage.columns.iter().filter(|link| link.source == source).cloned());
            nodes.entry(from.id.clone()).or_insert(from);
        }
        nodes.insert(target.id.clone(), target);
    }
    nodes.insert(table.id.clone(), table.clone());
    edges.retain(|(from, to), _| from != to);
    let after = reached(&table.id, edges.keys().map(|(from, to)| (from.as_str(), to.as_str())));
    let before = reached(&table.id, edges.keys().map(|(from, to)| (to.as_str(), from.as_str())));
    let dependants = after[1..].iter().map(ToString::to_string).collect();
    let shown: BTreeSet<_> = after.into_iter().chain(before).map(str::to_owned).collect();
    let known = |own: LineageNode| match (own.kind, &own.database) {
        ("missing", Some(database)) => {
            Ok(catalog.table(database, &own.name)?.map_or(own, |found| of_table(found.definition)))
        }
        _ => Ok(own),
    };
    let edges = edges.into_iter().filter(|((from, to), _)| shown.contains(from) && shown.contains(to));
    Ok(LineageGraph {
        nodes: nodes.into_values().filter(|own| shown.contains(&own.id)).map(known).collect::<Result<_>>()?,
        edges: edges.map(|((from, to), (writers, columns))| LineageEdge { from, to, writers, columns }).collect(),
        table: table.id,
        dependants,
    })
}

/// A table's sources and dependants at any distance, from the plans that last wrote each of them.
#[utoipa::path(get, path = "/api/databases/{database}/tables/{table}/lineage", params(("database" = String, Path), ("table" = String, Path)), responses((status = 200, body = LineageGraph)))]
async fn get_lineage(
    State(app): State<App>,
    _: Viewer,
    Path((database, name)): Path<(String, String)>,
) -> Result<Json<LineageGraph>> {
    blocking(&app, move |app| graph(app, &database, &name)).await.map(Json)
}
