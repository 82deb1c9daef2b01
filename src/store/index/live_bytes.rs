//! The size of what compaction would write again.

use rustc_hash::FxHashMap;

use crate::store::log::{Position, Segment};
use crate::store::record::Kind;

#[derive(Default)]
pub struct LiveBytes {
    total: u64,
    by_segment: FxHashMap<u16, u64>,
    catalog: u64,
    by_catalog_entry: FxHashMap<(u8, u32), u64>,
}

impl LiveBytes {
    /// Returns the size of the records that compaction would copy.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn in_segment(&self, segment: &Segment) -> u64 {
        self.by_segment.get(&(segment.header.number as u16)).copied().unwrap_or(0)
    }

    /// Returns the size of the keys and domains, which compaction writes from memory as it begins.
    pub fn catalog(&self) -> u64 {
        self.catalog
    }

    pub fn add(&mut self, position: Position, bytes: u64) {
        self.total += bytes;
        *self.by_segment.entry(position.segment()).or_default() += bytes;
    }

    pub fn remove(&mut self, position: Position, bytes: u64) {
        self.total -= bytes;
        *self.by_segment.entry(position.segment()).or_default() -= bytes;
    }

    /// Counts the latest record of a key or a domain.
    pub fn put_catalog_entry(&mut self, kind: Kind, id: u32, bytes: u64) {
        self.catalog += bytes;
        self.catalog -= self.by_catalog_entry.insert((kind as u8, id), bytes).unwrap_or(0);
    }
}
