//! Forwards a visit in one hop to a node that holds its slot.

use std::io;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::Url;

use super::peer_client::{Message, Stream};
use super::tls::{Verification, client_config};
use super::{Result, Shard};
use crate::http::{Request, Response};
use crate::sys::metrics;

/// The answer of a node that was passed a slot that it does not hold. It never passes it further.
pub const MISDIRECTED: u16 = 421;

const IN_FLIGHT_MAX: usize = 4096;
const IDLE_CONNECTIONS_MAX: usize = 512;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a peer is tried last after it has failed.
const FAILURE_BACKOFF: Duration = Duration::from_secs(5);

/// The value of `--peer I=URL`: a node that holds part I.
#[derive(Clone, Debug)]
pub struct PeerUrl {
    pub part: u16,
    url: Url,
}

impl FromStr for PeerUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(part, url): (&str, &str)| {
            Some(Self { part: part.parse().ok()?, url: Url::parse(url).ok()? })
        };
        let is_bare =
            |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
        (text.split_once('=').and_then(parse))
            .filter(|peer| matches!(peer.url.scheme(), "http" | "https") && is_bare(&peer.url))
            .ok_or("give a part's number and a URL without a path, such as 1=http://10.0.0.2:8080")
    }
}

/// The result of forwarding a visit.
pub enum Passed {
    Answered(Response),
    /// A peer says that it does not hold the slot, and no other answered.
    Misdirected,
    Failed,
}

pub struct Peers {
    runtime: Handle,
    nodes: Vec<PeerNode>,
    in_flight: Arc<Semaphore>,
    passed: metrics::Counter,
    failures: metrics::Counter,
}

struct PeerNode {
    shard: Shard,
    url: Url,
    tls: Option<TlsConnector>,
    idle: Mutex<Vec<Box<dyn Stream>>>,
    failed_at: Mutex<Option<Instant>>,
}

impl Peers {
    pub fn new(runtime: Handle, own: Shard, urls: &[PeerUrl]) -> Result<Arc<Self>> {
        let is_tls = |peer: &PeerUrl| peer.url.scheme() == "https";
        let tls = urls
            .iter()
            .any(is_tls)
            .then(|| client_config(&Verification::SystemRoots))
            .transpose()?;
        let tls = tls.map(|config| TlsConnector::from(Arc::new(config)));
        let peer = |peer: &PeerUrl| PeerNode {
            shard: Shard { index: peer.part, ..own },
            url: peer.url.clone(),
            tls: tls.clone().filter(|_| is_tls(peer)),
            idle: Mutex::default(),
            failed_at: Mutex::default(),
        };
        Ok(Arc::new(Self {
            runtime,
            nodes: urls.iter().map(peer).collect(),
            in_flight: Arc::new(Semaphore::new(IN_FLIGHT_MAX)),
            passed: metrics::counter("cluster_passed_total", "Visits that a peer answered.", &[]),
            failures: metrics::counter(
                "cluster_peer_failures_total",
                "Failed calls to peers.",
                &[],
            ),
        }))
    }

    pub fn forward(
        self: &Arc<Self>,
        slot: u16,
        request: &Request<'_>,
        hop_header: &str,
        done: impl FnOnce(Passed) + Send + 'static,
    ) {
        let Ok(permit) = self.in_flight.clone().try_acquire_owned() else {
            return done(Passed::Failed);
        };
        let (peers, message) = (self.clone(), Message::new(request, hop_header));
        self.runtime.spawn(async move {
            done(peers.try_holders(slot, &message).await);
            drop(permit);
        });
    }

    /// Tries each peer that holds `slot`, until one answers.
    async fn try_holders(&self, slot: u16, message: &Message) -> Passed {
        let mut holders: Vec<_> =
            self.nodes.iter().filter(|it| it.shard.slots().contains(&slot)).collect();
        holders.sort_by_cached_key(|peer| peer.is_backed_off());
        let mut result = Passed::Failed;
        for peer in holders {
            let cause = match peer.ask(message).await {
                Ok(response) if response.status == MISDIRECTED => {
                    result = Passed::Misdirected;
                    io::Error::other("it does not hold that part")
                }
                Ok(response) => {
                    self.passed.increment();
                    *peer.failed_at.lock() = None;
                    return Passed::Answered(response);
                }
                Err(cause) => cause,
            };
            self.failures.increment();
            if peer.failed_at.lock().replace(Instant::now()).is_none() {
                tracing::warn!(peer = %peer.url, %cause, "a peer failed");
            }
        }
        result
    }
}

impl PeerNode {
    /// Returns whether to try this peer last. After each backoff only one visit tries a failed peer
    /// in its usual place, as it may still hang.
    fn is_backed_off(&self) -> bool {
        match &mut *self.failed_at.lock() {
            Some(at) if at.elapsed() >= FAILURE_BACKOFF => {
                *at = Instant::now();
                false
            }
            failed_at => failed_at.is_some(),
        }
    }

    async fn ask(&self, message: &Message) -> io::Result<Response> {
        let idle = self.idle.lock().pop();
        if let Some(stream) = idle {
            match self.exchange(stream, message).await {
                // The peer has closed its idle connections, or was restarted.
                Err(error) if error.kind() != io::ErrorKind::TimedOut => self.idle.lock().clear(),
                answer => return answer,
            }
        }
        self.exchange(timeout(CONNECT_TIMEOUT, self.connect()).await??, message).await
    }

    async fn exchange(
        &self,
        mut stream: Box<dyn Stream>,
        message: &Message,
    ) -> io::Result<Response> {
        let (response, reusable) =
            timeout(RESPONSE_TIMEOUT, message.exchange(&mut stream)).await??;
        let mut idle = self.idle.lock();
        if reusable && idle.len() < IDLE_CONNECTIONS_MAX {
            idle.push(stream);
        }
        Ok(response)
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let stream =
            TcpStream::connect((host, self.url.port_or_known_default().unwrap_or(80))).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }
}
