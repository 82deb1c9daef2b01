//! Changes that are decided but not yet on disk, laid over the index so that each change sees those
//! before it. Dropping an overlay undoes all of them.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ban::covering_hashes;
use super::codes::{Permutation, UsedCodes, random_counter};
use super::index::by_stem::stem_hash;
use super::index::{Index, receipt_at};
use super::log::Batch;
use super::lookup::folds_to;
use super::receipt::{ReceiptLedger, is_unexpired};
use super::record::{CodeRecord, LinkRef, Meta, encode_link, encode_tombstone};
use super::{Account, Catalog, Receipt, Refusal};
use crate::limits::{LOOKUPS_PER_CHANGE, LOOKUPS_PER_TRANSACTION, SIMILAR_FORWARDERS_MAX};
use crate::link::{Code, DomainId, Link, LinkId, Spec, fold, stem};
use crate::sys::clock::UnixSecs;

/// A speculation numbers its new links from here, above all real IDs.
pub const PROVISIONAL_IDS: LinkId = 1 << 48;

/// Something that a decision read, and so depends on. Each also depends on the keys and domains.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Dependency {
    Code(DomainId, Vec<u8>),
    /// The records that ignore case and have this folded code.
    Folded(DomainId, Vec<u8>),
    /// The [forwarders](CodeRecord::is_forwarder) with this stem.
    Forwarders(DomainId, Vec<u8>),
    /// The [irregular](CodeRecord::is_irregular) records with this stem.
    Irregular(DomainId, Vec<u8>),
    /// The links with this owner and target that can be live.
    Target(DomainId, String, Vec<u8>),
    AnyLink(DomainId),
    /// The spent visits of the link with this code and ID.
    Spent(DomainId, Vec<u8>, LinkId),
    Receipt([u8; 16]),
}

/// What a speculation starts from, besides the index.
#[derive(Clone, Copy)]
pub struct Premises<'a> {
    /// Records from the cluster's databases that the index lacks, oldest first.
    pub fetched: &'a [Vec<u8>],
    /// What a database has too many rows of. A change that would depend on it is refused.
    pub crowded: &'a HashSet<Dependency>,
    /// The newest format that the database can store. A change that can be recorded in more than
    /// one way uses no later one.
    pub format: u32,
    /// How many bytes history, which needs format 2, may take.
    pub history_room: u64,
    /// The number of the database that is to store the changes.
    pub database: u8,
    /// Returns a code's database for each size that the cluster has had, from one to the present.
    pub databases_of: &'a dyn Fn(DomainId, &Code) -> &'static [u8],
}

pub(super) struct SpeculationContext<'a> {
    pub premises: Premises<'a>,
    pub reads: RefCell<HashSet<Dependency>>,
}

/// A code costs one more look-up for each so many bytes, and so does a target that is compared.
const CODE_BYTES_PER_LOOKUP: usize = 64;
const TARGET_BYTES_PER_LOOKUP: usize = 4096;

/// The hashes under which a record is found, other than by its code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SecondaryKey {
    Folded(u64),
    Forwarder(u64),
    Irregular(u64),
    Target(u64),
}

/// The links that a dry run has decided so far, kept while it does not hold the index.
pub(super) struct Pending {
    batch: Batch,
    by_code: FxHashMap<u64, Vec<usize>>,
    secondary: BTreeSet<(SecondaryKey, usize)>,
    lookups_left: Cell<usize>,
    next_link_id: LinkId,
}

pub struct Overlay<'a> {
    index: &'a Index,
    permutation: &'a Permutation,
    batch: Batch,
    /// The offset in the batch of each code's latest record, by the code's hash.
    by_code: FxHashMap<u64, Vec<usize>>,
    /// The same offsets, by their other keys.
    secondary: BTreeSet<(SecondaryKey, usize)>,
    /// What is left of the current transaction's budget.
    lookups_left: Cell<usize>,
    domains_with_links: FxHashSet<DomainId>,
    spent: FxHashMap<LinkId, u64>,
    receipts: HashMap<[u8; 16], Receipt>,
    receipt_ledger: ReceiptLedger,
    catalog: Cow<'a, Catalog>,
    used_codes: Cow<'a, UsedCodes>,
    /// Reserved counters that are not used yet. `None` in a dry run.
    counters: Option<Range<u64>>,
    next_link_id: LinkId,
    /// The size of the batch up to which it takes history and entries of the feed.
    history_room: u64,
    /// Set only in a speculation.
    speculation: Option<&'a SpeculationContext<'a>>,
}

impl<'a> Overlay<'a> {
    pub fn new(index: &'a Index, permutation: &'a Permutation, counters: Range<u64>) -> Self {
        Self {
            index,
            permutation,
            batch: Batch::default(),
            by_code: FxHashMap::default(),
            secondary: BTreeSet::new(),
            lookups_left: Cell::new(0),
            domains_with_links: FxHashSet::default(),
            spent: FxHashMap::default(),
            receipts: HashMap::new(),
            receipt_ledger: ReceiptLedger::default(),
            catalog: Cow::Borrowed(&index.catalog),
            used_codes: Cow::Borrowed(&index.used_codes),
            counters: Some(counters),
            next_link_id: index.next_link_id,
            history_room: 0,
            speculation: None,
        }
    }

    /// Lets it record history, for as long as it has added no more than `bytes`.
    pub fn with_history_room(self, bytes: u64) -> Self {
        Self { history_room: bytes.saturating_add(self.bytes() as u64), ..self }
    }

    pub fn has_history_room(&self, bytes: usize) -> bool {
        ((self.bytes() + bytes) as u64) < self.history_room
    }

    /// Turns this into a speculation for a cluster: it starts from the fetched records, tracks all
    /// that it reads, and gives links provisional IDs.
    pub fn for_speculation(mut self, speculation: &'a SpeculationContext<'a>) -> Self {
        for record in speculation.premises.fetched {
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

    /// Returns an overlay for a step of a dry run, with what the steps before it have left.
    pub(super) fn resume_dry_run(
        index: &'a Index,
        permutation: &'a Permutation,
        pending: Option<Pending>,
    ) -> Self {
        let mut new = Self { counters: None, ..Self::new(index, permutation, 0..0) };
        let Some(Pending { batch, by_code, secondary, lookups_left, next_link_id }) = pending
        else {
            new.begin_transaction();
            return new;
        };
        let next_link_id = next_link_id.max(new.next_link_id);
        Self { batch, by_code, secondary, lookups_left, next_link_id, ..new }
    }

    pub(super) fn into_pending(self) -> Pending {
        // Every field is named, so that a new index of pending links cannot be forgotten.
        let Self {
            batch,
            by_code,
            secondary,
            lookups_left,
            next_link_id,
            index: _,
            permutation: _,
            domains_with_links: _,
            spent: _,
            receipts: _,
            receipt_ledger: _,
            catalog: _,
            used_codes: _,
            counters: _,
            history_room: _,
            speculation: _,
        } = self;
        Pending { batch, by_code, secondary, lookups_left, next_link_id }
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

    pub fn begin_transaction(&mut self) {
        self.lookups_left.set(LOOKUPS_PER_TRANSACTION);
    }

    /// Adds a change's share to the budget, so that a costly change cannot starve the next one.
    pub fn begin_change(&mut self) {
        *self.lookups_left.get_mut() += LOOKUPS_PER_CHANGE;
    }

    /// Fails once the budget is spent. Every loop whose length depends on stored links must ask.
    pub fn check_budget(&self) -> Result<(), Refusal> {
        if self.lookups_left.get() > 0 { Ok(()) } else { Err(Refusal::TooManyLookups) }
    }

    pub fn find(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'_>> {
        self.charge(1 + code.len() / CODE_BYTES_PER_LOOKUP);
        self.track_read(|| Dependency::Code(domain, code.into()));
        (self.pending_offset(domain, code).and_then(|offset| self.pending_at(offset)))
            .or_else(|| self.index.find(domain, code))
            .map(|record| self.with_spent_visits(record))
    }

    /// Whether a record of this format can be stored.
    pub fn allows_format(&self, format: u32) -> bool {
        self.speculation.is_none_or(|speculation| format <= speculation.premises.format)
    }

    /// See [`Premises::databases_of`].
    pub fn databases_of(&self, domain: DomainId, code: &Code) -> &'static [u8] {
        self.speculation.map_or(&[0], |it| (it.premises.databases_of)(domain, code))
    }

    /// Whether a link with this code can be stored with the other changes.
    pub fn may_generate(&self, domain: DomainId, code: &Code) -> bool {
        let database = self.speculation.map_or(0, |it| it.premises.database);
        self.databases_of(domain, code).last() == Some(&database)
    }

    /// The records that ignore case and have this folded code: one link at most, and tombstones.
    pub fn ignoring_case(&self, domain: DomainId, folded: &[u8]) -> Vec<CodeRecord<'_>> {
        self.charge(1 + folded.len() / CODE_BYTES_PER_LOOKUP);
        self.track_read(|| Dependency::Folded(domain, folded.into()));
        let hash = self.index.seeds.code(domain, folded);
        let stored = self.index.folded.iter().flat_map(|table| table.candidates(hash));
        let stored = stored.filter_map(|position| self.index.segments.code_record(position));
        (self.current(SecondaryKey::Folded(hash), stored))
            .filter(|it| it.domain() == domain && it.ignores_case() && folds_to(it.code(), folded))
            .collect()
    }

    /// The [forwarders](CodeRecord::is_forwarder) with the same stem as `code`.
    pub fn forwarders(
        &self,
        domain: DomainId,
        code: &[u8],
    ) -> Result<Vec<CodeRecord<'_>>, Refusal> {
        self.charge(1 + code.len() / CODE_BYTES_PER_LOOKUP);
        let stem = stem(code);
        let hash = self.index.seeds.code(domain, &stem);
        self.track_read(|| Dependency::Forwarders(domain, stem));
        let stored = self.index.by_stem.forwarders(hash);
        let stored = stored.filter_map(|position| self.index.segments.code_record(position));
        let mut found = Vec::new();
        for record in self.current(SecondaryKey::Forwarder(hash), stored) {
            self.check_budget()?;
            if record.is_forwarder() && found.iter().all(|it: &CodeRecord| it.id() != record.id()) {
                found.push(record);
            }
            if found.len() > SIMILAR_FORWARDERS_MAX {
                return Err(Refusal::TooManyLookups);
            }
        }
        Ok(found)
    }

    /// False if every [irregular](CodeRecord::is_irregular) record with the same stem as `code` is
    /// sure to be an unblocked one of `owner`.
    pub fn may_have_foreign_irregular(
        &self,
        domain: DomainId,
        code: &[u8],
        owner: Option<&str>,
    ) -> Result<bool, Refusal> {
        let (stem, seeds) = (stem(code), self.index.seeds);
        let hash = seeds.code(domain, &stem);
        if self.index.by_stem.may_have_foreign_irregular(hash, owner, seeds) {
            return Ok(true);
        }
        for record in self.current(SecondaryKey::Irregular(hash), std::iter::empty()) {
            self.check_budget()?;
            if record.is_blocked() || Some(record.owner()) != owner {
                return Ok(true);
            }
        }
        self.track_search(|| Dependency::Irregular(domain, stem)).map(|()| false)
    }

    /// Returns a link that `suits`, among the first `most` live ones with the owner and target of
    /// `spec`.
    pub fn find_by_target(
        &self,
        domain: DomainId,
        spec: &Spec,
        now: UnixSecs,
        most: usize,
        suits: impl Fn(LinkRef<'_>) -> bool,
    ) -> Result<Option<LinkRef<'_>>, Refusal> {
        let (owner, target) = (&spec.owner, spec.target.as_bytes());
        let hash = self.index.seeds.target(domain, owner.as_bytes(), target);
        let stored = self.index.by_target.candidates(hash, now);
        let stored = stored.filter_map(|id| self.index.link(id)).map(CodeRecord::from);
        let mut unsuitable = 0;
        for record in self.current(SecondaryKey::Target(hash), stored) {
            self.check_budget()?;
            let Some(link) = record.link().filter(|link| link.is_live(now)) else { continue };
            self.charge(target.len() / TARGET_BYTES_PER_LOOKUP);
            if link.domain() == domain && link.owner() == owner && link.target() == target {
                // This answer depends on that link alone, however many others there are.
                if suits(link) {
                    return Ok(Some(link));
                }
                unsuitable += 1;
                if unsuitable == most {
                    return Ok(None);
                }
            }
        }
        self.track_search(|| Dependency::Target(domain, owner.clone(), target.into()))
            .map(|()| None)
    }

    /// Bans are not tracked: a link that is made as one begins could as well have come just before it.
    pub fn is_banned(&self, target: &[u8]) -> bool {
        !self.index.bans.is_empty()
            && covering_hashes(target).into_iter().any(|it| self.index.bans.has_target(it))
    }

    pub fn has_links(&self, domain: DomainId) -> bool {
        self.track_read(|| Dependency::AnyLink(domain));
        self.domains_with_links.contains(&domain)
            || self.index.links_by_domain.get(&domain).is_some_and(|links| *links > 0)
    }

    pub fn receipt(&self, key: [u8; 16], now: UnixSecs) -> Option<Receipt> {
        self.track_read(|| Dependency::Receipt(key));
        let stored = || receipt_at(&self.index.segments, self.index.receipt_position(key, now)?);
        // A cluster's database may have sent one that it has not swept away yet.
        self.receipts.get(&key).filter(|it| is_unexpired(it.at, now)).cloned().or_else(stored)
    }

    pub fn has_room_for_receipt(&self, account: Account) -> bool {
        let (stored, pending) = (&self.index.receipts.ledger, &self.receipt_ledger);
        let own = stored.of(account) + pending.of(account);
        account.has_room(own, stored.all + pending.all, self.index.receipt_room)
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

    pub fn hash_secret(&self) -> [u8; 32] {
        self.index.secrets.expect("an open store has its secrets").hashes
    }

    /// Returns the ID that [`Self::next_link_id`] will give.
    pub fn peek_link_id(&self) -> LinkId {
        self.next_link_id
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
        let start = self.bytes();
        meta.encode(self.batch.out());
        match meta {
            Meta::Receipt(receipt) => {
                self.receipt_ledger.add(receipt.request.account, (self.bytes() - start) as u64);
                self.receipts.insert(receipt.request.key, receipt);
            }
            Meta::Spent(spent) => {
                let visits = self.spent.entry(spent.id).or_default();
                *visits = spent.visits.max(*visits);
            }
            Meta::Key(key) => self.catalog.to_mut().put_key(key),
            Meta::Domain(domain) => self.catalog.to_mut().put_domain(domain),
            Meta::Patterns(patterns) => self.catalog.to_mut().put_patterns(patterns),
            Meta::Files(files) => self.catalog.to_mut().put_files(files),
            Meta::DefaultDomain(id) => self.catalog.to_mut().default_domain = id,
            _ => {}
        }
    }

    fn with_spent_visits<'r>(&self, record: CodeRecord<'r>) -> CodeRecord<'r> {
        if record.link().is_some_and(LinkRef::counts_visits) {
            self.track_read(|| {
                Dependency::Spent(record.domain(), record.code().into(), record.id())
            });
        }
        record.with_spent(self.spent.get(&record.id()).copied().unwrap_or(0))
    }

    fn track_read(&self, read: impl FnOnce() -> Dependency) {
        if let Some(speculation) = self.speculation {
            speculation.reads.borrow_mut().insert(read());
        }
    }

    /// As [`Self::track_read`], for a dependency that any number of records may be part of.
    fn track_search(&self, read: impl FnOnce() -> Dependency) -> Result<(), Refusal> {
        let Some(speculation) = self.speculation else { return Ok(()) };
        let read = read();
        if speculation.premises.crowded.contains(&read) {
            return Err(Refusal::TooManyLookups);
        }
        self.track_read(|| read);
        Ok(())
    }

    pub fn charge(&self, lookups: usize) {
        self.lookups_left.update(|left| left.saturating_sub(lookups));
    }

    /// Appends the link or tombstone that `encode` writes, and indexes it in place of the code's last.
    fn put_code(&mut self, encode: impl FnOnce(&mut Vec<u8>)) {
        let offset = self.bytes();
        encode(self.batch.out());
        let Some(record) = self.pending_at(offset) else { return };
        let (domain, is_link) = (record.domain(), record.link().is_some());
        let hash = self.index.seeds.code(domain, record.code());
        let earlier = self.pending_offset(domain, record.code());
        if let Some(earlier) = earlier {
            for key in self.secondary_keys(earlier).into_iter().flatten() {
                self.secondary.remove(&(key, earlier));
            }
        }
        let keys = self.secondary_keys(offset).into_iter().flatten();
        self.secondary.extend(keys.map(|key| (key, offset)));
        let offsets = self.by_code.entry(hash).or_default();
        offsets.retain(|other| Some(*other) != earlier);
        offsets.push(offset);
        self.domains_with_links.extend(is_link.then_some(domain));
    }

    fn secondary_keys(&self, offset: usize) -> [Option<SecondaryKey>; 4] {
        let Some(record) = self.pending_at(offset) else { return [None; 4] };
        let (seeds, domain) = (self.index.seeds, record.domain());
        let target = |link: LinkRef<'_>| seeds.target(domain, link.owner_bytes(), link.target());
        [
            (record.ignores_case())
                .then(|| SecondaryKey::Folded(seeds.code(domain, &fold(record.code())))),
            record.is_forwarder().then(|| SecondaryKey::Forwarder(stem_hash(record, seeds))),
            record.is_irregular().then(|| SecondaryKey::Irregular(stem_hash(record, seeds))),
            record.link().filter(|link| link.can_be_live()).map(target).map(SecondaryKey::Target),
        ]
    }

    fn pending_at(&self, offset: usize) -> Option<CodeRecord<'_>> {
        CodeRecord::parse(&self.batch.bytes()[offset..])
    }

    fn pending_offset(&self, domain: DomainId, code: &[u8]) -> Option<usize> {
        let mut offsets = self.by_code.get(&self.index.seeds.code(domain, code))?.iter().copied();
        offsets.find(|offset| self.pending_at(*offset).is_some_and(|it| it.is(domain, code)))
    }

    /// Returns the current version of the pending records with a key, latest first, and of `stored`.
    /// Each is charged for and tracked, as another node may have changed it to have another key.
    fn current<'s>(
        &'s self,
        key: SecondaryKey,
        stored: impl Iterator<Item = CodeRecord<'s>>,
    ) -> impl Iterator<Item = CodeRecord<'s>> {
        let pending = self.secondary.range((key, 0)..=(key, usize::MAX)).rev();
        let pending = pending.filter_map(|(_, offset)| self.pending_at(*offset));
        pending.chain(stored).filter_map(|record| self.find(record.domain(), record.code()))
    }
}
