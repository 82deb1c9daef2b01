//! Why a request failed, and its forms on the wire.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::Serialize;

use crate::access::Wait;
use crate::http::{Response, reason};
use crate::store::{ErrorKind, Refusal, Unavailable};

/// A message may quote the caller's input, and a batch's messages are kept in its receipt.
const TEXT_MAX_BYTES: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub status: u16,
    pub detail: String,
    pub field: Option<String>,
    pub retry_after_secs: u64,
}

/// An RFC 9457 problem.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub(crate) struct Standard<'a> {
    r#type: &'a str,
    title: &'a str,
    status: u16,
    /// The cause, and the field if one is at fault.
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'a str>,
}

/// How `/api/shorten` and `/api/info` fail.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CodeAndMessage")]
pub(crate) struct Coded<'a> {
    /// The HTTP status.
    code: u16,
    msg: &'a str,
}

/// The shape of a route's errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorForm {
    Standard,
    Coded,
}

impl Problem {
    pub fn new(status: u16, detail: impl Display) -> Self {
        Self { status, detail: shortened(detail.to_string()), field: None, retry_after_secs: 1 }
    }

    pub fn invalid(detail: impl Display) -> Self {
        Self::new(400, detail)
    }

    /// A 400 that blames one field or parameter.
    pub fn field(name: &str, cause: impl Display) -> Self {
        Self::invalid(cause).at(name)
    }

    pub fn forbidden(detail: impl Display) -> Self {
        Self::new(403, detail)
    }

    pub fn not_found(detail: impl Display) -> Self {
        Self::new(404, detail)
    }

    pub fn conflict(detail: impl Display) -> Self {
        Self::new(409, detail)
    }

    pub fn too_many(detail: impl Display, wait: Wait) -> Self {
        Self { retry_after_secs: wait.secs(), ..Self::new(429, detail) }
    }

    pub fn unavailable(detail: impl Display) -> Self {
        Self::new(503, detail)
    }

    pub(crate) fn busy() -> Self {
        Self::unavailable("the server has too much of this work waiting; try again")
    }

    /// Names the field at fault, in `field` and at the start of `detail`.
    #[must_use]
    pub fn at(self, name: &str) -> Self {
        let name = shortened(name.into());
        Self { detail: format!("{name}: {}", self.detail), field: Some(name), ..self }
    }

    pub fn response(&self, form: ErrorForm) -> Response {
        let (status, detail, field) = (self.status, &*self.detail, self.field.as_deref());
        let response = Response::new(status).with_header("Cache-Control", "no-store");
        let response = match form {
            ErrorForm::Standard => {
                let body = Standard {
                    r#type: "about:blank",
                    title: reason(status),
                    status,
                    detail,
                    field,
                };
                response.with_body("application/problem+json", super::reply::to_json(&body))
            }
            ErrorForm::Coded => {
                let body = Coded { code: status, msg: detail };
                response.with_body("application/json", super::reply::to_json(&body))
            }
        };
        match status {
            401 => response.with_header("WWW-Authenticate", "Bearer"),
            429 | 503 => response.with_header("Retry-After", self.retry_after_secs.to_string()),
            _ => response,
        }
    }
}

pub fn status_of(kind: ErrorKind) -> u16 {
    match kind {
        ErrorKind::Invalid => 400,
        ErrorKind::Forbidden => 403,
        ErrorKind::NotFound => 404,
        ErrorKind::Conflict => 409,
        ErrorKind::Stale => 412,
        ErrorKind::TooLarge => 413,
        ErrorKind::RateLimited => 429,
        ErrorKind::Unavailable => 503,
    }
}

fn shortened(text: String) -> String {
    if text.len() <= TEXT_MAX_BYTES {
        return text;
    }
    format!("{}…", &text[..text.floor_char_boundary(TEXT_MAX_BYTES)])
}

impl From<Unavailable> for Problem {
    fn from(cause: Unavailable) -> Self {
        Self::unavailable(cause)
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let field = match refusal {
            Refusal::AliasTaken | Refusal::AliasRetired | Refusal::CaseConflict => Some("alias"),
            Refusal::TargetExists(_) => Some("url"),
            Refusal::UnknownDomain => Some("domain"),
            _ => None,
        };
        Self { field: field.map(String::from), ..Self::new(status_of(refusal.kind()), refusal) }
    }
}
