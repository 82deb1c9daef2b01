//! The hash table from codes to log positions: sharded, open-addressed, with one writer and any
//! number of wait-free readers.
//!
//! A slot is one atomic word, a tag and a position; the caller confirms the key against the record.
//! Shards have one size. A full one is split in two new ones by the next bit of the hash, so a
//! table of any size grows in steps that take the same short time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::link::{DomainId, LinkId};
use crate::store::log::Position;
use crate::sys::memory::{Slot, Slots, prefetch};
use crate::sys::metrics::{self, Counter};
use crate::sys::random;

const EMPTY: u64 = 0;
/// A removed entry, which a probe must pass. No tag is zero, so it matches nothing.
const VACATED: u64 = 1;
const POSITION_MASK: u64 = (1 << Position::BITS) - 1;

static GROWTHS: LazyLock<Counter> = LazyLock::new(|| {
    metrics::counter("table_growths_total", "Shards of the table that were split.", &[])
});

/// The secret seed of all hashes, new at each start, so that users cannot choose colliding keys.
#[derive(Clone, Copy)]
pub struct Seeds(u64);

impl Seeds {
    pub fn random() -> Self {
        Self(random::number())
    }

    #[inline]
    pub fn code(self, domain: DomainId, code: &[u8]) -> u64 {
        // xxh3 adds its seed to short keys, so nearby seeds would make similar codes collide.
        let spread = u64::from(domain).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        xxh3_64_with_seed(code, self.0 ^ spread)
    }

    #[inline]
    pub fn id(self, id: LinkId) -> u64 {
        xxh3_64_with_seed(&id.to_le_bytes(), self.0)
    }

    #[inline]
    pub fn owner(self, owner: &[u8]) -> u64 {
        xxh3_64_with_seed(owner, self.0)
    }

    #[inline]
    pub fn target(self, domain: DomainId, owner: &[u8], target: &[u8]) -> u64 {
        Self(self.owner(owner)).code(domain, target)
    }
}

struct TableShard {
    slots: Slots,
    /// How many top bits its hashes have in common.
    depth: u32,
    /// How many slots are not empty. Only the writer reads it.
    used: AtomicUsize,
}

/// A clone shares the shards, and so sees every later change to a shard until that is split.
#[derive(Clone)]
pub struct Table {
    /// Indexed by the top `depth` bits of the hash. A shard of lesser depth appears several times.
    shards: Arc<[Arc<TableShard>]>,
    depth: u32,
}

impl Table {
    /// A table that takes `entries` with no split.
    pub fn new(shard_bits: u32, entries: usize) -> Self {
        LazyLock::force(&GROWTHS);
        let slots = 1 << shard_bits;
        let count = entries.div_ceil(fill_limit(slots)).max(1).next_power_of_two();
        let depth = count.ilog2();
        Self {
            shards: (0..count).map(|_| Arc::new(TableShard::new(slots, depth))).collect(),
            depth,
        }
    }

    /// The positions that may hold the key with this hash.
    #[inline]
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = Position> {
        self.shard(hash)
            .probe(hash)
            .map(|slot| slot.load(Ordering::Acquire))
            .take_while(|word| *word != EMPTY)
            .filter(move |word| word & !POSITION_MASK == tag(hash))
            .map(|word| Position(word & POSITION_MASK))
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.shard(hash).probe(hash).take(1).for_each(prefetch);
    }

    /// Adds an entry for a new key. A split asks `hash_of` for the hashes of the others.
    pub fn insert(&mut self, hash: u64, position: Position, hash_of: impl Fn(Position) -> u64) {
        while self.shard(hash).is_full() {
            self.rebuild(hash, &hash_of);
        }
        self.shard(hash).insert(hash, position);
    }

    /// Points an entry elsewhere in one step, or removes it.
    pub fn replace(&mut self, hash: u64, old: Position, new: Option<Position>) {
        let slots = self.shard(hash).probe(hash).map(|slot| (slot, slot.load(Ordering::Relaxed)));
        let mut run = slots.take_while(|(_, word)| *word != EMPTY);
        if let Some((slot, _)) = run.find(|(_, word)| *word == tag(hash) | old.0) {
            slot.store(new.map_or(VACATED, |new| tag(hash) | new.0), Ordering::Release);
        }
    }

    /// Whether `other` is a clone with no split since.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shards, &other.shards)
    }

    #[inline]
    fn shard(&self, hash: u64) -> &TableShard {
        &self.shards[top_bits(hash, self.depth)]
    }

    /// Replaces a full shard with two, or with one if it is mostly vacated.
    fn rebuild(&mut self, hash: u64, hash_of: &impl Fn(Position) -> u64) {
        GROWTHS.increment();
        let old = self.shard(hash);
        let slots = old.slots.words().len();
        let mut positions: Vec<Position> = old.positions().collect();
        // In this order the records are read from the front of the log to its end.
        positions.sort_unstable();
        let parts = if positions.len() > fill_limit(slots) / 2 { 2 } else { 1 };
        let part_depth = old.depth + (parts - 1) as u32;
        let new: Vec<_> =
            (0..parts).map(|_| Arc::new(TableShard::new(slots, part_depth))).collect();
        let hashes: Vec<u64> = positions.iter().map(|position| hash_of(*position)).collect();
        for (position, hash) in positions.into_iter().zip(hashes) {
            new[top_bits(hash, part_depth) % parts].insert(hash, position);
        }
        let depth = self.depth.max(part_depth);
        let shard_at = |index: usize| match &self.shards[index >> (depth - self.depth)] {
            shard if std::ptr::eq(&**shard, old) => {
                new[(index >> (depth - part_depth)) % parts].clone()
            }
            shard => shard.clone(),
        };
        *self = Self { shards: (0..1 << depth).map(shard_at).collect(), depth };
    }
}

impl TableShard {
    fn new(slots: usize, depth: u32) -> Self {
        Self { slots: Slots::new(slots), depth, used: AtomicUsize::new(0) }
    }

    /// Returns every slot once, starting at the one that the hash selects.
    #[inline]
    fn probe(&self, hash: u64) -> impl Iterator<Item = &Slot> {
        let words = self.slots.words();
        let mask = words.len() - 1;
        (0..words.len()).map(move |step| &words[(hash as usize).wrapping_add(step) & mask])
    }

    fn insert(&self, hash: u64, position: Position) {
        // Vacated slots are used again, or a key that comes and goes would make its run ever longer.
        let slot = self.probe(hash).find(|slot| slot.load(Ordering::Relaxed) <= VACATED);
        let slot = slot.expect("a shard is split before it fills");
        let newly_used = usize::from(slot.load(Ordering::Relaxed) == EMPTY);
        slot.store(tag(hash) | position.0, Ordering::Release);
        self.used.store(self.used.load(Ordering::Relaxed) + newly_used, Ordering::Relaxed);
    }

    fn is_full(&self) -> bool {
        self.used.load(Ordering::Relaxed) >= fill_limit(self.slots.words().len())
    }

    fn positions(&self) -> impl Iterator<Item = Position> {
        let words = self.slots.words().iter().map(|slot| slot.load(Ordering::Relaxed));
        words.filter(|word| *word > VACATED).map(|word| Position(word & POSITION_MASK))
    }
}

fn fill_limit(slots: usize) -> usize {
    slots / 4 * 3
}

/// Returns a slot's tag: middle bits of the hash, as its top picks the shard and its bottom the slot.
#[inline]
fn tag(hash: u64) -> u64 {
    (hash >> 20 | 1) << Position::BITS
}

#[inline]
fn top_bits(hash: u64, count: u32) -> usize {
    (hash >> 1 >> (63 - count)) as usize
}
