//! The two cookies of single sign-on, and the test of whether a request may use a session.

use cookie::{Cookie, SameSite};

use crate::http::{Method, Request};

/// It is `Lax`, as the browser comes back to it from the provider's site.
pub(super) const FLOW: OwnCookie = OwnCookie { name: "shorthop-sign-on", same_site: SameSite::Lax };
pub(super) const SESSION: OwnCookie =
    OwnCookie { name: "shorthop-session", same_site: SameSite::Strict };

/// A browser takes a cookie with this prefix only over HTTPS, and never from another subdomain.
const SECURE_PREFIX: &str = "__Host-";

pub(super) struct OwnCookie {
    name: &'static str,
    same_site: SameSite,
}

impl OwnCookie {
    /// Returns its value. Where the request is known to be HTTPS, only the secure one counts.
    pub fn read(&self, request: &Request<'_>, is_tls: bool) -> Option<String> {
        let headers = request.headers("cookie").map(String::from_utf8_lossy);
        let is_own = |name: &str| match name.strip_prefix(SECURE_PREFIX) {
            Some(rest) => rest == self.name,
            None => name == self.name && !is_https(request, is_tls),
        };
        let own = headers.flat_map(Cookie::split_parse).flatten().filter(|it| is_own(it.name()));
        own.max_by_key(|it| it.name().len()).map(|it| it.value().into())
    }

    /// Returns the `Set-Cookie` value that keeps it for so many seconds.
    pub fn set(&self, value: &str, secs: u64, is_secure: bool) -> String {
        let name = [if is_secure { SECURE_PREFIX } else { "" }, self.name].concat();
        let cookie = Cookie::build((name, value)).path("/").http_only(true).secure(is_secure);
        let life = cookie::time::Duration::seconds(secs.cast_signed());
        cookie.same_site(self.same_site).max_age(life).to_string()
    }

    /// Returns the `Set-Cookie` values that remove it, in both of its forms.
    pub fn removals(&self) -> [String; 2] {
        [false, true].map(|is_secure| self.set("", 0, is_secure))
    }
}

/// Whoever sends that header falsely only keeps their own cookies from working.
pub(super) fn is_https(request: &Request<'_>, is_tls: bool) -> bool {
    is_tls || request.header("x-forwarded-proto").is_some_and(|it| it.starts_with(b"https"))
}

/// Whether a request comes from a page of this server's own. Browsers say so only over HTTPS and on
/// loopback. Elsewhere they name the origin, unless the request only reads, and then no other origin
/// is shown the reply.
pub(super) fn is_same_origin(request: &Request<'_>) -> bool {
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|it| it.1.eq_ignore_ascii_case(request.host))
    };
    match (request.header("sec-fetch-site"), request.header("origin")) {
        (Some(site), _) => site == b"same-origin",
        (None, Some(origin)) => str::from_utf8(origin).is_ok_and(is_own),
        (None, None) => matches!(request.method, Method::Get | Method::Head),
    }
}
