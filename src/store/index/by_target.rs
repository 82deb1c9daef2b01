//! The IDs of links that can be live, by a hash of domain, owner and target, for `if_exists`.
//!
//! Plain lists, not an open-addressed table: any number of links may share a target, and adding one
//! more must still take constant time. At 100 million links, a list is scanned in microseconds.
//! Many links to one target move to a [`Crowd`], so that no caller can make a list long.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::link::LinkId;
use crate::store::record::LinkRef;
use crate::sys::clock::UnixSecs;
use crate::sys::memory::prefetch;

const LISTS: usize = 1 << 12;
const ID_MASK: u64 = (1 << 48) - 1;
/// Removals wait for a sweep until there are this many, at most.
const UNSWEPT_MAX: usize = 256;
const CROWD_MIN_LINKS: usize = 128;
const PAGE_LINKS: usize = 512;

/// How long a link can be live unless it is edited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Never,
    /// It is live now and for good.
    Lasting,
    /// It may be live at times before this one.
    Until(UnixSecs),
}

impl Lifetime {
    #[inline]
    pub fn of(link: LinkRef<'_>) -> Self {
        let limits = link.limits();
        match limits.expires_at {
            _ if !link.can_be_live() => Self::Never,
            None if limits.starts_at.is_none() && !limits.counts_visits() => Self::Lasting,
            end => Self::Until(end.unwrap_or(UnixSecs::MAX)),
        }
    }
}

pub struct ByTarget {
    lasting: Lists<()>,
    /// Kept with their expiry, so that expired links are passed over without being read.
    limited: Lists<UnixSecs>,
}

impl ByTarget {
    /// With room for about `links`.
    pub fn with_capacity(links: usize) -> Self {
        Self { lasting: Lists::with_capacity(links), limited: Lists::with_capacity(0) }
    }

    /// The links that may have this hash and be live, and a few that did until lately. Lasting links
    /// come first, latest first.
    pub fn candidates(&self, hash: u64, now: UnixSecs) -> impl Iterator<Item = LinkId> {
        self.lasting.candidates(hash, ()).chain(self.limited.candidates(hash, now + 1))
    }

    pub fn prefetch(&self, hash: u64) {
        self.lasting.lists[hash as usize % LISTS].entries.last().into_iter().for_each(prefetch);
    }

    pub fn insert(&mut self, hash: u64, id: LinkId, lifetime: Lifetime) {
        match lifetime {
            Lifetime::Never => {}
            Lifetime::Lasting => self.lasting.insert(hash, ((), word(hash, id))),
            Lifetime::Until(end) => self.limited.insert(hash, (end, word(hash, id))),
        }
    }

    pub fn remove(&mut self, hash: u64, id: LinkId, lifetime: Lifetime) {
        match lifetime {
            Lifetime::Never => {}
            Lifetime::Lasting => self.lasting.remove(hash, ((), word(hash, id))),
            Lifetime::Until(end) => self.limited.remove(hash, (end, word(hash, id))),
        }
    }
}

/// A link's expiry, if its index keeps that, and its [`word`].
type Entry<End> = (End, u64);

/// Packs the top 16 bits of a hash and a link ID.
fn word(hash: u64, id: LinkId) -> u64 {
    hash & !ID_MASK | id
}

/// Returns the bits of a hash that the index keeps: those in a word, and those that pick the list.
fn crowd_key(hash: u64) -> u64 {
    word(hash, hash % LISTS as u64)
}

struct Lists<End> {
    lists: Vec<List<End>>,
    /// By [`crowd_key`]. A key that has a crowd has no entry in a list.
    crowds: FxHashMap<u64, Crowd<End>>,
}

struct List<End> {
    entries: Vec<Entry<End>>,
    /// Entries to take out at the next sweep, which costs as much for many as for one.
    removed: Vec<Entry<End>>,
}

impl<End: Copy + Ord + Hash> Lists<End> {
    fn with_capacity(links: usize) -> Self {
        // Three standard deviations above the mean, as a list that grows leaves a hole in the heap.
        let entries = links / LISTS + 3 * (links / LISTS).isqrt();
        let list = |_| List { entries: Vec::with_capacity(entries), removed: Vec::new() };
        Self { lists: (0..LISTS).map(list).collect(), crowds: FxHashMap::default() }
    }

    fn candidates(&self, hash: u64, min_end: End) -> impl Iterator<Item = LinkId> {
        let listed = (self.lists[hash as usize % LISTS].entries.iter().rev())
            .filter(move |(end, word)| (word ^ hash) & !ID_MASK == 0 && *end >= min_end);
        let crowd = (self.crowds.get(&crowd_key(hash)).into_iter())
            .flat_map(|crowd| crowd.0.iter().flatten().rev())
            .take_while(move |(end, _)| *end >= min_end);
        crowd.chain(listed).map(|(_, word)| word & ID_MASK)
    }

    fn insert(&mut self, hash: u64, entry: Entry<End>) {
        if let Some(crowd) = self.crowds.get_mut(&crowd_key(hash)) {
            return crowd.insert(entry);
        }
        let number = hash as usize % LISTS;
        let entries = &mut self.lists[number].entries;
        entries.push(entry);
        if entries.len() == entries.capacity() {
            self.move_crowds_out(number);
            // Doubling would leave up to half of the index unused.
            let entries = &mut self.lists[number].entries;
            entries.reserve_exact(entries.len() / 4 + 8);
        }
    }

    fn remove(&mut self, hash: u64, entry: Entry<End>) {
        if let Some(crowd) = self.crowds.get_mut(&crowd_key(hash)) {
            crowd.remove(entry);
            if crowd.0.is_empty() {
                self.crowds.remove(&crowd_key(hash));
            }
            return;
        }
        let list = &mut self.lists[hash as usize % LISTS];
        list.removed.push(entry);
        if list.removed.len() > UNSWEPT_MAX.min(list.entries.len() / 8) {
            list.sweep();
        }
    }

    fn move_crowds_out(&mut self, number: usize) {
        let list = &mut self.lists[number];
        if list.entries.len() < CROWD_MIN_LINKS {
            return;
        }
        list.sweep();
        let key_of = |entry: &Entry<End>| word(entry.1, number as u64);
        let mut counts: FxHashMap<u64, usize> = FxHashMap::default();
        list.entries.iter().for_each(|entry| *counts.entry(key_of(entry)).or_default() += 1);
        counts.retain(|_, count| *count >= CROWD_MIN_LINKS);
        for entry in list.entries.extract_if(.., |entry| counts.contains_key(&key_of(entry))) {
            self.crowds.entry(key_of(&entry)).or_insert(Crowd(Vec::new())).insert(entry);
        }
    }
}

impl<End: Copy + Eq + Hash> List<End> {
    /// Drops one entry for each removal: a link that returned to a target is listed twice.
    fn sweep(&mut self) {
        let mut due: FxHashMap<Entry<End>, usize> = FxHashMap::default();
        for entry in std::mem::take(&mut self.removed) {
            *due.entry(entry).or_default() += 1;
        }
        self.entries.retain(|entry| {
            due.get_mut(entry).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
        });
    }
}

/// The entries of one target in order, in pages that are never empty. A B-tree would take twice the
/// memory.
struct Crowd<End>(Vec<Vec<Entry<End>>>);

impl<End: Copy + Ord> Crowd<End> {
    fn insert(&mut self, entry: Entry<End>) {
        let number = self.page_of(entry);
        let Some(page) = self.0.get_mut(number) else { return self.0.push(vec![entry]) };
        let place = page.partition_point(|other| *other < entry);
        if page.len() < PAGE_LINKS {
            page.insert(place, entry);
        } else if place == PAGE_LINKS {
            // IDs rise, so this is the usual case, and it leaves the pages full.
            self.0.push(vec![entry]);
        } else {
            let upper = page.split_off(PAGE_LINKS / 2);
            self.0.insert(number + 1, upper);
            self.insert(entry);
        }
    }

    fn remove(&mut self, entry: Entry<End>) {
        let number = self.page_of(entry);
        self.0[number].retain(|other| *other != entry);
        if self.0[number].is_empty() {
            self.0.remove(number);
        }
    }

    fn page_of(&self, entry: Entry<End>) -> usize {
        let before = self.0.partition_point(|page| page.last() < Some(&entry));
        before.min(self.0.len().saturating_sub(1))
    }
}

#[cfg(test)]
mod tests {
    use super::Lifetime::*;
    use super::*;

    #[test]
    fn sweeps_drop_removed_links_and_keep_those_that_came_back() {
        let mut index = ByTarget::with_capacity(0);
        (1..=100).for_each(|id| index.insert(7, id, Lasting));
        index.remove(7, 1, Lasting);
        index.insert(7, 1, Lasting);
        (2..=98).for_each(|id| index.remove(7, id, Lasting));
        assert_eq!(index.candidates(7, 0).collect::<Vec<_>>(), [1, 100, 99]);
    }

    #[test]
    fn a_crowd_leaves_its_list_and_yields_only_unexpired_links() {
        let mut index = ByTarget::with_capacity(0);
        let end_of = |id: LinkId| id * 7919 % 3001;
        index.insert(7 | 1 << 60, 9999, Until(5000));
        (1..=3000).for_each(|id| index.insert(7, id, Until(end_of(id))));
        (1..=3000).step_by(2).for_each(|id| index.remove(7, id, Until(end_of(id))));
        assert_eq!(index.limited.lists[7].entries.len(), 1);
        let mut found: Vec<_> = index.candidates(7, 2000).collect();
        found.sort_unstable();
        assert!(found.into_iter().eq((2..=3000).step_by(2).filter(|id| end_of(*id) > 2000)));
        (2..=3000).step_by(2).for_each(|id| index.remove(7, id, Until(end_of(id))));
        assert!(index.limited.crowds.is_empty());
    }
}
