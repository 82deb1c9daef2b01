//! What workers read: the table, the mapped log and the catalog, without a lock.
//!
//! The writer changes slots in place. When a shard, a segment or the catalog is replaced, it makes
//! a new view and chains it to the old one. A reader moves along the chain when it next looks, and
//! the writer frees an old view once no reader holds it, so nothing is unmapped on a worker.

use std::sync::{Arc, OnceLock};

use super::Catalog;
use super::cold::Residency;
use super::index::table::{Seeds, Table};
use super::log::{Position, RecordAddress, Segments};
use crate::link::DomainId;
use crate::sys::memory::prefetch;

/// A byte in each cache line of a record's first 160 bytes, wherever in a line the record starts.
const PREFETCHED_OFFSETS: [usize; 4] = [0, 64, 128, 159];

#[inline]
pub(super) fn prefetch_record(bytes: &[u8]) {
    PREFETCHED_OFFSETS.iter().flat_map(|&at| bytes.get(at)).for_each(prefetch);
}

pub struct View {
    pub(super) seeds: Seeds,
    /// Every code that is or was a link.
    pub(super) exact: Table,
    /// The records that ignore case, by their folded code.
    pub(super) folded: Option<Table>,
    /// The records of spent visits that are newer than their link's, by its ID.
    pub(super) spent: Option<Table>,
    pub(super) has_queries: bool,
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

    /// False if no record ignores case.
    #[inline]
    pub fn has_folded(&self) -> bool {
        self.folded.is_some()
    }

    /// False if no link has `match_query`.
    #[inline]
    pub fn has_queries(&self) -> bool {
        self.has_queries
    }

    /// Prefetches a look-up's slot. Call it for many codes before [`View::prefetch_record`].
    #[inline]
    pub fn prefetch_slot(&self, domain: DomainId, code: &[u8]) -> Hint {
        let hash = self.seeds.code(domain, code);
        self.exact.shard(hash).prefetch(hash);
        Hint(hash)
    }

    /// Prefetches the cache lines that hold a typical record's code and target, or else the record's
    /// place in the cache.
    #[inline]
    pub fn prefetch_record(&self, hint: Hint, residency: &Residency) {
        let shard = Some(self.exact.shard(hint.0)).filter(|shard| shard.is_loaded());
        let position = shard.and_then(|shard| shard.candidates(hint.0).next());
        let Some(address) = position.and_then(|it| self.segments.address(it)) else { return };
        match address.pinned() {
            Some(bytes) => prefetch_record(bytes),
            None => residency.cache.prefetch(address.key()),
        }
    }

    /// Returns once the tables are loaded from the checkpoint, and helps with that.
    pub(super) fn load_tables(&self) {
        let tables = [&self.exact].into_iter().chain(&self.folded).chain(&self.spent);
        tables.flat_map(Table::shards).for_each(|shard| shard.load());
    }

    /// A slot can already point into a segment that only a later view knows.
    pub(super) fn address(&self, position: Position) -> Option<RecordAddress<'_>> {
        let views = std::iter::successors(Some(self), |view| view.next.get().map(|next| &**next));
        views.filter_map(|view| view.segments.address(position)).next()
    }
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
