//! The one place where the engine's errors become HTTP statuses and words for the caller.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use restante_engine::Error;
use serde::Serialize;

/// The status for an error, and what to tell the caller. A fault of our own is logged and not told.
pub fn explain(error: &Error) -> (StatusCode, String) {
    let status = match error {
        Error::Invalid(_) | Error::Filter(_) => StatusCode::BAD_REQUEST,
        Error::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
        Error::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
        Error::Forbidden(_) => StatusCode::FORBIDDEN,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Conflict(_) => StatusCode::CONFLICT,
        Error::Gone(_) => StatusCode::GONE,
        Error::Throttled(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        Error::Sql(_) | Error::Orm(_) | Error::Io(_) => {
            tracing::error!(%error, "a request failed");
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                "Restante could not do this just now. Try again; the server's log has the cause.".into(),
            );
        }
    };
    (status, error.to_string())
}

/// An error as the API gives it.
pub struct Problem(pub Error);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

/// RFC 9457.
#[derive(Serialize, utoipa::ToSchema)]
pub struct ProblemDetails {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
    /// For a filter, how many characters come before the fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    suggestion: Option<String>,
}

impl ProblemDetails {
    pub fn new(status: StatusCode, detail: String) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail, position: None, suggestion: None }
    }
}

impl IntoResponse for ProblemDetails {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or_default();
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, detail) = explain(&self.0);
        let mut details = ProblemDetails::new(status, detail);
        if let Error::Filter(fault) = self.0 {
            (details.position, details.suggestion) = (Some(fault.position), fault.suggestion);
        }
        details.into_response()
    }
}
