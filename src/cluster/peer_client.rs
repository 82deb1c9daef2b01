//! The HTTP client that sends a visit to a peer and reads its response.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{HttpConnector, capture_connection};
use hyper_util::rt::TokioExecutor;
use tokio::time::{sleep, timeout};

use super::hop::{self, ForwardedFor, HopSigner, SignedParts};
use crate::http::{OwnedRequest, Response};
use crate::sys::clock::unix_now;

/// The status with which a node refuses a forwarded visit for a slot that it does not hold, or
/// declines one.
pub const MISDIRECTED: u16 = 421;
/// Says that the sender has another peer to try, so a node that is not ready should decline the visit.
pub const MAY_DECLINE_HEADER: &str = "shorthop-may-decline";
/// On the answer to `/-/ready`: the name of the cluster whose journal the node is following.
pub const FOLLOWING_HEADER: &str = "Shorthop-Following";
/// Beside that: the numbers of the databases after the first that it is following too.
pub const FURTHER_DATABASES_HEADER: &str = "Shorthop-Following-Databases";

const IDLE_CONNECTIONS_MAX: usize = 512;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const RESPONSE_MAX_BYTES: usize = 256 << 10;

/// Request headers that concern one connection, are set anew, or hold credentials.
const NOT_PASSED: [&str; 12] = [
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
    hop::HEADER,
    MAY_DECLINE_HEADER,
];
/// The headers that are copied from a peer's response: all but its date and framing.
const PASSED_BACK: [&str; 6] = [
    "Location",
    "Cache-Control",
    "Content-Type",
    "Content-Security-Policy",
    "Retry-After",
    "Allow",
];

type HttpClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;
type HttpRequest = http::Request<Full<Bytes>>;

pub struct PeerClient {
    pooled: HttpClient,
    unpooled: HttpClient,
    signer: Arc<HopSigner>,
}

impl PeerClient {
    pub fn new(tls: rustls::ClientConfig, signer: Arc<HopSigner>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let connector = HttpsConnector::from((tcp, tls));
        let mut builder = Client::builder(TokioExecutor::new());
        builder.http1_max_buf_size(RESPONSE_MAX_BYTES);
        let mut client = |idle| builder.pool_max_idle_per_host(idle).build(connector.clone());
        Self { pooled: client(IDLE_CONNECTIONS_MAX), unpooled: client(0), signer }
    }

    /// Returns the numbers of this cluster's databases that the peer at `origin` says it is following.
    pub async fn followed_databases(&self, origin: &str) -> Option<Vec<usize>> {
        let uri = format!("{origin}/-/ready").parse().ok()?;
        let response = timeout(PROBE_TIMEOUT, self.unpooled.get(uri)).await.ok()?.ok()?;
        let header = |name| response.headers().get(name)?.to_str().ok();
        let further = header(FURTHER_DATABASES_HEADER).unwrap_or_default().split(',');
        let numbers = [0].into_iter().chain(further.filter_map(|number| number.parse().ok()));
        (header(FOLLOWING_HEADER)? == self.signer.cluster_name()).then(|| numbers.collect())
    }

    /// Sends a visit to the peer at `origin`. If an idle connection fails, as it does when the peer
    /// has just closed it, the visit is sent once more on a new one. Nothing else is retried.
    pub async fn send(
        &self,
        origin: &str,
        visit: &OwnedRequest,
        visitor: ForwardedFor,
        may_decline: bool,
    ) -> Result<Response> {
        let (mut request, mut retry) = (build_request(origin, visit)?, false);
        let parts = SignedParts {
            method: request.method().as_str(),
            host: request.headers()["host"].to_str()?,
            path: request.uri().path(),
            query: request.uri().query(),
        };
        for value in self.signer.sign(visitor, parts, unix_now()) {
            request.headers_mut().append(hop::HEADER, value.try_into()?);
        }
        if may_decline {
            request.headers_mut().append(MAY_DECLINE_HEADER, 1.into());
        }
        match attempt(&self.pooled, request.clone(), &mut retry).await {
            Err(_) if retry => attempt(&self.unpooled, request, &mut retry).await,
            result => result,
        }
    }
}

fn build_request(origin: &str, visit: &OwnedRequest) -> http::Result<HttpRequest> {
    let query = visit.query.as_ref().map_or(String::new(), |query| format!("?{query}"));
    // Our server accepts these characters raw, but `Uri` does not.
    let path = visit.path.replace('`', "%60");
    let target = (path + &query.replace('"', "%22")).replace('<', "%3C").replace('>', "%3E");
    // An HTTP/1.0 client may name no host. Any host that is not a domain means the default one.
    let host = if visit.host.is_empty() { "none.invalid" } else { &visit.host };
    let request = http::Request::builder().method(visit.method.as_str());
    let request = request.uri(origin.to_owned() + &target).header("host", host);
    let is_passed = |name: &str| !NOT_PASSED.iter().any(|it| it.eq_ignore_ascii_case(name));
    let passed = visit.headers.as_headers().iter().filter(|(name, _)| is_passed(name));
    let request = passed.fold(request, |request, (name, value)| request.header(name, value));
    request.body(visit.body.clone().into())
}

/// Runs one exchange under both timeouts. Sets `retry` if it used an idle connection and ended in time.
async fn attempt(client: &HttpClient, mut sent: HttpRequest, retry: &mut bool) -> Result<Response> {
    let mut connection = capture_connection(&mut sent);
    let timeouts = async {
        // The exchange has been polled once by now. That can take an idle connection, but not open one.
        *retry = connection.connection_metadata().is_some();
        if timeout(CONNECT_TIMEOUT, connection.wait_for_connection_metadata()).await.is_ok() {
            sleep(RESPONSE_TIMEOUT).await;
        }
        *retry = false;
    };
    tokio::select! {
        biased;
        result = exchange(client, sent) => result,
        () = timeouts => bail!("it did not answer in time"),
    }
}

async fn exchange(client: &HttpClient, request: HttpRequest) -> Result<Response> {
    let is_head = request.method() == http::Method::HEAD;
    let (head, body) = client.request(request).await?.into_parts();
    let header = |name: &str| Some(String::from_utf8_lossy(head.headers.get(name)?.as_bytes()));
    let length = header("content-length").and_then(|length| length.parse().ok());
    let length = length.filter(|length| *length < RESPONSE_MAX_BYTES);
    let length = length.context("its response has no usable Content-Length")?;
    let body = Limited::new(body, length).collect().await.map_err(|cause| anyhow!(cause))?;
    // A response to HEAD is sent without its body, but takes its Content-Length from it.
    let body = if is_head { vec![0; length] } else { body.to_bytes().into() };
    let copy = |name| Some((name, header(name)?.into_owned().into()));
    let headers = PASSED_BACK.into_iter().filter_map(copy).collect();
    Ok(Response { status: head.status.as_u16(), headers, body: body.into() })
}
