//! Worksheets, notebooks, workflows, dashboards and clusters, as the text of their files.

use axum::extract::State;
use axum::response::NoContent;
use chrono::{DateTime, Utc};
use lakemill_metastore::objects::{LATEST, Listed, Object, ObjectKind};
use lakemill_workflows::{Applied, find};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Json, Path};
use super::guard::{Editor, Viewer};
use super::{App, Routes, blocking};
use crate::Result;
use crate::views::time;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(export, apply))
        .routes(routes!(list_objects))
        .routes(routes!(get_object, save_object, remove_object))
        .routes(routes!(list_versions))
        .routes(routes!(rename_object))
        .routes(routes!(list_recent))
}

/// All objects.
#[utoipa::path(get, path = "/api/objects", responses((status = 200, body = Vec<Object>)))]
async fn export(State(app): State<App>, _: Viewer) -> Result<Json<Vec<Object>>> {
    blocking(&app, |app| app.services.workspace.objects()).await.map(Json)
}

/// Save all of these objects, or none.
#[utoipa::path(post, path = "/api/objects", request_body = Vec<Object>, responses((status = 200, body = Applied)))]
async fn apply(
    State(app): State<App>,
    Editor(login): Editor,
    Json(objects): Json<Vec<Object>>,
) -> Result<Json<Applied>> {
    blocking(&app, move |app| app.services.workspace.apply(&objects, &login.user)).await.map(Json)
}

/// The names of one kind of object.
#[utoipa::path(get, path = "/api/objects/{kind}", params(("kind" = ObjectKind, Path)), responses((status = 200, body = Vec<String>)))]
async fn list_objects(State(app): State<App>, _: Viewer, Path(kind): Path<ObjectKind>) -> Result<Json<Vec<String>>> {
    Ok(Json(app.services.metastore().read()?.object_names(kind)?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Named {
    kind: ObjectKind,
    name: String,
}

#[derive(Serialize, ToSchema)]
struct Current {
    name: String,
    version: i64,
    saved_by: String,
    text: String,
}

/// An object as it is now.
#[utoipa::path(get, path = "/api/objects/{kind}/{name}", params(Named), responses((status = 200, body = Current)))]
async fn get_object(
    State(app): State<App>,
    _: Viewer,
    Path(Named { kind, name }): Path<Named>,
) -> Result<Json<Current>> {
    let saved = find(&app.services.metastore().read()?, kind, &name, LATEST)?;
    Ok(Json(Current {
        name: saved.object.name,
        version: saved.version,
        saved_by: saved.saved_by,
        text: saved.object.text,
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    text: String,
    /// The version that the edit began from; 0 for a new object.
    base_version: i64,
}

/// Save an object, unless someone else has since. Gives its version.
#[utoipa::path(put, path = "/api/objects/{kind}/{name}", params(Named), request_body = Edit, responses((status = 200, body = i64, content_type = "application/json")))]
async fn save_object(
    State(app): State<App>,
    Editor(login): Editor,
    Path(Named { kind, name }): Path<Named>,
    Json(edit): Json<Edit>,
) -> Result<Json<i64>> {
    let object = Object { kind, name, text: edit.text };
    blocking(&app, move |app| app.services.workspace.save(object, edit.base_version, &login.user)).await.map(Json)
}

/// Remove an object that no other uses. Its versions are kept.
#[utoipa::path(delete, path = "/api/objects/{kind}/{name}", params(Named), responses((status = 204)))]
async fn remove_object(
    State(app): State<App>,
    Editor(login): Editor,
    Path(Named { kind, name }): Path<Named>,
) -> Result<NoContent> {
    blocking(&app, move |app| app.services.workspace.remove(kind, &name, &login.user)).await.map(|()| NoContent)
}

#[derive(Serialize, ToSchema)]
struct Version {
    version: i64,
    saved_at: DateTime<Utc>,
    saved_by: String,
    /// Null if this version removed the object.
    text: Option<String>,
}

/// An object's versions, oldest first.
#[utoipa::path(get, path = "/api/objects/{kind}/{name}/versions", params(Named), responses((status = 200, body = Vec<Version>)))]
async fn list_versions(
    State(app): State<App>,
    _: Viewer,
    Path(Named { kind, name }): Path<Named>,
) -> Result<Json<Vec<Version>>> {
    let all =
        blocking(&app, move |app| app.services.metastore().read()?.object_versions(kind, &name)).await?.into_iter();
    Ok(Json(
        all.map(|old| Version {
            version: old.version,
            saved_at: time(old.saved_at),
            saved_by: old.saved_by,
            text: old.text,
        })
        .collect(),
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewName {
    to: String,
}

/// Rename a worksheet, notebook or dashboard that no other object uses.
#[utoipa::path(post, path = "/api/objects/{kind}/{name}/rename", params(Named), request_body = NewName, responses((status = 204)))]
async fn rename_object(
    State(app): State<App>,
    Editor(login): Editor,
    Path(Named { kind, name }): Path<Named>,
    Json(new): Json<NewName>,
) -> Result<NoContent> {
    blocking(&app, move |app| app.services.workspace.rename(kind, &name, &new.to, &login.user))
        .await
        .map(|()| NoContent)
}

/// All objects without their text, the last saved first.
#[utoipa::path(get, path = "/api/recent", responses((status = 200, body = Vec<Listed>)))]
async fn list_recent(State(app): State<App>, _: Viewer) -> Result<Json<Vec<Listed>>> {
    blocking(&app, |app| app.services.metastore().read()?.listed_objects()).await.map(Json)
}
