//! The HTTPS client under `instant-acme`. It spaces all requests out, and obeys `Retry-After`.
//! It blocks, as each job has a thread to itself.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Method, StatusCode};
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient, Problem};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::timing::{CHECK_INTERVAL_SECS, RETRY_AFTER_MAX_SECS};
use crate::sys::http_client;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// An authority may move its directory. Requests carry signatures, and no credentials.
const REDIRECTS_MAX: u32 = 10;
/// Let's Encrypt gives an address 20 nonces a second, and its staging service 20 other replies.
const REQUEST_INTERVAL: Duration = Duration::from_millis(60);
const REPLY_MAX_BYTES: u64 = 1 << 20;
const RESENDS_MAX: usize = 2;
const RESEND_AFTER_MAX_SECS: u64 = 10;

#[derive(Clone)]
pub struct Transport {
    agent: ureq::Agent,
    /// When the next request of any job may be sent.
    next_turn: Arc<Mutex<Instant>>,
}

impl Transport {
    pub fn new(roots: Option<&Path>) -> anyhow::Result<Self> {
        let roots = match roots {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read --acme-root {}", path.display()))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        ensure!(
            !roots.is_empty(),
            "no root certificates: install ca-certificates, or give --acme-root"
        );
        let config = http_client::config(&roots)
            .max_redirects(REDIRECTS_MAX)
            .https_only(true)
            .timeout_global(Some(REQUEST_TIMEOUT));
        Ok(Self { agent: config.build().into(), next_turn: Arc::new(Mutex::new(Instant::now())) })
    }
}

impl HttpClient for Transport {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let transport = self.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            // The crate reads out its own body type only as part of a response.
            let mut body = BytesResponse::from(http::Response::new(body)).body;
            let body = body.into_bytes().await.map_err(Error::Other)?;
            let (parts, body) = transport.send(&head, &body).map_err(Error::Other)?.into_parts();
            Ok(BytesResponse { parts, body: Box::new(body) })
        })
    }
}

impl Transport {
    /// Sends a request, and sends it again after a short `Retry-After`. A longer one is an error.
    fn send(
        &self,
        head: &http::request::Parts,
        body: &[u8],
    ) -> Result<http::Response<Bytes>, Box<dyn std::error::Error + Send + Sync>> {
        let mut resends = 0..RESENDS_MAX;
        loop {
            self.wait_for_turn();
            let response = match head.method {
                Method::POST => self.agent.run(http::Request::from_parts(head.clone(), body)),
                _ => self.agent.run(http::Request::from_parts(head.clone(), ())),
            };
            let (mut parts, mut body) = response?.into_parts();
            let body = Bytes::from(body.with_config().limit(REPLY_MAX_BYTES).read_to_vec()?);
            match retry_after_secs(&parts.headers) {
                Some(secs) if !parts.status.is_success() => {
                    if secs > RESEND_AFTER_MAX_SECS || resends.next().is_none() {
                        return Err(Throttled::new(head, parts.status, &body, secs).into());
                    }
                    let mut next_turn = self.next_turn.lock();
                    *next_turn = (Instant::now() + Duration::from_secs(secs)).max(*next_turn);
                }
                secs => {
                    // The crate panics at a huge value, and refuses renewal information without one.
                    let secs = secs.or((head.method == Method::GET).then_some(CHECK_INTERVAL_SECS));
                    parts.headers.remove(RETRY_AFTER);
                    parts.headers.extend(secs.map(|secs| (RETRY_AFTER, secs.into())));
                    return Ok(http::Response::from_parts(parts, body));
                }
            }
        }
    }

    fn wait_for_turn(&self) {
        loop {
            let (mut next_turn, now) = (self.next_turn.lock(), Instant::now());
            let wait = next_turn.saturating_duration_since(now);
            if wait.is_zero() {
                *next_turn = now + REQUEST_INTERVAL;
                return;
            }
            drop(next_turn);
            std::thread::sleep(wait);
        }
    }
}

/// The authority refused a request, and said when to come back.
#[derive(Debug, thiserror::Error)]
#[error("the authority asks for a wait of {secs} s: {detail}")]
pub struct Throttled {
    pub secs: u64,
    /// The refusal is not about one host.
    pub concerns_all: bool,
    detail: String,
}

impl Throttled {
    fn new(request: &http::request::Parts, status: StatusCode, body: &[u8], secs: u64) -> Self {
        let detail = serde_json::from_slice::<Problem>(body).ok().and_then(|it| it.detail);
        let detail = detail.unwrap_or_else(|| status.to_string());
        // Only Let's Encrypt's wording tells its limit on an account from those on a name.
        let concerns_all = status == StatusCode::SERVICE_UNAVAILABLE
            || request.method == Method::HEAD
            || detail.contains("too many new orders");
        Self { secs, concerns_all, detail }
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn retry_after_secs(headers: &HeaderMap) -> Option<u64> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let secs = value.parse().ok().or_else(|| {
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(SystemTime::now()).map_or(0, |wait| wait.as_secs() + 1))
    })?;
    Some(secs.min(RETRY_AFTER_MAX_SECS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_week() {
        for (value, secs) in [
            ("120", Some(120)),
            ("18446744073709551615", Some(RETRY_AFTER_MAX_SECS)),
            ("Fri, 31 Dec 9999 23:59:59 GMT", Some(RETRY_AFTER_MAX_SECS)),
            ("Fri, 31 Dec 1999 23:59:59 GMT", Some(0)),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]);
            assert_eq!(retry_after_secs(&headers), secs, "{value}");
        }
    }
}
