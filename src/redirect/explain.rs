//! Decides a visit that nobody makes, and tells what answered it.

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{ACCEPT_LANGUAGE, HeaderValue};
use url::Url;

use super::assumed::{AssumedLinks, RemoteLinks};
use super::decide::{Decision, Inquiry, first_rule};
use super::location::{Forward, write_location};
use super::resolve::domain_of;
use super::{LinkPath, PathKind, Source, VisitOutcome};
use crate::access::Blocklist;
use crate::http::{Headers, Method, Request};
use crate::link::{DomainId, Link, Match, Resolver};
use crate::pattern::{MatchScratch, Pattern};
use crate::store::{LinkRef, Lookup, View};
use crate::sys::clock::UnixSecs;
use crate::visitor::{Circumstances, Country};

/// A visitor who is only supposed, and who draws the first target of every split.
pub struct SupposedVisitor<'a> {
    pub user_agent: &'a str,
    /// As in `Accept-Language`.
    pub language: &'a str,
    pub address: Option<IpAddr>,
    pub country: Option<Country>,
    pub now: UnixSecs,
}

impl Circumstances for SupposedVisitor<'_> {
    fn now(&self) -> UnixSecs {
        self.now
    }

    fn address(&self) -> Option<IpAddr> {
        self.address
    }

    fn country(&self) -> Option<Country> {
        self.country
    }

    fn draw(&self, _: u64) -> u64 {
        0
    }
}

/// What decided a visit.
pub enum Cause {
    /// A link, live or not, and the position of the rule that held.
    Link(Box<Link>, Option<usize>),
    Pattern(Pattern),
    File,
    /// The domain's `root_url`.
    RootUrl,
    /// The domain's `not_found_url`.
    NotFoundUrl,
    /// One of the server's own paths, for which there is no status.
    Server,
    Nothing,
}

pub struct Explained {
    pub domain: DomainId,
    pub cause: Cause,
    pub status: Option<u16>,
    pub location: Option<String>,
    /// Every place that the link can take this URL to, with what it forwards. Its own target is first.
    pub locations: Vec<String>,
}

/// Returns what a `GET` of the URL would get, or `None` if another shard's links could not be read.
pub fn explain(
    view: &View,
    remote: Option<&dyn RemoteLinks>,
    blocklist: &Blocklist,
    url: &Url,
    visitor: &SupposedVisitor<'_>,
) -> Option<Explained> {
    let language = HeaderValue::from_str(visitor.language).ok();
    let headers = HeaderMap::from_iter(language.map(|value| (ACCEPT_LANGUAGE, value)));
    let request = &Request {
        method: Method::Get,
        path: url.path(),
        query: url.query(),
        host: url.host_str().unwrap_or_default(),
        user_agent: visitor.user_agent.as_bytes(),
        referer: b"",
        prefetch: false,
        headers: Headers::from(&headers),
        body: b"",
    };
    let (catalog, domain) = (view.catalog(), domain_of(view.catalog(), request.host));
    let without_target = |cause, status| {
        Some(Explained { domain, cause, status, location: None, locations: Vec::new() })
    };
    let path = match PathKind::of(request.path) {
        PathKind::File(_) | PathKind::Robots
            if catalog.file(domain, &request.path[1..]).is_some() =>
        {
            return without_target(Cause::File, Some(200));
        }
        PathKind::Robots => return without_target(Cause::Server, Some(200)),
        PathKind::Api => return without_target(Cause::Server, None),
        PathKind::Link(path) | PathKind::File(path) => path,
        PathKind::Root => LinkPath::ROOT,
    };
    let all_shards = AssumedLinks::new(view, remote);
    let fetched = all_shards.fetch(domain, path.path, request.query)?;
    let found = match remote {
        Some(_) => all_shards.find(domain, (path.path, request.query), &fetched),
        None => {
            Resolver::growing().resolve(&Lookup::blocking(view), domain, path.path, request.query)
        }
    };
    let (inquiry, scratch) = (
        Inquiry { catalog, blocklist, request, path, circumstances: visitor },
        &mut MatchScratch::default(),
    );
    let outcome = match found {
        None => inquiry.without_link(domain, scratch),
        Some(found) => match inquiry.with_link(found) {
            Decision::Final(outcome) => outcome,
            Decision::Guarded(_, redirect) => VisitOutcome::Redirect(redirect),
            Decision::NoLink(_) | Decision::Cold => unreachable!("the link has been found"),
        },
    };
    let (cause, status, location) = describe(outcome);
    let cause = found.map_or(cause, |found| {
        let rule = first_rule(found.link, request, visitor).map(|(position, _)| position);
        Cause::Link(found.link.to_link().into(), rule)
    });
    let location = location.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let locations = found.map(|found| all_locations(found, request.query)).unwrap_or_default();
    Some(Explained { domain, cause, status: Some(status), location, locations })
}

fn all_locations(Match { link, rest }: Match<'_, LinkRef<'_>>, query: Option<&str>) -> Vec<String> {
    let forward = Forward::new(link.flags(), link.code(), rest, query);
    let location = |target| {
        let mut out = Vec::new();
        write_location(target, forward, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    };
    link.targets().map(location).collect()
}

/// Returns an outcome's cause unless that is a link, its status, and its `Location`.
fn describe(outcome: VisitOutcome<'_>) -> (Cause, u16, Option<Vec<u8>>) {
    let cause = |source| match source {
        Source::Pattern(found) => Cause::Pattern(found.pattern.clone()),
        Source::Link(_) => Cause::Nothing,
    };
    match outcome {
        VisitOutcome::Redirect(redirect) => {
            let mut location = Vec::new();
            redirect.write_location(&mut location);
            (cause(redirect.source), redirect.status, Some(location))
        }
        VisitOutcome::Gone(source) => (cause(source), 410, None),
        VisitOutcome::Miss(Some(url), _) => (Cause::NotFoundUrl, 302, Some(url.into())),
        VisitOutcome::Miss(None, _) => (Cause::Nothing, 404, None),
        VisitOutcome::Home(Some(url)) => (Cause::RootUrl, 302, Some(url.into())),
        VisitOutcome::Home(None) => (Cause::Server, 200, None),
        VisitOutcome::TooLong => (Cause::Nothing, 414, None),
        // The password form, or the page for a preview.
        _ => (Cause::Nothing, 200, None),
    }
}
