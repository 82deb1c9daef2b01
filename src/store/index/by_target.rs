//! Link IDs by a hash of domain, owner and target, for `if_exists`.
//!
//! Plain lists, not an open-addressed table: any number of links may share a target, and adding one
//! more must still take constant time. At 100 million links, a list is scanned in microseconds.

use rustc_hash::FxHashMap;

use crate::link::LinkId;
use crate::sys::memory::prefetch;

const LISTS: usize = 1 << 12;
const ID_MASK: u64 = (1 << 48) - 1;

/// Each word packs the top 16 bits of a hash and a link ID.
#[derive(Default)]
struct List {
    words: Vec<u64>,
    /// Words to take out at the next sweep. Searching for each at once would make deleting a
    /// million links to one target quadratic.
    removed: Vec<u64>,
}

pub struct ByTarget(Vec<List>);

impl ByTarget {
    /// With room for about `links`.
    pub fn with_capacity(links: usize) -> Self {
        // Three standard deviations above the mean, as a list that grows leaves a hole in the heap.
        let words = links / LISTS + 3 * (links / LISTS).isqrt();
        let list = |_| List { words: Vec::with_capacity(words), ..List::default() };
        Self((0..LISTS).map(list).collect())
    }

    /// The links that may have this hash, or had it until lately. The latest come first.
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = LinkId> {
        let words = self.0[hash as usize % LISTS].words.iter().rev();
        words.filter(move |word| (**word ^ hash) & !ID_MASK == 0).map(|word| word & ID_MASK)
    }

    pub fn prefetch(&self, hash: u64) {
        self.0[hash as usize % LISTS].words.last().into_iter().for_each(prefetch);
    }

    pub fn insert(&mut self, hash: u64, id: LinkId) {
        let words = &mut self.0[hash as usize % LISTS].words;
        if words.len() == words.capacity() {
            // Doubling would leave up to half of the index unused.
            words.reserve_exact(words.len() / 4 + 8);
        }
        words.push(hash & !ID_MASK | id);
    }

    pub fn remove(&mut self, hash: u64, id: LinkId) {
        let list = &mut self.0[hash as usize % LISTS];
        list.removed.push(hash & !ID_MASK | id);
        if list.removed.len() > list.words.len() / 8 {
            list.sweep();
        }
    }
}

impl List {
    /// Drops one word for each removal: a link that returned to a target is listed twice.
    fn sweep(&mut self) {
        let mut due: FxHashMap<u64, usize> = FxHashMap::default();
        for word in std::mem::take(&mut self.removed) {
            *due.entry(word).or_default() += 1;
        }
        self.words.retain(|word| {
            due.get_mut(word).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_drop_removed_links_and_keep_those_that_came_back() {
        let mut index = ByTarget::with_capacity(0);
        (1..=100).for_each(|id| index.insert(7, id));
        index.remove(7, 1);
        index.insert(7, 1);
        (2..=98).for_each(|id| index.remove(7, id));
        assert_eq!(index.candidates(7).collect::<Vec<_>>(), [1, 100, 99]);
    }
}
