//! Copies of the records that visitors ask for, in the server's own memory. Any thread looks one up
//! without a lock.
//!
//! A shard is a ring of entries, each a key and a record, with a set-associative index. A reader
//! copies an entry out, and then checks that its slot has not changed, as with a sequence lock.
//!
//! Eviction follows S3-FIFO, with the page cache as its small queue. A full shard takes a record only
//! when it is read from the log a second time, so a crawler's records never enter. The oldest entry
//! leaves unless it has had a hit since it last came round.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicUsize, fence};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::store::log::RecordKey;
use crate::sys::memory::{Slot, Slots, prefetch};

/// No link's record is longer.
pub const RECORD_MAX_BYTES: usize = 64 << 10;
const SHARD_MAX_BYTES: u64 = 32 << 20;
/// A shard has one slot for this many of its bytes: a small record's entry, and the slot itself.
const BYTES_PER_SLOT: usize = 112;
/// A cache line of slots.
const BUCKET_SLOTS: usize = 8;
/// How many words one insertion may move to keep entries that have had hits.
const MOVES_MAX_WORDS: usize = 32 << 10;

// From its top, a slot holds a tag, the entry's hits, the ring's lap and the entry's offset.
const TAG_MASK: u64 = !0 << 42;
const HIT: u64 = 1 << 40;
const HITS_MASK: u64 = 3 * HIT;
const LAP_SHIFT: u32 = 24;
const OFFSET_MASK: u64 = (1 << LAP_SHIFT) - 1;
const EMPTY: u64 = 0;

pub struct RecordCache {
    /// Each gets its memory with its first record.
    shards: Box<[OnceLock<Shard>]>,
    shard_bytes: usize,
    /// How many shards are used, so that a small log does not spread over all the memory.
    active_shards: AtomicUsize,
}

impl RecordCache {
    pub fn new(bytes: u64) -> Self {
        let count = bytes.div_ceil(SHARD_MAX_BYTES);
        Self {
            shards: (0..count).map(|_| OnceLock::new()).collect(),
            shard_bytes: bytes.checked_div(count).unwrap_or(0) as usize,
            active_shards: AtomicUsize::new(1),
        }
    }

    /// Uses enough memory for a log of this size. Growing loses the contents, so it goes by doubling.
    pub fn grow_for(&self, log_bytes: u64) {
        let wanted = (2 * log_bytes).div_ceil(SHARD_MAX_BYTES).next_power_of_two() as usize;
        self.active_shards.fetch_max(wanted.min(self.shards.len()), Relaxed);
    }

    /// Copies a record to the start of `out`, counts a hit, and returns the record's length. `out`
    /// needs room for that length, rounded up to a multiple of eight.
    pub fn get(&self, key: RecordKey, out: &mut [u8]) -> Option<usize> {
        let (slot, word, length) = self.shard(key)?.get()?.copy(key, out)?;
        if word & HITS_MASK != HITS_MASK {
            let _ = slot.compare_exchange(word, word + HIT, Relaxed, Relaxed);
        }
        Some(length)
    }

    /// As [`Self::get`], into memory of its own.
    pub fn get_owned(&self, key: RecordKey) -> Option<Arc<[u8]>> {
        let shard = self.shard(key)?.get()?;
        let length = shard.record_length((shard.find(key)?.1 & OFFSET_MASK) as usize);
        let mut out = vec![0; length.min(RECORD_MAX_BYTES).next_multiple_of(8)];
        self.get(key, &mut out).map(|length| out[..length].into())
    }

    pub fn prefetch(&self, key: RecordKey) {
        self.shard(key).and_then(OnceLock::get).inspect(|shard| prefetch(&shard.bucket(key)[0]));
    }

    /// Offers a record that was read from the log. A full cache takes it at its second offer.
    pub fn offer(&self, key: RecordKey, record: &[u8]) {
        let Some(shard) = self.shard_to_fill(key) else { return };
        let ring = &mut *shard.ring.lock();
        if shard.free_words(ring) >= entry_words(record.len()) || ring.is_offered_again(key) {
            shard.insert(ring, key, record, 0);
        }
    }

    /// Takes a record that is known to be in demand.
    pub fn insert(&self, key: RecordKey, record: &[u8]) {
        self.shard_to_fill(key).inspect(|it| it.insert(&mut it.ring.lock(), key, record, 0));
    }

    /// If the cache has the record `old`, gives its place and its hits to the one that replaces it.
    pub fn carry_over(&self, old: RecordKey, new: RecordKey, record: &[u8]) {
        let Some(from) = self.shard(old).and_then(OnceLock::get) else { return };
        let Some((slot, word)) = from.find(old) else { return };
        // The old entry stays, for the readers that look until the table leads to the new one.
        let _ = slot.compare_exchange(word, word & !HITS_MASK, Relaxed, Relaxed);
        let hits = word & HITS_MASK;
        self.shard_to_fill(new).inspect(|to| to.insert(&mut to.ring.lock(), new, record, hits));
    }

    /// Forgets everything, and gives the memory back.
    pub fn clear(&self) {
        for shard in self.shards.iter().filter_map(OnceLock::get) {
            let mut ring = shard.ring.lock();
            if ring.head > ring.tail {
                shard.index.clear();
                fence(Release);
                shard.entries.clear();
                ring.tail = ring.head;
            }
        }
        self.active_shards.store(1, Relaxed);
    }

    /// Returns how much of the memory holds entries.
    pub fn used_bytes(&self) -> u64 {
        let rings = self.shards.iter().filter_map(OnceLock::get).map(|shard| shard.ring.lock());
        rings.map(|ring| (ring.head - ring.tail) * 8).sum()
    }

    fn shard(&self, key: RecordKey) -> Option<&OnceLock<Shard>> {
        let spread = key.0.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32;
        self.shards.get(scale(spread as u32, self.active_shards.load(Relaxed)))
    }

    fn shard_to_fill(&self, key: RecordKey) -> Option<&Shard> {
        Some(self.shard(key)?.get_or_init(|| Shard::new(self.shard_bytes)))
    }
}

struct Shard {
    index: Slots,
    entries: Slots,
    /// Held to change anything but a slot's hits.
    ring: Mutex<Ring>,
}

struct Ring {
    /// How many words have ever been written, and how many of those have been given up.
    head: u64,
    tail: u64,
    /// Fingerprints of the records that were turned away lately, the newest first in each bucket.
    /// With a single place each, two records that are visited in turn would keep each other out.
    offered: Vec<[u16; BUCKET_SLOTS]>,
    /// Holds an entry while it moves.
    moving: Vec<u64>,
}

impl Ring {
    fn is_offered_again(&mut self, key: RecordKey) -> bool {
        let (hash, buckets) = (hash(key), self.offered.len());
        let fingerprint = (hash >> 48) as u16 | 1;
        let bucket = &mut self.offered[scale(hash as u32, buckets)];
        let Some(place) = bucket.iter().position(|earlier| *earlier == fingerprint) else {
            bucket.rotate_right(1);
            bucket[0] = fingerprint;
            return false;
        };
        bucket[place] = 0;
        bucket[place..].rotate_left(1);
        true
    }
}

impl Shard {
    fn new(bytes: usize) -> Self {
        let slots = (bytes / BYTES_PER_SLOT).max(1).next_multiple_of(BUCKET_SLOTS);
        let entry_bytes = bytes.saturating_sub(slots * (size_of::<Slot>() + size_of::<u16>()));
        let offered = vec![[0; BUCKET_SLOTS]; slots / BUCKET_SLOTS];
        let ring = Ring { head: 0, tail: 0, offered, moving: Vec::new() };
        let entries = Slots::new((entry_bytes / 8).max(1));
        Self { index: Slots::new(slots), entries, ring: Mutex::new(ring) }
    }

    fn bucket(&self, key: RecordKey) -> &[Slot] {
        let (buckets, _) = self.index.words().as_chunks::<BUCKET_SLOTS>();
        &buckets[scale(hash(key) as u32, buckets.len())]
    }

    /// Returns the ring's words from an offset on, once round.
    fn words_from(&self, offset: usize) -> impl Iterator<Item = &Slot> {
        let (before, after) = self.entries.words().split_at(offset);
        after.iter().chain(before)
    }

    /// Returns the slot of a key, and what that holds.
    fn find(&self, key: RecordKey) -> Option<(&Slot, u64)> {
        let (tag, entries) = (tag(key), self.entries.words());
        let mut slots = self.bucket(key).iter().map(|slot| (slot, slot.load(Acquire)));
        slots.find(|(_, word)| {
            word & TAG_MASK == tag && entries[(word & OFFSET_MASK) as usize].load(Relaxed) == key.0
        })
    }

    /// As [`Self::find`], and copies the record and returns its length too.
    fn copy(&self, key: RecordKey, out: &mut [u8]) -> Option<(&Slot, u64, usize)> {
        let (slot, word) = self.find(key)?;
        let offset = (word & OFFSET_MASK) as usize;
        let length = self.record_length(offset);
        let (chunks, _) = out.get_mut(..length.next_multiple_of(8))?.as_chunks_mut::<8>();
        let (before, after) = self.entries.words().split_at(offset + 1);
        let (first, wrapped) = chunks.split_at_mut(chunks.len().min(after.len()));
        for (chunks, words) in [(first, after), (wrapped, before)] {
            chunks.iter_mut().zip(words).for_each(|(to, it)| *to = it.load(Relaxed).to_le_bytes());
        }
        fence(Acquire);
        let now = slot.load(Relaxed);
        ((now ^ word) & !HITS_MASK == 0).then_some((slot, now, length))
    }

    /// A record starts with its length.
    fn record_length(&self, offset: usize) -> usize {
        self.words_from(offset).nth(1).map_or(0, |word| word.load(Relaxed) as u32 as usize)
    }

    fn free_words(&self, ring: &Ring) -> usize {
        self.entries.words().len() - (ring.head - ring.tail) as usize
    }

    /// Adds a record, unless it is too large or the entries in its way are all in demand.
    fn insert(&self, ring: &mut Ring, key: RecordKey, record: &[u8], hits: u64) {
        let words = entry_words(record.len());
        if words > self.entries.words().len() / 4 || self.find(key).is_some() {
            return;
        }
        let start = ring.head;
        while self.free_words(ring) < words {
            if (ring.head - start) as usize > MOVES_MAX_WORDS {
                return;
            }
            self.pass_oldest(ring);
        }
        let padded = |chunk: &[u8]| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            u64::from_le_bytes(word)
        };
        let place = self.append(ring, [key.0].into_iter().chain(record.chunks(8).map(padded)));
        // An empty slot, or else the one with the fewest hits.
        let worth = |slot: &&Slot| Some(slot.load(Relaxed)).filter(|word| *word != EMPTY);
        let slot = self.bucket(key).iter().min_by_key(|it| worth(it).map(|word| word & HITS_MASK));
        slot.expect("a bucket has slots").store(tag(key) | hits | place, Release);
    }

    /// Drops the oldest entry or, at the price of one of its hits, makes it the newest.
    fn pass_oldest(&self, ring: &mut Ring) {
        let offset = (ring.tail % self.entries.words().len() as u64) as usize;
        let key = RecordKey(self.entries.words()[offset].load(Relaxed));
        let words = entry_words(self.record_length(offset));
        ring.tail += words as u64;
        let own = self.find(key).filter(|(_, word)| (word & OFFSET_MASK) as usize == offset);
        let Some((slot, word)) = own else { return };
        slot.store(EMPTY, Relaxed);
        if word & HITS_MASK > 0 {
            let mut moving = std::mem::take(&mut ring.moving);
            moving.extend(self.words_from(offset).take(words).map(|word| word.load(Relaxed)));
            let place = self.append(ring, moving.drain(..));
            slot.store(tag(key) | ((word & HITS_MASK) - HIT) | place, Release);
            ring.moving = moving;
        }
    }

    /// Writes an entry into free words, and returns its lap and offset as a slot holds them.
    fn append(&self, ring: &mut Ring, entry: impl Iterator<Item = u64>) -> u64 {
        let ring_words = self.entries.words().len() as u64;
        let (lap, offset) = (ring.head / ring_words, ring.head % ring_words);
        // A reader that sees any of these words also sees that their old entry's slot has changed.
        fence(Release);
        for (value, word) in entry.zip(self.words_from(offset as usize)) {
            word.store(value, Relaxed);
            ring.head += 1;
        }
        u64::from(lap as u16) << LAP_SHIFT | offset
    }
}

fn entry_words(record_bytes: usize) -> usize {
    1 + record_bytes.div_ceil(8)
}

fn hash(key: RecordKey) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&key.0.to_le_bytes())
}

/// Never zero, so that no key matches an empty slot.
fn tag(key: RecordKey) -> u64 {
    (hash(key) | 1 << 63) & TAG_MASK
}

/// Maps a hash evenly onto `0..count`.
fn scale(hash: u32, count: usize) -> usize {
    ((u64::from(hash) * count as u64) >> 32) as usize
}
