//! The one way into the API: finds the route, checks the key, and starts the handler.

use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::problem::{ErrorForm, PROBLEM_DETAILS, Problem};
use super::{Call, Route};
use crate::access::{Allow, Principal, authenticate};
use crate::http::{Handled, Method, Peer, Reply, Request, Responder, Response};
use crate::limits::BODY_MAX_BYTES;
use crate::link::KeyId;
use crate::service::{self, Caller, Cancelled, Error, Shortener};
use crate::store::Catalog;
use crate::sys::clock::Time;
use crate::sys::task;
use crate::visit::Proxies;

#[derive(Default)]
pub struct RouterSettings {
    /// Some routes may be called without a key.
    pub anonymous: bool,
    /// There is an admin listener, so the others serve only links and health.
    pub admin_listener: bool,
    /// There is a TLS listener, so keys must not cross the network in the clear.
    pub tls: bool,
    pub proxies: Proxies,
}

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
            return reply.send(&self.without_route(request, peer));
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
            .filter(|route| admit(&self.settings, catalog, route, head, peer).is_ok())
            .map_or(BODY_MAX_BYTES, |route| route.body_max_bytes)
    }

    /// Returns the key that a request will be let in with.
    pub fn key_id(&self, catalog: &Catalog, head: &Request<'_>, peer: &Peer) -> Option<KeyId> {
        match admit(&self.settings, catalog, self.route(head, peer)?, head, peer) {
            Ok(Principal::Key(key)) => Some(key.id),
            _ => None,
        }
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
        let refusal = admit(&self.settings, catalog, route, head, peer).err();
        let refusal = refusal.filter(|_| route.body_max_bytes > BODY_MAX_BYTES);
        Some(refusal.unwrap_or_else(|| Problem::new(413, detail)).response(route.errors))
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
        if needs_current_keys(&route)
            && let Err(error) = self.shortener.check_keys_are_current()
        {
            return reply.send(&Problem::from(error).response(route.errors));
        }
        let decoded = admit(&self.settings, catalog, &route, request, peer).and_then(|principal| {
            let [segment, tail] =
                route.segments(request.path).unwrap_or_default().map(decode_segment);
            Ok((
                principal,
                segment?,
                tail?,
                decode_query(request.query.unwrap_or_default(), &route)?,
            ))
        });
        let (principal, segment, tail, query) = match decoded {
            Ok(decoded) => decoded,
            Err(problem) => return reply.send(&problem.response(route.errors)),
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
        let call =
            Call { shortener: Arc::clone(&self.shortener), caller, request, segment, tail, query };
        task::spawn(serve(route, call, responder));
        handled
    }

    fn route(&self, request: &Request<'_>, peer: &Peer) -> Option<&Arc<Route>> {
        self.at_path(request.path, peer).find(|route| route.answers(request.method))
    }

    fn at_path(&self, path: &str, peer: &Peer) -> impl Iterator<Item = &Arc<Route>> {
        let all = self.serves_api(peer);
        let served = self.routes.iter().filter(move |route| all || route.on_every_listener);
        served.filter(move |route| route.segments(path).is_some())
    }

    /// Returns one of the console's files, a 405 or a 404.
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
        method_not_allowed(routes.iter().map(name).collect::<Vec<_>>().join(", "), first.errors)
    }
}

async fn serve(route: Arc<Route>, call: Call, responder: Responder) {
    let cancellation = call.caller.cancellation.clone();
    let answer = match call.shortener.enter(route.lane, &call.caller).await {
        Ok(()) => (route.handler)(call).await,
        Err(busy) => Err(busy.into()),
    };
    let problem = match answer {
        Ok(reply) => return reply.send(responder, cancellation, route.path),
        Err(_) if cancellation.found() == Some(Cancelled::Revoked) => {
            Problem::new(401, &Cancelled::Revoked.to_string())
        }
        Err(problem) => problem,
    };
    responder.send(problem.response(route.errors));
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

/// Returns who makes the request, if they may call the route.
fn admit(
    settings: &RouterSettings,
    catalog: &Catalog,
    route: &Route,
    request: &Request<'_>,
    peer: &Peer,
) -> Result<Principal, Problem> {
    if route.allow == Allow::Anyone || (route.allow == Allow::Metrics && peer.is_admin()) {
        return Ok(Principal::Anonymous);
    }
    let Some(header) = request.header("authorization") else {
        return match route.allow.admits_anonymous() && settings.anonymous {
            true => Ok(Principal::Anonymous),
            false => {
                Err(Problem::new(401, "a key is needed: send the header Authorization: Bearer KEY"))
            }
        };
    };
    if !may_carry_keys(settings, peer) {
        let detail = "keys are not taken over plain HTTP: use HTTPS, and replace this key";
        return Err(Problem::new(403, detail));
    }
    let token =
        bearer(header).ok_or_else(|| Problem::new(401, "Authorization must be Bearer KEY"))?;
    let key = authenticate(catalog, token)
        .ok_or_else(|| Problem::new(401, "the key is unknown or revoked"))?;
    let principal = Principal::Key(key.clone());
    service::require(&principal, route.allow)?;
    Ok(principal)
}

fn may_carry_keys(settings: &RouterSettings, peer: &Peer) -> bool {
    !settings.tls
        || peer.is_tls()
        || peer.is_admin()
        || peer.address().is_loopback()
        || settings.proxies.trusted.trusts(peer.address())
}

fn bearer(header: &[u8]) -> Option<&str> {
    let (scheme, token) = str::from_utf8(header).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn decode_segment(segment: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(segment).decode_utf8();
    decoded.map(String::from).map_err(|_| Error::invalid("the path is not UTF-8"))
}

/// A misspelt parameter would silently change what a call means, so the API's own routes refuse it.
fn decode_query(query: &str, route: &Route) -> Result<Vec<(String, String)>, Error> {
    let (is_strict, declared) = (route.path.starts_with("/api/v1/"), &route.description.parameters);
    let mut pairs: Vec<(String, String)> = Vec::new();
    // There are thus never more pairs than the route declares, however long the query.
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        let is_known = declared.iter().any(|known| known.place == "query" && known.name == name);
        let is_repeated = pairs.iter().any(|(earlier, _)| *earlier == name);
        match (is_known, is_repeated) {
            (false, _) if is_strict => {
                return Err(Error::field(&name, "is not a parameter of this route"));
            }
            (true, true) if is_strict => return Err(Error::field(&name, "is given twice")),
            // An empty one counts as absent, so a later one may still give its value.
            (true, false) if is_strict || !value.is_empty() => {
                pairs.push((name.into(), value.into()))
            }
            _ => {}
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::TrustedProxies;
    use crate::http::{Headers, ListenerKind, OwnedRequest};
    use crate::service::Lane;

    #[test]
    fn with_tls_on_a_key_from_afar_is_not_even_looked_up_in_the_clear() {
        let route =
            Route::new(Method::Get, "/", Allow::Admin, Lane::Read, async |_| unreachable!());
        let authorization = (::http::header::AUTHORIZATION, "bearer unknown".parse().unwrap());
        let request = OwnedRequest {
            method: Method::Get,
            path: "/".into(),
            query: None,
            host: String::new(),
            prefetch: false,
            headers: Headers::from(&::http::HeaderMap::from_iter([authorization])).to_owned(),
            body: Vec::new(),
        };
        let mut settings = RouterSettings::default();
        settings.proxies.trusted = TrustedProxies::new(vec!["198.51.100.0/24".parse().unwrap()]);
        let plain = ListenerKind::default();
        for (tls, address, listener_kind, status) in [
            (true, "192.0.2.1", plain, 403),
            (false, "192.0.2.1", plain, 401),
            (true, "192.0.2.1", ListenerKind { tls: true, ..plain }, 401),
            (true, "192.0.2.1", ListenerKind { admin: true, ..plain }, 401),
            (true, "::1", plain, 401),
            (true, "198.51.100.1", plain, 401),
        ] {
            settings.tls = tls;
            let peer = Peer::new(address.parse().unwrap(), listener_kind);
            let refusal =
                admit(&settings, &Catalog::default(), &route, &request.as_request(), &peer);
            assert_eq!(refusal.unwrap_err().status, status, "{address} {listener_kind:?}");
        }
    }
}
