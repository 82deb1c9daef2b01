//! A visit to a link, on the worker: the limits, the look-up, the reply and the count.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache};

use super::deferred::GuardedVisit;
use super::relay::Relay;
use crate::access::{Blocklist, Client, Rate, Wait, host_of};
use crate::analytics::{Analytics, Click, Producer};
use crate::api::App;
use crate::api::compat::short_url_body;
use crate::clicks::{ClickCounter, Clicks};
use crate::http::{Handled, Method, Peer, Reply, ReplyHead, Request};
use crate::link::{DomainId, LinkId};
use crate::redirect::{self, Found, Resolver, Verdict, pages};
use crate::store::{Catalog, LinkRef, View};
use crate::sys::clock::Time;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Plain,
    /// `GET /urls/{code}`: always 301, with a body.
    Urls,
}

pub(crate) struct Visit<'a> {
    pub request: &'a Request<'a>,
    pub peer: &'a Peer,
    /// The code and whatever follows it, as sent.
    pub path: &'a str,
    pub dialect: Dialect,
    pub now: Time,
}

/// One thread's ends of the click counter and the analytics ring.
pub(crate) struct Tally {
    counter: ClickCounter,
    producer: Option<Producer>,
}

impl Tally {
    pub fn new(clicks: &Clicks, analytics: Option<&Analytics>) -> Self {
        Self { counter: clicks.counter(), producer: analytics.map(Analytics::producer) }
    }

    #[inline]
    pub fn count(
        &mut self,
        app: &App,
        visit: &Visit<'_>,
        link: LinkId,
        domain: DomainId,
        code: &[u8],
    ) {
        self.counter.count(link);
        let Some(producer) = &mut self.producer else { return };
        let Visit { request, peer, .. } = visit;
        let trusted = |_: &&str| app.is_proxied(request, peer);
        let country =
            producer.country_header().filter(trusted).and_then(|name| request.header(name));
        producer.record(&Click {
            link,
            domain,
            code,
            time: visit.now.unix_secs(),
            address: producer.wants_address().then(|| app.client_address(request, peer)),
            user_agent: request.user_agent,
            referer: request.referer,
            country: country.unwrap_or_default(),
            prefetch: request.prefetch,
        });
    }
}

pub(crate) struct Visits {
    app: Arc<App>,
    resolver: Resolver,
    tally: Tally,
    blocklist: Cache<Arc<ArcSwap<Blocklist>>, Arc<Blocklist>>,
    visit_rate: Option<Rate>,
    miss_rate: Option<Rate>,
}

impl Visits {
    pub fn new(app: Arc<App>) -> Self {
        let per_second = |rate: u32| Rate::per_second(rate.into());
        Self {
            resolver: Resolver::default(),
            tally: Tally::new(&app.clicks, app.analytics.as_ref()),
            blocklist: Cache::new(Arc::clone(&app.blocklist)),
            visit_rate: app.settings.redirect_rate.map(per_second),
            miss_rate: app.settings.miss_rate.map(per_second),
            app,
        }
    }

    pub fn refresh(&mut self) {
        self.blocklist.load();
    }

    #[inline]
    pub fn answer(&mut self, view: &View, visit: &Visit<'_>, reply: impl Reply) -> Handled {
        if (self.visit_rate.is_some() || self.miss_rate.is_some())
            && let Err(wait) = self.admit(visit)
        {
            return reply.send(&pages::TOO_MANY.retry_after(wait.secs()));
        }
        let domain = redirect::domain_of(view.catalog(), visit.request.host);
        let Some(found) = self.resolver.resolve(view, domain, visit.path) else {
            let relayed = Relay::begin(&self.app, domain, visit, reply);
            return relayed.unwrap_or_else(|reply| self.miss(view.catalog(), domain, visit, reply));
        };
        match redirect::judge(
            found.link,
            visit.request,
            self.blocklist.load(),
            visit.now.unix_secs(),
        ) {
            Verdict::Redirect => self.redirect(view.catalog(), found, visit, reply),
            Verdict::Miss => self.miss(view.catalog(), domain, visit, reply),
            Verdict::Withhold => pages::WITHHELD.send(reply),
            Verdict::AskPassword => pages::ASK_PASSWORD.send(reply),
            Verdict::WrongMethod { allow } => {
                reply.send(&pages::WRONG_METHOD.response().with_header("Allow", allow))
            }
            Verdict::Spend | Verdict::CheckPassword => {
                GuardedVisit::begin(&self.app, view.catalog(), found, visit, reply)
            }
        }
    }

    #[inline]
    fn redirect(
        &mut self,
        catalog: &Catalog,
        found: Found<'_, LinkRef<'_>>,
        visit: &Visit<'_>,
        reply: impl Reply,
    ) -> Handled {
        let (link, forward) = (found.link, found.forward(visit.request.query));
        if visit.request.method != Method::Head {
            self.tally.count(&self.app, visit, link.id(), link.domain(), link.code());
        }
        let location = |out: &mut Vec<u8>| redirect::write_location(link.target(), forward, out);
        if visit.dialect == Dialect::Urls {
            let head = reply.status(301).header_with("Location", location).no_store();
            return head.body("application/json", &short_url_body(&self.app, catalog, link));
        }
        let head = reply.status(link.flags().status.number()).header_with("Location", location);
        redirect::with_caching(head, link, visit.now.unix_secs()).empty()
    }

    #[inline(never)]
    fn miss(
        &self,
        catalog: &Catalog,
        domain: DomainId,
        visit: &Visit<'_>,
        reply: impl Reply,
    ) -> Handled {
        count_miss(&self.app, visit);
        match not_found_url(catalog, domain, visit.request) {
            Some(url) => reply.status(302).header("Location", url).no_store().empty(),
            None => pages::NOT_FOUND.send(reply),
        }
    }

    #[inline(never)]
    fn admit(&self, visit: &Visit<'_>) -> Result<(), Wait> {
        let (limits, client) = (&self.app.limits, Client::address(self.address(visit)));
        self.miss_rate.map_or(Ok(()), |rate| limits.misses.peek(client, rate, visit.now))?;
        self.visit_rate.map_or(Ok(()), |rate| limits.visits.take(client, rate, visit.now))
    }

    fn address(&self, visit: &Visit<'_>) -> IpAddr {
        self.app.client_address(visit.request, visit.peer)
    }
}

/// This miss was admitted. It is the next visit that finds the bucket empty.
pub(crate) fn count_miss(app: &App, visit: &Visit<'_>) {
    if let Some(rate) = app.settings.miss_rate {
        let client = Client::address(app.client_address(visit.request, visit.peer));
        let _ = app.limits.misses.take(client, Rate::per_second(rate.into()), visit.now);
    }
}

/// `None` also for a miss of that very URL: it may be a link of this domain that has ended.
pub(crate) fn not_found_url<'c>(
    catalog: &'c Catalog,
    id: DomainId,
    request: &Request<'_>,
) -> Option<&'c [u8]> {
    let domain = catalog.domain(id)?;
    let url = domain.settings.not_found_url.as_ref()?.as_str();
    let own_host = |host: &str| domain.hosts().any(|own| own.as_str().eq_ignore_ascii_case(host));
    let path = url.split(['?', '#']).next().and_then(|url| url.splitn(4, '/').nth(3));
    let circles = host_of(url.as_bytes()).is_some_and(own_host) && path == request.path.get(1..);
    (!circles).then_some(url.as_bytes())
}
