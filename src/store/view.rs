//! What workers read: the table, the mapped log and the catalog, without a lock.
//!
//! The writer changes slots in place. When a shard, a segment or the catalog is replaced, it makes
//! a new view and chains it to the old one. A reader moves along the chain when it next looks, and
//! the writer frees an old view once no reader holds it, so nothing is unmapped on a worker.

use std::sync::{Arc, OnceLock};

use super::Catalog;
use super::index::table::{Seeds, Table};
use super::log::{Position, Segments};
use super::record::{CodeRecord, LinkRef, Spent};
use crate::link::{DomainId, LinkId, fold};
use crate::sys::memory::prefetch;

pub struct View {
    pub(super) seeds: Seeds,
    /// Every code that is or was a link.
    pub(super) exact: Table,
    /// The records that ignore case, by their folded code.
    pub(super) folded: Option<Table>,
    /// The [`Spent`] records that are newer than their link's, by its ID.
    pub(super) spent: Option<Table>,
    pub(super) segments: Arc<Segments>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) next: OnceLock<Arc<View>>,
}

/// The hash of a look-up whose slot is being prefetched.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hint(u64);

impl View {
    #[inline]
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The link with exactly this code, decoded and in NFC, whether or not it is live.
    #[inline]
    pub fn find(&self, domain: DomainId, code: &[u8]) -> Option<LinkRef<'_>> {
        self.find_code(domain, code)?.link()
    }

    /// The link that ignores case and whose code [`fold`]s to `folded`.
    pub fn find_folded(&self, domain: DomainId, folded: &[u8]) -> Option<LinkRef<'_>> {
        self.ignoring_case(domain, folded).find_map(CodeRecord::link)
    }

    /// As [`View::find_folded`], with the tombstones of such links that were blocked.
    pub fn ignoring_case(
        &self,
        domain: DomainId,
        folded: &[u8],
    ) -> impl Iterator<Item = CodeRecord<'_>> {
        (self.folded.iter())
            .flat_map(move |table| table.candidates(self.seeds.code(domain, folded)))
            .filter_map(|position| self.record_at(position))
            .filter(move |record| record.domain() == domain && folds_to(record.code(), folded))
            .filter_map(|record| self.with_count(record))
    }

    /// False if [`View::find_folded`] is sure to find nothing.
    #[inline]
    pub fn has_folded(&self) -> bool {
        self.folded.is_some()
    }

    /// Prefetches a look-up's slot. Call it for many codes before [`View::prefetch_record`].
    #[inline]
    pub fn prefetch_slot(&self, domain: DomainId, code: &[u8]) -> Hint {
        let hash = self.seeds.code(domain, code);
        self.exact.prefetch(hash);
        Hint(hash)
    }

    /// Prefetches the three cache lines that hold a typical record's code and target.
    #[inline]
    pub fn prefetch_record(&self, hint: Hint) {
        let position = self.exact.candidates(hint.0).next();
        if let Some(bytes) = position.and_then(|position| self.segments.from(position)) {
            bytes.iter().step_by(64).take(3).for_each(prefetch);
        }
    }

    /// Returns the link with exactly this code, or its tombstone.
    #[inline]
    pub fn find_code(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'_>> {
        self.with_count(self.find_record(domain, code)?)
    }

    /// Returns a record with the visits that were spent since it was written.
    #[inline]
    fn with_count<'a>(&'a self, record: CodeRecord<'a>) -> Option<CodeRecord<'a>> {
        match record.link() {
            Some(link) if link.counts_visits() => self.find_again_with_count(link),
            _ => Some(record),
        }
    }

    /// Looks a link up again, with its count. The count is read first, because the writer drops it
    /// once a newer record of the link has it.
    #[inline(never)]
    fn find_again_with_count(&self, link: LinkRef<'_>) -> Option<CodeRecord<'_>> {
        let visits = self.spent_visits(link.id());
        let record = self.find_record(link.domain(), link.code())?;
        Some(record.with_spent(visits.filter(|_| record.id() == link.id()).unwrap_or(0)))
    }

    fn spent_visits(&self, id: LinkId) -> Option<u64> {
        let positions = self.spent.as_ref()?.candidates(self.seeds.id(id));
        let mut records = positions.filter_map(|position| Spent::parse(self.bytes_from(position)?));
        records.find(|spent| spent.id == id).map(|spent| spent.visits)
    }

    #[inline]
    fn find_record(&self, domain: DomainId, code: &[u8]) -> Option<CodeRecord<'_>> {
        self.exact
            .candidates(self.seeds.code(domain, code))
            .find_map(|position| self.record_at(position).filter(|found| found.is(domain, code)))
    }

    #[inline]
    fn record_at(&self, position: Position) -> Option<CodeRecord<'_>> {
        CodeRecord::parse(self.bytes_from(position)?)
    }

    /// A slot can already point into a segment that only a later view knows.
    #[inline]
    fn bytes_from(&self, position: Position) -> Option<&[u8]> {
        let mut view = self;
        loop {
            match view.segments.from(position) {
                Some(bytes) => return Some(bytes),
                None => view = view.next.get()?,
            }
        }
    }
}

pub(super) fn folds_to(code: &[u8], folded: &[u8]) -> bool {
    if code.is_ascii() { code.eq_ignore_ascii_case(folded) } else { fold(code) == folded }
}

/// One thread's handle on the current view.
#[derive(Clone)]
pub struct Reader(Arc<View>);

impl Reader {
    pub(super) fn new(view: Arc<View>) -> Self {
        Self(view)
    }

    /// Returns a view with every change acknowledged so far, for the price of one load. An idle
    /// worker must call it now and then, so that old views can be freed.
    #[inline]
    pub fn view(&mut self) -> &View {
        while let Some(next) = self.0.next.get() {
            self.0 = Arc::clone(next);
        }
        &self.0
    }
}
