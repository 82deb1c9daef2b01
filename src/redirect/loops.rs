//! Finds redirect loops before they are stored, by following a URL with the real resolver as if
//! the pending changes had been made.
//!
//! Every link counts as live here, since time alone can make it so.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use url::Url;

use super::location::{Forward, write_location};
use super::path::PathKind;
use crate::limits::CODE_MAX_BYTES;
use crate::link::{Code, DomainId, Flags, Host, Link, LinkSource, Resolver, Spec, fold, host_of};
use crate::store::{DomainSettings, LinkRef, View};

/// Browsers give up here, so a longer chain is as bad as a loop.
const HOPS_MAX: usize = 20;
/// Work is counted in steps of about one look-up in memory. A hop costs these, and more for a long URL.
const HOP_STEPS: usize = 10;
const URL_BYTES_PER_STEP: usize = 16;
const REMOTE_HOP_STEPS: usize = 60;
/// Stands for a domain that has no number yet, and so no links.
const NEW_DOMAIN: DomainId = DomainId::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopError {
    Found,
    /// Another shard's links could not be read.
    Unreadable,
}

#[derive(Clone, Copy)]
struct Hop<'a> {
    target: &'a [u8],
    flags: Flags,
}

impl<'a> From<LinkRef<'a>> for Hop<'a> {
    fn from(link: LinkRef<'a>) -> Self {
        Self { target: link.target(), flags: link.flags() }
    }
}

type ByCode<T> = HashMap<(DomainId, Vec<u8>), T>;

/// The links that a shard's view lacks, because other shards hold them.
pub trait RemoteLinks: Sync {
    /// Returns at least the links with one of `codes`, or that ignore case and have one of `folded`.
    fn links(&self, domain: DomainId, codes: &[Vec<u8>], folded: &[Vec<u8>]) -> Option<Vec<Link>>;
}

pub struct LoopCheck<'a> {
    view: &'a View,
    remote: Option<&'a dyn RemoteLinks>,
    /// The ports, besides 80 and 443, on which a known host is this server.
    ports: &'a [u16],
    links: ByCode<(Vec<u8>, Flags)>,
    /// The codes of the pending links that ignore case.
    folded: ByCode<Vec<u8>>,
    domain: Option<(DomainId, &'a Host, &'a DomainSettings)>,
    steps: Cell<usize>,
}

impl<'a> LoopCheck<'a> {
    pub fn new(view: &'a View, ports: &'a [u16], remote: Option<&'a dyn RemoteLinks>) -> Self {
        let (links, folded) = (HashMap::new(), HashMap::new());
        Self { view, remote, ports, links, folded, domain: None, steps: Cell::new(0) }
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
        let code = code.as_bytes().to_vec();
        if spec.flags.ignore_case {
            self.folded.insert((domain, fold(&code)), code.clone());
        }
        self.links.insert((domain, code), (spec.target.as_bytes().into(), spec.flags));
    }

    /// Undoes [`LoopCheck::assume_link`].
    pub fn forget_link(&mut self, domain: DomainId, code: &Code) {
        self.links.remove(&(domain, code.as_bytes().into()));
    }

    pub fn has_link(&self, domain: DomainId, code: &Code) -> bool {
        AssumedLinks { check: self, domain, fetched: &[] }.exact(code.as_bytes()).is_some()
    }

    /// Makes the check act as if this new or changed domain were stored.
    pub fn assume_domain(&mut self, host: &'a Host, settings: &'a DomainSettings) {
        let id = self.view.catalog().domain_of(host.as_str().as_bytes());
        self.domain = Some((id.unwrap_or(NEW_DOMAIN), host, settings));
    }

    /// Returns the work done so far, in steps of about one look-up in memory.
    pub fn steps(&self) -> usize {
        self.steps.get()
    }

    /// Follows redirects from `start` until they leave this server or end.
    pub fn follow(&self, start: &[u8]) -> Result<(), LoopError> {
        let (mut resolver, mut location) = (Resolver::default(), start.to_vec());
        for _ in 0..HOPS_MAX {
            match self.next(&mut resolver, &location) {
                Some(next) => location = next?,
                None => return Ok(()),
            }
        }
        Err(LoopError::Found)
    }

    fn next(&self, resolver: &mut Resolver, location: &[u8]) -> Option<Result<Vec<u8>, LoopError>> {
        self.steps.update(|steps| steps + HOP_STEPS + location.len() / URL_BYTES_PER_STEP);
        let (domain, url) = self.own_url(location)?;
        let settings = match self.domain {
            Some((id, _, settings)) if id == domain => settings,
            _ => &self.view.catalog().domain(domain)?.settings,
        };
        let path = match PathKind::of(url.path()) {
            PathKind::Link(link) => link.path,
            PathKind::Root => return Some(Ok(settings.root_url.as_ref()?.as_bytes().into())),
            _ => return None,
        };
        let fetched = self.remote.map_or(Some(Vec::new()), |remote| {
            self.steps.update(|steps| steps + REMOTE_HOP_STEPS);
            let wanted = CodeCollector::default();
            resolver.search(&wanted, path);
            remote.links(domain, &wanted.codes.take(), &wanted.folded.take())
        });
        let Some(fetched) = fetched else { return Some(Err(LoopError::Unreadable)) };
        let Some(found) =
            resolver.search(&AssumedLinks { check: self, domain, fetched: &fetched }, path)
        else {
            return Some(Ok(settings.not_found_url.as_ref()?.as_bytes().into()));
        };
        let mut next = Vec::new();
        let forward = Forward::new(found.link.flags, found.rest, url.query());
        write_location(found.link.target, forward, &mut next);
        Some(Ok(next))
    }

    fn own_url(&self, location: &[u8]) -> Option<(DomainId, Url)> {
        let url = Url::parse(str::from_utf8(location).ok()?).ok()?;
        let own_port = url.port().is_none_or(|port| self.ports.contains(&port));
        let domain = self.domain_of(url.host_str()?.trim_end_matches('.'))?;
        (own_port && matches!(url.scheme(), "http" | "https")).then_some((domain, url))
    }

    fn domain_of(&self, host: &str) -> Option<DomainId> {
        let pending = self.domain.filter(|(_, name, settings)| {
            name.as_str() == host || settings.other_hosts.iter().any(|other| other.as_str() == host)
        });
        pending.map(|(id, ..)| id).or_else(|| self.view.catalog().domain_of(host.as_bytes()))
    }
}

/// A last label that starts with a digit may make the host an IPv4 address in disguise.
fn is_word(label: &str) -> bool {
    label.starts_with(|c: char| c.is_ascii_alphabetic())
}

/// A source without links. It records every code that the resolver tries for a path.
#[derive(Default)]
struct CodeCollector {
    codes: RefCell<Vec<Vec<u8>>>,
    folded: RefCell<Vec<Vec<u8>>>,
}

impl LinkSource for CodeCollector {
    type Link = ();

    fn exact(&self, code: &[u8]) -> Option<()> {
        self.codes.borrow_mut().extend((code.len() <= CODE_MAX_BYTES).then(|| code.into()));
        None
    }

    fn folded(&self, folded: &[u8]) -> Option<()> {
        self.folded.borrow_mut().push(folded.into());
        None
    }

    fn has_folded(&self) -> bool {
        true
    }

    fn forwards_path((): ()) -> bool {
        false
    }
}

/// The pending links, over the view's and those fetched from other shards.
struct AssumedLinks<'c> {
    check: &'c LoopCheck<'c>,
    domain: DomainId,
    fetched: &'c [Link],
}

impl<'c> LinkSource for AssumedLinks<'c> {
    type Link = Hop<'c>;

    fn exact(&self, code: &[u8]) -> Option<Hop<'c>> {
        self.check.steps.update(|steps| steps + 1);
        if code.len() > CODE_MAX_BYTES {
            return None;
        }
        match self.check.links.get(&(self.domain, code.into())) {
            Some((target, flags)) => Some(Hop { target, flags: *flags }),
            None => self.check.view.find(self.domain, code).map(Hop::from).or_else(|| {
                let Link { spec, .. } =
                    self.fetched.iter().find(|link| link.code.as_bytes() == code)?;
                Some(Hop { target: spec.target.as_bytes(), flags: spec.flags })
            }),
        }
    }

    fn folded(&self, folded: &[u8]) -> Option<Hop<'c>> {
        self.check.steps.update(|steps| steps + 1 + folded.len() / URL_BYTES_PER_STEP);
        let stored = self.check.view.find_folded(self.domain, folded).map(LinkRef::code);
        let pending = self.check.folded.get(&(self.domain, folded.into())).map(Vec::as_slice);
        let fetched = self.fetched.iter().map(|link| link.code.as_bytes());
        let codes =
            stored.into_iter().chain(pending).chain(fetched.filter(|it| fold(it) == folded));
        codes.filter_map(|code| self.exact(code)).find(|hop| hop.flags.ignore_case)
    }

    fn has_folded(&self) -> bool {
        true
    }

    fn forwards_path(hop: Hop<'c>) -> bool {
        hop.flags.forward_path
    }
}
