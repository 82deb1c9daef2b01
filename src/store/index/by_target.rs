//! The IDs of links that can be live, by a hash of domain, owner and target, for `if_exists`.
//!
//! Plain lists, not an open-addressed table: any number of links may share a target, and adding one
//! more must still take constant time. At 100 million links, a list is scanned in microseconds.
//! Many links to one target move to a [`Crowd`], so that no caller can make a list long. Both keep
//! their entries in pages, which a clone shares.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::num::Wrapping;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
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

#[derive(Clone, BorshDeserialize, BorshSerialize)]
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

    /// Whether both have the same links, however they keep them.
    pub fn has_same_links(&self, other: &Self) -> bool {
        self.lasting.digest() == other.lasting.digest()
            && self.limited.digest() == other.limited.digest()
    }

    pub fn prefetch(&self, hash: u64) {
        self.lasting.lists[hash as usize % LISTS].newest.last().into_iter().for_each(prefetch);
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

#[derive(Clone)]
struct Lists<End: Copy> {
    lists: Vec<List<End>>,
    /// By [`crowd_key`]. A key that has a crowd has no entry in a list.
    crowds: FxHashMap<u64, Crowd<End>>,
}

#[derive(Clone, BorshDeserialize, BorshSerialize)]
struct List<End: Copy> {
    /// Each has [`PAGE_LINKS`] entries.
    pages: Vec<Arc<[Entry<End>]>>,
    newest: Vec<Entry<End>>,
    /// Entries to take out at the next sweep, which costs as much for many as for one.
    removed: Vec<Entry<End>>,
    /// The length at which it is next searched for crowds.
    search_at: usize,
}

impl<End: Copy + Ord + Hash> Lists<End> {
    fn with_capacity(links: usize) -> Self {
        // Three standard deviations above the mean, so that few lists are searched during a rebuild.
        let entries = links / LISTS + 3 * (links / LISTS).isqrt();
        let list = |_| List {
            pages: Vec::new(),
            newest: Vec::with_capacity(entries.min(PAGE_LINKS)),
            removed: Vec::new(),
            search_at: entries.max(CROWD_MIN_LINKS),
        };
        Self { lists: (0..LISTS).map(list).collect(), crowds: FxHashMap::default() }
    }

    fn candidates(&self, hash: u64, min_end: End) -> impl Iterator<Item = LinkId> {
        let listed = (self.lists[hash as usize % LISTS].entries().rev())
            .filter(move |(end, word)| (word ^ hash) & !ID_MASK == 0 && *end >= min_end);
        let crowd = (self.crowds.get(&crowd_key(hash)).into_iter())
            .flat_map(|crowd| crowd.entries().rev())
            .take_while(move |(end, _)| *end >= min_end);
        crowd.chain(listed).map(|(_, word)| word & ID_MASK)
    }

    fn insert(&mut self, hash: u64, entry: Entry<End>) {
        if let Some(crowd) = self.crowds.get_mut(&crowd_key(hash)) {
            return crowd.insert(entry);
        }
        let number = hash as usize % LISTS;
        let list = &mut self.lists[number];
        list.push(entry);
        if list.len() >= list.search_at {
            self.move_crowds_out(number);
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
        if list.removed.len() > UNSWEPT_MAX.min(list.len() / 8) {
            list.sweep();
        }
    }

    fn move_crowds_out(&mut self, number: usize) {
        let list = &mut self.lists[number];
        list.sweep();
        let key_of = |entry: &Entry<End>| word(entry.1, number as u64);
        // The map's hash would not tell keys apart that differ only in their top bits.
        let top_bits = |entry: &Entry<End>| entry.1 >> ID_MASK.count_ones();
        let mut counts: FxHashMap<u64, usize> = FxHashMap::default();
        list.entries().for_each(|entry| *counts.entry(top_bits(entry)).or_default() += 1);
        counts.retain(|_, count| *count >= CROWD_MIN_LINKS);
        if !counts.is_empty() {
            list.retain(|entry| {
                let is_crowded = counts.contains_key(&top_bits(entry));
                if is_crowded {
                    self.crowds.entry(key_of(entry)).or_insert(Crowd(Vec::new())).insert(*entry);
                }
                !is_crowded
            });
        }
        list.search_at = (list.len() + list.len() / 4).max(CROWD_MIN_LINKS) + 8;
    }

    /// Returns a sum over the entries, which depends neither on their order nor on sweeps.
    fn digest(&self) -> u64 {
        let hash = |number: usize, entry: &Entry<End>| {
            let mut hasher = DefaultHasher::new();
            (number, entry).hash(&mut hasher);
            Wrapping(hasher.finish())
        };
        let mut sum = Wrapping(0);
        for (number, list) in self.lists.iter().enumerate() {
            list.entries().for_each(|entry| sum += hash(number, entry));
            list.removed.iter().for_each(|entry| sum -= hash(number, entry));
        }
        for (key, crowd) in &self.crowds {
            crowd.entries().for_each(|entry| sum += hash(*key as usize % LISTS, entry));
        }
        sum.0
    }
}

/// Only the lists that have entries are written, each with its number.
impl<End: Copy + Ord + Hash + BorshSerialize> BorshSerialize for Lists<End> {
    fn serialize<W: Write>(&self, out: &mut W) -> io::Result<()> {
        let used = self.lists.iter().enumerate().filter(|(_, list)| list.len() > 0);
        (Vec::from_iter(used), &self.crowds).serialize(out)
    }
}

impl<End: Copy + Ord + Hash + BorshDeserialize> BorshDeserialize for Lists<End> {
    fn deserialize_reader<R: Read>(input: &mut R) -> io::Result<Self> {
        let (used, crowds): (Vec<(usize, _)>, _) = BorshDeserialize::deserialize_reader(input)?;
        let mut lists = Self::with_capacity(0).lists;
        used.into_iter().for_each(|(number, list)| lists[number % LISTS] = list);
        Ok(Self { lists, crowds })
    }
}

impl<End: Copy + Eq + Hash> List<End> {
    fn len(&self) -> usize {
        self.pages.len() * PAGE_LINKS + self.newest.len()
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry<End>> {
        self.pages.iter().flat_map(|page| page.iter()).chain(&self.newest)
    }

    fn push(&mut self, entry: Entry<End>) {
        self.newest.push(entry);
        if self.newest.len() == PAGE_LINKS {
            self.pages.push(self.newest[..].into());
            self.newest.clear();
        }
    }

    fn retain(&mut self, keep: impl FnMut(&Entry<End>) -> bool) {
        let (pages, newest) = (std::mem::take(&mut self.pages), self.newest.split_off(0));
        let entries = pages.iter().flat_map(|page| page.iter()).chain(&newest);
        entries.copied().filter(keep).for_each(|entry| self.push(entry));
    }

    /// Drops one entry for each removal: a link that returned to a target is listed twice.
    fn sweep(&mut self) {
        let mut due: FxHashMap<Entry<End>, usize> = FxHashMap::default();
        for entry in std::mem::take(&mut self.removed) {
            *due.entry(entry).or_default() += 1;
        }
        if !due.is_empty() {
            self.retain(|entry| {
                due.get_mut(entry).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
            });
        }
    }
}

/// The entries of one target in order, in pages that are never empty. A B-tree would take twice the
/// memory.
#[derive(Clone, BorshDeserialize, BorshSerialize)]
struct Crowd<End: Copy>(Vec<Arc<Vec<Entry<End>>>>);

impl<End: Copy + Ord> Crowd<End> {
    fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry<End>> {
        self.0.iter().flat_map(|page| page.iter())
    }

    fn insert(&mut self, entry: Entry<End>) {
        let number = self.page_of(entry);
        let Some(page) = self.0.get_mut(number) else { return self.0.push(vec![entry].into()) };
        let place = page.partition_point(|other| *other < entry);
        if page.len() < PAGE_LINKS {
            Arc::make_mut(page).insert(place, entry);
        } else if place == PAGE_LINKS {
            // IDs rise, so this is the usual case, and it leaves the pages full.
            self.0.push(vec![entry].into());
        } else {
            let upper = Arc::make_mut(page).split_off(PAGE_LINKS / 2);
            self.0.insert(number + 1, upper.into());
            self.insert(entry);
        }
    }

    fn remove(&mut self, entry: Entry<End>) {
        let number = self.page_of(entry);
        Arc::make_mut(&mut self.0[number]).retain(|other| *other != entry);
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
        assert_eq!(index.limited.lists[7].len(), 1);
        let mut found: Vec<_> = index.candidates(7, 2000).collect();
        found.sort_unstable();
        assert!(found.into_iter().eq((2..=3000).step_by(2).filter(|id| end_of(*id) > 2000)));
        (2..=3000).step_by(2).for_each(|id| index.remove(7, id, Until(end_of(id))));
        assert!(index.limited.crowds.is_empty());
    }
}
