//! The error response. Its doc comments appear in `/openapi.json`.

use std::fmt::Display;

use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use super::response::{JSON, Response, to_json};
use crate::blueprint::error::{Error, ErrorKind};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// The error message.
    detail: String,
    /// A hint for resolving the error.
    #[serde(rename = "remedy")]
    hint: Option<String>,
    /// The project that was created, if its first turn failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, detail: impl Display, hint: impl Display) -> Self {
        let hint = Some(hint.to_string());
        Self { status, detail: detail.to_string(), hint, project_id: None }
    }

    pub fn to_response(&self) -> Response {
        Response::new(self.status, JSON, to_json(self))
    }
}

impl From<Error> for ApiError {
    fn from(Error { kind, details }: Error) -> Self {
        let status = match kind {
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::WrongState => StatusCode::CONFLICT,
            ErrorKind::BadInput => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Provider => StatusCode::BAD_GATEWAY,
            ErrorKind::Interrupted(_) => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, detail: details.message, hint: details.hint, project_id: None }
    }
}
