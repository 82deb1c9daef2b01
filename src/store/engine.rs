//! The store without its thread: it opens, commits, compacts and seals the log when it is told to.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::checkpoint::{self, PendingCheckpoint, SavedCheckpoint};
use super::codes::{Permutation, random_counter};
use super::compact::Compaction;
use super::decide::{decide, name_default_domain};
use super::disk::Disk;
use super::index::{Index, note_at};
use super::load::{Loaded, load};
use super::log::damage::unless_damaged;
use super::log::recover::missing;
use super::log::{Batch, FIRST_SEGMENT, Log};
use super::overlay::Overlay;
use super::record::{Meta, Secrets};
use super::room::{Reserve, Room};
use super::shared::{DiskState, Shared};
use super::{
    Author, Change, Committed, Note, NoteKey, OpenError, StoreOptions, Topic, Transaction,
    Unavailable,
};
use crate::limits::BATCH_MAX_LINKS;
use crate::link::{Code, LinkId};
use crate::sys::clock::{UnixSecs, unix_now};
use crate::sys::metrics;
use crate::sys::random;

/// A group takes no further transaction once it is this large.
const GROUP_BYTES: usize = 1 << 20;
/// A full disk counts as writable again once the largest link fits.
const WRITABLE_MIN_BYTES: u64 = 64 << 10;
pub const PURGE_STEP_LINKS: usize = 1000;
/// More than a group of changes can add, so that no writer outruns the bounds.
const DROP_STEP_NOTES: usize = BATCH_MAX_LINKS + 2000;
/// A checkpoint takes less than this for each code.
const CHECKPOINT_BYTES_PER_CODE: u64 = 40;
/// 2026-01-01. After a restore, the lowest new link ID is computed from the time since then.
const LINK_ID_EPOCH: UnixSecs = 1_767_225_600;

pub struct StoreEngine {
    log: Log,
    shared: Arc<Shared>,
    permutation: Permutation,
    /// Reserved counters that are not used yet.
    counters: Range<u64>,
    options: StoreOptions,
    compaction: Option<Compaction>,
    /// Whether the latest compaction stopped because it saw too little room, before it wrote.
    compaction_lacked_room: bool,
    /// Whether a change was refused to keep room, and there has been none to spare since.
    out_of_room: bool,
    /// Whether a torn write was cut off. If it was really damage, its codes and IDs are in use.
    cut_torn_tail: bool,
    /// The folder's checkpoint, if the next start can use it.
    checkpoint: Option<SavedCheckpoint>,
    /// What the checkpoint that is being written will be, unless a segment is deleted meanwhile.
    next_checkpoint: Option<SavedCheckpoint>,
    /// Whether the index has passed over a damaged record, and so is unfit for a checkpoint.
    has_met_damage: bool,
}

impl StoreEngine {
    /// Opens the log of a single server, which decides its own changes.
    pub fn open(disk: Arc<dyn Disk>, options: StoreOptions) -> Result<Self, OpenError> {
        let mut engine = Self::open_without_setup(disk, options)?;
        if !engine.cursors().is_empty() {
            tracing::warn!(
                "this data folder was a cluster's node; without --cluster it leaves the cluster, \
                 and keeps the links that it held"
            );
            engine.advance_counters(unix_now())?;
            engine.append(Batch::of([Meta::Cursor(None)]))?;
        }
        engine.set_up()?;
        // If the disk is full, the first change tries again.
        let _ = engine.advance_counters_if_torn();
        Ok(engine)
    }

    /// Makes the secrets if there are none, and names the default domain.
    pub fn set_up(&mut self) -> Result<(), Unavailable> {
        let index = self.shared.index();
        let secrets = index
            .secrets
            .unwrap_or_else(|| Secrets { codes: random::bytes(), hashes: random::bytes() });
        let host = self.options.default_host.iter();
        let mut setup: Vec<Meta> =
            host.flat_map(|host| name_default_domain(&index.catalog, host)).collect();
        setup.extend(index.secrets.is_none().then_some(Meta::Secrets(secrets)));
        drop(index);
        self.permutation = Permutation::new(&secrets.codes);
        self.append(Batch::of(setup))
    }

    /// Opens a log and adds nothing to it. Call [`Self::set_up`] before [`Self::commit`].
    pub fn open_without_setup(
        disk: Arc<dyn Disk>,
        options: StoreOptions,
    ) -> Result<Self, OpenError> {
        let Some(Loaded { found, index, checkpoint }) = load(&disk, &options)? else {
            Log::create(disk.as_ref(), FIRST_SEGMENT, 1)?;
            return Self::open_without_setup(disk, options);
        };
        let mut engine = Self {
            cut_torn_tail: found.ends_torn,
            log: Log::resume(disk, found, options.segment_bytes)?,
            shared: Arc::new(Shared::new(index)),
            permutation: Permutation::new(&random::bytes()),
            counters: 0..0,
            options,
            compaction: None,
            compaction_lacked_room: false,
            out_of_room: false,
            checkpoint,
            next_checkpoint: None,
            has_met_damage: false,
        };
        if !engine.log.is_sealed() {
            // Even on a full disk redirects must be served. The first change tries again.
            let synced = engine.log.sync_tail();
            let _ = engine.track_disk_state(synced);
        }
        Ok(engine)
    }

    /// Opens the log that has replaced this one in the folder. Readers switch at their next look-up.
    pub fn reopen(&mut self, disk: Arc<dyn Disk>) -> Result<(), OpenError> {
        let loaded = load(&disk, &self.options)?;
        let Loaded { found, index, checkpoint } =
            loaded.ok_or_else(|| missing(disk.as_ref(), FIRST_SEGMENT))?;
        self.log = Log::resume(disk, found, self.options.segment_bytes)?;
        (self.compaction, self.checkpoint, self.next_checkpoint) = (None, checkpoint, None);
        self.has_met_damage = false;
        self.shared.replace(index);
        Ok(())
    }

    pub fn options(&self) -> &StoreOptions {
        &self.options
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// Commits transactions from `waiting` with one write and one sync, until it ends or the group is
    /// full. Returns a result for each transaction that it took.
    pub fn commit(
        &mut self,
        waiting: impl Iterator<Item = Transaction>,
    ) -> Vec<Result<Committed, Unavailable>> {
        if let Err(cause) = self.advance_counters_if_torn() {
            return waiting.map(|_| Err(cause.clone())).collect();
        }
        let index = self.shared.index();
        let (room, mut refused) = (self.room(&index).for_changes(), false);
        let mut overlay = Overlay::new(&index, &self.permutation, self.counters.clone())
            .with_history_room(if self.keeps_history() { room } else { 0 });
        let (mut results, mut sound_bytes) = (Vec::new(), None);
        for transaction in waiting {
            let fits = transaction.room_needed() <= room.saturating_sub(overlay.bytes() as u64);
            refused |= !fits;
            let bytes_before = overlay.bytes();
            let Ok(result) = unless_damaged(|| fits.then(|| decide(&mut overlay, transaction)))
            else {
                results.push(Err(Unavailable::Damaged));
                sound_bytes = Some(bytes_before);
                break;
            };
            results.push(result.unwrap_or(Err(Unavailable::DiskFull)));
            if overlay.bytes() >= GROUP_BYTES {
                break;
            }
        }
        let (mut batch, mut counters) = overlay.finish();
        if let Some(bytes) = sound_bytes {
            // What is cut off may have reserved the counters.
            batch.out().truncate(bytes);
            counters = 0..0;
        }
        drop(index);
        if refused && self.shared.status().disk == DiskState::Writable {
            self.out_of_room = true;
            let _ = self.track_disk_state::<()>(Err(Unavailable::DiskFull));
        }
        match self.append(batch) {
            Ok(()) => self.counters = counters,
            Err(cause) => {
                // After a failed sync these codes may be on disk, so they are given up.
                self.counters = 0..0;
                results.fill(Err(cause));
            }
        }
        results
    }

    /// Returns a transaction that deletes some of the links that expired, or were trashed, long enough ago.
    pub fn next_purge(&self, now: UnixSecs) -> Option<Transaction> {
        let index = self.shared.index();
        let cutoff = |kept: Duration| now.saturating_sub(kept.as_secs());
        let expired = self.options.purge_expired_after.zip(index.by_expiry.as_ref());
        let expired = expired.into_iter().flat_map(|(kept, links)| links.due(cutoff(kept)));
        let due = index.trash.due(cutoff(self.options.history)).chain(expired);
        let due = due.filter_map(|id| index.link(id));
        let deletes = due.take(PURGE_STEP_LINKS).map(|link| {
            let (id, version, code) = (link.id(), link.version(), Code::from_stored(link.code()));
            Change::Delete { domain: link.domain(), code, id, version }
        });
        let purge = Transaction::new(deletes.collect(), now);
        (!purge.changes.is_empty()).then_some(Transaction { author: Some(Author::Server), ..purge })
    }

    pub fn keeps_history(&self) -> bool {
        !self.options.history.is_zero()
    }

    /// Returns some of the notes that are past their bounds, for [`Self::drop_notes`].
    pub fn due_notes(&self, now: UnixSecs) -> Vec<(Topic, NoteKey)> {
        let index = self.shared.index();
        let due = Topic::ALL.into_iter().flat_map(|topic| {
            let keys = index.notes[topic].due(topic.retention(&self.options), now, DROP_STEP_NOTES);
            keys.into_iter().map(move |key| (topic, key))
        });
        due.collect()
    }

    /// Returns these notes without their bodies.
    pub fn note_heads(&self, keys: &[(Topic, NoteKey)]) -> Vec<Note> {
        let index = self.shared.index();
        let read = |&(topic, key)| note_at(&index.segments, index.notes[topic].get(key)?.position);
        keys.iter().filter_map(read).map(|note| Note { body: Vec::new(), ..note }).collect()
    }

    /// Returns whether more may be due.
    pub fn drop_notes(&mut self, due: &[(Topic, NoteKey)], now: UnixSecs) -> bool {
        let index = self.shared.index();
        let is_early = |&&(topic, key): &&(Topic, _)| {
            let kept = topic.retention(&self.options);
            topic == Topic::Feed
                && index.notes[topic].get(key).is_some_and(|it| kept.keeps(it.at, now))
        };
        let early = due.iter().filter(is_early).count() as u64;
        drop(index);
        let drops = Batch::of(due.iter().map(|&(topic, key)| Meta::DropNote(topic, key)));
        let is_done = self.append(drops).is_ok();
        let help = "Requests whose changes left the feed early, for lack of room.";
        metrics::counter("feed_overflows_total", help, &[]).add(if is_done { early } else { 0 });
        is_done && due.len() >= DROP_STEP_NOTES
    }

    /// Whether a compaction is due, and has the room to begin.
    pub fn wants_compaction(&self) -> bool {
        let index = self.shared.index();
        let room = self.room(&index);
        !self.is_compacting() && room.calls_for_compaction() && room.allows_compaction()
    }

    /// Whether the latest compaction stopped only for want of room, so that it can begin again as
    /// soon as there is some.
    pub fn compaction_lacked_room(&self) -> bool {
        self.compaction_lacked_room
    }

    pub fn is_compacting(&self) -> bool {
        self.compaction.is_some()
    }

    /// Starts a compaction of all that the log holds now, in place of any that is under way.
    pub fn begin_compaction(&mut self, now: UnixSecs) -> Result<(), Unavailable> {
        self.compaction = None;
        self.shared.forget_old_receipts(now);
        self.check_room()?;
        self.advance_counters_if_torn()?;
        let codes = self.shared.index().codes;
        let rolled = self.log.roll(self.log.segments().format(), codes);
        self.track_disk_state(rolled)?;
        let keep_from = self.log.segments().newest().header.number;
        let metadata = Batch::of(self.shared.index().metadata_records());
        self.append(metadata)?;
        self.compaction = Some(Compaction::new(keep_from));
        Ok(())
    }

    /// Takes a step of compaction, and as many more as the changes since the last one call for. So
    /// writers wait for compaction rather than outrun it.
    pub fn keep_pace(&mut self) -> Result<(), Unavailable> {
        loop {
            self.compact_step()?;
            self.shared.free_old_views();
            if !self.compaction.as_ref().is_some_and(Compaction::is_behind) {
                return Ok(());
            }
        }
    }

    /// Moves some live records out of the oldest segment, and deletes it once none is left. An
    /// error ends the compaction, with no harm to the log.
    pub fn compact_step(&mut self) -> Result<(), Unavailable> {
        let oldest = self.log.segments().oldest().clone();
        self.compaction.take_if(|compaction| compaction.is_done(&oldest));
        if self.compaction.as_ref().is_some_and(Compaction::is_between_segments) {
            self.check_room().inspect_err(|_| self.compaction = None)?;
        }
        let Some(mut compaction) = self.compaction.take() else { return Ok(()) };
        let (batch, emptied) = compaction.step(&oldest, &self.shared.index())?;
        // A worker may want this core.
        std::thread::yield_now();
        self.append(batch)?;
        if emptied {
            self.next_checkpoint = None;
            if self.checkpoint.take().is_some() {
                checkpoint::remove(&**self.log.disk());
            }
            let removed = self.log.remove_oldest();
            let end = self.log.segments().newest().bytes().len();
            self.shared.publish(self.log.segments(), end..end);
            self.track_disk_state(removed)?;
        }
        self.compaction = Some(compaction);
        Ok(())
    }

    pub fn log_bytes(&self) -> u64 {
        self.log.segments().total_bytes()
    }

    /// Returns how much of the log a start would replay now.
    pub fn tail_bytes(&self) -> u64 {
        let usable = self.checkpoint.as_ref().filter(|saved| !saved.is_damaged.load(Relaxed));
        self.log_bytes() - usable.map_or(0, |saved| saved.log_bytes)
    }

    /// Whether the log is large enough for a checkpoint, and has more than a seal after its last one.
    pub fn lacks_checkpoint(&self) -> bool {
        self.log_bytes() >= self.options.checkpoint_min_log_bytes
            && self.tail_bytes() > Batch::of([Meta::Seal]).bytes().len() as u64
    }

    /// Returns the index as it is now, for any thread to write. Then call [`Self::checkpoint_written`].
    pub fn begin_checkpoint(&mut self) -> Result<PendingCheckpoint, Unavailable> {
        if self.has_met_damage {
            return Err(Unavailable::Damaged);
        }
        let index = self.shared.index();
        let bytes = index.codes * CHECKPOINT_BYTES_PER_CODE;
        let free_after = self.log.free_bytes().unwrap_or(u64::MAX).saturating_sub(bytes);
        let reserve = Reserve { index: &index, options: &self.options };
        if reserve.leaves(free_after, 0, || 0) <= bytes / 8 {
            return Err(Unavailable::DiskFull);
        }
        let unfinished =
            || Unavailable::Write("a new segment was begun, and is still empty".into());
        let log = self.log.as_prefix().ok_or_else(unfinished)?;
        let next = SavedCheckpoint { log_bytes: log.bytes(), is_damaged: Arc::default() };
        self.next_checkpoint = Some(next);
        Ok(PendingCheckpoint::new(Arc::clone(self.log.disk()), log, &index))
    }

    pub fn checkpoint_written(&mut self) {
        self.checkpoint = self.next_checkpoint.take();
        if self.checkpoint.is_none() {
            checkpoint::remove(&**self.log.disk());
        }
    }

    fn check_room(&mut self) -> Result<(), Unavailable> {
        let allowed = self.room(&self.shared.index()).allows_compaction();
        self.compaction_lacked_room = !allowed;
        if allowed { Ok(()) } else { Err(Unavailable::DiskFull) }
    }

    fn room<'a>(&'a self, index: &'a Index) -> Room<'a> {
        Room { log: &self.log, index, options: &self.options, compaction: self.compaction.as_ref() }
    }

    /// Skips the codes and link IDs that may have been issued in a lost part of the log, as after a
    /// restore or repair. Codes go on from a random counter, and IDs from a safe floor.
    pub fn advance_counters(&mut self, now: UnixSecs) -> Result<(), Unavailable> {
        let counter = random_counter();
        let floor = self.safe_link_id_floor(now);
        self.counters = 0..0;
        self.write(Batch::of([Meta::CodeBlock(counter..counter), Meta::LinkIdFloor(floor)]))?;
        self.cut_torn_tail = false;
        Ok(())
    }

    /// Advances the counters if a torn write was cut off. That must be the first write after the
    /// cut, because a start knows of a cut only while it is at the log's end.
    pub fn advance_counters_if_torn(&mut self) -> Result<(), Unavailable> {
        if self.cut_torn_tail { self.advance_counters(unix_now()) } else { Ok(()) }
    }

    /// Returns an ID above any that a lost part of this log can have issued.
    pub fn safe_link_id_floor(&self, now: UnixSecs) -> LinkId {
        let by_time = (now.saturating_sub(LINK_ID_EPOCH) << 16).min(1 << 47);
        by_time.max(self.shared.index().next_link_id + (1 << 16))
    }

    pub fn seal(&mut self) -> Result<(), Unavailable> {
        self.advance_counters_if_torn()?;
        self.log.seal()
    }

    /// Appends, syncs, and only then lets readers see the records.
    pub fn append(&mut self, batch: Batch) -> Result<(), Unavailable> {
        if batch.is_empty() {
            return Ok(());
        }
        self.advance_counters_if_torn()?;
        self.write(batch)
    }

    fn write(&mut self, mut batch: Batch) -> Result<(), Unavailable> {
        let codes = self.shared.index().codes;
        let garbage = self.shared.index().garbage_bytes();
        let appended = self.log.append(&mut batch, codes);
        let place = self.track_disk_state(appended)?;
        self.has_met_damage |=
            unless_damaged(|| self.shared.publish(self.log.segments(), place)).is_err();
        // A step of compaction has taken `self.compaction` out, and so is not charged.
        if let Some(compaction) = &mut self.compaction {
            compaction.charge(self.shared.index().garbage_bytes().saturating_sub(garbage));
        }
        Ok(())
    }

    /// Records the disk's state from the result of a write, and logs when the state changes.
    fn track_disk_state<T>(&mut self, result: Result<T, Unavailable>) -> Result<T, Unavailable> {
        if self.out_of_room && result.is_ok() {
            let room = self.room(&self.shared.index()).for_changes();
            self.out_of_room = room < WRITABLE_MIN_BYTES;
        }
        let state = match &result {
            Ok(_) if self.out_of_room => DiskState::Full,
            Ok(_) => DiskState::Writable,
            Err(Unavailable::DiskFull) => DiskState::Full,
            Err(Unavailable::ReadOnly(_)) => DiskState::ReadOnly,
            Err(_) => DiskState::Failing,
        };
        match (self.shared.set_disk_state(state) == state, &result) {
            (true, _) => {}
            (false, Ok(_)) if self.out_of_room => {}
            (false, Ok(_)) => tracing::info!("the disk takes changes again"),
            (false, Err(cause)) => tracing::error!(%cause, "changes are refused; redirects go on"),
        }
        result
    }
}
