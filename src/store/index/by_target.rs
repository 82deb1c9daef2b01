//! Link IDs by a hash of domain, owner and target, for `if_exists`.
//!
//! Plain lists, not an open-addressed table: any number of links may share a target, and adding one
//! more must still take constant time. At 100 million links, a list is scanned in microseconds.

use crate::link::LinkId;
use crate::store::memory::prefetch;

const LISTS: usize = 1 << 12;
const ID_MASK: u64 = (1 << 48) - 1;

/// Each word is the top of a hash and an ID.
pub struct ByTarget(Vec<Vec<u64>>);

impl ByTarget {
    /// With room for about `links`.
    pub fn with_capacity(links: usize) -> Self {
        Self((0..LISTS).map(|_| Vec::with_capacity(links / LISTS)).collect())
    }

    /// The links that may have this hash, mostly the latest first.
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = LinkId> {
        let words = self.0[hash as usize % LISTS].iter().rev();
        words.filter(move |word| (**word ^ hash) & !ID_MASK == 0).map(|word| word & ID_MASK)
    }

    pub fn prefetch(&self, hash: u64) {
        self.0[hash as usize % LISTS].last().into_iter().for_each(prefetch);
    }

    pub fn insert(&mut self, hash: u64, id: LinkId) {
        let list = &mut self.0[hash as usize % LISTS];
        if list.len() == list.capacity() {
            // Doubling would leave up to half of the index unused.
            list.reserve_exact(list.len() / 4 + 8);
        }
        list.push(hash & !ID_MASK | id);
    }

    pub fn remove(&mut self, hash: u64, id: LinkId) {
        let list = &mut self.0[hash as usize % LISTS];
        if let Some(index) = list.iter().position(|word| *word == hash & !ID_MASK | id) {
            list.swap_remove(index);
        }
    }
}
