//! One shard of the table: a fixed number of slots, probed in order.
//!
//! A split reads no record. The bits of a hash that it needs are kept in the slot's tag and in a
//! *remainder* beside the slots, which readers never touch:
//!
//! | Bits of the hash | Select | Kept in |
//! |---|---|---|
//! | 50 to 63 | the shard | the remainder |
//! | 31 to 49 | the shard too, from the top, past three billion entries | the tag |
//! | 0 to 17 | the slot | the remainder |

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use borsh::{BorshDeserialize, BorshSerialize};
use parking_lot::Mutex;

use crate::store::log::Position;
use crate::sys::memory::{Slot, Slots, prefetch};

const EMPTY: u64 = 0;
/// A removed entry, which a probe must pass. No tag is zero, so it matches nothing.
const VACATED: u64 = 1;
const POSITION_MASK: u64 = (1 << Position::BITS) - 1;
/// The bits of a hash that select a slot in the largest shard.
const SLOT_BITS: u32 = 18;
const SLOT_MASK: u32 = (1 << SLOT_BITS) - 1;
/// The lowest bit of a hash that goes into the tag, where it is always set.
const TAG_SHIFT: u32 = 30;

/// Returns what a shard holds. It may wait for the disk.
pub type ShardLoader = Box<dyn FnOnce() -> ShardImage + Send>;

pub struct TableShard {
    slots: Slots,
    /// Set once the slots are loaded.
    state: OnceLock<WriterState>,
    /// How many top bits its hashes have in common.
    pub depth: u32,
    loader: Mutex<Option<ShardLoader>>,
    /// Whether a [`FrozenShard`] needs to know what is overwritten.
    is_frozen: AtomicBool,
    /// Each slot's index, with its word and remainder before a change.
    overwritten: Mutex<Vec<(usize, u64, u32)>>,
}

/// What readers have no use for.
struct WriterState {
    /// The [`remainder`] of each slot's hash.
    remainders: Box<[AtomicU32]>,
    /// How many slots are not empty.
    used: AtomicUsize,
}

/// A shard's slots without the empty ones.
#[derive(Default, BorshDeserialize, BorshSerialize)]
pub struct ShardImage {
    /// One bit for each slot, set if it is not empty.
    used: Vec<u64>,
    words: Vec<u64>,
    remainders: Vec<u32>,
}

impl TableShard {
    pub fn new(bits: u32, depth: u32) -> Self {
        let shard = Self::unloaded(bits, depth, Box::new(ShardImage::default));
        shard.load();
        shard
    }

    /// Returns a shard that takes no memory until it is loaded.
    pub fn unloaded(bits: u32, depth: u32, loader: ShardLoader) -> Self {
        assert!(bits <= SLOT_BITS, "a remainder has no room for a larger shard");
        Self {
            slots: Slots::new(1 << bits),
            state: OnceLock::new(),
            depth,
            loader: Mutex::new(Some(loader)),
            is_frozen: AtomicBool::new(false),
            overwritten: Mutex::default(),
        }
    }

    pub fn bits(&self) -> u32 {
        self.slots.words().len().ilog2()
    }

    /// Until it is, every method but [`Self::prefetch`] may wait for the disk.
    #[inline]
    pub fn is_loaded(&self) -> bool {
        self.state.get().is_some()
    }

    /// Returns once the shard is loaded, by this thread or by another.
    #[inline]
    pub fn load(&self) {
        self.state();
    }

    #[inline]
    fn state(&self) -> &WriterState {
        self.state.get_or_init(|| {
            let loader = self.loader.lock().take();
            let image = loader.expect("a shard is loaded once")();
            let slots = self.slots.words();
            let remainders: Box<[_]> = slots.iter().map(|_| AtomicU32::new(0)).collect();
            for ((index, word), remainder) in
                set_bits(&image.used).zip(&image.words).zip(&image.remainders)
            {
                slots[index].store(*word, Relaxed);
                remainders[index].store(*remainder, Relaxed);
            }
            WriterState { remainders, used: AtomicUsize::new(image.words.len()) }
        })
    }

    /// The positions that may hold the key with this hash.
    #[inline]
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = Position> {
        self.load();
        let (words, mut index) = (self.slots.words(), hash as usize);
        std::iter::from_fn(move || {
            // It ends, as a shard always has empty slots.
            loop {
                let word = words[index & (words.len() - 1)].load(Acquire);
                if word == EMPTY {
                    return None;
                }
                index = index.wrapping_add(1);
                if word & !POSITION_MASK == tag(hash) {
                    return Some(Position(word & POSITION_MASK));
                }
            }
        })
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.probe(hash).take(1).for_each(|(_, slot)| prefetch(slot));
    }

    #[inline]
    pub fn prefetch_for_insert(&self, hash: u64) {
        for (index, slot) in self.probe(hash).take(1) {
            prefetch(slot);
            prefetch(&self.state().remainders[index]);
        }
    }

    /// Returns every slot once with its index, starting at the one that the hash selects.
    #[inline]
    fn probe(&self, hash: u64) -> impl Iterator<Item = (usize, &Slot)> {
        let words = self.slots.words();
        let mask = words.len() - 1;
        let indexes = (0..words.len()).map(move |step| (hash as usize).wrapping_add(step) & mask);
        indexes.map(|index| (index, &words[index]))
    }

    pub fn insert(&self, hash: u64, position: Position) {
        let WriterState { remainders, used } = self.state();
        // Vacated slots are used again, or a key that comes and goes would make its run ever longer.
        let free = self.probe(hash).find(|(_, slot)| slot.load(Relaxed) <= VACATED);
        let (index, slot) = free.expect("a shard is split before it fills");
        self.before_change(index);
        used.store(used.load(Relaxed) + usize::from(slot.load(Relaxed) == EMPTY), Relaxed);
        remainders[index].store(remainder(hash), Relaxed);
        slot.store(tag(hash) | position.0, Release);
    }

    pub fn replace(&self, hash: u64, old: Position, new: Option<Position>) {
        self.load();
        let mut run = self.probe(hash).take_while(|(_, slot)| slot.load(Relaxed) != EMPTY);
        if let Some((index, slot)) = run.find(|(_, slot)| slot.load(Relaxed) == tag(hash) | old.0) {
            self.before_change(index);
            slot.store(new.map_or(VACATED, |new| tag(hash) | new.0), Release);
        }
    }

    #[inline]
    fn before_change(&self, index: usize) {
        if self.is_frozen.load(Acquire) {
            let remainder = self.state().remainders[index].load(Relaxed);
            let before = (index, self.slots.words()[index].load(Relaxed), remainder);
            self.overwritten.lock().push(before);
        }
    }

    /// Whether it takes so many more entries. It is never asked for much, so no shard is split early.
    pub fn has_room(&self, entries: usize) -> bool {
        let limit = fill_limit(self.bits());
        self.state().used.load(Relaxed) + entries.min(1 + limit / 16) <= limit
    }

    /// Returns each entry's [`stored_hash`] and position.
    pub fn entries(&self) -> impl Iterator<Item = (u64, Position)> {
        self.slots.words().iter().zip(&self.state().remainders).filter_map(|(slot, remainder)| {
            let word = slot.load(Relaxed);
            let hash = stored_hash(word, remainder.load(Relaxed));
            (word > VACATED).then_some((hash, Position(word & POSITION_MASK)))
        })
    }
}

/// A shard as of one moment. The writer goes on changing it, and notes what it overwrites.
pub struct FrozenShard(Arc<TableShard>);

impl FrozenShard {
    /// Only the writer may call this, and only once the last one for this shard is dropped.
    pub fn new(shard: Arc<TableShard>) -> Self {
        *shard.overwritten.lock() = Vec::new();
        assert!(!shard.is_frozen.swap(true, Release), "two checkpoints are under way");
        Self(shard)
    }

    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    pub fn into_image(self) -> ShardImage {
        let (slots, state) = (self.0.slots.words(), self.0.state());
        let mut remainders = Vec::from_iter(state.remainders.iter().map(|it| it.load(Relaxed)));
        let mut words = Vec::from_iter(slots.iter().map(|slot| slot.load(Relaxed)));
        // The writer notes a change under this lock before it makes it. So the list has every
        // change that the copies have.
        for (index, word, remainder) in self.0.overwritten.lock().drain(..).rev() {
            (words[index], remainders[index]) = (word, remainder);
        }
        let bits =
            |row: &[u64]| row.iter().rfold(0, |bits, it| bits << 1 | u64::from(*it != EMPTY));
        let used: Vec<u64> = words.chunks(64).map(bits).collect();
        ShardImage {
            words: set_bits(&used).map(|index| words[index]).collect(),
            remainders: set_bits(&used).map(|index| remainders[index]).collect(),
            used,
        }
    }
}

impl Drop for FrozenShard {
    fn drop(&mut self) {
        self.0.is_frozen.store(false, Release);
        *self.0.overwritten.lock() = Vec::new();
    }
}

pub fn fill_limit(bits: u32) -> usize {
    (1 << bits) / 4 * 3
}

fn set_bits(words: &[u64]) -> impl Iterator<Item = usize> {
    words.iter().enumerate().flat_map(|(number, &word)| {
        let mut rest = word;
        (0..word.count_ones()).map(move |_| {
            let index = number * 64 + rest.trailing_zeros() as usize;
            rest &= rest - 1;
            index
        })
    })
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
