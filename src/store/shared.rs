//! The index behind its lock: the writer publishes to it, and threads that may block read it.
//!
//! Any record may be on the disk only, so none is read while the lock is needed by another thread.
//! Other threads copy a position out and read after they have unlocked. The writer, which alone
//! locks for writing, may read as it likes under the shared lock. So does a dry run, for one change
//! at a time, which delays the writer no more than deciding that change for real would.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range, RangeBounds};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::cold::Residency;
use super::index::prepare::prepare;
use super::index::table::Table;
use super::index::{Departure, Index, note_at, receipt_at};
use super::log::Segments;
use super::view::prefetch_record;
use super::{LinkRef, Note, NoteKey, Reader, Receipt, Snapshot, Topic, View};
use crate::link::{Link, LinkId, Product};
use crate::sys::clock::UnixSecs;
use crate::sys::scheduler::spawn_in_background;

const OWNERS_PER_STEP: usize = 32;
const RECEIPTS_PER_STEP: usize = 1000;
const LARGE_BATCH_BYTES: usize = 64 << 10;
/// Unmapping a segment of this size takes milliseconds.
const LARGE_SEGMENT_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DiskState {
    #[default]
    Writable,
    /// The latest write found no space, or none that it may use.
    Full,
    /// The latest write failed for another reason.
    Failing,
    /// A sync failed, so nothing is written until a restart.
    ReadOnly,
}

#[derive(Clone, Copy, Debug)]
pub struct StoreStatus {
    pub links: u64,
    pub log_bytes: u64,
    pub live_bytes: u64,
    pub disk: DiskState,
}

type DepartureWatcher = Box<dyn Fn(LinkId, Departure) + Send + Sync>;

pub struct Shared {
    state: RwLock<State>,
    view: ArcSwap<View>,
    /// Replaced views, oldest first, that some reader may still hold.
    retired: Mutex<VecDeque<Arc<View>>>,
    disk: Mutex<DiskState>,
    departure_watchers: Mutex<Vec<DepartureWatcher>>,
    /// Only once the store serves.
    residency: OnceLock<Arc<Residency>>,
}

struct State {
    index: Index,
    /// How much of the newest segment is applied.
    applied_bytes: usize,
}

impl Shared {
    pub(super) fn new(index: Index) -> Self {
        compile_patterns(&index);
        let view = ArcSwap::new(view_of(&index));
        let state = State { applied_bytes: index.segments.newest().bytes().len(), index };
        Self {
            state: RwLock::new(state),
            view,
            retired: Mutex::default(),
            disk: Mutex::default(),
            departure_watchers: Mutex::default(),
            residency: OnceLock::new(),
        }
    }

    pub(super) fn set_residency(&self, residency: &Arc<Residency>) {
        self.residency.get_or_init(|| Arc::clone(residency));
    }

    pub(super) fn index(&self) -> impl std::ops::Deref<Target = Index> {
        RwLockReadGuard::map(self.state.read(), |state| &state.index)
    }

    /// Applies the durable batch at `place` in the newest of `segments`, and shows it to readers.
    pub(super) fn publish(&self, segments: &Arc<Segments>, place: Range<usize>) {
        // Each stage of a large batch takes as long as many redirects, so workers may come between.
        let give_way = || (place.len() >= LARGE_BATCH_BYTES).then(std::thread::yield_now);
        let seeds = self.index().seeds;
        let entries = prepare(segments.newest(), place.clone(), seeds);
        let entries = entries.expect("the log does not read back as it was written");
        give_way();
        let grown = self.index().preload(&entries, segments);
        self.residency.get().inspect(|it| it.admit(&self.index(), segments, &entries));
        give_way();
        let mut departures = Vec::new();
        let mut state = self.state.write();
        state.index.grow(grown);
        state.index.segments = segments.clone();
        state.applied_bytes = place.end;
        // A segment must be reachable before any slot points into it.
        self.renew_view(&state.index);
        state.index.apply(entries, |id, how| departures.push((id, how)));
        self.renew_view(&state.index);
        drop(state);
        for watcher in self.departure_watchers.lock().iter() {
            departures.iter().for_each(|&(id, how)| watcher(id, how));
        }
        give_way();
    }

    /// Switches readers to the index of another log. A link that it lacks counts as deleted.
    pub(super) fn replace(&self, index: Index) {
        compile_patterns(&index);
        let mut state = self.state.write();
        state.applied_bytes = index.segments.newest().bytes().len();
        let old = std::mem::replace(&mut state.index, index);
        self.renew_view(&state.index);
        drop(state);
        for link in old.by_id.links(&old.segments) {
            let same =
                |new: &LinkRef<'_>| new.domain() == link.domain() && new.code() == link.code();
            let how = match self.index().link(link.id()).filter(same) {
                None => Departure::Deleted,
                Some(new) if new.owner() != link.owner() => Departure::GivenAway,
                Some(_) => continue,
            };
            self.departure_watchers.lock().iter().for_each(|watcher| watcher(link.id(), how));
        }
    }

    fn renew_view(&self, index: &Index) {
        let view = self.view.load();
        let same = |seen: &Option<Table>, table: &Option<Table>| match (seen, table) {
            (Some(seen), Some(table)) => seen.is_same(table),
            (seen, table) => seen.is_none() && table.is_none(),
        };
        let same_parts = Arc::ptr_eq(&view.segments, &index.segments)
            && Arc::ptr_eq(&view.catalog, &index.catalog);
        let same_tables = view.exact.is_same(&index.exact)
            && same(&view.folded, &index.folded)
            && same(&view.spent, &index.spent)
            && view.has_queries == index.has_queries;
        if !(same_parts && same_tables) {
            let next = view.next.get_or_init(|| view_of(index)).clone();
            self.retired.lock().push_back(self.view.swap(next));
        }
    }

    /// Frees the views that no reader holds any more, so that no worker has to unmap them.
    pub(super) fn free_old_views(&self) {
        let mut retired = self.retired.lock();
        while let Some(view) = retired.pop_front_if(|view| Arc::strong_count(view) == 1) {
            let oldest = Arc::clone(view.segments.oldest());
            drop(view);
            if Arc::strong_count(&oldest) == 1 && oldest.bytes().len() >= LARGE_SEGMENT_BYTES {
                // If no thread can be had, it is dropped here.
                let _ = spawn_in_background("unmap", || drop(oldest));
            }
        }
    }

    /// Goes in steps, as there may be millions.
    pub(super) fn forget_old_receipts(&self, now: UnixSecs) {
        let expired = self.index().receipts.expired(now);
        for keys in expired.chunks(RECEIPTS_PER_STEP) {
            self.index().wait_for_secondary();
            let index = &mut self.state.write().index;
            index.forget_receipts(keys);
            index.receipts_swept_at = now.max(index.receipts_swept_at);
        }
    }

    /// Returns the previous state.
    pub(super) fn set_disk_state(&self, state: DiskState) -> DiskState {
        std::mem::replace(&mut self.disk.lock(), state)
    }

    /// Returns a worker's own, lock-free way to the current view.
    pub fn reader(&self) -> Reader {
        Reader::new(self.view())
    }

    /// Returns the current view, and takes no lock. Do not keep it long, as it keeps replaced files
    /// and shards alive.
    pub fn view(&self) -> Arc<View> {
        let mut view = self.view.load_full();
        // A worker may have seen the next one already.
        while let Some(next) = view.next.get() {
            view = Arc::clone(next);
        }
        view
    }

    /// Returns everything as of this moment. It copies one pointer for each thousand links.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.state.read();
        Snapshot::new(&state.index, state.applied_bytes)
    }

    pub fn status(&self) -> StoreStatus {
        let disk = *self.disk.lock();
        let index = self.index();
        StoreStatus {
            links: index.links_by_domain.values().sum(),
            log_bytes: index.segments.total_bytes(),
            live_bytes: index.live_bytes.total(),
            disk,
        }
    }

    pub fn link(&self, id: LinkId) -> Option<Link> {
        self.with_link(id, |link| link.to_link())
    }

    /// Returns what `read` makes of a link. No lock is held meanwhile.
    pub fn with_link<T>(&self, id: LinkId, read: impl FnOnce(LinkRef<'_>) -> T) -> Option<T> {
        let index = self.index();
        let (position, spent) = (index.by_id.get(id)?, index.by_id.spent(id));
        let segments = index.segments.clone();
        drop(index);
        Some(read(segments.code_record(position)?.link()?.with_spent(spent.unwrap_or(0))))
    }

    /// Calls `each` with the owner of each link in turn, or with `None` if it is deleted. The owner of
    /// a damaged record is empty.
    pub fn owners(&self, ids: &[LinkId], mut each: impl FnMut(Option<&str>)) {
        // Several at once, so that their cache misses overlap.
        for ids in ids.chunks(OWNERS_PER_STEP) {
            let index = self.index();
            let positions: Vec<_> = ids.iter().map(|id| index.by_id.get(*id)).collect();
            let segments = index.segments.clone();
            drop(index);
            let pinned = positions.iter().filter_map(|it| segments.address((*it)?)?.pinned());
            pinned.for_each(prefetch_record);
            let owner = |position| Some(segments.code_record(position)?.link()?.owner());
            positions.into_iter().for_each(|it| each(it.map(|it| owner(it).unwrap_or_default())));
        }
    }

    pub fn contains(&self, id: LinkId) -> bool {
        self.index().by_id.get(id).is_some()
    }

    /// Visits the links with an ID below `before`, newest first, until `visit` breaks. It starts in
    /// constant time, and holds no lock while visiting.
    pub fn scan(&self, before: Option<LinkId>, visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>) {
        self.scan_for(None, before, visit);
    }

    /// Returns how many links the product's API would hide.
    pub fn hidden_links(&self, product: Product) -> u64 {
        self.index().hidden_links[product as usize]
    }

    /// Like [`Self::scan`], but with an `owner` it skips most links of other owners.
    pub fn scan_for(
        &self,
        owner: Option<&str>,
        before: Option<LinkId>,
        mut visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) {
        let mut before = before.unwrap_or(LinkId::MAX);
        loop {
            let index = self.index();
            let of_owner = |owner: &str| {
                index.by_owner.page_before(index.seeds.owner(owner.as_bytes()) as u32, before)
            };
            let end = owner.map_or(Some(before), |owner| Some(of_owner(owner)? + 1));
            let Some((first_id, page)) = end.and_then(|end| index.by_id.page_before(end)) else {
                return;
            };
            let segments = index.segments.clone();
            drop(index);
            let links = page.links(&segments).rev();
            if links.filter(|link| link.id() < before).try_for_each(&mut visit).is_break() {
                return;
            }
            before = first_id;
        }
    }

    /// Returns the receipt for an idempotency key, unless it has expired.
    pub fn receipt(&self, key: [u8; 16], now: UnixSecs) -> Option<Receipt> {
        let index = self.index();
        let (position, segments) = (index.receipt_position(key, now)?, index.segments.clone());
        drop(index);
        receipt_at(&segments, position)
    }

    /// Calls `read` with the notes that have these keys, in their order. No lock is held meanwhile.
    pub fn with_notes<T>(
        &self,
        topic: Topic,
        keys: impl RangeBounds<NoteKey>,
        read: impl FnOnce(&mut dyn DoubleEndedIterator<Item = Note>) -> T,
    ) -> T {
        let index = self.index();
        let (notes, segments) = (index.notes[topic].clone(), index.segments.clone());
        drop(index);
        read(&mut notes.range(keys).filter_map(|(_, kept)| note_at(&segments, kept.position)))
    }

    pub fn note_bytes(&self, topic: Topic) -> u64 {
        self.index().notes[topic].total_bytes()
    }

    /// Returns this store's secret for keyed hashes, such as those of idempotency keys.
    pub fn hash_secret(&self) -> [u8; 32] {
        self.index().secrets.expect("an open store has its secrets").hashes
    }

    /// Calls `watcher` for each link that is deleted or given away from now on. It runs on the
    /// writer's thread, so it must be quick and must not call the store.
    pub fn on_departure(&self, watcher: impl Fn(LinkId, Departure) + Send + Sync + 'static) {
        self.departure_watchers.lock().push(Box::new(watcher));
    }
}

impl Drop for Shared {
    /// Drops the views oldest first and one at a time, as dropping a long chain would recurse.
    fn drop(&mut self) {
        while self.retired.get_mut().pop_front().is_some() {}
    }
}

/// No worker may have to do that. A replay has compiled none, as most are replaced by later ones.
fn compile_patterns(index: &Index) {
    for patterns in index.catalog.all_patterns() {
        patterns.set.compile();
    }
}

fn view_of(index: &Index) -> Arc<View> {
    Arc::new(View {
        seeds: index.seeds,
        exact: index.exact.clone(),
        folded: index.folded.clone(),
        spent: index.spent.clone(),
        has_queries: index.has_queries,
        segments: index.segments.clone(),
        catalog: index.catalog.clone(),
        next: OnceLock::new(),
    })
}
