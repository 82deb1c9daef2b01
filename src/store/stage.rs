//! A group of changes that is decided but not yet on disk, laid over the index, so that each change
//! sees those before it. Dropping a stage undoes all of it.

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

/// A trial numbers its new links from here, above all real IDs.
pub const PROVISIONAL_IDS: LinkId = 1 << 48;

/// Something that a decision rests on. Each also rests on the keys and domains.
#[derive(PartialEq, Eq, Hash)]
pub enum Read {
    Code(DomainId, Vec<u8>),
    /// The links that ignore case and have this folded code.
    Folded(DomainId, Vec<u8>),
    /// The links with this owner and target.
    Target(DomainId, String, Vec<u8>),
    AnyLink(DomainId),
    Receipt([u8; 16]),
}

pub(super) struct Notes<'a> {
    /// Records that the index lacks, oldest first.
    pub known: &'a [Vec<u8>],
    pub reads: RefCell<HashSet<Read>>,
}

/// Offsets in the batch by hash, oldest first.
type Offsets = FxHashMap<u64, Vec<usize>>;

pub struct Stage<'a> {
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
    /// Only in a trial.
    notes: Option<&'a Notes<'a>>,
}

impl<'a> Stage<'a> {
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
            notes: None,
        }
    }

    /// Makes this a trial for a shared journal: it starts from the records that `notes` knows
    /// beyond the index, notes all that it looks at, and gives links provisional IDs.
    pub fn on_trial(mut self, notes: &'a Notes<'a>) -> Self {
        for record in notes.known {
            match Meta::decode(record) {
                Some(meta) => self.put(meta),
                None => self.put_code(|out| out.extend_from_slice(record)),
            }
        }
        Self { notes: Some(notes), next_link_id: PROVISIONAL_IDS, ..self }
    }

    /// A stage for a dry run. Its codes are random, or it would give away the next real ones.
    pub fn rehearsal(&self) -> Self {
        let stage = Self { counters: None, ..Self::new(self.index, self.permutation, 0..0) };
        self.notes.into_iter().fold(stage, Self::on_trial)
    }

    pub fn bytes(&self) -> usize {
        self.batch.bytes().len()
    }

    /// The batch, and the counters that are left once it is durable.
    pub fn finish(self) -> (Batch, Range<u64>) {
        (self.batch, self.counters.unwrap_or_default())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn find(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'_>> {
        self.note(|| Read::Code(domain, code.into()));
        (self.staged(&self.by_code, self.index.seeds.code(domain, code)))
            .find(|record| record.is(domain, code))
            .or_else(|| self.index.find(domain, code))
    }

    /// Whether a link with another code ignores case and folds as `code` does.
    pub fn has_case_twin(&self, domain: DomainId, code: &Code) -> bool {
        let folded = fold(code.as_bytes());
        self.note(|| Read::Folded(domain, folded.clone()));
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
        self.note(|| Read::Target(domain, spec.owner.clone(), spec.target.as_bytes().into()));
        let hash = self.index.seeds.target(domain, spec.owner.as_bytes(), spec.target.as_bytes());
        let stored = self.index.by_target.candidates(hash).filter_map(|id| self.index.link(id));
        self.current(&self.by_target, hash, stored).filter(move |link| {
            link.domain() == domain
                && link.target() == spec.target.as_bytes()
                && link.owner() == spec.owner
        })
    }

    pub fn has_links(&self, domain: DomainId) -> bool {
        self.note(|| Read::AnyLink(domain));
        self.domains_with_links.contains(&domain)
            || self.index.links_by_domain.get(&domain).is_some_and(|links| *links > 0)
    }

    pub fn receipt(&self, key: [u8; 16], now: UnixSecs) -> Option<Receipt> {
        self.note(|| Read::Receipt(key));
        self.receipts.get(&key).cloned().or_else(|| self.index.receipt(key, now))
    }

    pub fn receipt_count(&self) -> usize {
        self.index.receipts.len() + self.receipts.len()
    }

    /// The next code. Its block is reserved in this same batch, before anyone can see the code.
    pub fn next_code(&mut self) -> Code {
        // A trial that outruns its lease draws at random: the journal checks every code anyway.
        if self.notes.is_none() && self.counters.as_ref().is_some_and(Range::is_empty) {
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

    /// Writes a stored link again, with the fields of its last record that this version does not know.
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

    fn note(&self, read: impl FnOnce() -> Read) {
        if let Some(notes) = self.notes {
            notes.reads.borrow_mut().insert(read());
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

    /// The latest first.
    fn staged<'s>(
        &'s self,
        offsets: &'s Offsets,
        hash: u64,
    ) -> impl Iterator<Item = CodeRecord<'s>> {
        let offsets = offsets.get(&hash).into_iter().flatten().rev();
        offsets.filter_map(|offset| CodeRecord::parse(&self.batch.bytes()[*offset..]))
    }

    /// What has become of the staged and the stored links with a hash.
    fn current<'s>(
        &'s self,
        offsets: &'s Offsets,
        hash: u64,
        stored: impl Iterator<Item = LinkRef<'s>>,
    ) -> impl Iterator<Item = LinkRef<'s>> {
        let staged = self.staged(offsets, hash).filter_map(CodeRecord::link);
        staged.chain(stored).filter_map(|link| self.find(link.domain(), link.code())?.link())
    }
}
