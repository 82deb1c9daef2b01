//! Each owner's counts for each day, and for each recent hour.

use std::ops::RangeInclusive;

use rusqlite::{Connection, params};

use super::counts::Counts;
use super::{select_all, verified, with_checksum};
use crate::analytics::Result;
use crate::analytics::period::{Days, Period};

/// Returns an owner's encoded counts for those of some periods in which it has any.
pub fn load(
    database: &Connection,
    owner: i64,
    periods: &RangeInclusive<i64>,
) -> Result<Vec<(Period, Vec<u8>)>> {
    let sql = "SELECT day, data FROM total WHERE owner = ?1 AND day BETWEEN ?2 AND ?3";
    let rows: Vec<(i64, Vec<u8>)> =
        select_all(database, sql, [owner, *periods.start(), *periods.end()])?;
    rows.into_iter().map(|(period, blob)| Ok((Period(period), verified(blob)?))).collect()
}

/// Changes an owner's totals for a period, and for the day that it is in. `scratch` must be empty,
/// and is left so.
pub fn update(
    database: &Connection,
    (owner, period): (i64, Period),
    scratch: &mut Counts,
    mut change: impl FnMut(&mut Counts) -> Result<()>,
) -> Result<()> {
    for period in period.with_day() {
        for (_, stored) in load(database, owner, &(period.0..=period.0))? {
            scratch.add_encoded(&stored)?;
        }
        change(scratch)?;
        store(database, owner, period, scratch)?;
    }
    Ok(())
}

/// Replaces an owner's total for one period, and leaves `total` empty.
pub fn store(database: &Connection, owner: i64, period: Period, total: &mut Counts) -> Result<()> {
    total.targets.clear();
    if let Some(encoded) = total.take_encoded() {
        let sql = "INSERT INTO total (owner, day, data) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET data = excluded.data";
        database.prepare_cached(sql)?.execute(params![owner, period.0, with_checksum(&encoded)])?;
    } else {
        let sql = "DELETE FROM total WHERE owner = ?1 AND day = ?2";
        database.prepare_cached(sql)?.execute([owner, period.0])?;
    }
    Ok(())
}

/// Removes every owner's totals for the hours of some days.
pub fn remove_hours(database: &Connection, days: Days) -> Result<()> {
    let hours = Period::hours_of(days).into_inner();
    database.execute("DELETE FROM total WHERE day BETWEEN ?1 AND ?2", hours)?;
    Ok(())
}
