//! Clusters and their queues.

use axum::extract::State;
use axum::response::NoContent;
use lakemill_engine::{ClusterSize, ClusterState};
use lakemill_metastore::users::{Role, User};
use lakemill_workers::WorkerState;
use lakemill_workflows::ClusterDefinition;
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::{Administrator, Viewer};
use super::{App, Routes, blocking};
use crate::Result;
use crate::error::fail;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_clusters))
        .routes(routes!(list_workers))
        .routes(routes!(list_sizes))
        .routes(routes!(start_cluster))
        .routes(routes!(stop_cluster))
        .routes(routes!(cancel_job))
}

fn may_see(user: &User, owner: &str) -> bool {
    user.role == Role::Administrator || user.name == owner
}

/// Each cluster with its running and waiting jobs. Only administrators see the SQL of other users.
#[utoipa::path(get, path = "/api/clusters", responses((status = 200, body = Vec<ClusterState>)))]
async fn list_clusters(State(app): State<App>, Viewer(login): Viewer) -> Result<Json<Vec<ClusterState>>> {
    let mut clusters = app.services.clusters.states()?;
    let jobs = clusters.iter_mut().flat_map(|cluster| &mut cluster.jobs);
    jobs.filter(|job| !may_see(&login.user, &job.user)).for_each(|job| job.label.clear());
    Ok(Json(clusters))
}

/// The workers that have joined, with their load.
#[utoipa::path(get, path = "/api/workers", responses((status = 200, body = Vec<WorkerState>)))]
async fn list_workers(State(app): State<App>, _: Viewer) -> Json<Vec<WorkerState>> {
    Json(app.services.engine.workers().await)
}

#[derive(serde::Serialize, utoipa::ToSchema)]
struct NamedSize {
    name: String,
    size: ClusterSize,
}

/// What each size gives on this machine.
#[utoipa::path(get, path = "/api/cluster-sizes", responses((status = 200, body = Vec<NamedSize>)))]
async fn list_sizes(State(app): State<App>, _: Viewer) -> Result<Json<Vec<NamedSize>>> {
    let named = |ClusterDefinition { name, threads, memory_bytes, queries, is_distributed }| NamedSize {
        name,
        size: ClusterSize { threads, memory_bytes, queries, is_distributed }.within(app.services.engine.memory_limit()),
    };
    Ok(Json(ClusterDefinition::sizes()?.into_iter().map(named).collect()))
}

async fn set_stopped(app: &App, name: String, is_stopped: bool) -> Result<NoContent> {
    blocking(app, move |app| {
        app.services.workspace.set_cluster_stopped(&name, is_stopped)?;
        app.services.clusters.get(&name).map(|_| NoContent)
    })
    .await
}

/// Let a stopped cluster's jobs start.
#[utoipa::path(post, path = "/api/clusters/{name}/start", params(("name" = String, Path)), responses((status = 204)))]
async fn start_cluster(State(app): State<App>, _: Administrator, Path(name): Path<String>) -> Result<NoContent> {
    set_stopped(&app, name, false).await
}

/// Stop a cluster: running jobs finish, and new ones wait.
#[utoipa::path(post, path = "/api/clusters/{name}/stop", params(("name" = String, Path)), responses((status = 204)))]
async fn stop_cluster(State(app): State<App>, _: Administrator, Path(name): Path<String>) -> Result<NoContent> {
    set_stopped(&app, name, true).await
}

/// Cancel one of your jobs or, as an administrator, anyone's.
#[utoipa::path(delete, path = "/api/jobs/{id}", params(("id" = i64, Path)), responses((status = 204)))]
async fn cancel_job(State(app): State<App>, Viewer(login): Viewer, Path(id): Path<i64>) -> Result<NoContent> {
    match app.services.clusters.states()?.iter().flat_map(|cluster| &cluster.jobs).find(|job| job.id == id) {
        Some(job) if may_see(&login.user, &job.user) => job.cancel.cancel(),
        Some(_) => fail!(Denied: "only administrators may cancel the jobs of others"),
        None => fail!(Unknown: "no job {id} is running or waiting"),
    }
    Ok(NoContent)
}
