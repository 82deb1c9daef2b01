//! Finds rows of one file that claim the same code. Its table takes 16 bytes a row, and as much
//! again for a row that ignores case.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use crate::link::fields::{LinkInput, Patch};
use crate::link::fold;

/// A table needs half as much memory again while it grows, so only a small one grows at a time.
const TABLES: usize = 64;

/// Equal for rows that are one link: a hash of the domain and the code, or else of the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkIdentity(u64);

/// An earlier row of the file that has the same identity.
pub struct EarlierRow {
    pub line: u64,
    /// It has the same settings too, so the later row only repeats it.
    pub is_same: bool,
}

pub struct Duplicates {
    /// Random for each run, so that a collision of two codes does not happen again.
    seed: u64,
    /// The line that first had each identity, and the hash of that row's code and settings.
    first_rows: Vec<FxHashMap<u64, (u32, u32)>>,
}

impl Duplicates {
    pub fn with_random_seed() -> Self {
        Self { seed: fastrand::u64(..), first_rows: vec![FxHashMap::default(); TABLES] }
    }

    /// `domain` is the main host name of the link's domain, however the file spells it.
    pub fn identify(&self, domain: &str, link: &LinkInput) -> LinkIdentity {
        LinkIdentity(match &link.alias {
            Some(code) => self.key(0, domain, code.as_bytes()),
            None => self.key(1, domain, &self.hash_content(link).to_le_bytes()),
        })
    }

    /// Remembers the row, unless an earlier one has its code or, ignoring case, its folded code.
    pub fn add(
        &mut self,
        line: u64,
        id: LinkIdentity,
        domain: &str,
        link: &LinkInput,
    ) -> Option<EarlierRow> {
        let content = self.hash_content(link) as u32;
        self.insert(id.0, line, content).or_else(|| {
            let code = link.alias.as_ref().filter(|_| link.ignore_case == Patch::Set(true))?;
            self.insert(self.key(2, domain, fold(code.as_bytes()).as_ref()), line, content)
        })
    }

    fn insert(&mut self, key: u64, line: u64, content: u32) -> Option<EarlierRow> {
        let table = &mut self.first_rows[(key >> 32) as usize % TABLES];
        if let Some(&(line, first)) = table.get(&key) {
            return Some(EarlierRow { line: line.into(), is_same: first == content });
        }
        table.insert(key, (line.try_into().unwrap_or(u32::MAX), content));
        None
    }

    /// `kind` keeps codes, folded codes and settings apart.
    fn key(&self, kind: u64, domain: &str, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, xxh3_64_with_seed(domain.as_bytes(), self.seed ^ kind))
    }

    fn hash_content(&self, link: &LinkInput) -> u64 {
        let mut hasher = Xxh3Default::new();
        (self.seed, &link.alias, &link.import_key.value().filter(|_| link.alias.is_none()))
            .hash(&mut hasher);
        link.hash_settings(&mut hasher);
        hasher.finish()
    }
}
