//! Link IDs by the time at which they expired or were trashed, so that a purge looks only at the links that are due.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::tree::TreeSet;
use crate::link::LinkId;
use crate::sys::clock::UnixSecs;

const BUCKET_BITS: u32 = 16;
const ID_BITS: u32 = 64 - BUCKET_BITS;

/// Buckets of about 18 hours. Each word packs the second within its bucket and a link ID.
#[derive(Clone, Default, PartialEq, BorshDeserialize, BorshSerialize)]
pub struct ByExpiry(BTreeMap<u64, TreeSet<u64>>);

impl ByExpiry {
    pub fn insert(&mut self, expiry: UnixSecs, id: LinkId) {
        self.0.entry(expiry >> BUCKET_BITS).or_default().insert(expiry << ID_BITS | id);
    }

    pub fn remove(&mut self, expiry: UnixSecs, id: LinkId) {
        let Some(bucket) = self.0.get_mut(&(expiry >> BUCKET_BITS)) else { return };
        bucket.remove(&(expiry << ID_BITS | id));
        if bucket.is_empty() {
            self.0.remove(&(expiry >> BUCKET_BITS));
        }
    }

    /// The links that expired at or before `cutoff`, the earliest first.
    pub fn due(&self, cutoff: UnixSecs) -> impl Iterator<Item = LinkId> {
        let words = self.0.iter().flat_map(|(number, set)| set.iter().map(move |it| (number, it)));
        words
            .take_while(move |(number, word)| *number << BUCKET_BITS | *word >> ID_BITS <= cutoff)
            .map(|(_, word)| word & ((1 << ID_BITS) - 1))
    }
}
