//! The one way into the API: finds the route, checks the key, and starts the handler.

use std::sync::Arc;

use super::admit::{RouterSettings, admit};
use super::cors::Cors;
use super::problem::{ErrorForm, PROBLEM_DETAILS, Problem};
use super::{Call, Route};
use crate::access::Allow;
use crate::http::{Handled, Method, Peer, Reply, Request, Responder, Response};
use crate::limits::BODY_MAX_BYTES;
use crate::link::{KeyId, Products};
use crate::service::{Caller, Cancelled, Shortener};
use crate::store::Catalog;
use crate::sys::clock::{Time, unix_now};
use crate::sys::task;

pub struct Router {
    shortener: Arc<Shortener>,
    settings: RouterSettings,
    routes: Vec<Arc<Route>>,
}

impl Router {
    pub fn new(
        shortener: Arc<Shortener>,
        settings: RouterSettings,
        routes: Vec<Route>,
    ) -> Arc<Self> {
        Arc::new(Self { shortener, settings, routes: routes.into_iter().map(Arc::new).collect() })
    }

    pub fn products(&self) -> Products {
        self.shortener.settings.products
    }

    /// Whether the peer's listener serves the API and the console.
    pub fn serves_api(&self, peer: &Peer) -> bool {
        peer.is_admin() || !self.settings.admin_listener
    }

    /// Runs on a worker, and so leaves all that may wait to a task.
    pub fn handle(
        self: &Arc<Self>,
        catalog: &Catalog,
        time: Time,
        request: &Request<'_>,
        peer: &Peer,
        reply: impl Reply,
    ) -> Handled {
        let Some(route) = self.route(request, peer).cloned() else {
            return reply.send(&self.cors(request).apply(self.without_route(request, peer)));
        };
        // In a cluster, a call should see the keys and links that other nodes have just acknowledged.
        // One with a large body does not wait: its key is known, and the journal checks its changes.
        if self.shortener.cluster.is_some()
            && needs_current_keys(&route)
            && request.body.len() <= BODY_MAX_BYTES
        {
            let (responder, handled) = reply.defer();
            let (this, request, peer) = (Arc::clone(self), request.to_owned(), peer.detached());
            task::spawn(async move {
                let address = this.settings.proxies.client_address(&request.as_request(), &peer);
                this.shortener.catch_up(address, request.held_bytes()).await;
                let view = this.shortener.store.view();
                let _ = this.start(
                    route,
                    view.catalog(),
                    time,
                    &request.as_request(),
                    &peer,
                    responder,
                );
            });
            return handled;
        }
        self.start(route, catalog, time, request, peer, reply)
    }

    /// Returns the largest body that a request may have. Only a caller who will be let in may make a
    /// worker hold a large one.
    pub fn body_limit_bytes(&self, catalog: &Catalog, head: &Request<'_>, peer: &Peer) -> usize {
        self.route(head, peer)
            .filter(|route| route.body_max_bytes > BODY_MAX_BYTES)
            .filter(|route| admit(&self.settings, catalog, route, head, peer, unix_now()).is_ok())
            .map_or(BODY_MAX_BYTES, |route| route.body_max_bytes)
    }

    /// Returns the key that a request will be let in with.
    pub fn key_id(&self, catalog: &Catalog, head: &Request<'_>, peer: &Peer) -> Option<KeyId> {
        admit(&self.settings, catalog, self.route(head, peer)?, head, peer, unix_now())
            .ok()?
            .key_id()
    }

    /// Returns the reply to a body over that limit, in the route's own form. If the limit was low
    /// because of the key, the reply blames the key.
    pub fn too_large(
        &self,
        catalog: &Catalog,
        head: &Request<'_>,
        peer: &Peer,
        detail: &str,
    ) -> Option<Response> {
        let route = self.route(head, peer)?;
        let refusal = admit(&self.settings, catalog, route, head, peer, unix_now()).err();
        let refusal = refusal.filter(|_| route.body_max_bytes > BODY_MAX_BYTES);
        let problem = refusal.unwrap_or_else(|| Problem::new(413, detail));
        Some(self.cors(head).apply(problem.response(route.error_form(head))))
    }

    fn start(
        &self,
        route: Arc<Route>,
        catalog: &Catalog,
        time: Time,
        request: &Request<'_>,
        peer: &Peer,
        reply: impl Reply,
    ) -> Handled {
        let (cors, errors) = (self.cors(request), route.error_form(request));
        if needs_current_keys(&route)
            && let Err(error) = self.shortener.check_keys_are_current()
        {
            return reply.send(&cors.apply(Problem::from(error).response(errors)));
        }
        let principal =
            match admit(&self.settings, catalog, &route, request, peer, time.unix_secs()) {
                Ok(principal) => principal,
                Err(problem) => return reply.send(&cors.apply(problem.response(errors))),
            };
        let (responder, handled) = reply.defer();
        let abandoned = responder.abandoned();
        let cancellation =
            self.shortener
                .cancellation(&principal, needs_current_keys(&route), move || abandoned.is_set());
        let address = self.settings.proxies.client_address(request, peer);
        let request = request.to_owned();
        let held_bytes = request.held_bytes();
        let caller = Caller { principal, address, time, held_bytes, cancellation };
        match route.call(Arc::clone(&self.shortener), caller, request, peer.is_tls()) {
            Ok(call) => task::spawn(serve(route, call, responder, cors, errors)),
            Err(error) => responder.send(cors.apply(Problem::from(error).response(errors))),
        }
        handled
    }

    fn cors(&self, request: &Request<'_>) -> Cors {
        Cors::of(request, &self.settings.cors_origins)
    }

    fn route(&self, request: &Request<'_>, peer: &Peer) -> Option<&Arc<Route>> {
        self.at_path(request.path, peer).find(|route| route.answers(request.method))
    }

    fn at_path(&self, path: &str, peer: &Peer) -> impl Iterator<Item = &Arc<Route>> {
        let all = self.serves_api(peer);
        let served = self.routes.iter().filter(move |route| all || route.on_every_listener);
        served.filter(move |route| route.segments(path).is_some())
    }

    /// Returns one of the console's files, the answer to a preflight, a 405 or a 404.
    fn without_route(&self, request: &Request<'_>, peer: &Peer) -> Response {
        if let Some(file) = crate::console::asset(request.path).filter(|_| self.serves_api(peer)) {
            return wrong_method(request.method).unwrap_or(file);
        }
        let routes: Vec<_> = self.at_path(request.path, peer).collect();
        let Some(first) = routes.first() else {
            return Problem::new(404, "nothing is served at this path").response(PROBLEM_DETAILS);
        };
        let name = |route: &&Arc<Route>| match route.method {
            Method::Get => "GET, HEAD",
            other => other.as_str(),
        };
        let mut methods = Vec::from_iter(routes.iter().map(name));
        methods.dedup();
        let methods = methods.join(", ");
        let preflight = self.cors(request).preflight(request, &methods);
        preflight.unwrap_or_else(|| method_not_allowed(methods, first.error_form(request)))
    }
}

async fn serve(
    route: Arc<Route>,
    call: Call,
    responder: Responder,
    cors: Cors,
    errors: &ErrorForm,
) {
    let cancellation = call.caller.cancellation.clone();
    let problem = match route.run(call).await {
        Ok(reply) => return reply.send(responder, cancellation, &cors, route.path),
        Err(_) if cancellation.found() == Some(Cancelled::Revoked) => {
            Problem::new(401, &Cancelled::Revoked.to_string())
        }
        Err(problem) => problem,
    };
    responder.send(cors.apply(problem.response(errors)));
}

/// Metrics do not, as they must stay readable on a node that does not follow its cluster.
fn needs_current_keys(route: &Route) -> bool {
    !matches!(route.allow, Allow::Anyone | Allow::Metrics)
}

/// For a path that can only be read: returns the 405 for any method but `GET` and `HEAD`.
pub fn wrong_method(method: Method) -> Option<Response> {
    let is_read = matches!(method, Method::Get | Method::Head);
    (!is_read).then(|| method_not_allowed("GET, HEAD".into(), PROBLEM_DETAILS))
}

fn method_not_allowed(allow: String, form: &ErrorForm) -> Response {
    let problem = Problem::new(405, &format!("this path takes only {allow}"));
    problem.response(form).with_header("Allow", allow)
}
