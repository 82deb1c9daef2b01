//! A failed request: its status, and its form on the wire.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use super::cookies::SESSION;
use crate::http::{Response, reason};
use crate::service::Error;
use crate::store::ErrorKind;
use crate::wire::to_json;

#[derive(Debug)]
pub struct Problem {
    pub status: u16,
    pub error: Error,
    /// The reply removes the session's cookie.
    pub(super) ends_session: bool,
}

/// The shape of a route's errors.
pub struct ErrorForm {
    pub media_type: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub encode: fn(&Problem) -> Vec<u8>,
}

/// An RFC 9457 problem.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
struct ProblemDetails<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    /// The cause, and the field if one is at fault.
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'a str>,
}

pub const PROBLEM_DETAILS: &ErrorForm = &ErrorForm {
    media_type: "application/problem+json",
    headers: &[],
    schema: SchemaGenerator::subschema_for::<ProblemDetails>,
    encode: |&Problem { status, ref error, .. }| {
        let (title, detail, field) = (reason(status), &*error.detail, error.field.as_deref());
        to_json(&ProblemDetails { r#type: "about:blank", title, status, detail, field })
    },
};

impl Problem {
    /// A failure that concerns HTTP alone, and so never comes from the service.
    pub(super) fn new(status: u16, detail: &str) -> Self {
        Self { status, error: Error::invalid(detail), ends_session: false }
    }

    pub(super) fn response(&self, form: &ErrorForm) -> Response {
        let response = Response::new(self.status)
            .with_header("Cache-Control", "no-store")
            .with_body(form.media_type, (form.encode)(self));
        let mut response =
            form.headers.iter().fold(response, |it, (name, value)| it.with_header(name, *value));
        if self.ends_session {
            response.headers.extend(SESSION.removals().map(|it| ("Set-Cookie", it.into())));
        }
        match self.status {
            401 => response.with_header("WWW-Authenticate", "Bearer"),
            429 | 503 => {
                response.with_header("Retry-After", self.error.retry_after_secs.to_string())
            }
            _ => response,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Invalid => 400,
            ErrorKind::Forbidden => 403,
            ErrorKind::NotFound => 404,
            ErrorKind::Conflict => 409,
            ErrorKind::Stale => 412,
            ErrorKind::TooLarge => 413,
            ErrorKind::RateLimited => 429,
            ErrorKind::Unavailable => 503,
        };
        Self { status, error, ends_session: false }
    }
}
