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
                        None => table.insert(hash, new, hash_of),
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
