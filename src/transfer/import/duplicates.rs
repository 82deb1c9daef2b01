//! Finds rows of one file that claim the same code. Its table takes 16 bytes a row, and as much
//! again for a row that ignores case.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use rustc_hash::FxHashMap;

use crate::link::fields::{LinkInput, Patch};
use crate::link::fold;

/// Equal for rows that are one link: a hash of the domain and the code, or else of the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkIdentity(u64);

/// How a row compares with the earlier rows of its file.
pub enum Occurrence {
    First,
    /// An earlier row is the same link.
    Repeat {
        first_line: u64,
    },
    /// An earlier row has the same code, with other settings.
    Conflict {
        first_line: u64,
    },
}

#[derive(Default)]
pub struct Duplicates {
    /// Random for each run, so that a collision of two codes does not happen again.
    hasher: RandomState,
    /// The line that first had each identity, and the hash of that row's code and settings.
    first_rows: FxHashMap<u64, (u32, u32)>,
}

impl Duplicates {
    /// `domain` is the main host name of the link's domain, however the file spells it.
    pub fn identify(&self, domain: &str, link: &LinkInput) -> LinkIdentity {
        LinkIdentity(match &link.alias {
            Some(code) => self.hasher.hash_one((0_u8, domain, code)),
            None => self.hasher.hash_one((1_u8, domain, self.hash_content(link))),
        })
    }

    pub fn add(&mut self, line: u64, domain: &str, link: &LinkInput) -> (LinkIdentity, Occurrence) {
        let (identity, content) = (self.identify(domain, link), self.hash_content(link) as u32);
        let mut seen = self.insert(identity.0, line, content);
        if let (Occurrence::First, Patch::Set(true), Some(code)) =
            (&seen, link.ignore_case, &link.alias)
        {
            let folded = self.hasher.hash_one((2_u8, domain, fold(code.as_bytes())));
            seen = self.insert(folded, line, content);
        }
        (identity, seen)
    }

    fn insert(&mut self, key: u64, line: u64, content: u32) -> Occurrence {
        match self.first_rows.get(&key) {
            Some(&(line, first)) if first == content => {
                Occurrence::Repeat { first_line: line.into() }
            }
            Some(&(line, _)) => Occurrence::Conflict { first_line: line.into() },
            None => {
                self.first_rows.insert(key, (line.try_into().unwrap_or(u32::MAX), content));
                Occurrence::First
            }
        }
    }

    fn hash_content(&self, link: &LinkInput) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        link.alias.hash(&mut hasher);
        link.hash_settings(&mut hasher);
        hasher.finish()
    }
}
