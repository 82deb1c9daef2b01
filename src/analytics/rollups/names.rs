//! Counts by name, of which only the largest are kept.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::visitor::OTHER;

/// Most sums have a few names, and finding those in a list is quicker than hashing.
const LISTED_MAX: usize = 4;
/// How many names are held while summing, before the smaller half become `(other)`.
const WORKING_MAX: usize = 32 * 1024;

#[derive(Default)]
pub struct NamedCounts {
    /// Each name as a range of `names`, with its count.
    entries: Vec<(Range<usize>, u64)>,
    names: Vec<u8>,
    /// Positions in `entries`. It is empty while they are few.
    index: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

impl NamedCounts {
    #[inline]
    pub fn add(&mut self, name: &[u8], count: u64) {
        match self.position(name) {
            Some(position) => self.entries[position].1 += count,
            None => self.insert(name, count),
        }
    }

    #[inline]
    fn position(&self, name: &[u8]) -> Option<usize> {
        let is_it = |position: &usize| self.names[self.entries[*position].0.clone()] == *name;
        if self.entries.len() <= LISTED_MAX {
            (0..self.entries.len()).find(is_it)
        } else {
            self.index.find(self.hasher.hash_one(name), is_it).copied()
        }
    }

    fn insert(&mut self, name: &[u8], count: u64) {
        let Self { entries, names, index, hasher } = self;
        entries.push((names.len()..names.len() + name.len(), count));
        names.extend_from_slice(name);
        if entries.len() > LISTED_MAX {
            let hash = |position: &usize| hasher.hash_one(&names[entries[*position].0.clone()]);
            for position in index.len()..entries.len() {
                index.insert_unique(hash(&position), position, hash);
            }
        }
        if entries.len() > WORKING_MAX {
            self.trim(WORKING_MAX / 2);
        }
    }

    /// Takes off what it can by name, and the rest from `(other)`, into which that was folded.
    pub fn subtract(&mut self, name: &[u8], mut count: u64) {
        for name in [name, OTHER.as_bytes()] {
            if let Some(position) = self.position(name) {
                let held = &mut self.entries[position].1;
                (*held, count) = (held.saturating_sub(count), count.saturating_sub(*held));
            }
        }
    }

    pub fn has_other(&self) -> bool {
        self.position(OTHER.as_bytes()).is_some_and(|position| self.entries[position].1 > 0)
    }

    /// Folds all but the `max` largest into `(other)`.
    pub fn trim(&mut self, max: usize) {
        if self.entries.len() <= max {
            return;
        }
        let (mut entries, names) =
            (std::mem::take(&mut self.entries), std::mem::take(&mut self.names));
        self.index.clear();
        entries.select_nth_unstable_by_key(max, |(name, count)| {
            (names[name.clone()] == *OTHER.as_bytes(), Reverse(*count))
        });
        for (position, (name, count)) in entries.into_iter().enumerate() {
            self.add(if position < max { &names[name] } else { OTHER.as_bytes() }, count);
        }
    }

    /// Returns the counts that are above zero.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let counted = self.entries.iter().filter(|(_, count)| *count > 0);
        counted.map(|(name, count)| (&self.names[name.clone()], *count))
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.names.clear();
        self.index.clear();
    }
}
