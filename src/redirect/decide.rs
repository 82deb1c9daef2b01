//! Finds a visit's link, and applies the link's settings to the request.

use super::location::Forward;
use super::resolve::domain_of;
use super::{LinkPath, Redirect, VisitOutcome};
use crate::access::Blocklist;
use crate::http::{Method, Request};
use crate::limits::{PASSWORD_FORM_MAX_BYTES, PERMANENT_CACHE_MAX_SECS};
use crate::link::{DomainId, host_of};
use crate::link::{Match, Resolver};
use crate::store::{Catalog, LinkRef, Lookup};
use crate::sys::clock::UnixSecs;
use crate::visitor::preview;

pub enum Decision<'a> {
    Final(VisitOutcome<'a>),
    /// The redirect is given once the link's password has been checked and one of its visits has
    /// been spent, as far as it has those.
    Guarded(Redirect<'a>),
    /// This node has no such link. The outcome is a miss, unless another node has one.
    NoLink(DomainId),
    /// Nothing can be decided until something has been read from the disk.
    Cold,
}

/// It is always inlined, so that a plain redirect's outcome never goes through memory.
#[inline(always)]
pub fn decide<'a>(
    resolver: &mut Resolver,
    links: &Lookup<'a>,
    blocklist: &Blocklist,
    request: &Request<'a>,
    path: LinkPath<'a>,
    now: UnixSecs,
) -> Decision<'a> {
    let view = links.view;
    let domain = domain_of(view.catalog(), request.host);
    let found = resolver.resolve(links, domain, path.path);
    if links.is_cold() {
        return Decision::Cold;
    }
    let Some(Match { link, rest }) = found else { return Decision::NoLink(domain) };
    if blocklist.blocks(link.target()) {
        return Decision::Final(VisitOutcome::Miss(not_found_url(view.catalog(), domain, request)));
    }
    let redirect = Redirect {
        link,
        status: 302,
        max_age_secs: None,
        names_short_url: false,
        target: link.target(),
        forward: Forward::default(),
    };
    if link.is_plain() && request.method == Method::Get && !path.is_under_urls {
        return Decision::Final(VisitOutcome::Redirect(redirect));
    }
    if !link.is_live(now) {
        return Decision::Final(VisitOutcome::Miss(not_found_url(view.catalog(), domain, request)));
    }
    let forward = Forward::new(link.flags(), rest, request.query);
    apply_settings(Redirect { forward, ..redirect }, request, path, now)
}

fn apply_settings<'a>(
    redirect: Redirect<'a>,
    request: &Request<'_>,
    path: LinkPath<'_>,
    now: UnixSecs,
) -> Decision<'a> {
    let (link, status) = (redirect.link, redirect.link.flags().status);
    let is_read = matches!(request.method, Method::Get | Method::Head);
    if link.password_hash().is_some() {
        return match request.method {
            _ if is_read => Decision::Final(VisitOutcome::AskPassword),
            // Any other status would make the browser post the password on to the target.
            Method::Post => Decision::Guarded(Redirect { status: 303, ..redirect }),
            _ => Decision::Final(VisitOutcome::WrongMethod { allow: "GET, HEAD, POST" }),
        };
    }
    // The link may have lost its password since the form was shown. Its post is a visit, and must
    // not be passed on with the password in it.
    let posts_password = request.method == Method::Post && is_password_form(request.body);
    let may_pass_on =
        status.keeps_method() && !matches!(request.method, Method::Options | Method::Other);
    if !is_read && !may_pass_on && !posts_password {
        return Decision::Final(VisitOutcome::WrongMethod { allow: "GET, HEAD" });
    }
    let counts_visits = link.limits().counts_visits();
    let redirect = match path.is_under_urls {
        _ if posts_password => Redirect { status: 303, ..redirect },
        true => Redirect { status: 301, names_short_url: true, ..redirect },
        false => Redirect {
            status: status.number(),
            max_age_secs: (status.is_permanent() && !counts_visits)
                .then(|| max_age_secs(link, now)),
            ..redirect
        },
    };
    match counts_visits {
        false => Decision::Final(VisitOutcome::Redirect(redirect)),
        true if preview::is_look_ahead(request) => Decision::Final(VisitOutcome::Withheld),
        true => Decision::Guarded(redirect),
    }
}

/// Whether a body is what the password page sends: a form with that one field.
fn is_password_form(body: &[u8]) -> bool {
    body.len() <= PASSWORD_FORM_MAX_BYTES && body.starts_with(b"password=") && !body.contains(&b'&')
}

/// Returns for how long a browser may keep a permanent redirect.
fn max_age_secs(link: LinkRef<'_>, now: UnixSecs) -> u64 {
    // Part of the second `now` has gone already.
    link.limits().secs_left(now + 1).min(PERMANENT_CACHE_MAX_SECS)
}

/// Returns where a request goes that finds no live link on a domain, if not to the 404 page.
#[inline(never)]
pub fn not_found_url<'a>(
    catalog: &'a Catalog,
    domain: DomainId,
    request: &Request<'_>,
) -> Option<&'a [u8]> {
    let domain = catalog.domain(domain)?;
    let url = domain.settings.not_found_url.as_ref()?.as_str();
    // The URL may itself be a link of this domain that has ended, and must not lead to itself.
    let is_own = |host: &str| domain.hosts().any(|own| own.as_str().eq_ignore_ascii_case(host));
    let path = url.split(['?', '#']).next().and_then(|url| url.splitn(4, '/').nth(3));
    let loops = host_of(url.as_bytes()).is_some_and(is_own) && path == request.path.get(1..);
    (!loops).then_some(url.as_bytes())
}
