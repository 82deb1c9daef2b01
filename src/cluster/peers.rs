//! Forwards a visit in one hop to a node that holds its slot, and asks peers whether they follow.

use std::collections::VecDeque;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use url::Url;

use super::databases::{Database, Databases};
use super::health::{ASK_PEERS_AFTER, Health};
use super::hop::{ForwardedFor, HopSigner};
use super::peer_client::{MISDIRECTED, PeerClient};
use super::room::{Place, WaitingRoom};
use super::{Shard, tls};
use crate::access::BucketKey;
use crate::http::{OwnedRequest, Response};
use crate::sys::{http_client, metrics};

/// A forwarded request is held by its visit, by the task that forwards it, and by the HTTP client.
const COPIES: usize = 3;
/// How long a peer is tried last after it has failed.
const FAILURE_BACKOFF: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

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
    runtime: Handle,
    client: PeerClient,
    nodes: Vec<Arc<PeerNode>>,
    passed: metrics::Counter,
    failures: metrics::Counter,
}

struct PeerNode {
    slots: Range<u16>,
    origin: String,
    /// Each peer has its own, so that one that hangs takes nothing from visits to the others.
    room: Arc<WaitingRoom>,
    failed_at: Mutex<Option<Instant>>,
}

impl Peers {
    pub fn new(runtime: Handle, own: Shard, urls: &[PeerUrl], signer: Arc<HopSigner>) -> Self {
        let roots = urls.iter().find(|peer| peer.url.scheme() == "https");
        let roots = roots.map(|peer| http_client::system_roots(&peer.url)).unwrap_or_default();
        let node = |peer: &PeerUrl| PeerNode {
            slots: Shard { index: peer.part, ..own }.slots(),
            origin: peer.url.origin().ascii_serialization(),
            room: WaitingRoom::new(&peer.url.origin().ascii_serialization()),
            failed_at: Mutex::default(),
        };
        let counter = |name, help| metrics::counter(name, help, &[]);
        Self {
            runtime,
            client: PeerClient::new(tls::trusting(roots), signer),
            nodes: urls.iter().map(node).map(Arc::new).collect(),
            passed: counter("cluster_passed_total", "Visits that a peer answered."),
            failures: counter("cluster_peer_failures_total", "Failed calls to peers."),
        }
    }

    /// Whenever this node has fallen behind, finds out whether its peers have too. Never returns.
    pub async fn watch(self: Arc<Self>, health: Arc<Health>, databases: Arc<Databases>) {
        let is_stale = |database: &Database| database.progress.staleness() > ASK_PEERS_AFTER;
        loop {
            tokio::time::sleep(PROBE_INTERVAL).await;
            let mut followed = Vec::new();
            if health.should_ask_peers() || databases.layout().followed().any(is_stale) {
                let probe = |peer: Arc<PeerNode>| {
                    let this = self.clone();
                    async move { this.client.followed_databases(&peer.origin).await }
                };
                let probes: JoinSet<_> = self.nodes.iter().cloned().map(probe).collect();
                followed.extend(probes.join_all().await.into_iter().flatten().flatten());
                health.record_peers(followed.contains(&0));
            }
            let is_left_behind = |it: &Database| is_stale(it) && followed.contains(&it.number);
            health.record_further(databases.layout().followed().skip(1).any(is_left_behind));
        }
    }

    /// Tries each peer that holds `slot` and has room, until one answers, and then calls `done`.
    pub fn forward(
        self: &Arc<Self>,
        slot: u16,
        visit: OwnedRequest,
        visitor: ForwardedFor,
        done: impl FnOnce(ForwardResult) + Send + 'static,
    ) {
        let mut holders: Vec<_> = self.nodes.iter().filter(|it| it.slots.contains(&slot)).collect();
        holders.sort_by_cached_key(|peer| peer.is_backed_off());
        let untried = holders.into_iter().cloned().collect();
        let mut forwarding = Forwarding { visit, visitor, untried, declined: Vec::new() };
        // The runtime's queue has no bound, so the visit needs its first place already.
        let Some(first) = forwarding.next_peer() else { return done(ForwardResult::Failed) };
        let this = self.clone();
        self.runtime.spawn(async move { done(this.try_peers(forwarding, first).await) });
    }

    async fn try_peers(
        &self,
        mut forwarding: Forwarding,
        first: (Arc<PeerNode>, Place),
    ) -> ForwardResult {
        let (mut result, mut first) = (ForwardResult::Failed, Some(first));
        while let Some((peer, _place)) = first.take().or_else(|| forwarding.next_peer()) {
            let may_decline = !forwarding.untried.is_empty();
            let sent =
                self.client.send(&peer.origin, &forwarding.visit, forwarding.visitor, may_decline);
            let cause = match sent.await {
                Ok(response) if response.status == MISDIRECTED && may_decline => {
                    forwarding.declined.push(peer.clone());
                    "it is not ready, or does not hold that part".into()
                }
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

/// A visit on its way to a peer.
struct Forwarding {
    visit: OwnedRequest,
    visitor: ForwardedFor,
    untried: VecDeque<Arc<PeerNode>>,
    /// Peers that are not ready. If no other answers, an old link is better than none.
    declined: Vec<Arc<PeerNode>>,
}

impl Forwarding {
    /// Returns the next peer that has a place for this visit.
    fn next_peer(&mut self) -> Option<(Arc<PeerNode>, Place)> {
        let (client, bytes) = (BucketKey::address(self.visitor.address), self.visit.held_bytes());
        std::iter::from_fn(|| self.untried.pop_front().or_else(|| self.declined.pop()))
            .find_map(|peer| peer.room.reserve(client, COPIES * bytes).map(|place| (peer, place)))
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
