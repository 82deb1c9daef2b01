//! A visit, what all visits share, and how one is counted.

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::proxies::Proxies;
use crate::access::{BucketKey, Buckets, Rate, Wait};
use crate::analytics::{Analytics, Click, Producer, target_key};
use crate::clicks::ClickCounter;
use crate::cluster::Cluster;
use crate::http::{Peer, Request};
use crate::redirect::{LinkPath, Source, domain_of};
use crate::service::Shortener;
use crate::store::{Catalog, LinkRef};
use crate::sys::clock::{Time, UnixSecs};
use crate::visitor::{Circumstances, Country, password_form};

pub struct Visit<'a> {
    pub request: &'a Request<'a>,
    pub peer: &'a Peer,
    pub path: LinkPath<'a>,
    pub now: Time,
}

#[derive(Default)]
pub struct VisitSettings {
    /// Visits for each address.
    pub visit_rate: Option<Rate>,
    /// There is an admin listener, so the others do not serve the console.
    pub admin_listener: bool,
    pub proxies: Proxies,
}

/// What the visits of all workers share.
pub struct VisitContext {
    pub(super) shortener: Arc<Shortener>,
    pub(super) settings: VisitSettings,
    /// A table for each limit, so that a flood against one evicts nothing from another.
    visits: Buckets,
    pub(super) guesses: Buckets,
    /// Counts the visits that were deferred. Each worker has its own for the others.
    pub(super) deferred_recorder: Mutex<ClickRecorder>,
}

impl VisitContext {
    pub fn new(shortener: Arc<Shortener>, settings: VisitSettings) -> Arc<Self> {
        Arc::new(Self {
            deferred_recorder: Mutex::new(ClickRecorder::new(&shortener)),
            shortener,
            settings,
            visits: Buckets::default(),
            guesses: Buckets::default(),
        })
    }

    pub fn cluster(&self) -> Option<Arc<Cluster>> {
        self.shortener.cluster.clone()
    }

    pub fn proxies(&self) -> &Proxies {
        &self.settings.proxies
    }

    pub(super) fn client_address(&self, visit: &Visit<'_>) -> IpAddr {
        self.settings.proxies.client_address(visit.request, visit.peer)
    }

    /// Returns the country that a trusted proxy names, or nothing.
    fn country_header<'a>(&self, Visit { request, peer, .. }: &Visit<'a>) -> &'a [u8] {
        let name = self.shortener.settings.countries.header.as_deref();
        let name = name.filter(|_| self.settings.proxies.is_proxied(request, peer));
        name.and_then(|name| request.header(name)).unwrap_or_default()
    }

    /// Fails if the visitor has used up its visits or its misses.
    #[inline(never)]
    pub(super) fn check_rates(&self, visit: &Visit<'_>) -> Result<(), Wait> {
        let client = BucketKey::address(self.client_address(visit));
        self.shortener.check_misses(client, visit.now)?;
        self.settings.visit_rate.map_or(Ok(()), |rate| self.visits.take(client, rate, visit.now))
    }

    /// This miss is answered in any case. It is the visitor's next visit that may be refused.
    pub(super) fn count_miss(&self, visit: &Visit<'_>) {
        if self.shortener.settings.miss_rate.is_some() {
            self.shortener.count_miss(BucketKey::address(self.client_address(visit)), visit.now);
        }
    }
}

/// A visit, as rules and patterns may ask about it.
pub(super) struct VisitCircumstances<'a>(pub &'a VisitContext, pub &'a Visit<'a>);

impl Circumstances for VisitCircumstances<'_> {
    #[inline]
    fn now(&self) -> UnixSecs {
        self.1.now.unix_secs()
    }

    fn address(&self) -> Option<IpAddr> {
        Some(self.0.client_address(self.1))
    }

    fn country(&self) -> Option<Country> {
        let named = self.0.country_header(self.1).try_into().ok().and_then(Country::from_code);
        named.or_else(|| {
            self.0.shortener.settings.countries.geoip.as_ref()?.country(self.address()?)
        })
    }
}

/// What is recorded of a visit.
#[derive(Clone, Copy)]
pub(super) enum Recorded<'a> {
    /// What answered it, and the target before anything was forwarded to it.
    Click(Source<'a>, &'a [u8]),
    Miss(&'a Catalog),
}

/// One thread's ends of the click counter and of the analytics ring.
pub(super) struct ClickRecorder {
    counter: ClickCounter,
    events: Option<Producer>,
}

impl ClickRecorder {
    pub fn new(shortener: &Shortener) -> Self {
        let events = shortener.analytics.as_ref().map(Analytics::producer);
        Self { counter: shortener.clicks.counter(), events }
    }

    #[inline(always)]
    pub fn record(&mut self, context: &VisitContext, visit: &Visit<'_>, recorded: Recorded<'_>) {
        let (link, target) = match recorded {
            Recorded::Click(Source::Link(link), target) => (link, target),
            Recorded::Click(Source::Pattern(it), _) => return self.counter.count(it.pattern.id),
            Recorded::Miss(catalog) => return self.record_miss(catalog, visit),
        };
        self.counter.count(link.id());
        if let Some(events) = &mut self.events {
            Self::record_event(events, context, visit, link, target);
        }
    }

    #[inline(never)]
    fn record_miss(&mut self, catalog: &Catalog, Visit { request, now, .. }: &Visit<'_>) {
        if let Some(events) = &mut self.events {
            events.record_miss(
                domain_of(catalog, request.host),
                request.path.as_bytes(),
                now.unix_secs(),
            );
        }
    }

    #[inline(never)]
    fn record_event(
        events: &mut Producer,
        context: &VisitContext,
        visit: &Visit<'_>,
        link: LinkRef<'_>,
        target: &[u8],
    ) {
        let request = visit.request;
        events.record(&Click {
            link: link.id(),
            domain: link.domain(),
            code: link.code(),
            time: visit.now.unix_secs(),
            address: events.wants_address().then(|| context.client_address(visit)),
            user_agent: request.user_agent,
            referer: &password_form::real_referrer(request),
            country: context.country_header(visit),
            prefetch: request.prefetch,
            target: link.rules().next().map(|_| target_key(target)),
        });
    }
}
