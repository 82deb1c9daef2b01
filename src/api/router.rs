//! The one way into the API: finds the route, checks the key, and queues the call.

use std::sync::Arc;

use super::call::{decode_query, decode_segment};
use super::reply::Promise;
use super::{Allow, App, Call, ErrorForm, Problem, Route, Settings};
use crate::access::{Caller, authenticate, role_name};
use crate::http::{Handled, Method, Peer, Reply, Request, Responder, Response};
use crate::limits::BODY_MAX_BYTES;
use crate::store::Catalog;
use crate::sys::clock::Time;

pub(crate) fn pass(
    app: &Arc<App>,
    catalog: &Catalog,
    time: Time,
    request: &Request<'_>,
    peer: &Peer,
    reply: impl Reply,
) -> Handled {
    let Some((route, segment)) =
        at_path(app, request, peer).find(|(route, _)| route.answers(request.method))
    else {
        return reply.send(
            &console_file(app, request, peer).unwrap_or_else(|| no_route(app, request, peer)),
        );
    };
    if let Some(cluster) = app.cluster.as_ref().filter(|_| needs_latest(route, request)) {
        let (responder, handled) = reply.defer();
        let (app, request, peer) = (Arc::clone(app), request.to_owned(), peer.detached());
        cluster
            .after_catch_up(move || pass_late(&app, time, &request.as_request(), &peer, responder));
        return handled;
    }
    match call_of(app, catalog, time, (route, segment), request, peer) {
        Ok(call) => {
            let (responder, handled) = reply.defer();
            start(route, call, responder);
            handled
        }
        Err(problem) => reply.send(&problem.response(route.errors)),
    }
}

/// In a cluster, a call should see the keys and links that other nodes have just acknowledged. One
/// with a large body is not kept waiting: its key is known, and the journal checks its changes.
fn needs_latest(route: &Route, request: &Request<'_>) -> bool {
    !matches!(route.allow, Allow::Anyone | Allow::Metrics) && request.body.len() <= BODY_MAX_BYTES
}

fn pass_late(app: &Arc<App>, time: Time, request: &Request<'_>, peer: &Peer, responder: Responder) {
    let found = at_path(app, request, peer).find(|(route, _)| route.answers(request.method));
    let Some(found @ (route, _)) = found else { return };
    match call_of(app, app.store.view().catalog(), time, found, request, peer) {
        Ok(call) => start(route, call, responder),
        Err(problem) => responder.send(problem.response(route.errors)),
    }
}

fn call_of(
    app: &Arc<App>,
    catalog: &Catalog,
    time: Time,
    (route, segment): (&Route, &str),
    request: &Request<'_>,
    peer: &Peer,
) -> Result<Call, Problem> {
    Ok(Call {
        caller: admit(&app.settings, catalog, route, request, peer)?,
        segment: decode_segment(segment)?,
        query: decode_query(request.query.unwrap_or_default(), route)?,
        app: Arc::clone(app),
        request: request.to_owned(),
        now: time.unix_secs(),
        time,
        address: app.client_address(request, peer),
    })
}

fn start(route: &Route, call: Call, responder: Responder) {
    let handler = Arc::clone(&route.handler);
    Promise::new(responder, route.errors).run(route.lane, call, move |call| handler(call));
}

/// Only a caller who will be let in may make a worker hold a large body.
pub(crate) fn body_limit_bytes(
    app: &App,
    catalog: &Catalog,
    head: &Request<'_>,
    peer: &Peer,
) -> usize {
    at_path(app, head, peer)
        .filter(|(route, _)| route.body_max_bytes > BODY_MAX_BYTES && route.answers(head.method))
        .find(|(route, _)| admit(&app.settings, catalog, route, head, peer).is_ok())
        .map_or(BODY_MAX_BYTES, |(route, _)| route.body_max_bytes)
}

/// In the route's own form. If it is the key that kept the limit low, it is the key that is blamed.
pub(crate) fn too_large(
    app: &App,
    catalog: &Catalog,
    head: &Request<'_>,
    peer: &Peer,
    detail: &str,
) -> Option<Response> {
    let (route, _) = at_path(app, head, peer).find(|(route, _)| route.answers(head.method))?;
    let refusal = admit(&app.settings, catalog, route, head, peer).err();
    let refusal = refusal.filter(|_| route.body_max_bytes > BODY_MAX_BYTES);
    Some(refusal.unwrap_or_else(|| Problem::new(413, detail)).response(route.errors))
}

pub(crate) fn serves_api(app: &App, peer: &Peer) -> bool {
    peer.is_admin() || !app.settings.admin_listener
}

pub(crate) fn wrong_method(allow: String, form: ErrorForm) -> Response {
    let problem = Problem::new(405, format_args!("this path takes only {allow}"));
    problem.response(form).with_header("Allow", allow)
}

fn at_path<'a>(
    app: &'a App,
    request: &Request<'a>,
    peer: &Peer,
) -> impl Iterator<Item = (&'a Route, &'a str)> {
    let (path, all) = (request.path, serves_api(app, peer));
    let served = app.routes.iter().filter(move |route| all || route.on_every_listener);
    served.filter_map(move |route| Some((route, route.segment(path)?)))
}

fn console_file(app: &App, request: &Request<'_>, peer: &Peer) -> Option<Response> {
    let file = crate::console::asset(request.path).filter(|_| serves_api(app, peer))?;
    Some(match request.method {
        Method::Get | Method::Head => file,
        _ => wrong_method("GET, HEAD".into(), ErrorForm::Standard),
    })
}

fn no_route(app: &App, request: &Request<'_>, peer: &Peer) -> Response {
    let routes: Vec<_> = at_path(app, request, peer).map(|(route, _)| route).collect();
    let Some(first) = routes.first() else {
        return Problem::not_found("nothing is served at this path").response(ErrorForm::Standard);
    };
    let name = |route: &&Route| {
        if route.method == Method::Get { "GET, HEAD" } else { route.method.as_str() }
    };
    wrong_method(routes.iter().map(name).collect::<Vec<_>>().join(", "), first.errors)
}

fn admit(
    settings: &Settings,
    catalog: &Catalog,
    route: &Route,
    request: &Request<'_>,
    peer: &Peer,
) -> Result<Caller, Problem> {
    if route.allow == Allow::Anyone || (route.allow == Allow::Metrics && peer.is_admin()) {
        return Ok(Caller::default());
    }
    let Some(header) = request.header("authorization") else {
        let open = route.allow.admits_anonymous() && settings.anonymous_rate.is_some();
        let closed =
            || Problem::new(401, "a key is needed: send the header Authorization: Bearer KEY");
        return open.then(Caller::default).ok_or_else(closed);
    };
    if !may_carry_keys(settings, peer) {
        return Err(Problem::forbidden(
            "keys are not taken over plain HTTP: use HTTPS, and replace this key",
        ));
    }
    let token =
        bearer(header).ok_or_else(|| Problem::new(401, "Authorization must be Bearer KEY"))?;
    let key = authenticate(catalog, token)
        .ok_or_else(|| Problem::new(401, "the key is unknown or revoked"))?;
    if !route.allow.roles().contains(&key.role) {
        return Err(Problem::forbidden(format_args!(
            "a key with the role {} may not do this",
            role_name(key.role)
        )));
    }
    Ok(Caller { key: Some(key.clone()) })
}

fn may_carry_keys(settings: &Settings, peer: &Peer) -> bool {
    !settings.tls
        || peer.is_tls()
        || peer.is_admin()
        || peer.address().is_loopback()
        || settings.trusted_proxies.trusts(peer.address())
}

fn bearer(header: &[u8]) -> Option<&str> {
    let (scheme, token) = str::from_utf8(header).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::TrustedProxies;
    use crate::api::Lane;
    use crate::http::{ListenerKind, OwnedRequest};

    #[test]
    fn with_tls_on_a_key_from_afar_is_not_even_looked_up_in_the_clear() {
        let route = Route::new(Method::Get, "/", Allow::Admin, Lane::Read, |_| unreachable!());
        let request = OwnedRequest {
            method: Method::Get,
            path: "/".into(),
            query: None,
            host: String::new(),
            prefetch: false,
            headers: [(::http::header::AUTHORIZATION, "bearer unknown".parse().unwrap())]
                .into_iter()
                .collect(),
            body: Vec::new(),
        };
        let mut settings = Settings::new("https://sho.example".parse().unwrap());
        settings.trusted_proxies = TrustedProxies::new(vec!["198.51.100.0/24".parse().unwrap()]);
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
