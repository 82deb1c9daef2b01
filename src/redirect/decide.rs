//! Finds a visit's link, and applies the link's settings and rules to the request.

use super::location::Forward;
use super::resolve::{domain_named_by, domain_of};
use super::{Absence, Caching, LinkPath, Redirect, Source, VisitOutcome};
use crate::access::Blocklist;
use crate::http::{Method, Request};
use crate::limits::PERMANENT_CACHE_MAX_SECS;
use crate::link::{DomainId, LinkState, Match, RedirectStatus, Resolver, host_of};
use crate::store::{Catalog, LinkRef, LinkSettings, Lookup};
use crate::visitor::{Circumstances, Sender, password_form, preview};

pub enum Decision<'a> {
    Final(VisitOutcome<'a>),
    /// The redirect is given once the link's password has been checked and one of its visits has
    /// been spent, as far as it has those.
    Guarded(LinkRef<'a>, Redirect<'a>),
    /// This node has no such link. Unless another node has one, [`Inquiry::without_link`] decides.
    NoLink(DomainId),
    /// Nothing can be decided until something has been read from the disk.
    Cold,
}

/// A request, and all besides the links that its outcome depends on.
pub struct Inquiry<'a, 'b, C> {
    pub catalog: &'a Catalog,
    pub blocklist: &'b Blocklist,
    pub request: &'b Request<'a>,
    pub path: LinkPath<'a>,
    pub circumstances: &'b C,
}

impl<'a, C: Circumstances> Inquiry<'a, '_, C> {
    /// It is always inlined, so that a plain redirect's outcome never goes through memory.
    #[inline(always)]
    pub fn decide(self, resolver: &mut Resolver, links: &Lookup<'a>) -> Decision<'a> {
        let Self { catalog, blocklist, request, path, .. } = self;
        let domain = domain_of(catalog, request.host);
        let found = resolver.resolve(links, domain, path.path, request.query);
        if links.is_cold() {
            return Decision::Cold;
        }
        let Some(found @ Match { link, .. }) = found else { return Decision::NoLink(domain) };
        let is_plain = link.is_plain() && request.method == Method::Get && !path.is_under_urls;
        if is_plain && !blocklist.blocks(link.target()) {
            return Decision::Final(VisitOutcome::Redirect(Redirect {
                source: Source::Link(link),
                status: 302,
                caching: Caching::Nobody,
                names_short_url: false,
                target: link.target(),
                forward: Forward::default(),
            }));
        }
        self.with_link(found)
    }

    /// Decides a visit whose link has been found.
    #[inline(always)]
    pub(super) fn with_link(self, Match { link, rest }: Match<'a, LinkRef<'a>>) -> Decision<'a> {
        let Self { catalog, blocklist, request, circumstances, .. } = self;
        let settings = link.settings();
        let ruled = settings.has_rules.then(|| first_rule(link, request, circumstances)).flatten();
        let ruled = ruled.map(|(_, target)| target);
        let is_listed =
            blocklist.blocks(link.target()) || ruled.is_some_and(|it| blocklist.blocks(it));
        let miss = |absence| {
            Decision::Final(VisitOutcome::Miss(
                not_found_url(catalog, link.domain(), request),
                absence,
            ))
        };
        if is_listed {
            return miss(Absence::TakenDown);
        }
        if !settings.is_live(circumstances.now()) {
            return miss(Absence::of(LinkState::of(
                settings.flags,
                settings.limits,
                circumstances.now(),
            )));
        }
        if settings.flags.status == RedirectStatus::Gone {
            return Decision::Final(VisitOutcome::Gone(Source::Link(link)));
        }
        let redirect = Redirect {
            source: Source::Link(link),
            status: settings.flags.status.number(),
            caching: Caching::Nobody,
            names_short_url: false,
            target: ruled.unwrap_or(link.target()),
            forward: Forward::new(settings.flags, link.code(), rest, request.query),
        };
        if blocklist.has_prefixes() && forwards_to_listed(blocklist, &redirect) {
            return miss(Absence::TakenDown);
        }
        self.apply_settings(link, settings, redirect)
    }

    #[inline]
    fn apply_settings(
        self,
        link: LinkRef<'a>,
        LinkSettings { flags, limits, password_hash, has_rules }: LinkSettings<'_>,
        redirect: Redirect<'a>,
    ) -> Decision<'a> {
        let Self { catalog, request, path, circumstances, .. } = self;
        if password_hash.is_some() {
            return match request.method {
                Method::Get | Method::Head => Decision::Final(VisitOutcome::AskPassword),
                // Any other status would make the browser post the password on to the target.
                Method::Post => Decision::Guarded(link, Redirect { status: 303, ..redirect }),
                _ => Decision::Final(VisitOutcome::WrongMethod { allow: "GET, HEAD, POST" }),
            };
        }
        // The link may have lost its password since the form was shown. Its post is a visit, and must
        // not be passed on with the password in it.
        let posts_password = password_form::is_posted(request);
        if !posts_password && let Some(refusal) = wrong_method(flags.status, request.method) {
            return Decision::Final(refusal);
        }
        let redirect = match path.is_under_urls {
            _ if posts_password => Redirect { status: 303, ..redirect },
            true => Redirect { status: 301, names_short_url: true, ..redirect },
            false if !flags.status.is_permanent() || has_rules || limits.counts_visits() => {
                redirect
            }
            false => {
                // Part of the current second has gone already.
                let secs_left = limits.secs_left(circumstances.now() + 1);
                Redirect {
                    caching: permanent_caching(catalog, link.domain(), secs_left),
                    ..redirect
                }
            }
        };
        match limits.counts_visits() {
            false => Decision::Final(VisitOutcome::Redirect(redirect)),
            true if preview::is_look_ahead(request) => Decision::Final(VisitOutcome::Withheld),
            true => Decision::Guarded(link, redirect),
        }
    }
}

/// Whether the visitor's own path or query takes the target to a blocked prefix.
#[inline(never)]
fn forwards_to_listed(blocklist: &Blocklist, redirect: &Redirect<'_>) -> bool {
    !redirect.forward.is_empty() && {
        let mut location = Vec::new();
        redirect.write_location(&mut location);
        blocklist.blocks(&location)
    }
}

/// Returns the position of the first rule that holds for a visit, and its target.
#[inline(never)]
pub(super) fn first_rule<'a>(
    link: LinkRef<'a>,
    request: &Request<'_>,
    circumstances: &impl Circumstances,
) -> Option<(usize, &'a [u8])> {
    let sender = Sender::new(request, circumstances);
    link.rules().enumerate().find_map(|(position, rule)| Some((position, rule.choose(&sender)?)))
}

/// Returns the refusal, unless a redirect with this status answers the method.
#[inline]
pub(super) fn wrong_method(
    status: RedirectStatus,
    method: Method,
) -> Option<VisitOutcome<'static>> {
    let is_read = matches!(method, Method::Get | Method::Head);
    let may_pass_on = status.keeps_method() && !matches!(method, Method::Options | Method::Other);
    (!is_read && !may_pass_on).then_some(VisitOutcome::WrongMethod { allow: "GET, HEAD" })
}

/// Returns who may keep a 301 or 308 that is the same for all visitors, and holds for `secs_left`.
pub(super) fn permanent_caching(catalog: &Catalog, domain: DomainId, secs_left: u64) -> Caching {
    let at_most = |secs: u32| secs_left.min(secs.into()) as u32;
    match catalog.domain(domain).and_then(|domain| domain.settings.cache_seconds) {
        None => Caching::Browser(at_most(PERMANENT_CACHE_MAX_SECS)),
        Some(0) => Caching::Nobody,
        Some(secs) => Caching::Anyone(at_most(secs)),
    }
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
    let is_own = |host: &str| domain_named_by(catalog, host) == Some(domain.id);
    let path = url.split(['?', '#']).next().and_then(|url| url.splitn(4, '/').nth(3));
    let loops = host_of(url.as_bytes()).is_some_and(is_own) && path == request.path.get(1..);
    (!loops).then_some(url.as_bytes())
}
