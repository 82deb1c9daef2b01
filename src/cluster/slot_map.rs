//! Which database has which slots.
//!
//! The map follows from the number of databases alone, and so its calculation must never change. Each
//! further database takes the highest slots of every earlier one, until all have equal shares. No slot
//! moves between the earlier ones.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use super::slot::{SLOTS, slot_of_code};
use crate::link::{Code, DomainId};

pub const DATABASES_MAX: usize = 128;

pub struct SlotMap {
    owners: Vec<u8>,
}

impl SlotMap {
    /// `databases` is from 1 to [`DATABASES_MAX`].
    pub fn of(databases: usize) -> &'static Self {
        static MAPS: [OnceLock<SlotMap>; DATABASES_MAX] = [const { OnceLock::new() }; _];
        MAPS[databases - 1].get_or_init(|| {
            let slots = usize::from(SLOTS);
            if databases == 1 {
                return Self { owners: vec![0; slots] };
            }
            let mut room: Vec<_> =
                (0..databases).map(|it| (slots - it).div_ceil(databases)).collect();
            let keep_or_give = |&owner: &u8| match room[usize::from(owner)].checked_sub(1) {
                Some(left) => {
                    room[usize::from(owner)] = left;
                    owner
                }
                None => (databases - 1) as u8,
            };
            Self { owners: Self::of(databases - 1).owners.iter().map(keep_or_give).collect() }
        })
    }

    pub fn owner(&self, slot: u16) -> usize {
        self.owners[usize::from(slot)].into()
    }

    pub fn slots(&self, database: usize) -> impl Iterator<Item = u16> + Clone {
        (0..SLOTS).filter(move |&slot| self.owner(slot) == database)
    }

    pub fn ranges(&self, database: usize) -> Vec<Range<u16>> {
        let slots: Vec<_> = self.slots(database).collect();
        slots
            .chunk_by(|one, next| one + 1 == *next)
            .map(|run| run[0]..run[0] + run.len() as u16)
            .collect()
    }
}

/// Returns the slots that `source` gives to the newest of so many `databases`.
pub fn given_slots(source: usize, databases: usize) -> impl Iterator<Item = u16> {
    let after = SlotMap::of(databases);
    SlotMap::of(databases - 1).slots(source).filter(move |&slot| after.owner(slot) != source)
}

/// Returns a code's database in a cluster of one, of two, and so on up to so many `databases`.
pub fn databases_of(domain: DomainId, code: &Code, databases: usize) -> &'static [u8] {
    static BY_SLOT: LazyLock<Vec<[u8; DATABASES_MAX]>> = LazyLock::new(|| {
        let owners = |slot| std::array::from_fn(|last| SlotMap::of(last + 1).owners[slot]);
        (0..SLOTS.into()).map(owners).collect()
    });
    match databases {
        1 => &[0],
        _ => &BY_SLOT[usize::from(slot_of_code(domain, code.as_bytes()))][..databases],
    }
}

/// Returns a bit for each slot, in the order of PostgreSQL's `get_bit`.
pub fn bitmap(slots: impl Iterator<Item = u16>) -> Vec<u8> {
    let mut bits = vec![0; usize::from(SLOTS / 8)];
    slots.for_each(|slot| bits[usize::from(slot / 8)] |= 1 << (slot % 8));
    bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_are_fixed_for_good() {
        let ranges = [0, 1, 2].map(|database| SlotMap::of(3).ranges(database));
        let pairs = ranges.map(|it| Vec::from_iter(it.into_iter().map(|it| (it.start, it.end))));
        assert_eq!(pairs, [vec![(0, 1366)], vec![(2048, 3413)], vec![(1366, 2048), (3413, 4096)]]);
    }

    #[test]
    fn shares_are_even_and_slots_move_only_to_the_newest() {
        for databases in 2..=DATABASES_MAX {
            let (before, after) = (SlotMap::of(databases - 1), SlotMap::of(databases));
            let share = usize::from(SLOTS) / databases;
            assert!(
                (0..databases).all(|it| (share..=share + 1).contains(&after.slots(it).count()))
            );
            assert!(
                (0..SLOTS).all(|it| [before.owner(it), databases - 1].contains(&after.owner(it)))
            );
        }
    }
}
