//! Forwards a visit in one hop to a node that holds its slot.

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use url::Url;

use super::peer_client::{MISDIRECTED, PeerClient};
use super::{Shard, tls};
use crate::http::{OwnedRequest, Response};
use crate::sys::{http_client, metrics};

const IN_FLIGHT_MAX: usize = 4096;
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
        let is_bare = |url: &Url| url.as_str() == url.origin().ascii_serialization() + "/";
        (text.split_once('=').and_then(parse))
            .filter(|peer| matches!(peer.url.scheme(), "http" | "https") && is_bare(&peer.url))
            .ok_or("give a part's number and a URL without a path, such as 1=http://10.0.0.2:8080")
    }
}

/// The result of forwarding a visit.
pub enum ForwardResult {
    Answered(Response),
    /// A peer says that it does not hold the slot, and no other answered.
    Misdirected,
    Failed,
}

pub struct Peers {
    pub runtime: Handle,
    client: PeerClient,
    nodes: Vec<PeerNode>,
    /// Has a permit for each further visit that may be forwarded now.
    pub in_flight: Arc<Semaphore>,
    passed: metrics::Counter,
    failures: metrics::Counter,
}

struct PeerNode {
    slots: Range<u16>,
    origin: String,
    failed_at: Mutex<Option<Instant>>,
}

impl Peers {
    pub fn new(runtime: Handle, own: Shard, urls: &[PeerUrl]) -> Self {
        let roots = urls.iter().find(|peer| peer.url.scheme() == "https");
        let roots = roots.map(|peer| http_client::system_roots(&peer.url)).unwrap_or_default();
        let node = |peer: &PeerUrl| PeerNode {
            slots: Shard { index: peer.part, ..own }.slots(),
            origin: peer.url.origin().ascii_serialization(),
            failed_at: Mutex::default(),
        };
        let counter = |name, help| metrics::counter(name, help, &[]);
        Self {
            runtime,
            client: PeerClient::new(tls::trusting(roots)),
            nodes: urls.iter().map(node).collect(),
            in_flight: Arc::new(Semaphore::new(IN_FLIGHT_MAX)),
            passed: counter("cluster_passed_total", "Visits that a peer answered."),
            failures: counter("cluster_peer_failures_total", "Failed calls to peers."),
        }
    }

    /// Tries each peer that holds `slot` until one answers. `hop` is the hop header's value.
    pub async fn try_holders(&self, slot: u16, visit: &OwnedRequest, hop: &str) -> ForwardResult {
        let mut holders: Vec<_> = self.nodes.iter().filter(|it| it.slots.contains(&slot)).collect();
        holders.sort_by_cached_key(|peer| peer.is_backed_off());
        let mut result = ForwardResult::Failed;
        for peer in holders {
            let cause = match self.client.send(&peer.origin, visit, hop).await {
                Ok(response) if response.status == MISDIRECTED => {
                    result = ForwardResult::Misdirected;
                    "it does not hold that part".into()
                }
                Ok(response) => {
                    self.passed.increment();
                    *peer.failed_at.lock() = None;
                    return ForwardResult::Answered(response);
                }
                Err(cause) => format!("{cause:#}"),
            };
            self.failures.increment();
            if peer.failed_at.lock().replace(Instant::now()).is_none() {
                tracing::warn!(peer = %peer.origin, %cause, "a peer failed");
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
}
