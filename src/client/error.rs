//! Why a call to the API failed, and what to do about it.

use std::time::Duration;

use http::Response;

use crate::sys::terminal::printable;

const PROBLEM_MAX_BYTES: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("--server {server:?} is no server's URL: {cause}")]
    BadServer { server: String, cause: String },
    #[error("the key holds spaces or characters that no key has (check --key or SHORTHOP_KEY)")]
    BadKey,
    /// No complete response came. A change may or may not have been made.
    #[error("no answer from {server}: {cause} ({advice})")]
    Unreachable { server: String, cause: String, advice: &'static str },
    /// The server answered, with a status other than 2xx.
    #[error("{detail}{advice}")]
    Refused { status: u16, detail: String, retry_after: Option<Duration>, advice: String },
    #[error("the reply from {server} is not Shorthop's: {cause} (check --server)")]
    InvalidJson { server: String, cause: serde_json::Error },
}

impl ClientError {
    /// Returns the HTTP status, if the server answered.
    pub fn status(&self) -> Option<u16> {
        match self {
            ClientError::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub(super) fn unreachable(server: &str, error: ureq::Error) -> ClientError {
        let cause = match error {
            ureq::Error::Io(error) => error.to_string(),
            other => other.to_string(),
        };
        let advice = if cause.contains("certificate") {
            "to trust a private authority, name its PEM file in SSL_CERT_FILE"
        } else {
            "start it with `shorthop serve`, or name another with --server"
        };
        ClientError::Unreachable { server: server.to_owned(), cause, advice }
    }

    pub(super) fn refused(server: &str, response: Response<ureq::Body>, had_key: bool) -> Self {
        let (status, retry_after) =
            (response.status().as_u16(), response.headers().get("retry-after"));
        let retry_after_secs = retry_after.and_then(|secs| secs.to_str().ok()?.parse().ok());
        let body = response.into_body().into_with_config().limit(PROBLEM_MAX_BYTES);
        let problem: serde_json::Value = body.read_json().unwrap_or_default();
        let detail = problem["detail"].as_str();
        let advice = match (status, retry_after_secs) {
            (_, Some(secs)) => format!(" (try again in {secs} s)"),
            _ if detail.is_none() => {
                " (is that Shorthop's API? With --admin-listen, give that address as --server)"
                    .to_owned()
            }
            (401, _) if had_key => " (check --key or SHORTHOP_KEY)".to_owned(),
            (401, _) => " (give --key or SHORTHOP_KEY, or the server's folder as --data)".into(),
            _ => String::new(),
        };
        let detail = detail.map_or_else(|| format!("{server} answered {status}"), printable);
        let retry_after = retry_after_secs.map(Duration::from_secs);
        ClientError::Refused { status, detail, retry_after, advice }
    }
}
