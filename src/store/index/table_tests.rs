//! The table against a plain map. Not in `table.rs`, which `tests/interleavings.rs` includes.

use std::collections::HashMap;

use super::table::Table;
use crate::store::log::Position;

/// Positions stand for records here: the key is in the upper bits.
fn hash_of(position: Position) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&(position.0 >> 20).to_le_bytes())
}

#[test]
fn agrees_with_a_plain_map_through_splits_and_removals() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, mut model) = (Table::new(3, 0), HashMap::new());
        for step in 2..3000 {
            let key = random.u64(1..400);
            let new = Position(key << 20 | step);
            let hash = hash_of(new);
            match model.remove(&key) {
                Some(old) if random.bool() => table.replace(hash, old, None),
                old => {
                    match old {
                        Some(old) => table.replace(hash, old, Some(new)),
                        None => table.insert(hash, new),
                    }
                    model.insert(key, new);
                }
            }
        }
        for key in 1..400 {
            let found: Vec<_> = table
                .candidates(hash_of(Position(key << 20)))
                .filter(|at| at.0 >> 20 == key)
                .collect();
            assert_eq!(found, Vec::from_iter(model.get(&key).copied()), "seed {seed}");
        }
    }
}

#[test]
fn splits_go_on_past_the_bits_that_a_remainder_has() {
    // These hashes share their top 14 bits, so only their tags can part them.
    let hash = |key: u64| 0x2aaa << 50 | key << 46 | key;
    let mut table = Table::new(2, 0);
    (2..16).for_each(|key| table.insert(hash(key), Position(key)));
    for key in 2..16 {
        assert_eq!(table.candidates(hash(key)).collect::<Vec<_>>(), [Position(key)]);
    }
}

#[test]
fn inserts_split_nothing_once_room_is_made_for_them() {
    let mut table = Table::new(8, 0);
    for batch in 1..500 {
        let positions = Vec::from_iter((0..10).map(|key| Position((batch * 10 + key) << 20)));
        table.make_room(&Vec::from_iter(positions.iter().copied().map(hash_of)));
        let roomy = table.clone();
        positions.into_iter().for_each(|position| table.insert(hash_of(position), position));
        assert!(table.is_same(&roomy), "batch {batch}");
    }
}
