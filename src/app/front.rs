//! What a worker does with each request: a link goes to `visit`, and the API to its router.

use std::sync::Arc;

use crate::api::{self, Router};
use crate::cluster::{Cluster, MAY_DECLINE_HEADER, MISDIRECTED};
use crate::http::{
    ClientId, HINTS_MAX, Handled, Peer, Reply, ReplyHead, Request, Response, Service, TOO_EARLY,
};
use crate::limits::CODE_MAX_BYTES;
use crate::link::Products;
use crate::redirect::{LinkPath, PathKind, domain_of};
use crate::store::{Hint, Reader, Store};
use crate::sys::clock::Time;
use crate::visit::{Proxies, Visit, VisitContext, VisitHandler, pages, send_file};

const TEXT: &str = "text/plain; charset=utf-8";

pub struct Front {
    router: Arc<Router>,
    proxies: Proxies,
    products: Products,
    reader: Reader,
    visits: VisitHandler,
    hints: Vec<Hint>,
    hinted_code: Vec<u8>,
    now: Time,
    cluster: Option<Arc<Cluster>>,
    /// As of this round.
    is_ready: bool,
}

impl Front {
    /// Call it on the worker's own thread.
    pub fn new(store: &Store, visits: Arc<VisitContext>, router: Arc<Router>) -> Self {
        Self {
            products: router.products(),
            router,
            proxies: visits.proxies().clone(),
            reader: store.reader(),
            cluster: visits.cluster(),
            is_ready: true,
            visits: VisitHandler::new(visits),
            hints: Vec::with_capacity(2 * HINTS_MAX),
            hinted_code: Vec::with_capacity(CODE_MAX_BYTES),
            now: Time::default(),
        }
    }

    #[inline(always)]
    fn kind_of<'a>(&self, path: &'a str) -> PathKind<'a> {
        if self.products.serve(path) { PathKind::Api } else { PathKind::of(path) }
    }

    #[inline(always)]
    fn handle_visit(
        &mut self,
        path: LinkPath<'_>,
        request: &Request<'_>,
        peer: &Peer,
        reply: impl Reply,
    ) -> Handled {
        if !self.is_ready && request.header(MAY_DECLINE_HEADER).is_some() {
            return reply.status(MISDIRECTED).no_store().empty();
        }
        self.visits.handle(&mut self.reader, &Visit { request, peer, path, now: self.now }, reply)
    }

    fn handle_early_visit(
        &mut self,
        path: LinkPath<'_>,
        request: &Request<'_>,
        peer: &Peer,
        reply: impl Reply,
    ) -> Handled {
        let visit = Visit { request, peer, path, now: self.now };
        self.visits.handle_early(&mut self.reader, &visit, reply)
    }

    /// Answers a request for a path that is, or may be, the server's own or a domain's.
    #[inline(never)]
    fn handle_own(
        &mut self,
        kind: PathKind<'_>,
        request: &Request<'_>,
        peer: &Peer,
        reply: impl Reply,
    ) -> Handled {
        let view = self.reader.view();
        let catalog = view.catalog();
        if kind == PathKind::Api && !matches!(request.path, "/-/healthy" | "/-/ready") {
            if peer.is_early() {
                return reply.status(TOO_EARLY).empty();
            }
            return self.router.handle(catalog, self.now, request, peer, reply);
        }
        let file = catalog.file(domain_of(catalog, request.host), &request.path[1..]);
        let link_path = match kind {
            PathKind::File(path) if file.is_none() => Some(path),
            PathKind::Root if self.visits.may_redirect_root(view, request) => Some(LinkPath::ROOT),
            _ => None,
        };
        match link_path {
            Some(path) if peer.is_early() => {
                return self.handle_early_visit(path, request, peer, reply);
            }
            Some(path) => return self.handle_visit(path, request, peer, reply),
            None => {}
        }
        if let Some(refusal) = api::wrong_method(request.method) {
            return reply.send(&refusal);
        }
        if let Some(file) = file {
            return send_file(file, reply);
        }
        match kind {
            PathKind::Root => {
                let visit = Visit { request, peer, path: LinkPath::ROOT, now: self.now };
                self.visits.send_home(catalog, &visit, reply)
            }
            PathKind::Robots => reply.status(200).body(TEXT, pages::ROBOTS.as_bytes()),
            _ if request.path == "/-/ready" => self.send_readiness(reply),
            _ => reply.status(200).no_store().body(TEXT, b"ok\n"),
        }
    }

    /// A worker that answers has the table, so only a cluster's node can be unready.
    fn send_readiness(&self, reply: impl Reply) -> Handled {
        let cluster = self.cluster.as_deref();
        if cluster.is_some_and(|cluster| !cluster.is_ready()) {
            return reply.status(503).no_store().body(TEXT, b"not following the cluster\n");
        }
        let headers = cluster.map(Cluster::following_headers).unwrap_or_default().into_iter();
        let head = headers
            .fold(reply.status(200).no_store(), |head, (name, value)| head.header(name, value));
        head.body(TEXT, b"ok\n")
    }
}

impl Service for Front {
    #[inline]
    fn begin_round(&mut self, now: Time) {
        self.now = now;
        self.is_ready = self.cluster.as_deref().is_none_or(Cluster::is_ready);
    }

    #[inline]
    fn may_send_proxy_header(&mut self, peer: &Peer) -> bool {
        self.proxies.may_send_proxy_header(peer)
    }

    fn client_id(&mut self, head: &Request<'_>, peer: &Peer) -> ClientId {
        let is_api = self.kind_of(head.path) == PathKind::Api;
        let key = is_api.then(|| self.router.key_id(self.reader.view().catalog(), head, peer));
        match key.flatten() {
            Some(key) => ClientId::Key(key.0.into()),
            None => self.proxies.client_address(head, peer).into(),
        }
    }

    fn body_limit_bytes(&mut self, head: &Request<'_>, peer: &Peer) -> usize {
        self.router.body_limit_bytes(self.reader.view().catalog(), head, peer)
    }

    fn too_large(&mut self, head: &Request<'_>, peer: &Peer, detail: &str) -> Option<Response> {
        self.router.too_large(self.reader.view().catalog(), head, peer, detail)
    }

    #[inline]
    fn hint(&mut self, Request { host, path, query, .. }: &Request<'_>) {
        let view = self.reader.view();
        let (domain, code) =
            (domain_of(view.catalog(), host), path.as_bytes().get(1..).unwrap_or_default());
        self.hints.push(view.prefetch_slot(domain, code));
        // Most visitors of a link with `match_query` spell it as its code does.
        if let Some(query) =
            query.filter(|it| view.has_queries() && code.len() + it.len() < CODE_MAX_BYTES)
        {
            self.hinted_code.clear();
            [code, b"?", query.as_bytes()]
                .iter()
                .for_each(|it| self.hinted_code.extend_from_slice(it));
            self.hints.push(view.prefetch_slot(domain, &self.hinted_code));
        }
    }

    #[inline]
    fn hinted(&mut self) {
        let view = self.reader.view();
        self.hints.drain(..).for_each(|hint| self.visits.prefetch_record(view, hint));
    }

    #[inline]
    fn handle(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled {
        match self.kind_of(request.path) {
            PathKind::Link(path) => self.handle_visit(path, request, peer, reply),
            own => self.handle_own(own, request, peer, reply),
        }
    }

    fn handle_early(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled {
        match self.kind_of(request.path) {
            PathKind::Link(path) => self.handle_early_visit(path, request, peer, reply),
            own => self.handle_own(own, request, peer, reply),
        }
    }

    /// An idle worker must not keep replaced views and blocklists alive.
    fn tick(&mut self, _now: Time) {
        self.reader.view();
        self.visits.refresh();
    }
}
