//! Removes days that are older than the retention.

use rusqlite::Connection;

use super::pages::remove_run;
use super::{select_one, totals};
use crate::analytics::Result;
use crate::analytics::period::DAY_SECS;
use crate::sys::clock::unix_now;

const EXPIRED_PAGES_PER_STEP: i64 = 2048;

/// Returns the oldest day that this retention keeps, as of now.
pub fn first_kept_day(retention_days: u64) -> i64 {
    ((unix_now() / DAY_SECS) as i64).saturating_sub_unsigned(retention_days)
}

/// Removes some of what is older than `first_kept_day`. Returns false if nothing is.
pub fn expire_step(database: &Connection, first_kept_day: i64) -> Result<bool> {
    // Runs are taken by number, so that a merge's inputs go before its output.
    let sql = "SELECT id FROM run WHERE day < ?1 ORDER BY id LIMIT 1";
    let Some(run) = select_one(database, sql, [first_kept_day])? else { return Ok(false) };
    let transaction = database.unchecked_transaction()?;
    database.execute("DELETE FROM total WHERE day < ?1", [first_kept_day])?;
    totals::remove_hours(database, 0..=first_kept_day - 1)?;
    let sql = "DELETE FROM page WHERE rowid IN (SELECT rowid FROM page WHERE run = ?1 LIMIT ?2)";
    if database.execute(sql, [run, EXPIRED_PAGES_PER_STEP])? == 0 {
        remove_run(database, run)?;
    }
    transaction.commit()?;
    Ok(true)
}
