//! The hash table from codes to log positions: sharded, open-addressed, with one writer and any
//! number of wait-free readers.
//!
//! A slot is one atomic word, a tag and a position; the caller confirms the key against the record.
//! Shards have one size. A full one is split in two new ones by the next bit of the hash, so a
//! table of any size grows in steps that take the same short time.

mod shard;

use std::sync::{Arc, LazyLock};

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::shard::fill_limit;
pub use self::shard::{FrozenShard, ShardImage, TableShard};
use crate::link::{DomainId, LinkId};
use crate::store::log::Position;
use crate::sys::metrics::{self, Counter};
use crate::sys::random;

/// After this many entries, a split lets a worker have the core.
const SPLIT_STEP_ENTRIES: usize = 8192;

static GROWTHS: LazyLock<Counter> = LazyLock::new(|| {
    metrics::counter("table_growths_total", "Shards of the table that were split.", &[])
});

/// The secret seed of all hashes, new at each rebuild, so that users cannot choose colliding keys.
#[derive(Clone, Copy, BorshDeserialize, BorshSerialize)]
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
        let count = entries.div_ceil(fill_limit(shard_bits)).max(1).next_power_of_two();
        Self::of((0..count).map(|_| TableShard::new(shard_bits, count.ilog2())).collect())
    }

    /// Puts together shards that cover all hashes, in the order of [`Self::shards`].
    pub fn of(shards: Vec<TableShard>) -> Self {
        LazyLock::force(&GROWTHS);
        let depth = shards.iter().map(|shard| shard.depth).max().unwrap_or(0);
        let places = |shard: TableShard| {
            let count = 1 << (depth - shard.depth);
            std::iter::repeat_n(Arc::new(shard), count)
        };
        Self { shards: shards.into_iter().flat_map(places).collect(), depth }
    }

    /// Returns each shard once, by rising hashes.
    pub fn shards(&self) -> impl Iterator<Item = &Arc<TableShard>> {
        self.shards.chunk_by(Arc::ptr_eq).map(|places| &places[0])
    }

    /// Returns the entries whose hashes have the top `depth` bits of `lowest`, whose other bits are 0.
    pub fn entries_from(&self, lowest: u64, depth: u32) -> impl Iterator<Item = (u64, Position)> {
        let shards = &self.shards[top_bits(lowest, self.depth)..];
        (shards[..1 << self.depth.saturating_sub(depth)].chunk_by(Arc::ptr_eq))
            .flat_map(|places| places[0].entries())
            .filter(move |(hash, _)| top_bits(*hash, depth) == top_bits(lowest, depth))
    }

    #[inline]
    pub fn shard(&self, hash: u64) -> &Arc<TableShard> {
        &self.shards[top_bits(hash, self.depth)]
    }

    /// The positions that may hold the key with this hash.
    #[inline]
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = Position> {
        self.shard(hash).candidates(hash)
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
        self.shard(hash).replace(hash, old, new);
    }

    /// Whether `other` is a clone with no split since.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shards, &other.shards)
    }

    /// Replaces a full shard with two, or with one if it is mostly vacated.
    fn rebuild(&mut self, hash: u64) {
        GROWTHS.increment();
        let old = self.shard(hash);
        let parts = if old.entries().count() > fill_limit(old.bits()) / 2 { 2 } else { 1 };
        let part_depth = old.depth + (parts - 1) as u32;
        let new: Vec<_> =
            (0..parts).map(|_| Arc::new(TableShard::new(old.bits(), part_depth))).collect();
        for (number, (hash, position)) in old.entries().enumerate() {
            if number % SPLIT_STEP_ENTRIES == SPLIT_STEP_ENTRIES - 1 {
                std::thread::yield_now();
            }
            new[top_bits(hash, part_depth) & (parts - 1)].insert(hash, position);
        }
        let depth = self.depth.max(part_depth);
        let shard_at = |index: usize| match &self.shards[index >> (depth - self.depth)] {
            shard if Arc::ptr_eq(shard, old) => {
                new[(index >> (depth - part_depth)) % parts].clone()
            }
            shard => shard.clone(),
        };
        *self = Self { shards: (0..1 << depth).map(shard_at).collect(), depth };
    }
}

#[inline]
fn top_bits(hash: u64, count: u32) -> usize {
    (hash >> 1 >> (63 - count)) as usize
}
