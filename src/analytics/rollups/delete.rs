//! Removes deleted links and expired days from the rollups.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::counts::DayCounts;
use super::pages::{list_links, remove_run, runs_of_days, visit_pages};
use super::{ALL_DAYS, ChangedSubjects, EVERYONE, Subject, select_one, top_links, totals};
use crate::analytics::{DAY_SECS, LinkLookup, Result};
use crate::sys::clock::unix_now;

const EXPIRED_PAGES_PER_STEP: i64 = 2048;
const SWEPT_PAGES_PER_STEP: usize = 64;

/// Removes these links' records, and takes their clicks off the totals.
pub fn delete_links(database: &Connection, links: &mut [u64]) -> Result<ChangedSubjects> {
    links.sort_unstable();
    let mut changes = ChangedSubjects::new();
    let transaction = database.unchecked_transaction()?;
    for (run, day) in runs_of_days(database, &ALL_DAYS)? {
        let mut removed = BTreeMap::new();
        visit_pages(database, run, links, |page, links| {
            let mut kept = Vec::with_capacity(page.bytes.len());
            for record in page.records() {
                let record = record?;
                if links.binary_search(&record.link).is_err() {
                    record.put(&mut kept);
                    continue;
                }
                changes.push((day, Subject::Link(record.link)));
                for owner in [record.owner, EVERYONE] {
                    let counts = removed.entry(owner).or_insert_with(DayCounts::new);
                    counts.add_encoded(record.counts)?;
                }
            }
            if kept.len() < page.bytes.len() { page.replace(database, &kept) } else { Ok(()) }
        })?;
        for (owner, mut removed) in removed {
            totals::subtract(database, owner, day, &mut removed)?;
            top_links::remove(database, run, owner, links)?;
            changes.push((day, Subject::Owner(owner)));
        }
    }
    transaction.commit()?;
    Ok(changes)
}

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
    let sql = "DELETE FROM page WHERE rowid IN (SELECT rowid FROM page WHERE run = ?1 LIMIT ?2)";
    if database.execute(sql, [run, EXPIRED_PAGES_PER_STEP])? == 0 {
        remove_run(database, run)?;
    }
    transaction.commit()?;
    Ok(true)
}

/// A scan of every run for deleted links that the writer was not told about. Merges move records
/// only to runs with higher numbers, so the scan misses none.
#[derive(Default)]
pub struct Sweep {
    run: i64,
    next_link: u64,
}

impl Sweep {
    /// Returns the deleted links in the next few pages, or `None` at the end.
    pub fn step(
        &mut self,
        database: &Connection,
        lookup: &dyn LinkLookup,
    ) -> Result<Option<Vec<u64>>> {
        let (links, _) = list_links(database, self.run, self.next_link, SWEPT_PAGES_PER_STEP)?;
        if let Some(last) = links.last() {
            self.next_link = last + 1;
        } else {
            let sql = "SELECT id FROM run WHERE id > ?1 ORDER BY id LIMIT 1";
            let Some(run) = select_one(database, sql, [self.run])? else { return Ok(None) };
            *self = Self { run, next_link: 0 };
        }
        let (mut asked, mut deleted) = (links.iter(), Vec::new());
        lookup
            .owners(&links, &mut |owner| deleted.extend(asked.next().filter(|_| owner.is_none())));
        Ok(Some(deleted))
    }
}
