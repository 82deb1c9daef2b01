//! Starts from a checkpoint. Only its head is read at once. Threads load the rest, and whoever needs
//! a part sooner waits for that part alone.

use std::io;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use borsh::BorshDeserialize;

use super::file::{FILE_NAME, Section, Sections};
use super::head::{Head, shards_of};
use crate::store::StoreOptions;
use crate::store::disk::Disk;
use crate::store::index::replay::replay;
use crate::store::index::table::{FrozenShard, ShardImage, Table, TableShard};
use crate::store::index::{Index, IndexLayout, Lazy};
use crate::store::log::damage::unless_damaged;
use crate::store::log::recover::{RecoveredLog, recover_after};
use crate::store::log::{LogOffset, Segments};
use crate::sys::scheduler::spawn_in_background;

const SHARD_THREADS_MAX: usize = 16;

/// What the store remembers of the checkpoint in its folder.
pub struct SavedCheckpoint {
    /// The size that the log had.
    pub log_bytes: u64,
    /// Set if a part of it turns out to be unreadable.
    pub is_damaged: Arc<AtomicBool>,
}

/// Returns the log and its whole index, or `None` if there is no checkpoint to use. After an error,
/// too, the log must be replayed.
pub fn resume(
    disk: &Arc<dyn Disk>,
    options: &StoreOptions,
) -> io::Result<Option<(RecoveredLog, Index, SavedCheckpoint)>> {
    let Some((head, sections)) = Head::read(&**disk)? else { return Ok(None) };
    let has_expiries = options.purge_expired_after.is_some();
    if has_expiries && !head.layout.has_expiries {
        return Err(io::Error::other("it was made without --purge-expired-after"));
    }
    let found = recover_after(&**disk, &head.log).map_err(io::Error::other)?;
    let found = found.ok_or_else(|| io::Error::other("the log has been compacted or replaced"))?;
    if found.segments.total_bytes() < options.checkpoint_min_log_bytes {
        return Ok(None);
    }
    let layout = IndexLayout { has_expiries, ..head.layout };
    let saved = SavedCheckpoint { log_bytes: head.log.bytes(), is_damaged: Arc::default() };
    let (segments, is_damaged) = (Arc::clone(&found.segments), Arc::clone(&saved.is_damaged));
    let open = Arc::new(OpenCheckpoint {
        disk: Arc::downgrade(disk),
        head,
        sections,
        segments,
        is_damaged,
        rebuilt: OnceLock::new(),
    });
    let mut index = open.index(layout)?;
    let replayed = unless_damaged(|| replay(&mut index, open.head.log.end()..LogOffset::END));
    replayed.map_err(io::Error::other)?.map_err(io::Error::other)?;
    Ok(Some((found, index, saved)))
}

/// Where the parts come from. It lives until all are loaded.
struct OpenCheckpoint {
    disk: Weak<dyn Disk>,
    head: Head,
    sections: Sections,
    segments: Arc<Segments>,
    is_damaged: Arc<AtomicBool>,
    /// Stands in for the parts that cannot be read.
    rebuilt: OnceLock<Index>,
}

impl OpenCheckpoint {
    fn index(self: &Arc<Self>, layout: IndexLayout) -> io::Result<Index> {
        let Head { summary, parts, receipts_swept_at, .. } = &self.head;
        let mut index = Index::new(&self.segments, layout, 0);
        summary.restore(&mut index).ok_or_else(|| io::Error::other("the log is damaged"))?;
        index.receipts_swept_at = *receipts_swept_at;
        let [exact, folded, spent] = [0, 1, 2].map(|number| self.table(number));
        index.exact = exact.ok_or_else(|| io::Error::other("it has no table"))?;
        (index.folded, index.spent) = (folded, spent);
        load_shards(&index)?;
        index.by_id = self.part(parts.by_id, |index| &index.by_id)?;
        index.by_owner = self.part(parts.by_owner, |index| &index.by_owner)?;
        index.by_stem = self.part(parts.by_stem, |index| &index.by_stem)?;
        index.by_target = self.part(parts.by_target, |index| &index.by_target)?;
        index.receipts = self.part(parts.receipts, |index| &index.receipts)?;
        index.notes = self.part(parts.notes, |index| &index.notes)?;
        index.bans = self.part(parts.bans, |index| &index.bans)?;
        if let Some(section) = parts.by_expiry.filter(|_| layout.has_expiries) {
            let part = self.part(section, |it| it.by_expiry.as_ref().expect("the layout has it"));
            index.by_expiry = Some(part?);
        }
        Ok(index)
    }

    /// Starts to load a part. `within` finds the same part in another index.
    fn part<T: BorshDeserialize + Clone + Send + 'static>(
        self: &Arc<Self>,
        section: Section,
        within: fn(&Index) -> &Lazy<T>,
    ) -> io::Result<Lazy<T>> {
        let this = Arc::clone(self);
        let load = move || this.read_or(section, |rebuilt| T::clone(within(rebuilt)));
        let loading = spawn_in_background("load-index", load)?;
        Ok(Lazy::new(Box::new(|| loading.join().expect("a panic ends the process"))))
    }

    fn table(self: &Arc<Self>, number: usize) -> Option<Table> {
        let shard = |(lowest, depth, section)| {
            let (this, bits) = (Arc::clone(self), self.head.layout.shard_bits);
            let copy = move |rebuilt: &Index| -> ShardImage {
                let (shard, table) = (TableShard::new(bits, depth), rebuilt.tables()[number]);
                let entries = table.into_iter().flat_map(|it| it.entries_from(lowest, depth));
                entries.for_each(|(hash, position)| shard.insert(hash, position));
                FrozenShard::new(Arc::new(shard)).into_image()
            };
            TableShard::unloaded(bits, depth, Box::new(move || this.read_or(section, copy)))
        };
        let shards = Vec::from_iter(shards_of(&self.head.parts.tables[number]).map(shard));
        (!shards.is_empty()).then(|| Table::of(shards))
    }

    /// Reads a section or, if that fails, takes its value from an index that is rebuilt from the log.
    fn read_or<T: BorshDeserialize>(&self, section: Section, take: impl FnOnce(&Index) -> T) -> T {
        self.sections.read(section).unwrap_or_else(|error| {
            take(self.rebuilt.get_or_init(|| {
                tracing::error!(%error, "cannot read the checkpoint, so the log is replayed");
                self.is_damaged.store(true, Relaxed);
                let rebuilt = self.head.rebuild(&self.segments);
                let mut rebuilt = rebuilt.unwrap_or_else(|error| {
                    // So that the next start refuses the log, as it does without a checkpoint.
                    self.disk.upgrade().inspect(|disk| drop(disk.remove(FILE_NAME)));
                    panic!("{error}")
                });
                rebuilt.forget_receipts(&rebuilt.receipts.expired(self.head.receipts_swept_at));
                rebuilt
            }))
        })
    }
}

/// Starts threads that load all shards. Several keep the disk busy even on one core.
fn load_shards(index: &Index) -> io::Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let threads = cores.clamp(2, SHARD_THREADS_MAX);
    for first in 0..threads {
        let all = index.tables().into_iter().flatten().flat_map(Table::shards);
        let own = Vec::from_iter(all.skip(first).step_by(threads).cloned());
        spawn_in_background("load-table", || own.into_iter().for_each(|shard| shard.load()))?;
    }
    Ok(())
}
