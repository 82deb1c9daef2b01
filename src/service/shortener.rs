//! What all workers and handlers share.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use url::Url;

use super::pool::Pool;
use crate::access::{Blocklist, Buckets, TrustedProxies};
use crate::analytics::Analytics;
use crate::api::{Front, Route};
use crate::clicks::Clicks;
use crate::cluster::{Cluster, Visitor};
use crate::http::{Peer, Request};
use crate::link::{Code, DomainId, Link, Schemes};
use crate::store::{Catalog, Store};
use crate::visit::worker::Tally;

#[derive(Clone, Debug)]
pub struct Settings {
    pub base_url: Url,
    /// The ports that the server listens on, to tell its own URLs from a neighbour's.
    pub ports: Vec<u16>,
    /// Links a minute for each address without a key; `None` if a key is needed.
    pub anonymous_rate: Option<u32>,
    /// Visits a second for each address.
    pub redirect_rate: Option<u32>,
    /// Misses a second for each address.
    pub miss_rate: Option<u32>,
    pub trusted_proxies: TrustedProxies,
    pub schemes: Schemes,
    /// There is an admin listener, so the others serve only links and health.
    pub admin_listener: bool,
    /// There is a TLS listener, so keys must not cross the network in the clear.
    pub tls: bool,
}

impl Settings {
    /// Every default.
    pub fn new(base_url: Url) -> Self {
        Self {
            base_url,
            ports: Vec::new(),
            anonymous_rate: None,
            redirect_rate: None,
            miss_rate: None,
            trusted_proxies: TrustedProxies::default(),
            schemes: Schemes::default(),
            admin_listener: false,
            tls: false,
        }
    }
}

/// One table for each kind of limit, so that a flood against one evicts nothing from another.
#[derive(Default)]
pub(crate) struct Limits {
    pub keys: Buckets,
    pub anonymous: Buckets,
    pub visits: Buckets,
    pub misses: Buckets,
    pub guesses: Buckets,
}

pub struct App {
    pub store: Store,
    pub clicks: Clicks,
    /// `None` with `--analytics off`.
    pub analytics: Option<Analytics>,
    /// `None` without `--cluster`.
    pub cluster: Option<Arc<Cluster>>,
    pub settings: Settings,
    pub(crate) routes: Vec<Route>,
    pub(crate) pool: Pool,
    pub(crate) limits: Limits,
    pub(crate) blocklist: Arc<ArcSwap<Blocklist>>,
    /// Kept until the next reload, so that no worker has to free it.
    former_blocklist: Mutex<Arc<Blocklist>>,
    /// Counts the visits that are answered off the workers.
    pub(crate) late_tally: Mutex<Tally>,
    /// Held from a loop check to its commit, so that two changes cannot each add half of a loop.
    pub(crate) loop_lock: Mutex<()>,
}

impl App {
    /// Starts the pool. `more_routes` are served beside the API's own.
    pub fn start(
        mut settings: Settings,
        store: Store,
        clicks: Clicks,
        analytics: Option<Analytics>,
        cluster: Option<Arc<Cluster>>,
        more_routes: Vec<Route>,
    ) -> io::Result<Arc<Self>> {
        settings.ports.extend(settings.base_url.port());
        Ok(Arc::new(Self {
            late_tally: Mutex::new(Tally::new(&clicks, analytics.as_ref())),
            store,
            clicks,
            analytics,
            cluster,
            settings,
            routes: crate::api::routes().into_iter().chain(more_routes).collect(),
            pool: Pool::start()?,
            limits: Limits::default(),
            blocklist: Arc::default(),
            former_blocklist: Mutex::default(),
            loop_lock: Mutex::default(),
        }))
    }

    /// The service for one worker. Call it on that worker's thread.
    pub fn service(self: &Arc<Self>) -> Front {
        Front::new(Arc::clone(self))
    }

    /// Ends the pool. Call it after the workers have stopped, and before the store is closed.
    pub fn stop(&self) {
        self.pool.stop();
    }

    /// Takes effect at once, for existing links too.
    pub fn set_blocklist(&self, blocklist: Blocklist) {
        *self.former_blocklist.lock() = self.blocklist.swap(Arc::new(blocklist));
    }

    /// The visitor's address: the peer's, or the one that a trusted proxy or another node gives.
    pub fn client_address(&self, request: &Request<'_>, peer: &Peer) -> IpAddr {
        if let Some(visitor) = self.passed_visitor(request) {
            return visitor.address;
        }
        self.settings.trusted_proxies.client(peer.address(), request.headers("x-forwarded-for"))
    }

    /// Whether the request came in through a trusted proxy.
    pub(crate) fn is_proxied(&self, request: &Request<'_>, peer: &Peer) -> bool {
        let own = || self.settings.trusted_proxies.trusts(peer.address());
        self.passed_visitor(request).map_or_else(own, |visitor| visitor.proxied)
    }

    #[inline]
    fn passed_visitor(&self, request: &Request<'_>) -> Option<Visitor> {
        self.cluster.as_ref()?.visitor_of(request)
    }

    pub fn short_url(&self, link: &Link) -> String {
        self.short_url_in(self.store.view().catalog(), link.domain, &link.code)
    }

    /// Every domain has the base URL's scheme and port.
    pub fn short_url_in(&self, catalog: &Catalog, domain: DomainId, code: &Code) -> String {
        let base = &self.settings.base_url;
        let (scheme, host, path) = (base.scheme(), host_name(catalog, domain), code.url_path());
        match base.port() {
            Some(port) => format!("{scheme}://{host}:{port}/{path}"),
            None => format!("{scheme}://{host}/{path}"),
        }
    }
}

/// Empty for a domain that has been deleted.
pub(crate) fn host_name(catalog: &Catalog, domain: DomainId) -> &str {
    catalog.domain(domain).map_or("", |domain| domain.host.as_str())
}
