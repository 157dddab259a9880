//! What the OpenAPI description says of all routes alike.

use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};

use super::Routes;
use super::extract::Failed;
use super::guard::PUBLIC_PATHS;

#[derive(OpenApi)]
#[openapi(
    info(title = "Lakemill", description = "SQL, imports, workflows and dashboards."),
    components(schemas(Failed))
)]
struct Base;

pub(super) fn base() -> Routes {
    Routes::with_openapi(Base::openapi())
}

pub(super) fn complete(mut api: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", scheme);
    let failure = ResponseBuilder::new()
        .description("What went wrong")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Failed"))))
        .build();
    for (path, item) in &mut api.paths.paths {
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten() {
            let responses = &mut operation.responses.responses;
            // OpenMLDB's routes refuse in the shape of their answers.
            let own = responses.get("200").filter(|_| super::openmldb::owns(path)).cloned();
            responses.insert("default".to_owned(), own.unwrap_or_else(|| failure.clone().into()));
            let is_public = PUBLIC_PATHS.contains(&path.as_str());
            operation.security = (!is_public).then(|| vec![SecurityRequirement::new("token", [""; 0])]);
        }
    }
    api
}
