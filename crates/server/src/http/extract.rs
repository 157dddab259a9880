//! Requests in and errors out, so that every refusal has one shape.

use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{FromRequest, FromRequestParts};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum_extra::extract::QueryRejection;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Error;
use crate::error::Kind;

#[derive(FromRequest)]
#[from_request(via(axum::Json), rejection(Error))]
pub(super) struct Json<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(Error))]
pub(super) struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum_extra::extract::Query), rejection(Error))]
pub(super) struct Query<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

macro_rules! refusals {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Error {
            fn from(rejection: $rejection) -> Self {
                let is_too_large = rejection.status() == StatusCode::PAYLOAD_TOO_LARGE;
                Self::new(if is_too_large { Kind::TooLarge } else { Kind::Invalid }, rejection.body_text())
            }
        }
    )*};
}
refusals!(JsonRejection, PathRejection, QueryRejection);

#[derive(Serialize, ToSchema)]
pub(super) struct Failed {
    pub error: Error,
}

impl Error {
    pub(super) fn status(&self) -> StatusCode {
        match self.kind {
            Kind::Invalid => StatusCode::BAD_REQUEST,
            Kind::NotSignedIn => StatusCode::UNAUTHORIZED,
            Kind::Denied => StatusCode::FORBIDDEN,
            Kind::Unknown => StatusCode::NOT_FOUND,
            Kind::Conflict | Kind::Cancelled => StatusCode::CONFLICT,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if self.kind == Kind::Internal {
            tracing::error!(error = self.message, "a request failed");
        }
        let challenge = (self.kind == Kind::NotSignedIn).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status(), challenge, Json(Failed { error: self })).into_response()
    }
}
