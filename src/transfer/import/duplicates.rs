//! Finds rows of one file that claim the same code. It is all that grows with the file: 16 bytes
//! a row, and as much again for a row that ignores case.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::link::fold;
use crate::transfer::Row;

/// Equal for rows that are one link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkIdentity(u64);

#[derive(Debug, PartialEq)]
pub enum Occurrence {
    First,
    Repeat { first_line: u64 },
    Conflict { first_line: u64 },
}

struct Claim {
    line: u32,
    content: u32,
}

pub struct Duplicates {
    /// Differs from run to run, so that two codes never collide twice.
    seed: u64,
    claims: FxHashMap<u64, Claim>,
}

impl Default for Duplicates {
    fn default() -> Self {
        Self { seed: RandomState::new().hash_one(()), claims: FxHashMap::default() }
    }
}

impl Duplicates {
    /// `domain` is the one that the row ends up on, under one name however the file spells it.
    pub fn identify(&self, domain: &str, row: &Row<'_>) -> LinkIdentity {
        LinkIdentity(match &row.code {
            Some(code) => self.hash((domain, "code", code)),
            None => self.hash((domain, "content", self.content(row))),
        })
    }

    pub fn add(&mut self, line: u64, domain: &str, row: &Row<'_>) -> (LinkIdentity, Occurrence) {
        let identity = self.identify(domain, row);
        let content = self.content(row) as u32;
        let mut seen = self.claim(identity.0, line, content);
        if let (Occurrence::First, true, Some(code)) = (&seen, row.ignore_case, &row.code) {
            seen = self.claim(self.hash((domain, "folded", fold(code.as_bytes()))), line, content);
        }
        (identity, seen)
    }

    fn claim(&mut self, key: u64, line: u64, content: u32) -> Occurrence {
        match self.claims.entry(key) {
            Entry::Vacant(free) => {
                free.insert(Claim { line: u32::try_from(line).unwrap_or(u32::MAX), content });
                Occurrence::First
            }
            Entry::Occupied(taken) if taken.get().content == content => {
                Occurrence::Repeat { first_line: taken.get().line.into() }
            }
            Entry::Occupied(taken) => Occurrence::Conflict { first_line: taken.get().line.into() },
        }
    }

    fn content(&self, row: &Row<'_>) -> u64 {
        let switches = [
            row.active != Some(false),
            row.blocked,
            row.forward_query,
            row.forward_path,
            row.ignore_case,
        ];
        let limits =
            (row.starts_at, row.expires_at, row.max_clicks, row.password, row.password_hash);
        let status = row.redirect_status.unwrap_or(302);
        self.hash((&row.code, &row.url, row.title, &row.tags, status, switches, limits))
    }

    fn hash(&self, value: impl Hash) -> u64 {
        let mut hasher = Chained(self.seed);
        value.hash(&mut hasher);
        hasher.finish()
    }
}

/// xxh3 of each piece, seeded by the last: for short pieces, far cheaper than its streaming form.
struct Chained(u64);

impl Hasher for Chained {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64_with_seed(bytes, self.0);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
