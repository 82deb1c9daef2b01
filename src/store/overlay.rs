//! Changes that are decided but not yet on disk, laid over the index so that each change sees those
//! before it. Dropping an overlay undoes all of them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::codes::{Permutation, UsedCodes, random_counter};
use super::index::{Index, link_at};
use super::log::Batch;
use super::record::{CodeRecord, LinkRef, Meta, encode_link, encode_tombstone};
use super::view::folds_to;
use super::{Catalog, Receipt};
use crate::link::{Code, DomainId, Link, LinkId, Spec, fold};
use crate::sys::clock::UnixSecs;

/// A speculation numbers its new links from here, above all real IDs.
pub const PROVISIONAL_IDS: LinkId = 1 << 48;

/// Something that a decision read, and so depends on. Each also depends on the keys and domains.
#[derive(PartialEq, Eq, Hash)]
pub enum Dependency {
    Code(DomainId, Vec<u8>),
    /// The links that ignore case and have this folded code.
    Folded(DomainId, Vec<u8>),
    /// The links with this owner and target.
    Target(DomainId, String, Vec<u8>),
    AnyLink(DomainId),
    Receipt([u8; 16]),
}

pub(super) struct SpeculationContext<'a> {
    /// Records from the cluster's database that the index lacks, oldest first.
    pub fetched: &'a [Vec<u8>],
    pub reads: RefCell<HashSet<Dependency>>,
}

/// Offsets in the batch by hash, oldest first.
type Offsets = FxHashMap<u64, Vec<usize>>;

pub struct Overlay<'a> {
    index: &'a Index,
    permutation: &'a Permutation,
    batch: Batch,
    by_code: Offsets,
    by_folded: Offsets,
    by_target: Offsets,
    domains_with_links: FxHashSet<DomainId>,
    receipts: HashMap<[u8; 16], Receipt>,
    catalog: Cow<'a, Catalog>,
    used_codes: Cow<'a, UsedCodes>,
    /// Reserved counters that are not used yet. `None` in a dry run.
    counters: Option<Range<u64>>,
    next_link_id: LinkId,
    /// Set only in a speculation.
    speculation: Option<&'a SpeculationContext<'a>>,
}

impl<'a> Overlay<'a> {
    pub fn new(index: &'a Index, permutation: &'a Permutation, counters: Range<u64>) -> Self {
        Self {
            index,
            permutation,
            batch: Batch::default(),
            by_code: Offsets::default(),
            by_folded: Offsets::default(),
            by_target: Offsets::default(),
            domains_with_links: FxHashSet::default(),
            receipts: HashMap::new(),
            catalog: Cow::Borrowed(&index.catalog),
            used_codes: Cow::Borrowed(&index.used_codes),
            counters: Some(counters),
            next_link_id: index.next_link_id,
            speculation: None,
        }
    }

    /// Turns this into a speculation for a cluster: it starts from the fetched records, tracks all
    /// that it reads, and gives links provisional IDs.
    pub fn for_speculation(mut self, speculation: &'a SpeculationContext<'a>) -> Self {
        for record in speculation.fetched {
            match Meta::decode(record) {
                Some(meta) => self.put(meta),
                None => self.put_code(|out| out.extend_from_slice(record)),
            }
        }
        Self { speculation: Some(speculation), next_link_id: PROVISIONAL_IDS, ..self }
    }

    /// Returns an overlay for a dry run. Its codes are random, so as not to reveal the next ones.
    pub fn for_dry_run(&self) -> Self {
        let overlay = Self { counters: None, ..Self::new(self.index, self.permutation, 0..0) };
        self.speculation.into_iter().fold(overlay, Self::for_speculation)
    }

    pub fn bytes(&self) -> usize {
        self.batch.bytes().len()
    }

    /// Returns the batch, and the counters that are left once it is durable.
    pub fn finish(self) -> (Batch, Range<u64>) {
        (self.batch, self.counters.unwrap_or_default())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn find(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'_>> {
        self.track_read(|| Dependency::Code(domain, code.into()));
        (self.pending(&self.by_code, self.index.seeds.code(domain, code)))
            .find(|record| record.is(domain, code))
            .or_else(|| self.index.find(domain, code))
    }

    /// Whether a link with another code ignores case and folds as `code` does.
    pub fn has_case_variant(&self, domain: DomainId, code: &Code) -> bool {
        let folded = fold(code.as_bytes());
        self.track_read(|| Dependency::Folded(domain, folded.clone()));
        let hash = self.index.seeds.code(domain, &folded);
        let stored = self.index.folded.iter().flat_map(|table| table.candidates(hash));
        let stored = stored.filter_map(|position| link_at(&self.index.segments, position));
        self.current(&self.by_folded, hash, stored).any(|link| {
            link.domain() == domain
                && link.flags().ignore_case
                && link.code() != code.as_bytes()
                && folds_to(link.code(), &folded)
        })
    }

    /// The links on `domain` with the owner and target of `spec`.
    pub fn same_target(&self, domain: DomainId, spec: &Spec) -> impl Iterator<Item = LinkRef<'_>> {
        self.track_read(|| {
            Dependency::Target(domain, spec.owner.clone(), spec.target.as_bytes().into())
        });
        let hash = self.index.seeds.target(domain, spec.owner.as_bytes(), spec.target.as_bytes());
        let stored = self.index.by_target.candidates(hash).filter_map(|id| self.index.link(id));
        self.current(&self.by_target, hash, stored).filter(move |link| {
            link.domain() == domain
                && link.target() == spec.target.as_bytes()
                && link.owner() == spec.owner
        })
    }

    pub fn has_links(&self, domain: DomainId) -> bool {
        self.track_read(|| Dependency::AnyLink(domain));
        self.domains_with_links.contains(&domain)
            || self.index.links_by_domain.get(&domain).is_some_and(|links| *links > 0)
    }

    pub fn receipt(&self, key: [u8; 16], now: UnixSecs) -> Option<Receipt> {
        self.track_read(|| Dependency::Receipt(key));
        self.receipts.get(&key).cloned().or_else(|| self.index.receipt(key, now))
    }

    pub fn receipt_count(&self) -> usize {
        self.index.receipts.len() + self.receipts.len()
    }

    /// Returns the next code. Its block is reserved in this batch, before anyone can see the code.
    pub fn next_code(&mut self) -> Code {
        // A speculation that uses up its lease draws at random: the database checks every code.
        if self.speculation.is_none() && self.counters.as_ref().is_some_and(Range::is_empty) {
            let block = self.used_codes.to_mut().reserve();
            self.put(Meta::CodeBlock(block.clone()));
            self.counters = Some(block);
        }
        let counter = self.counters.as_mut().and_then(Range::next).unwrap_or_else(random_counter);
        self.permutation.code(counter)
    }

    pub fn next_link_id(&mut self) -> LinkId {
        self.next_link_id += 1;
        self.next_link_id - 1
    }

    pub fn put_new_link(&mut self, link: &Link) {
        self.put_code(|out| encode_link(link, None, out));
    }

    /// Writes a stored link again, carrying over the fields that this version does not know.
    pub fn rewrite_link(&mut self, link: &Link) {
        let earlier = self.find(link.domain, link.code.as_bytes()).and_then(CodeRecord::link);
        let mut record = Vec::new();
        encode_link(link, earlier, &mut record);
        self.put_code(|out| out.append(&mut record));
    }

    pub fn put_tombstone(&mut self, link: &Link) {
        self.put_code(|out| encode_tombstone(link, out));
    }

    pub fn put(&mut self, meta: Meta) {
        meta.encode(self.batch.out());
        match meta {
            Meta::Receipt(receipt) => drop(self.receipts.insert(receipt.request.key, receipt)),
            Meta::Key(key) => self.catalog.to_mut().put_key(key),
            Meta::Domain(domain) => self.catalog.to_mut().put_domain(domain),
            Meta::DefaultDomain(id) => self.catalog.to_mut().default_domain = id,
            _ => {}
        }
    }

    fn track_read(&self, read: impl FnOnce() -> Dependency) {
        if let Some(speculation) = self.speculation {
            speculation.reads.borrow_mut().insert(read());
        }
    }

    /// Appends the link or tombstone that `encode` writes, and indexes it.
    fn put_code(&mut self, encode: impl FnOnce(&mut Vec<u8>)) {
        let (seeds, offset) = (self.index.seeds, self.bytes());
        encode(self.batch.out());
        let Some(record) = CodeRecord::parse(&self.batch.bytes()[offset..]) else { return };
        let (domain, code) = (record.domain(), record.code());
        self.by_code.entry(seeds.code(domain, code)).or_default().push(offset);
        let Some(link) = record.link() else { return };
        let target_hash = seeds.target(domain, link.owner_bytes(), link.target());
        self.by_target.entry(target_hash).or_default().push(offset);
        if link.flags().ignore_case {
            self.by_folded.entry(seeds.code(domain, &fold(code))).or_default().push(offset);
        }
        self.domains_with_links.insert(domain);
    }

    /// Returns this overlay's records with a hash, latest first.
    fn pending<'s>(
        &'s self,
        offsets: &'s Offsets,
        hash: u64,
    ) -> impl Iterator<Item = CodeRecord<'s>> {
        let offsets = offsets.get(&hash).into_iter().flatten().rev();
        offsets.filter_map(|offset| CodeRecord::parse(&self.batch.bytes()[*offset..]))
    }

    /// Returns the current version of each link with a hash, whether pending or stored.
    fn current<'s>(
        &'s self,
        offsets: &'s Offsets,
        hash: u64,
        stored: impl Iterator<Item = LinkRef<'s>>,
    ) -> impl Iterator<Item = LinkRef<'s>> {
        let pending = self.pending(offsets, hash).filter_map(CodeRecord::link);
        pending.chain(stored).filter_map(|link| self.find(link.domain(), link.code())?.link())
    }
}
