//! How the disk's free space is shared. Compaction's room comes first, as only compaction makes
//! more. Then comes a little for deletes and revocations, and other changes get the rest.

use super::StoreOptions;
use super::compact::Compaction;
use super::index::Index;
use super::log::{Log, segment};

/// For headers, counters, and the file system's own blocks.
const COMPACTION_MARGIN_BYTES: u64 = 256 << 10;
const DELETES_MIN_BYTES: u64 = 64 << 10;
/// On a full disk, compaction is worth its work once it would free one part in this many.
const FULL_DISK_GARBAGE_PARTS: u64 = 32;
/// With this much free space, half of it is more than all that must be kept.
const AMPLE_BYTES: u64 = 8 * segment::CAPACITY_BYTES as u64;

pub struct Room<'a> {
    pub log: &'a Log,
    pub index: &'a Index,
    pub options: &'a StoreOptions,
    pub compaction: Option<&'a Compaction>,
}

impl Room<'_> {
    /// Returns how many bytes ordinary changes may write.
    pub fn for_changes(&self) -> u64 {
        let passed = self.compaction.map_or(0, Compaction::passed_bytes);
        let (free, unreleased) = (self.free_bytes(), || self.log.unreleased_bytes());
        Reserve { index: self.index, options: self.options }.leaves(free, passed, unreleased)
    }

    /// Whether compaction can get through the oldest segment. If not, copying would fill the disk
    /// and free nothing.
    pub fn allows_compaction(&self) -> bool {
        let live = &self.index.live_bytes;
        let catalog = if self.compaction.is_some() { 0 } else { live.catalog() };
        let oldest = live.in_segment(self.index.segments.oldest());
        self.free_bytes() >= oldest + catalog + COMPACTION_MARGIN_BYTES
    }

    /// Whether the garbage has outgrown the live records, or the room that is left for changes.
    pub fn calls_for_compaction(&self) -> bool {
        let garbage = self.index.garbage_bytes();
        let reserve = Reserve { index: self.index, options: self.options };
        garbage > self.index.live_bytes.total().max(self.options.compact_min_garbage_bytes)
            || (garbage > reserve.full_disk_garbage_bytes() && garbage > self.for_changes())
    }

    fn free_bytes(&self) -> u64 {
        self.log.free_bytes().unwrap_or(u64::MAX)
    }
}

/// The space that a log keeps for compaction and for deletes.
pub struct Reserve<'a> {
    pub index: &'a Index,
    pub options: &'a StoreOptions,
}

impl Reserve<'_> {
    /// Returns how many of `free` bytes ordinary changes may write. A running compaction has `passed`
    /// so many bytes of the oldest segment, and readers still hold `unreleased` ones that it deleted.
    pub fn leaves(&self, free: u64, passed: u64, unreleased: impl FnOnce() -> u64) -> u64 {
        if free >= AMPLE_BYTES {
            return free / 4;
        }
        let kept = self.kept_for_compaction(passed).saturating_sub(unreleased());
        // A tombstone is smaller than its link, so deletes start a compaction before they use this.
        let for_deletes = self.full_disk_garbage_bytes();
        // What is written needs as much again to be compacted.
        free.saturating_sub(kept + COMPACTION_MARGIN_BYTES + for_deletes) / 2
    }

    /// Returns the most that a compaction, this one or the next, adds to the folder at any moment.
    fn kept_for_compaction(&self, passed: u64) -> u64 {
        let live = &self.index.live_bytes;
        let (mut most, mut freed) = (0, 0);
        for segment in self.index.segments.all() {
            most = live.in_segment(segment).saturating_sub(freed).max(most);
            freed += segment.bytes().len() as u64 - live.in_segment(segment);
        }
        // Afterwards the live records fill whole segments.
        let packed = live.total().min(self.options.segment_bytes as u64);
        most.max(packed.saturating_sub(passed)) + live.catalog()
    }

    fn full_disk_garbage_bytes(&self) -> u64 {
        let live = self.index.live_bytes.total();
        let part = (live / FULL_DISK_GARBAGE_PARTS).min(self.options.segment_bytes as u64);
        // A compacted log still has headers, which must not call for another compaction.
        part.max(live / 1024).max(DELETES_MIN_BYTES)
    }
}
