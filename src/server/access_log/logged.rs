//! A service with the access log around it.

use super::Recorder;
use crate::access::TrustedProxies;
use crate::http::{Handled, Peer, Reply, Request, Response, Service};
use crate::sys::clock::Time;

pub struct Logged<S> {
    inner: S,
    /// `None` when there is no access log.
    recorder: Option<Recorder>,
    proxies: TrustedProxies,
    unix_millis: u64,
}

impl<S> Logged<S> {
    pub fn new(inner: S, recorder: Option<Recorder>, proxies: TrustedProxies) -> Self {
        Self { inner, recorder, proxies, unix_millis: 0 }
    }
}

#[deny(clippy::missing_trait_methods, reason = "every call must reach the inner service")]
impl<S: Service> Service for Logged<S> {
    #[inline]
    fn begin_round(&mut self, now: Time) {
        self.unix_millis = now.unix_millis;
        self.inner.begin_round(now);
    }

    fn body_limit_bytes(&mut self, head: &Request<'_>, peer: &Peer) -> usize {
        self.inner.body_limit_bytes(head, peer)
    }

    fn too_large(&mut self, head: &Request<'_>, peer: &Peer, detail: &str) -> Option<Response> {
        self.inner.too_large(head, peer, detail)
    }

    #[inline]
    fn hint(&mut self, host: &str, path: &str) {
        self.inner.hint(host, path);
    }

    #[inline]
    fn hinted(&mut self) {
        self.inner.hinted();
    }

    #[inline]
    fn handle(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled {
        self.inner.handle(request, peer, reply)
    }

    #[inline]
    fn replied(&mut self, status: u16, request: Option<&Request<'_>>, peer: &Peer) {
        if let Some(log) = &mut self.recorder {
            let client = request.map_or(peer.address(), |request| {
                self.proxies.client(peer.address(), request.headers("x-forwarded-for"))
            });
            log.record(self.unix_millis, client, status, request);
        }
        self.inner.replied(status, request, peer);
    }

    fn tick(&mut self, now: Time) {
        self.inner.tick(now);
    }
}
