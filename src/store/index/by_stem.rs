//! Finds records from a code that differs from theirs in case or in trailing punctuation. Only the
//! writer needs this, to tell whose addresses a change would take.

use borsh::{BorshDeserialize, BorshSerialize};

use super::table::Seeds;
use super::tree::TreeSet;
use crate::link::stem;
use crate::store::log::Position;
use crate::store::record::CodeRecord;

const SKETCH_CELLS: usize = 1 << 19;
const NO_OWNER: u32 = 0;
/// Several owners, or a blocked link.
const CLOSED: u32 = 1;

#[derive(Clone, Default, BorshDeserialize, BorshSerialize)]
pub struct ByStem {
    /// The positions of the [forwarders](CodeRecord::is_forwarder), by the hash of their stem.
    forwarders: TreeSet<(u64, u64)>,
    /// A sketch of who owns the [irregular](CodeRecord::is_irregular) records, which are plain links
    /// and so may cost no memory each. Every stem has two cells. Only a rebuild takes any out.
    irregular_owners: Vec<u32>,
}

impl ByStem {
    pub fn insert(&mut self, record: CodeRecord<'_>, position: Position, seeds: Seeds) {
        let hash = stem_hash(record, seeds);
        if record.is_forwarder() {
            self.forwarders.insert((hash, position.0));
        } else if record.is_irregular() {
            let owner = if record.is_blocked() { CLOSED } else { mark(record.owner(), seeds) };
            self.irregular_owners.resize(SKETCH_CELLS, NO_OWNER);
            for cell in cells(hash) {
                let cell = &mut self.irregular_owners[cell];
                *cell = if [NO_OWNER, owner].contains(cell) { owner } else { CLOSED };
            }
        }
    }

    pub fn remove(&mut self, record: CodeRecord<'_>, position: Position, seeds: Seeds) {
        self.forwarders.remove(&(stem_hash(record, seeds), position.0));
    }

    pub fn forwarders(&self, hash: u64) -> impl Iterator<Item = Position> {
        self.forwarders.range((hash, 0)..=(hash, u64::MAX)).map(|(_, at)| Position(*at))
    }

    /// Whether it has the same forwarders as `rebuilt`, and a sketch that rules out no more.
    pub fn covers(&self, rebuilt: &Self) -> bool {
        let covers = |(cell, owner): (usize, &u32)| {
            let own = self.irregular_owners.get(cell).copied().unwrap_or(NO_OWNER);
            *owner == NO_OWNER || [*owner, CLOSED].contains(&own)
        };
        self.forwarders == rebuilt.forwarders
            && rebuilt.irregular_owners.iter().enumerate().all(covers)
    }

    /// False if every irregular record with this stem is sure to be an unblocked one of `owner`.
    pub fn may_have_foreign_irregular(&self, hash: u64, owner: Option<&str>, seeds: Seeds) -> bool {
        let harmless = [NO_OWNER, owner.map_or(NO_OWNER, |owner| mark(owner, seeds))];
        (cells(hash).into_iter())
            .all(|cell| self.irregular_owners.get(cell).is_some_and(|it| !harmless.contains(it)))
    }
}

pub fn stem_hash(record: CodeRecord<'_>, seeds: Seeds) -> u64 {
    seeds.code(record.domain(), &stem(record.code()))
}

fn cells(hash: u64) -> [usize; 2] {
    [hash, hash >> 32].map(|bits| bits as usize % SKETCH_CELLS)
}

fn mark(owner: &str, seeds: Seeds) -> u32 {
    (seeds.owner(owner.as_bytes()) as u32).max(CLOSED + 1)
}
