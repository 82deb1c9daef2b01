//! The numbers that stand for owners in the rollups.

use rusqlite::Connection;
use rustc_hash::FxHashMap;

use super::{EVERYONE, select_one};
use crate::analytics::{LinkLookup, Result};

/// Returns an owner's number, if it has one. Without a name, it is everyone's.
pub fn find(database: &Connection, name: Option<&str>) -> Result<Option<i64>> {
    let Some(name) = name else { return Ok(Some(EVERYONE)) };
    select_one(database, "SELECT id FROM owner WHERE name = ?1", [name])
}

pub fn name(database: &Connection, owner: i64) -> Result<Option<String>> {
    select_one(database, "SELECT name FROM owner WHERE id = ?1", [owner])
}

/// Returns the number of each link's present owner, or `None` for a link that is deleted. Owners
/// that have no number get one.
pub fn of_links(
    database: &Connection,
    lookup: &dyn LinkLookup,
    links: &[u64],
) -> Result<Vec<Option<i64>>> {
    // The lookup must not wait for SQLite, so owners get temporary numbers until it is done.
    let mut positions = FxHashMap::<String, usize>::default();
    let mut owners = Vec::with_capacity(links.len());
    lookup.owners(links, &mut |name| {
        owners.push(name.map(|name| {
            positions.get(name).copied().unwrap_or_else(|| {
                positions.insert(name.to_owned(), positions.len());
                positions.len() - 1
            })
        }));
    });
    let mut numbers = vec![0; positions.len()];
    for (name, position) in positions {
        let add =
            || database.prepare_cached("INSERT INTO owner (name) VALUES (?1)")?.insert([&name]);
        numbers[position] = find(database, Some(&name))?.map_or_else(add, Ok)?;
    }
    Ok(owners.into_iter().map(|position| Some(numbers[position?])).collect())
}
