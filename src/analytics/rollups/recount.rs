//! Sums an owner's day again from its links' records, when subtracting could not get its referrers
//! right. That reads the whole day, so it is queued in the file and done apart from the deletion.

use rusqlite::Connection;

use super::counts::Counts;
use super::pages::{runs_of_days, scan};
use super::{ChangedSubjects, EVERYONE, Subject, select_all, totals};
use crate::analytics::Result;
use crate::analytics::period::Period;

pub fn request(database: &Connection, day: i64, owner: i64) -> Result<()> {
    database
        .prepare_cached("INSERT OR IGNORE INTO recount VALUES (?1, ?2)")?
        .execute([day, owner])?;
    Ok(())
}

/// Does the recount that has waited longest. Returns `None` if none waits.
pub fn recount_step(database: &Connection) -> Result<Option<ChangedSubjects>> {
    let sql = "SELECT day, owner FROM recount ORDER BY rowid LIMIT 1";
    let Some((day, owner)) = select_all::<(i64, i64)>(database, sql, [])?.pop() else {
        return Ok(None);
    };
    let transaction = database.unchecked_transaction()?;
    let mut changes = vec![(Period(day), Subject::Owner(owner))];
    let (mut whole_day, mut sum) = (Counts::new(), Counts::new());
    for runs in runs_of_days(database, &(day..=day))?.chunk_by(|a, b| a.1 == b.1) {
        for &(run, _) in runs {
            scan(database, run, (0, usize::MAX), |record| {
                if [record.owner, EVERYONE].contains(&owner) {
                    sum.add_encoded(record.counts)?;
                }
                Ok(())
            })?;
        }
        if let Some(encoded) = sum.take_encoded() {
            whole_day.add_encoded(&encoded)?;
            sum.add_encoded(&encoded)?;
        }
        totals::store(database, owner, runs[0].1, &mut sum)?;
        changes.push((runs[0].1, Subject::Owner(owner)));
    }
    totals::store(database, owner, Period(day), &mut whole_day)?;
    database.execute("DELETE FROM recount WHERE day = ?1 AND owner = ?2", [day, owner])?;
    transaction.commit()?;
    Ok(Some(changes))
}
