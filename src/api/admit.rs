//! Finds out who makes a request, by its key or its session, and whether they may call the route.

use super::cookies::{SESSION, is_same_origin};
use super::{Problem, Route};
use crate::access::{Allow, Principal, authenticate, authenticate_session, has_expired};
use crate::http::{Peer, Request};
use crate::service::{self, Cancelled};
use crate::store::Catalog;
use crate::sys::clock::UnixSecs;
use crate::visit::Proxies;

const MISSING_KEY: &str = "a key is needed: send the header Authorization: Bearer KEY";
pub(super) const SESSION_ENDED: &str = "the session has ended: sign in again";

#[derive(Default)]
pub struct RouterSettings {
    /// Some routes may be called without a key.
    pub anonymous: bool,
    /// There is an admin listener, so the others serve only links, the public pages and health.
    pub admin_listener: bool,
    /// There is a TLS listener, so keys must not cross the network in the clear.
    pub tls: bool,
    /// That of single sign-on. While that is off, no session counts.
    pub session_policy: Option<String>,
    /// The origins whose pages may call the API.
    pub cors_origins: Vec<String>,
    pub proxies: Proxies,
}

pub(super) fn admit(
    settings: &RouterSettings,
    catalog: &Catalog,
    route: &Route,
    request: &Request<'_>,
    peer: &Peer,
    now: UnixSecs,
) -> Result<Principal, Problem> {
    if route.makes_sessions && !may_carry_keys(settings, peer) {
        return Err(Problem::new(403, "nobody signs in over plain HTTP: use HTTPS"));
    }
    if route.allow == Allow::Anyone || (route.allow == Allow::Metrics && peer.is_admin()) {
        return Ok(Principal::Anonymous);
    }
    let session = || {
        let counts = |_: &&str| {
            route.dialect.is_none() && is_same_origin(request) && may_carry_keys(settings, peer)
        };
        let policy = settings.session_policy.as_deref().filter(counts)?;
        Some((SESSION.read(request, peer.is_tls())?, policy))
    };
    let unauthorized =
        |detail: &str| Problem::new(route.dialect.map_or(401, |it| it.unauthorized), detail);
    let principal = match route.dialect.map_or(bearer as _, |it| it.read_key)(request).transpose() {
        Some(_) if !may_carry_keys(settings, peer) => {
            let detail = "keys are not taken over plain HTTP: use HTTPS, and replace this key";
            return Err(Problem::new(403, detail));
        }
        Some(token) => {
            let token = token?;
            let unknown = || match has_expired(catalog, &token) {
                true => unauthorized("the key has expired"),
                false => unauthorized(&Cancelled::Revoked.to_string()),
            };
            Principal::Key(authenticate(catalog, &token, now).ok_or_else(unknown)?.clone())
        }
        // Someone whose session has ended must not make anonymous links without noticing.
        None if let Some((token, policy)) = session() => {
            let ended = || Problem { ends_session: true, ..Problem::new(401, SESSION_ENDED) };
            authenticate_session(catalog, &token, policy, now).ok_or_else(ended)?
        }
        None if route.allow.admits_anonymous() && settings.anonymous => Principal::Anonymous,
        None => return Err(unauthorized(route.dialect.map_or(MISSING_KEY, |it| it.missing_key))),
    };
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

fn bearer(request: &Request<'_>) -> Result<Option<String>, Problem> {
    let token = |header| {
        let (scheme, token) = str::from_utf8(header).ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
    };
    let wrong = || Problem::new(401, "Authorization must be Bearer KEY");
    request.header("authorization").map(|header| token(header).ok_or_else(wrong)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::TrustedProxies;
    use crate::api::routes_of_product;
    use crate::http::{Headers, ListenerKind, Method, OwnedRequest};
    use crate::link::Product;
    use crate::service::Lane;

    #[test]
    fn with_tls_on_a_key_from_afar_is_not_even_looked_up_in_the_clear() {
        let route =
            Route::new(Method::Get, "/", Allow::Admin, Lane::Read, async |_| unreachable!());
        let authorization = (::http::header::AUTHORIZATION, "bearer unknown".parse().unwrap());
        let request = OwnedRequest {
            method: Method::Get,
            path: "/rest/v3/short-urls/shorten".into(),
            query: Some("signature=unknown&apiKey=unknown".into()),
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
                admit(&settings, &Catalog::default(), &route, &request.as_request(), &peer, 0);
            assert_eq!(refusal.unwrap_err().status, status, "{address} {listener_kind:?}");
            for route in Product::ALL.into_iter().filter_map(|it| routes_of_product(it).pop()) {
                let refusal =
                    admit(&settings, &Catalog::default(), &route, &request.as_request(), &peer, 0);
                assert_eq!(refusal.unwrap_err().error.detail.contains("plain HTTP"), status == 403);
            }
        }
    }
}
