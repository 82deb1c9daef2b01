//! The paths that were asked for and led nowhere, counted in a bounded table.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::sys::varint;

/// How many paths one day keeps at most. A full table forgets the rarer half.
pub const DAY_MAX_PATHS: usize = 4000;
/// For how many days before the present one misses are kept.
pub const MISSES_KEPT_DAYS: u64 = 30;

/// A path on a domain, and how often it missed.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    pub domain: u32,
    pub path: String,
    /// At least this many. A path that was forgotten starts again.
    pub count: u64,
    /// Unix seconds.
    pub last_at: u64,
}

/// One or more misses of one path, borrowed from their encoding.
#[derive(Clone, Copy)]
pub struct MissRef<'a> {
    /// The domain's number in four bytes, little-endian, and then the path.
    pub key: &'a [u8],
    pub count: u64,
    pub last_at: u64,
}

impl<'a> MissRef<'a> {
    /// Appends a miss in the form that rings, the rollups and a cluster's rows all hold.
    pub fn put(out: &mut Vec<u8>, key: [&[u8]; 2], count: u64, last_at: u64) {
        varint::put(out, (key[0].len() + key[1].len()) as u64);
        key.iter().for_each(|part| out.extend_from_slice(part));
        varint::put(out, count);
        varint::put(out, last_at);
    }

    pub fn all(mut encoded: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let key = varint::take_bytes(&mut encoded)?;
            Some(Self {
                key,
                count: varint::take(&mut encoded)?,
                last_at: varint::take(&mut encoded)?,
            })
        })
    }

    pub fn domain(&self) -> u32 {
        self.key.first_chunk().map_or(0, |number| u32::from_le_bytes(*number))
    }
}

pub struct MissCounts {
    max_paths: usize,
    /// The count and the last time, by key.
    paths: HashMap<Vec<u8>, (u64, u64)>,
}

impl Default for MissCounts {
    fn default() -> Self {
        Self::new(DAY_MAX_PATHS)
    }
}

impl MissCounts {
    pub fn new(max_paths: usize) -> Self {
        Self { max_paths, paths: HashMap::new() }
    }

    pub fn add(&mut self, miss: MissRef<'_>) {
        let (count, last_at) = self.paths.entry_ref(miss.key).or_default();
        (*count, *last_at) = (*count + miss.count, miss.last_at.max(*last_at));
        if self.paths.len() > self.max_paths {
            self.forget_half();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = MissRef<'_>> {
        self.paths.iter().map(|(key, &(count, last_at))| MissRef { key, count, last_at })
    }

    /// Keeps each domain's most frequent paths, in equal numbers, so that a flood on one domain does
    /// not push out another's.
    fn forget_half(&mut self) {
        let mut all: Vec<_> = self.paths.drain().collect();
        all.sort_unstable_by_key(|(key, seen)| (key.first_chunk::<4>().copied(), Reverse(*seen)));
        let by_domain = all.chunk_by(|a, b| a.0.first_chunk::<4>() == b.0.first_chunk());
        let ranks: Vec<_> = by_domain.flat_map(|paths| 0..paths.len()).collect();
        let mut ranked: Vec<_> = ranks.into_iter().zip(all).collect();
        let kept = self.max_paths / 2;
        ranked.select_nth_unstable_by_key(kept, |(rank, (_, seen))| (*rank, Reverse(*seen)));
        self.paths.extend(ranked.into_iter().take(kept).map(|(_, path)| path));
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.iter().for_each(|it| MissRef::put(&mut out, [it.key, &[]], it.count, it.last_at));
        out
    }

    pub fn most_frequent(&self, limit: usize) -> Vec<Miss> {
        let mut all: Vec<_> = self.iter().collect();
        all.sort_unstable_by_key(|miss| (Reverse(miss.count), miss.key));
        let owned = |miss: MissRef<'_>| Miss {
            domain: miss.domain(),
            path: String::from_utf8_lossy(miss.key.get(4..).unwrap_or_default()).into(),
            count: miss.count,
            last_at: miss.last_at,
        };
        all.into_iter().take(limit).map(owned).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_stays_bounded_and_pushes_out_neither_a_frequent_path_nor_another_domain() {
        let mut misses = MissCounts::new(100);
        let mut add = |domain: u32, path: &str, count| {
            let key = [&domain.to_le_bytes(), path.as_bytes()].concat();
            misses.add(MissRef { key: &key, count, last_at: 0 });
            assert!(misses.paths.len() <= 100);
        };
        add(2, "/rare", 1);
        add(1, "/forgotten", 3);
        for number in 0..10_000 {
            add(1, &format!("/scan/{number}"), 2);
        }
        add(1, "/forgotten", 1);
        let found = misses.most_frequent(100);
        assert_eq!((found[0].path.as_str(), found[0].count), ("/forgotten", 4));
        assert_eq!(found.last().map(|miss| (miss.domain, miss.count)), Some((2, 1)));
    }
}
