//! Owners' numbers, and each owner's counts for each day.

use rusqlite::{Connection, params};

use super::counts::{DayCounts, OWNER_REFERRERS_MAX};
use super::{select_one, verified, with_checksum};
use crate::analytics::Result;

pub fn find_owner(database: &Connection, name: &str) -> Result<Option<i64>> {
    select_one(database, "SELECT id FROM owner WHERE name = ?1", [name])
}

pub fn owner_name(database: &Connection, owner: i64) -> Result<Option<String>> {
    select_one(database, "SELECT name FROM owner WHERE id = ?1", [owner])
}

pub fn find_or_add_owner(database: &Connection, name: &str) -> Result<i64> {
    let sql = "INSERT INTO owner (name) VALUES (?1)";
    find_owner(database, name)?
        .map_or_else(|| Ok(database.prepare_cached(sql)?.insert([name])?), Ok)
}

/// Returns an owner's encoded counts for a day.
pub fn load(database: &Connection, owner: i64, day: i64) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT data FROM total WHERE owner = ?1 AND day = ?2";
    select_one(database, sql, [owner, day])?.map(verified).transpose()
}

/// Adds `clicks` to an owner's day, and leaves `clicks` empty.
pub fn add(database: &Connection, owner: i64, day: i64, clicks: &mut DayCounts) -> Result<()> {
    if let Some(stored) = load(database, owner, day)? {
        clicks.add_encoded(&stored)?;
    }
    store(database, owner, day, clicks)
}

pub fn subtract(database: &Connection, owner: i64, day: i64, part: &mut DayCounts) -> Result<()> {
    let Some(stored) = load(database, owner, day)? else { return Ok(()) };
    let mut total = DayCounts::new();
    total.add_encoded(&stored)?;
    total.subtract(part);
    store(database, owner, day, &mut total)
}

fn store(database: &Connection, owner: i64, day: i64, total: &mut DayCounts) -> Result<()> {
    let is_empty = total.is_empty();
    let mut bytes = Vec::new();
    total.drain_into(&mut bytes, OWNER_REFERRERS_MAX);
    if is_empty {
        let sql = "DELETE FROM total WHERE owner = ?1 AND day = ?2";
        database.prepare_cached(sql)?.execute([owner, day])?;
    } else {
        let sql = "INSERT INTO total (owner, day, data) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET data = excluded.data";
        database.prepare_cached(sql)?.execute(params![owner, day, with_checksum(&bytes)])?;
    }
    Ok(())
}
