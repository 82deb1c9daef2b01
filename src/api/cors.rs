//! Lets the pages of some other origins call the API. They must send a key: no reply allows credentials.

use crate::http::{Method, Request, Response};

const EXPOSED: &str = "ETag, Retry-After, Idempotent-Replayed, Next-Cursor, Content-Disposition";
const ALLOWED: &str =
    "Authorization, Content-Type, If-Match, If-None-Match, Idempotency-Key, Prefer, X-Api-Key";

/// The origin that a request names, if that is among the allowed ones.
#[derive(Clone)]
pub(super) struct Cors(Option<String>);

impl Cors {
    pub fn of(request: &Request<'_>, allowed: &[String]) -> Self {
        let is_named = |origin: &&String| request.header("origin") == Some(origin.as_bytes());
        Self(allowed.iter().find(is_named).cloned())
    }

    /// Adds what lets the origin read a response.
    pub fn apply(&self, response: Response) -> Response {
        let Some(origin) = self.0.clone() else { return response };
        (response.with_header("Access-Control-Allow-Origin", origin))
            .with_header("Access-Control-Expose-Headers", EXPOSED)
            .with_header("Vary", "Origin")
    }

    /// Returns the answer if the request is a browser's question whether it may use one of `methods`.
    pub fn preflight(&self, request: &Request<'_>, methods: &str) -> Option<Response> {
        (self.0.is_some() && request.method == Method::Options).then(|| {
            (Response::new(204).with_header("Access-Control-Allow-Methods", methods.to_owned()))
                .with_header("Access-Control-Allow-Headers", ALLOWED)
                .with_header("Access-Control-Max-Age", "600")
        })
    }
}
