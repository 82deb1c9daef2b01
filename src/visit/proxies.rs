//! Who sent a request that may have come through a proxy, or through another node.

use std::net::IpAddr;
use std::sync::Arc;

use crate::access::TrustedProxies;
use crate::cluster::{Cluster, ForwardedFor};
use crate::http::{Peer, Request};

/// The proxies and nodes that are believed when they name a client's address.
#[derive(Clone, Default)]
pub struct Proxies {
    pub trusted: TrustedProxies,
    /// Whether the trusted proxies may use the PROXY protocol.
    pub proxy_protocol: bool,
    pub cluster: Option<Arc<Cluster>>,
}

impl Proxies {
    #[inline]
    pub fn may_send_proxy_header(&self, peer: &Peer) -> bool {
        self.proxy_protocol && self.trusted.trusts(peer.address())
    }

    /// Returns the peer's address, or the one that a trusted proxy or another node gives.
    pub fn client_address(&self, request: &Request<'_>, peer: &Peer) -> IpAddr {
        match self.forwarded_for(request) {
            Some(visitor) => visitor.address,
            None => self.trusted.client(peer.address(), request.headers("x-forwarded-for")),
        }
    }

    /// Whether the request came in through a trusted proxy.
    pub(super) fn is_proxied(&self, request: &Request<'_>, peer: &Peer) -> bool {
        let here = || self.trusted.trusts(peer.address());
        self.forwarded_for(request).map_or_else(here, |visitor| visitor.proxied)
    }

    #[inline]
    fn forwarded_for(&self, request: &Request<'_>) -> Option<ForwardedFor> {
        self.cluster.as_ref()?.forwarded_for(request)
    }
}
