//! Stores each day's misses, as one row.

use rusqlite::{Connection, params};

use super::{select_all, select_one, verified, with_checksum};
use crate::analytics::Result;
use crate::analytics::misses::{MissCounts, MissRef};
use crate::analytics::period::Days;

/// Returns the encoded misses of those days that have any.
pub fn load(database: &Connection, days: &Days) -> Result<Vec<(i64, Vec<u8>)>> {
    let sql = "SELECT day, data FROM misses WHERE day BETWEEN ?1 AND ?2";
    let rows: Vec<(i64, Vec<u8>)> = select_all(database, sql, [days.start(), days.end()])?;
    rows.into_iter().map(|(day, blob)| Ok((day, verified(blob)?))).collect()
}

/// Adds to a day's misses, and returns the size of its row in bytes.
pub fn add(database: &Connection, day: i64, new: &MissCounts) -> Result<usize> {
    let (stored, mut sum) = (load(database, &(day..=day))?, MissCounts::default());
    let stored = stored.iter().flat_map(|(_, encoded)| MissRef::all(encoded));
    stored.chain(new.iter()).for_each(|miss| sum.add(miss));
    let blob = with_checksum(&sum.encode());
    let sql = "INSERT OR REPLACE INTO misses (day, data) VALUES (?1, ?2)";
    database.prepare_cached(sql)?.execute(params![day, blob])?;
    Ok(blob.len())
}

/// Removes the days before `first_kept_day`. Returns false if there are none.
pub fn expire(database: &Connection, first_kept_day: i64) -> Result<bool> {
    let oldest: Option<i64> = select_one(database, "SELECT day FROM misses ORDER BY day", [])?;
    Ok(oldest.is_some_and(|day| day < first_kept_day)
        && database.execute("DELETE FROM misses WHERE day < ?1", [first_kept_day])? > 0)
}
