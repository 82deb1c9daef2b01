//! The hash table from codes to log positions: sharded, open-addressed, with one writer and any
//! number of wait-free readers.
//!
//! A slot is one atomic word, a tag and a position; the caller confirms the key against the record.
//! Shards have one size. A full one is split in two new ones by the next bit of the hash, so a
//! table of any size grows in steps that take the same short time.
//!
//! A split reads no record. The bits of a hash that it needs are kept in the slot's tag and in a
//! *remainder* beside the slots, which readers never touch:
//!
//! | Bits of the hash | Select | Kept in |
//! |---|---|---|
//! | 50 to 63 | the shard | the remainder |
//! | 31 to 49 | the shard too, from the top, past three billion entries | the tag |
//! | 0 to 17 | the slot | the remainder |

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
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
/// The bits of a hash that select a slot in the largest shard.
const SLOT_BITS: u32 = 18;
const SLOT_MASK: u32 = (1 << SLOT_BITS) - 1;
/// The lowest bit of a hash that goes into the tag, where it is always set.
const TAG_SHIFT: u32 = 30;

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
    /// The [`remainder`] of each slot's hash. Only the writer reads them.
    remainders: Box<[AtomicU32]>,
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
        assert!(shard_bits <= SLOT_BITS, "a remainder has no room for a larger shard");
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

    /// Prefetches all that [`Self::insert`] writes to.
    #[inline]
    pub fn prefetch_for_insert(&self, hash: u64) {
        self.prefetch(hash);
        let remainders = &self.shard(hash).remainders;
        prefetch(&remainders[hash as usize & (remainders.len() - 1)]);
    }

    /// Adds an entry for a new key.
    pub fn insert(&mut self, hash: u64, position: Position) {
        self.make_room(&[hash]);
        self.shard(hash).insert(hash, position);
    }

    /// Splits the shards that new keys with these hashes could fill. It changes no entry, so it can
    /// be done to a clone while others read the original.
    #[inline]
    pub fn make_room(&mut self, hashes: &[u64]) {
        for &hash in hashes {
            while !self.shard(hash).has_room(hashes.len()) {
                self.rebuild(hash);
            }
        }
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
    fn rebuild(&mut self, hash: u64) {
        GROWTHS.increment();
        let old = self.shard(hash);
        let slots = old.slots.words().len();
        let parts = if old.entries().count() > fill_limit(slots) / 2 { 2 } else { 1 };
        let part_depth = old.depth + (parts - 1) as u32;
        let new: Vec<_> =
            (0..parts).map(|_| Arc::new(TableShard::new(slots, part_depth))).collect();
        for (hash, position) in old.entries() {
            new[top_bits(hash, part_depth) & (parts - 1)].insert(hash, position);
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
        let remainders = (0..slots).map(|_| AtomicU32::new(0)).collect();
        Self { slots: Slots::new(slots), remainders, depth, used: AtomicUsize::new(0) }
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
        let step = self.probe(hash).position(|slot| slot.load(Ordering::Relaxed) <= VACATED);
        let step = step.expect("a shard is split before it fills");
        let index = (hash as usize).wrapping_add(step) & (self.remainders.len() - 1);
        let slot = &self.slots.words()[index];
        let newly_used = usize::from(slot.load(Ordering::Relaxed) == EMPTY);
        self.remainders[index].store(remainder(hash), Ordering::Relaxed);
        slot.store(tag(hash) | position.0, Ordering::Release);
        self.used.store(self.used.load(Ordering::Relaxed) + newly_used, Ordering::Relaxed);
    }

    /// Whether it takes so many more entries. It is never asked for much, so no shard is split early.
    fn has_room(&self, entries: usize) -> bool {
        let limit = fill_limit(self.remainders.len());
        self.used.load(Ordering::Relaxed) + entries.min(1 + limit / 16) <= limit
    }

    /// Returns each entry's [`stored_hash`] and position.
    fn entries(&self) -> impl Iterator<Item = (u64, Position)> {
        self.slots.words().iter().zip(&self.remainders).filter_map(|(slot, remainder)| {
            let word = slot.load(Ordering::Relaxed);
            let hash = stored_hash(word, remainder.load(Ordering::Relaxed));
            (word > VACATED).then_some((hash, Position(word & POSITION_MASK)))
        })
    }
}

fn fill_limit(slots: usize) -> usize {
    slots / 4 * 3
}

/// Returns a slot's tag: middle bits of the hash, as its top picks the shard and its bottom the slot.
#[inline]
fn tag(hash: u64) -> u64 {
    (hash >> TAG_SHIFT | 1) << Position::BITS
}

/// Returns the top and the bottom bits of a hash.
fn remainder(hash: u64) -> u32 {
    (hash >> 32) as u32 & !SLOT_MASK | hash as u32 & SLOT_MASK
}

/// Returns a hash with the same shard, slot and tag as the one that an entry was inserted with.
fn stored_hash(word: u64, remainder: u32) -> u64 {
    let (top, bottom) = (u64::from(remainder & !SLOT_MASK), u64::from(remainder & SLOT_MASK));
    top << 32 | word >> Position::BITS << TAG_SHIFT | bottom
}

#[inline]
fn top_bits(hash: u64, count: u32) -> usize {
    (hash >> 1 >> (63 - count)) as usize
}
