//! Finds codes in a view, by reading the records that its tables lead to.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::View;
use super::cold::{Cold, RECORD_MAX_BYTES, RecordCache, Residency};
use super::index::table::{Table, TableShard};
use super::log::{Position, RecordAddress, RecordKey};
use super::record::{CodeRecord, LinkRef, Spent};
use crate::link::{DomainId, LinkId, fold};

/// Where one visit's look-ups copy the records that they find in the cache.
pub struct RecordBuffer(Box<[u8]>);

impl Default for RecordBuffer {
    fn default() -> Self {
        Self(vec![0; 4 * RECORD_MAX_BYTES].into())
    }
}

/// The records that have been read for one visit.
pub type FetchedRecords = FxHashMap<RecordKey, Arc<[u8]>>;

/// Where a look-up gets the records that are not pinned.
enum RecordSource<'a> {
    /// From the mapped log, which may wait for the disk.
    Log,
    /// From the cache, into what is left of a buffer.
    Cache(&'a RecordCache, Cell<&'a mut [u8]>),
    /// From those of a task, which also wants to know all that they lack.
    Fetched(&'a FetchedRecords, RefCell<Vec<Cold<'a>>>),
}

/// Some look-ups in one view. Their results hold only if [`Lookup::is_cold`] is false afterwards.
pub struct Lookup<'a> {
    pub view: &'a View,
    source: RecordSource<'a>,
    is_cold: Cell<bool>,
}

impl<'a> Lookup<'a> {
    /// Waits for the disk if it must, so that no record is cold. It is not for a worker.
    pub fn blocking(view: &'a View) -> Self {
        Self::new(view, RecordSource::Log)
    }

    /// Uses the pinned records and the cached ones.
    #[inline]
    pub fn in_memory(view: &'a View, from: &'a Residency, buffer: &'a mut RecordBuffer) -> Self {
        Self::new(view, RecordSource::Cache(&from.cache, Cell::new(&mut buffer.0)))
    }

    /// Uses the pinned records and those that a task has fetched.
    pub fn with_fetched(view: &'a View, fetched: &'a FetchedRecords) -> Self {
        Self::new(view, RecordSource::Fetched(fetched, RefCell::default()))
    }

    #[inline]
    fn new(view: &'a View, source: RecordSource<'a>) -> Self {
        Self { view, source, is_cold: Cell::new(false) }
    }

    /// Whether a look-up needed something that it did not have.
    #[inline]
    pub fn is_cold(&self) -> bool {
        self.is_cold.get()
    }

    /// Returns what the fetched records lacked, in the order in which it was needed. Only the first is
    /// sure to matter.
    pub fn into_cold(self) -> Vec<Cold<'a>> {
        match self.source {
            RecordSource::Fetched(_, cold) => cold.into_inner(),
            RecordSource::Log | RecordSource::Cache(..) => Vec::new(),
        }
    }

    #[cold]
    fn note_cold(&self, lacking: Cold<'a>) {
        self.is_cold.set(true);
        if let RecordSource::Fetched(_, cold) = &self.source {
            cold.borrow_mut().push(lacking);
        }
    }

    /// The link with exactly this code, decoded and in NFC, if a visit ends there. It may not be live.
    #[inline(always)]
    pub fn find(&self, domain: DomainId, code: &[u8]) -> Option<LinkRef<'a>> {
        self.find_code(domain, code)?.link_for_visits()
    }

    /// The link that ignores case and whose code [`fold`]s to `folded`.
    pub fn find_folded(&self, domain: DomainId, folded: &[u8]) -> Option<LinkRef<'a>> {
        self.ignoring_case(domain, folded).find_map(CodeRecord::link_for_visits)
    }

    /// As [`Self::find_folded`], with the tombstones of such links that were blocked.
    pub fn ignoring_case(
        &self,
        domain: DomainId,
        folded: &[u8],
    ) -> impl Iterator<Item = CodeRecord<'a>> {
        let hash = self.view.seeds.code(domain, folded);
        (self.view.folded.iter())
            .filter_map(move |table| self.shard(table, hash))
            .flat_map(move |shard| shard.candidates(hash))
            .filter_map(|position| self.record_at(position))
            .filter(move |record| record.domain() == domain && folds_to(record.code(), folded))
            .filter_map(|record| self.with_count(record))
    }

    /// Returns the link with exactly this code, or its tombstone.
    #[inline(always)]
    pub fn find_code(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'a>> {
        self.with_count(self.find_record(domain, code)?)
    }

    /// Returns a record with the visits that were spent since it was written.
    #[inline(always)]
    fn with_count(&self, record: CodeRecord<'a>) -> Option<CodeRecord<'a>> {
        match record.link() {
            Some(link) if link.counts_visits() => self.find_again_with_count(link),
            _ => Some(record),
        }
    }

    /// Looks a link up again, with its count. The count is read first, because the writer drops it
    /// once a newer record of the link has it.
    #[inline(never)]
    fn find_again_with_count(&self, link: LinkRef<'_>) -> Option<CodeRecord<'a>> {
        let visits = self.spent_visits(link.id());
        let record = self.find_record(link.domain(), link.code())?;
        Some(record.with_spent(visits.filter(|_| record.id() == link.id()).unwrap_or(0)))
    }

    fn spent_visits(&self, id: LinkId) -> Option<u64> {
        let hash = self.view.seeds.id(id);
        let positions = self.shard(self.view.spent.as_ref()?, hash)?.candidates(hash);
        let mut records = positions.filter_map(|position| Spent::parse(self.bytes_from(position)?));
        records.find(|spent| spent.id == id).map(|spent| spent.visits)
    }

    #[inline(always)]
    fn find_record(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'a>> {
        let hash = self.view.seeds.code(domain, code);
        // A loop, as the compiler leaves `find_map` as a call, which a redirect would notice.
        for position in self.shard(&self.view.exact, hash)?.candidates(hash) {
            if let Some(found) = self.record_at(position).filter(|it| it.is(domain, code)) {
                return Some(found);
            }
        }
        None
    }

    /// Returns the shard for a hash, unless it is still in the checkpoint and this must not wait.
    #[inline]
    fn shard(&self, table: &'a Table, hash: u64) -> Option<&'a TableShard> {
        let shard = table.shard(hash);
        if shard.is_loaded() || matches!(self.source, RecordSource::Log) {
            return Some(shard);
        }
        self.note_cold(Cold::Shard(shard));
        None
    }

    #[inline(always)]
    fn record_at(&self, position: Position) -> Option<CodeRecord<'a>> {
        CodeRecord::parse(self.bytes_from(position)?)
    }

    /// Returns bytes that start with the record at `position`.
    #[inline(always)]
    fn bytes_from(&self, position: Position) -> Option<&'a [u8]> {
        let pinned = self.view.segments.address(position).and_then(RecordAddress::pinned);
        pinned.or_else(|| self.unpinned_from(position))
    }

    #[inline(never)]
    fn unpinned_from(&self, position: Position) -> Option<&'a [u8]> {
        let address = self.view.address(position)?;
        let found = address.pinned().or_else(|| match &self.source {
            RecordSource::Log => address.record(),
            RecordSource::Cache(cache, free) => {
                let buffer = free.take();
                let length = cache.get(address.key(), buffer);
                let (record, rest) = buffer.split_at_mut(length.unwrap_or(0));
                free.set(rest);
                length.map(|_| &*record)
            }
            RecordSource::Fetched(records, _) => {
                records.get(&address.key()).map(|record| &**record)
            }
        });
        if found.is_none() {
            self.note_cold(Cold::Record(address));
        }
        found
    }
}

impl View {
    /// As [`Lookup::find`], in the trash too. It may wait for the disk.
    pub fn find(&self, domain: DomainId, code: &[u8]) -> Option<LinkRef<'_>> {
        Lookup::blocking(self).find_code(domain, code)?.link()
    }

    /// As [`Lookup::find_folded`]. It may wait for the disk.
    pub fn find_folded(&self, domain: DomainId, folded: &[u8]) -> Option<LinkRef<'_>> {
        Lookup::blocking(self).find_folded(domain, folded)
    }
}

pub(super) fn folds_to(code: &[u8], folded: &[u8]) -> bool {
    if code.is_ascii() { code.eq_ignore_ascii_case(folded) } else { fold(code) == folded }
}
