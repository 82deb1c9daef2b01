//! The store without its thread: it opens, commits, compacts and seals the log when it is told to.

use std::ops::Range;
use std::sync::Arc;

use super::codes::{Permutation, random_counter};
use super::compact::Compaction;
use super::decide::{decide, name_default_domain};
use super::disk::Disk;
use super::index::Index;
use super::index::replay::replay;
use super::log::recover::{RecoveredLog, missing, recover};
use super::log::{Batch, FIRST_SEGMENT, Log};
use super::overlay::Overlay;
use super::record::{Meta, Secrets};
use super::shared::{DiskState, Shared};
use super::{Change, Committed, OpenError, Snapshot, StoreOptions, Transaction, Unavailable};
use crate::link::{Code, LinkId};
use crate::sys::clock::{UnixSecs, unix_now};
use crate::sys::random;

/// A group takes no further transaction once it is this large.
const GROUP_BYTES: usize = 1 << 20;
const COMPACTION_MARGIN_BYTES: u64 = 256 << 10;
pub const PURGE_STEP_LINKS: usize = 1000;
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
    /// The size of the metadata that the latest compaction wrote, which does not count as garbage.
    metadata_bytes: u64,
    /// Whether a torn write was cut off. If it was really damage, its codes and IDs are in use.
    cut_torn_tail: bool,
}

/// What a folder holds, found without writing to it.
pub struct Inspection {
    pub snapshot: Snapshot,
    pub sealed: bool,
    pub torn_bytes: usize,
}

impl StoreEngine {
    /// Opens the log of a single server, which decides its own changes.
    pub fn open(disk: Arc<dyn Disk>, options: StoreOptions) -> Result<Self, OpenError> {
        let mut engine = Self::open_without_setup(disk, options)?;
        if engine.cursor().is_some() {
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
        let Some((found, index)) = load(disk.as_ref(), &options)? else {
            Log::create(disk.as_ref(), FIRST_SEGMENT, 1)?;
            return Self::open_without_setup(disk, options);
        };
        let mut engine = Self {
            cut_torn_tail: !found.tail.torn.is_empty(),
            log: Log::resume(disk, found, options.segment_bytes)?,
            shared: Arc::new(Shared::new(index)),
            permutation: Permutation::new(&random::bytes()),
            counters: 0..0,
            options,
            compaction: None,
            metadata_bytes: 0,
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
        let loaded = load(disk.as_ref(), &self.options)?;
        let (found, index) = loaded.ok_or_else(|| missing(disk.as_ref(), FIRST_SEGMENT))?;
        self.log = Log::resume(disk, found, self.options.segment_bytes)?;
        (self.compaction, self.metadata_bytes) = (None, 0);
        self.shared.replace(index);
        Ok(())
    }

    /// Verifies the whole log. `None` if the folder has none.
    pub fn inspect(
        disk: &dyn Disk,
        options: &StoreOptions,
    ) -> Result<Option<Inspection>, OpenError> {
        Ok(load(disk, options)?.map(|(found, index)| Inspection {
            snapshot: Snapshot::new(&index, found.tail.last_batch.end),
            sealed: found.tail.sealed,
            torn_bytes: found.tail.torn.len(),
        }))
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
        let mut overlay = Overlay::new(&index, &self.permutation, self.counters.clone());
        let mut results = Vec::new();
        for transaction in waiting {
            results.push(decide(&mut overlay, transaction));
            if overlay.bytes() >= GROUP_BYTES {
                break;
            }
        }
        let (batch, counters) = overlay.finish();
        drop(index);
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

    /// Returns a transaction that deletes some of the links that expired long enough ago.
    pub fn next_purge(&self, now: UnixSecs) -> Option<Transaction> {
        let cutoff = now.saturating_sub(self.options.purge_expired_after?.as_secs());
        let index = self.shared.index();
        let due = index.by_expiry.as_ref()?.due(cutoff).filter_map(|id| index.link(id));
        let deletes = due.take(PURGE_STEP_LINKS).map(|link| {
            let (id, version, code) = (link.id(), link.version(), Code::from_stored(link.code()));
            Change::Delete { domain: link.domain(), code, id, version }
        });
        Some(Transaction::new(deletes.collect(), now)).filter(|purge| !purge.changes.is_empty())
    }

    pub fn wants_compaction(&self) -> bool {
        let status = self.shared.status();
        let garbage = status.log_bytes.saturating_sub(status.live_bytes + self.metadata_bytes);
        garbage > status.live_bytes.max(self.options.compact_min_garbage_bytes)
    }

    pub fn is_compacting(&self) -> bool {
        self.compaction.is_some()
    }

    /// Starts a compaction of all that the log holds now, in place of any that is under way.
    pub fn begin_compaction(&mut self, now: UnixSecs) -> Result<(), Unavailable> {
        self.compaction = None;
        self.shared.forget_old_receipts(now);
        self.check_room()?;
        let codes = self.shared.index().codes;
        let rolled = self.log.roll(self.log.segments().format(), codes);
        self.track_disk_state(rolled)?;
        let keep_from = self.log.segments().newest().header.number;
        let metadata = Batch::of(self.shared.index().metadata_records());
        self.metadata_bytes = metadata.bytes().len() as u64;
        self.append(metadata)?;
        self.compaction = Some(Compaction::new(keep_from));
        Ok(())
    }

    /// Moves some live records out of the oldest segment, and deletes it once none is left. An
    /// error ends the compaction, with no harm to the log.
    pub fn compact_step(&mut self) -> Result<(), Unavailable> {
        let Some(mut compaction) = self.compaction.take() else { return Ok(()) };
        let oldest = self.log.segments().oldest().clone();
        if compaction.is_done(&oldest) {
            return Ok(());
        }
        if compaction.is_between_segments() {
            self.check_room()?;
        }
        let (batch, emptied) = compaction.step(&oldest, &self.shared.index())?;
        self.append(batch)?;
        if emptied {
            let removed = self.log.remove_oldest();
            let end = self.log.segments().newest().bytes().len();
            self.shared.publish(self.log.segments(), end..end);
            self.track_disk_state(removed)?;
        }
        self.compaction = Some(compaction);
        Ok(())
    }

    /// Fails without space for a segment's live records: copying would fill the disk and free
    /// nothing.
    fn check_room(&self) -> Result<(), Unavailable> {
        let oldest_bytes = self.log.segments().oldest().bytes().len() as u64;
        let needed = oldest_bytes.min(self.shared.status().live_bytes) + COMPACTION_MARGIN_BYTES;
        if self.log.has_room(needed) { Ok(()) } else { Err(Unavailable::DiskFull) }
    }

    /// Skips the codes and link IDs that may have been issued in a lost part of the log, as after a
    /// restore or repair. Codes go on from a random counter, and IDs from a safe floor.
    pub fn advance_counters(&mut self, now: UnixSecs) -> Result<(), Unavailable> {
        let counter = random_counter();
        let floor = self.safe_link_id_floor(now);
        self.counters = 0..0;
        self.append(Batch::of([Meta::CodeBlock(counter..counter), Meta::LinkIdFloor(floor)]))
    }

    /// Advances the counters if a torn write was cut off. Call it before a commit or a seal.
    pub fn advance_counters_if_torn(&mut self) -> Result<(), Unavailable> {
        if self.cut_torn_tail {
            self.advance_counters(unix_now())?;
            self.cut_torn_tail = false;
        }
        Ok(())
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
    pub fn append(&mut self, mut batch: Batch) -> Result<(), Unavailable> {
        if !batch.is_empty() {
            let codes = self.shared.index().codes;
            let appended = self.log.append(&mut batch, codes);
            let place = self.track_disk_state(appended)?;
            self.shared.publish(self.log.segments(), place);
        }
        Ok(())
    }

    /// Records the disk's state from the result of a write, and logs when the state changes.
    fn track_disk_state<T>(&self, result: Result<T, Unavailable>) -> Result<T, Unavailable> {
        let state = match &result {
            Ok(_) => DiskState::Writable,
            Err(Unavailable::DiskFull) => DiskState::Full,
            Err(Unavailable::ReadOnly(_)) => DiskState::ReadOnly,
            Err(_) => DiskState::Failing,
        };
        match (self.shared.set_disk_state(state) == state, &result) {
            (true, _) => {}
            (false, Ok(_)) => tracing::info!("the disk takes changes again"),
            (false, Err(cause)) => tracing::error!(%cause, "changes are refused; redirects go on"),
        }
        result
    }
}

fn load(
    disk: &dyn Disk,
    options: &StoreOptions,
) -> Result<Option<(RecoveredLog, Index)>, OpenError> {
    let Some(found) = recover(disk)? else { return Ok(None) };
    let index = replay(&found.segments, options)?;
    if found.segments.oldest().header.number > index.log_start {
        return Err(missing(disk, index.log_start));
    }
    Ok(Some((found, index)))
}
