//! Finds redirect loops before they are stored, by following a URL with the real resolver as if
//! the pending changes had been made.
//!
//! Every link counts as live here, since time alone can make it so. A condition may hold or not,
//! unless it is about the query, so a URL can lead on to many.

use std::collections::HashMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use url::Url;

use super::assumed::{AssumedLinks, BYTES_PER_STEP, RemoteLinks};
use super::location::{Forward, write_location};
use super::path::{LinkPath, PathKind};
use crate::limits::TARGET_MAX_BYTES;
use crate::link::rules::{Conditions, QueryValue};
use crate::link::{Code, DomainId, Host, Match, RedirectStatus, Spec, host_of};
use crate::pattern::{CompiledPattern, MatchScratch, PatternSet};
use crate::store::{DomainSettings, LinkRef, View};

/// Browsers give up here, so a longer chain is as bad as a loop.
const HOPS_MAX: usize = 20;
/// A hop costs these steps, and more for a long URL.
const HOP_STEPS: usize = 10;
/// One step here takes as long as so many of matching patterns.
const MATCH_STEPS_PER_STEP: usize = 256;
/// The most that following one URL may take, if it branches. A straight chain is short enough.
const FOLLOW_STEPS_MAX: usize = 200_000;
/// Stands for a domain that has no number yet, and so no links.
const NEW_DOMAIN: DomainId = DomainId::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopError {
    Found,
    /// The URL leads through too many rules and patterns to follow them all.
    TooComplex,
    /// Another shard's links could not be read.
    Unreadable,
}

pub struct LoopCheck<'a> {
    links: AssumedLinks<'a>,
    /// The ports, besides 80 and 443, on which a known host is this server.
    ports: &'a [u16],
    domain: Option<(DomainId, &'a Host, &'a DomainSettings)>,
    patterns: Option<(DomainId, &'a PatternSet)>,
}

/// The state of one [`LoopCheck::follow`].
struct Walk {
    /// The URLs that are known to end, each with the most redirects that that takes.
    ended: HashMap<Vec<u8>, usize>,
    steps_max: usize,
    has_branched: bool,
    scratch: MatchScratch,
}

impl<'a> LoopCheck<'a> {
    pub fn new(view: &'a View, ports: &'a [u16], remote: Option<&'a dyn RemoteLinks>) -> Self {
        Self { links: AssumedLinks::new(view, remote), ports, domain: None, patterns: None }
    }

    /// Whether a target has one of this server's hosts. No other can be part of a loop.
    pub fn points_here(&self, target: &[u8]) -> bool {
        let usual = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-');
        match host_of(target) {
            // Nearly every target is decided here, without being parsed.
            Some(host)
                if host.bytes().all(usual) && host.rsplit('.').next().is_some_and(is_word) =>
            {
                self.domain_of(host).is_some()
            }
            Some(_) => self.own_url(target).is_some(),
            None => false,
        }
    }

    /// Makes the check act as if this new or changed link were stored.
    pub fn assume_link(&mut self, domain: DomainId, code: &Code, spec: &Spec) {
        self.links.assume(domain, code, spec);
    }

    /// Undoes [`LoopCheck::assume_link`].
    pub fn forget_link(&mut self, domain: DomainId, code: &Code) {
        self.links.forget(domain, code);
    }

    pub fn has_link(&self, domain: DomainId, code: &Code) -> bool {
        self.links.has(domain, code)
    }

    /// Makes the check act as if this new or changed domain were stored.
    pub fn assume_domain(&mut self, host: &'a Host, settings: &'a DomainSettings) {
        let id = self.links.view.catalog().domain_of(host.as_str().as_bytes());
        self.domain = Some((id.unwrap_or(NEW_DOMAIN), host, settings));
    }

    /// Makes the check act as if a domain had these patterns.
    pub fn assume_patterns(&mut self, domain: DomainId, patterns: &'a PatternSet) {
        self.patterns = Some((domain, patterns));
    }

    /// Returns a URL that a pattern probably matches, if the pattern's target points here.
    pub fn probe(&self, domain: DomainId, pattern: &CompiledPattern) -> Option<Vec<u8>> {
        if pattern.pattern.status == RedirectStatus::Gone
            || !self.points_here(pattern.target_start())
        {
            return None;
        }
        let mut url = self.url_of(domain, &pattern.matcher.sample, pattern.conditions())?;
        pattern.pattern.query.iter().for_each(|(name, value)| {
            url.query_pairs_mut().append_pair(name, value);
        });
        Some(String::from(url).into_bytes())
    }

    /// Returns a link's own address with each query that it asks for. If it forwards that query, its
    /// visitors may get elsewhere than its targets alone lead.
    pub fn queried_addresses(&self, domain: DomainId, code: &Code, spec: &Spec) -> Vec<Vec<u8>> {
        let (path, own_query) = (format!("/{}", code.path()), code.as_str().split_once('?'));
        let asking = spec.rules.iter().map(|rule| rule.as_ref().conditions());
        let asking =
            asking.filter(|it| it.parameters() > 0).chain(own_query.map(|_| Conditions(&[])));
        let address = |conditions| {
            let mut url = self.url_of(domain, path.replace('%', "%25").as_bytes(), conditions)?;
            let query = Vec::from_iter(own_query.map(|it| it.1).into_iter().chain(url.query()));
            url.set_query(Some(&query.join("&")));
            Some(String::from(url).into_bytes())
        };
        asking.filter(|_| spec.flags.forward_query).filter_map(address).collect()
    }

    /// Returns the URL of a path on a domain, with a query that meets the conditions.
    fn url_of(&self, domain: DomainId, path: &[u8], conditions: Conditions<'_>) -> Option<Url> {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'?').add(b'#').add(b'\\').add(b' ');
        let (host, path) =
            (self.links.view.catalog().domain(domain)?, percent_encode(path, ESCAPED));
        let mut url = Url::parse(&format!("http://{}{path}", host.host)).ok()?;
        for (name, value) in conditions.to_json().unwrap_or_default().query {
            let value = if let QueryValue::Text(text) = &value { text } else { "1" };
            url.query_pairs_mut().append_pair(&name, value);
        }
        Some(url)
    }

    /// Returns the work done so far, in steps of about one look-up in memory.
    pub fn steps(&self) -> usize {
        self.links.steps.get()
    }

    /// Follows redirects from `start` until they all leave this server or end.
    pub fn follow(&self, start: &[u8]) -> Result<(), LoopError> {
        let (ended, has_branched, scratch) = Default::default();
        let mut walk =
            Walk { ended, steps_max: self.steps() + FOLLOW_STEPS_MAX, has_branched, scratch };
        self.longest_chain(start, HOPS_MAX, &mut walk).map(drop)
    }

    /// Returns the most redirects that can follow from a URL. Fails unless they are fewer than `room`.
    fn longest_chain(&self, url: &[u8], room: usize, walk: &mut Walk) -> Result<usize, LoopError> {
        let known = walk.ended.get(url).copied();
        // Only a loop makes a URL grow like that.
        if known.unwrap_or(0) >= room || url.len() > 4 * TARGET_MAX_BYTES {
            return Err(LoopError::Found);
        }
        if let Some(hops) = known {
            return Ok(hops);
        }
        let mut hops = 0;
        for next in self.next(url, walk)? {
            hops = hops.max(1 + self.longest_chain(&next, room - 1, walk)?);
        }
        walk.ended.extend((hops > 0).then(|| (url.into(), hops)));
        Ok(hops)
    }

    /// Returns every URL that this server may send a visitor of `location` to.
    fn next(&self, location: &[u8], walk: &mut Walk) -> Result<Vec<Vec<u8>>, LoopError> {
        let mut next = NextUrls { check: self, urls: Vec::new(), steps_max: walk.steps_max };
        self.charge(HOP_STEPS + location.len() / BYTES_PER_STEP);
        if let Some((domain, url)) = self.own_url(location) {
            self.visit(domain, &url, &mut walk.scratch, &mut next)?;
        }
        walk.has_branched |= next.urls.len() > 1;
        let is_spent = walk.has_branched && self.steps() > walk.steps_max;
        if is_spent { Err(LoopError::TooComplex) } else { Ok(next.urls) }
    }

    fn visit(
        &self,
        domain: DomainId,
        url: &Url,
        scratch: &mut MatchScratch,
        next: &mut NextUrls<'_>,
    ) -> Result<(), LoopError> {
        let catalog = self.links.view.catalog();
        let pending = self.domain.filter(|(id, ..)| *id == domain).map(|(.., settings)| settings);
        let Some(settings) = pending.or(catalog.domain(domain).map(|it| &it.settings)) else {
            return Ok(());
        };
        let LinkPath { path, .. } = match PathKind::of(url.path()) {
            PathKind::File(file) if catalog.file(domain, file.path).is_some() => return Ok(()),
            PathKind::Link(path) | PathKind::File(path) => path,
            PathKind::Root => LinkPath::ROOT,
            PathKind::Robots | PathKind::Api => return Ok(()),
        };
        let fetched = self.links.fetch(domain, path, url.query()).ok_or(LoopError::Unreadable)?;
        if let Some(found) = self.links.find(domain, (path, url.query()), &fetched) {
            next.add_link(found, url.query());
            return Ok(());
        }
        let is_root = url.path() == "/";
        let pending = self.patterns.filter(|(id, _)| *id == domain).map(|(_, patterns)| patterns);
        let patterns = pending.or(catalog.patterns(domain));
        let patterns = patterns.filter(|_| !is_root || settings.root_url.is_none());
        if !patterns.is_some_and(|patterns| next.add_patterns(patterns, url, scratch)) {
            let own = if is_root { &settings.root_url } else { &settings.not_found_url };
            own.iter().for_each(|target| next.add(target.as_bytes(), Forward::default()));
        }
        Ok(())
    }

    fn charge(&self, more: usize) {
        self.links.steps.update(|steps| steps + more);
    }

    fn own_url(&self, location: &[u8]) -> Option<(DomainId, Url)> {
        let url = Url::parse(str::from_utf8(location).ok()?).ok()?;
        let own_port = url.port().is_none_or(|port| self.ports.contains(&port));
        let domain = self.domain_of(url.host_str()?.trim_end_matches('.'))?;
        (own_port && matches!(url.scheme(), "http" | "https")).then_some((domain, url))
    }

    fn domain_of(&self, host: &str) -> Option<DomainId> {
        let catalog = self.links.view.catalog();
        let pending = |has: &dyn Fn(&Host, &DomainSettings) -> bool| {
            self.domain.filter(|(_, name, settings)| has(name, settings)).map(|(id, ..)| id)
        };
        let is_below =
            |parent: &Host| host.strip_suffix(parent.as_str()).is_some_and(|it| it.ends_with('.'));
        pending(&|name, it| it.other_hosts.iter().chain([name]).any(|it| it.as_str() == host))
            .or_else(|| catalog.domain_of(host.as_bytes()))
            .or_else(|| pending(&|_, settings| settings.wildcard_hosts.iter().any(is_below)))
            .or_else(|| catalog.domain_serving(host.as_bytes()))
    }
}

/// Collects the URLs that one visit may lead to.
struct NextUrls<'c> {
    check: &'c LoopCheck<'c>,
    urls: Vec<Vec<u8>>,
    steps_max: usize,
}

impl NextUrls<'_> {
    fn add(&mut self, target: &[u8], forward: Forward<'_>) {
        let mut url = Vec::new();
        // Past the budget the check fails in any case, and must not hold more memory.
        if self.urls.len() < 2 || self.check.steps() <= self.steps_max {
            write_location(target, forward, &mut url);
            self.check.charge(1 + url.len() / (4 * BYTES_PER_STEP));
            self.urls.push(url);
        }
    }

    fn add_link(&mut self, Match { link, rest }: Match<'_, LinkRef<'_>>, query: Option<&str>) {
        let flags = link.flags();
        if flags.status == RedirectStatus::Gone {
            return;
        }
        let forward = Forward::new(flags, link.code(), rest, query);
        for rule in link.rules() {
            self.check.charge(1 + query.map_or(0, str::len) / BYTES_PER_STEP);
            let holds = rule.conditions().hold_for_query(query.unwrap_or_default());
            if holds != Some(false) {
                rule.targets().for_each(|target| self.add(target, forward));
            }
            if holds == Some(true) {
                return;
            }
        }
        self.add(link.target(), forward);
    }

    /// Returns whether the patterns answer every visitor of the URL.
    fn add_patterns(
        &mut self,
        patterns: &PatternSet,
        url: &Url,
        scratch: &mut MatchScratch,
    ) -> bool {
        let query = url.query().unwrap_or_default();
        let found = patterns.find(url.path(), query, scratch, |found, target| {
            let (pattern, holds) = (&found.pattern, found.conditions().hold_for_query(query));
            if holds != Some(false) && pattern.status != RedirectStatus::Gone {
                self.add(
                    target,
                    Forward::of_query(pattern.forward_query, pattern.query_merge, Some(query)),
                );
            }
            holds == Some(true)
        });
        self.check.charge(scratch.steps / MATCH_STEPS_PER_STEP);
        !matches!(found, Ok(None))
    }
}

/// A last label that starts with a digit may make the host an IPv4 address in disguise.
fn is_word(label: &str) -> bool {
    label.starts_with(|c: char| c.is_ascii_alphabetic())
}
