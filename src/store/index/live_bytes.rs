//! The size of what compaction would write again.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::store::log::{Position, Segment};
use crate::store::record::Kind;
use rustc_hash::FxHashMap;

#[derive(Clone, Default, PartialEq, BorshDeserialize, BorshSerialize)]
pub struct LiveBytes {
    total: u64,
    /// Only the segments that have any.
    by_segment: FxHashMap<u16, u64>,
    catalog: u64,
    /// The position and size of the latest record of each key and domain.
    by_catalog_entry: BTreeMap<(u8, u32), (Position, u64)>,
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

    pub fn catalog_positions(&self) -> impl Iterator<Item = Position> {
        self.by_catalog_entry.values().map(|(position, _)| *position)
    }

    pub fn add(&mut self, position: Position, bytes: u64) {
        self.total += bytes;
        *self.by_segment.entry(position.segment()).or_default() += bytes;
    }

    pub fn remove(&mut self, position: Position, bytes: u64) {
        self.total -= bytes;
        let left = self.by_segment.entry(position.segment()).or_default();
        *left -= bytes;
        if *left == 0 {
            self.by_segment.remove(&position.segment());
        }
    }

    /// Counts the latest record of a key or a domain.
    pub fn put_catalog_entry(&mut self, kind: Kind, id: u32, position: Position, bytes: u64) {
        let old = self.by_catalog_entry.insert((kind as u8, id), (position, bytes));
        self.catalog = self.catalog + bytes - old.map_or(0, |(_, bytes)| bytes);
    }
}
