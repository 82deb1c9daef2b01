//! Finds a path's link away from the workers: among all shards' links, and as if some changes had
//! been stored.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use crate::limits::CODE_MAX_BYTES;
use crate::link::{Code, DomainId, Link, LinkSource, Match, Resolver, Spec, fold};
use crate::store::record::{CodeRecord, encode_link};
use crate::store::{LinkRef, View};

/// Work is counted in steps of about one look-up in memory.
pub(super) const BYTES_PER_STEP: usize = 16;
const REMOTE_STEPS: usize = 60;

/// The links that a shard's view lacks, because other shards hold them.
pub trait RemoteLinks: Sync {
    /// Returns at least the links with one of `codes`, or that ignore case and have one of `folded`.
    fn links(&self, domain: DomainId, codes: &[Vec<u8>], folded: &[Vec<u8>]) -> Option<Vec<Link>>;
}

type ByCode<T> = HashMap<(DomainId, Vec<u8>), T>;

/// The records that other shards have for one path.
#[derive(Default)]
pub(super) struct Fetched(Vec<Vec<u8>>);

pub(super) struct AssumedLinks<'a> {
    pub view: &'a View,
    remote: Option<&'a dyn RemoteLinks>,
    /// The records of the pending links.
    pending: ByCode<Vec<u8>>,
    /// The codes of those that ignore case.
    folded: ByCode<Vec<u8>>,
    pub steps: Cell<usize>,
}

impl<'a> AssumedLinks<'a> {
    pub fn new(view: &'a View, remote: Option<&'a dyn RemoteLinks>) -> Self {
        let (pending, folded, steps) = Default::default();
        Self { view, remote, pending, folded, steps }
    }

    pub fn assume(&mut self, domain: DomainId, code: &Code, spec: &Spec) {
        if spec.flags.ignore_case {
            self.folded.insert((domain, fold(code.as_bytes())), code.as_bytes().into());
        }
        let link = Link { id: 0, version: 1, domain, code: code.clone(), spec: spec.clone() };
        self.pending.insert((domain, code.as_bytes().into()), record_of(&link));
    }

    pub fn forget(&mut self, domain: DomainId, code: &Code) {
        self.pending.remove(&(domain, code.as_bytes().into()));
    }

    pub fn has(&self, domain: DomainId, code: &Code) -> bool {
        OneDomain { links: self, domain, fetched: &Fetched::default() }
            .exact(code.as_bytes())
            .is_some()
    }

    /// Returns `None` if another shard's links could not be read.
    pub fn fetch(&self, domain: DomainId, path: &str, query: Option<&str>) -> Option<Fetched> {
        let Some(remote) = self.remote else { return Some(Fetched::default()) };
        self.steps.update(|steps| steps + REMOTE_STEPS);
        let wanted = CodeCollector::default();
        Resolver::growing().search_with_query(&wanted, path, query);
        let links = remote.links(domain, &wanted.codes.take(), &wanted.folded.take())?;
        Some(Fetched(links.iter().map(record_of).collect()))
    }

    /// Unlike a visit, it takes no notice of deleted links.
    pub fn find<'s, 'p>(
        &'s self,
        domain: DomainId,
        (path, query): (&'p str, Option<&str>),
        fetched: &'s Fetched,
    ) -> Option<Match<'p, LinkRef<'s>>> {
        Resolver::growing().search_with_query(
            &OneDomain { links: self, domain, fetched },
            path,
            query,
        )
    }
}

fn record_of(link: &Link) -> Vec<u8> {
    let mut record = Vec::new();
    encode_link(link, None, &mut record);
    record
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

    fn has_queries(&self) -> bool {
        true
    }

    fn forwards_path((): ()) -> bool {
        false
    }
}

/// The pending links, over the view's and those fetched from other shards.
struct OneDomain<'s> {
    links: &'s AssumedLinks<'s>,
    domain: DomainId,
    fetched: &'s Fetched,
}

impl<'s> OneDomain<'s> {
    fn fetched(&self) -> impl Iterator<Item = CodeRecord<'s>> {
        self.fetched.0.iter().filter_map(|record| CodeRecord::parse(record))
    }
}

impl<'s> LinkSource for OneDomain<'s> {
    type Link = LinkRef<'s>;

    fn exact(&self, code: &[u8]) -> Option<LinkRef<'s>> {
        self.links.steps.update(|steps| steps + 1);
        if code.len() > CODE_MAX_BYTES {
            return None;
        }
        let pending = self.links.pending.get(&(self.domain, code.into()));
        (pending.and_then(|record| CodeRecord::parse(record)))
            .or_else(|| self.links.view.find(self.domain, code).map(CodeRecord::from))
            .or_else(|| self.fetched().find(|record| record.code() == code))?
            .link_for_visits()
    }

    fn folded(&self, folded: &[u8]) -> Option<LinkRef<'s>> {
        self.links.steps.update(|steps| steps + 1 + folded.len() / BYTES_PER_STEP);
        let stored = self.links.view.find_folded(self.domain, folded).map(LinkRef::code);
        let pending = self.links.folded.get(&(self.domain, folded.into())).map(Vec::as_slice);
        let fetched = self.fetched().map(CodeRecord::code).filter(|code| fold(code) == folded);
        let codes = stored.into_iter().chain(pending).chain(fetched);
        codes.filter_map(|code| self.exact(code)).find(|link| link.flags().ignore_case)
    }

    fn has_folded(&self) -> bool {
        true
    }

    fn has_queries(&self) -> bool {
        true
    }

    fn forwards_path(link: LinkRef<'s>) -> bool {
        link.forwards_path()
    }

    fn has_exact_path(link: LinkRef<'s>) -> bool {
        link.flags().exact_path
    }
}
