//! The most clicked links of each owner in each run, from which a query picks its top links.
//!
//! A list is stored in the table `leaders`, as pairs of varints: clicks, then link.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rusqlite::{Connection, params};
use rustc_hash::FxHashMap;

use super::{EVERYONE, malformed, select_one, verified, with_checksum};
use crate::analytics::Result;
use crate::sys::varint;

const TOP_LINKS_MAX: usize = 100;

/// A link's clicks and its ID, in that order so that entries sort by clicks.
pub type TopEntry = (u64, u64);

/// Collects each owner's most clicked links from the records that are written to a run.
#[derive(Default)]
pub struct TopLinksBuilder(FxHashMap<i64, BinaryHeap<Reverse<TopEntry>>>);

impl TopLinksBuilder {
    pub fn add(&mut self, owner: i64, entry: TopEntry) {
        for owner in [owner, EVERYONE] {
            let top = self.0.entry(owner).or_default();
            if top.len() < TOP_LINKS_MAX {
                top.push(Reverse(entry));
            } else if let Some(mut least) = top.peek_mut().filter(|least| least.0.0 < entry.0) {
                *least = Reverse(entry);
            }
        }
    }

    /// Merges the collected lists into those that the run has already.
    pub fn save(self, database: &Connection, run: i64) -> Result<()> {
        for (owner, top) in self.0 {
            let entries = top.into_iter().map(|entry| entry.0).chain(load(database, run, owner)?);
            store(database, run, owner, &largest(entries.collect()))?;
        }
        Ok(())
    }
}

fn largest(mut entries: Vec<TopEntry>) -> Vec<TopEntry> {
    entries.sort_unstable_by(|a, b| b.cmp(a));
    entries.truncate(TOP_LINKS_MAX);
    entries
}

/// Makes one list of several: sums each link's entries, and returns the largest, in order.
pub fn combine(entries: Vec<TopEntry>) -> Vec<TopEntry> {
    let mut sums = FxHashMap::<u64, u64>::default();
    for (clicks, link) in entries {
        *sums.entry(link).or_default() += clicks;
    }
    largest(sums.into_iter().map(|(link, clicks)| (clicks, link)).collect())
}

pub fn load(database: &Connection, run: i64, owner: i64) -> Result<Vec<TopEntry>> {
    let sql = "SELECT data FROM leaders WHERE run = ?1 AND owner = ?2";
    select_one(database, sql, [run, owner])?.map_or(Ok(Vec::new()), |blob| decode(&verified(blob)?))
}

fn store(database: &Connection, run: i64, owner: i64, entries: &[TopEntry]) -> Result<()> {
    database
        .prepare_cached("INSERT OR REPLACE INTO leaders (run, owner, data) VALUES (?1, ?2, ?3)")?
        .execute(params![run, owner, with_checksum(&encode(entries))])?;
    Ok(())
}

/// Returns the owners that have a list in a run.
pub fn owners(database: &Connection, run: i64) -> Result<Vec<i64>> {
    let mut select = database.prepare_cached("SELECT owner FROM leaders WHERE run = ?1")?;
    Ok(select.query_map([run], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn encode(entries: &[TopEntry]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &(clicks, link) in entries {
        varint::put(&mut bytes, clicks);
        varint::put(&mut bytes, link);
    }
    bytes
}

pub fn decode(mut rest: &[u8]) -> Result<Vec<TopEntry>> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        entries.push(varint::take(&mut rest).zip(varint::take(&mut rest)).ok_or_else(malformed)?);
    }
    Ok(entries)
}

/// Takes deleted links (sorted) off a list. When half of it is gone, the run is marked for a
/// merge, which fills the list again.
pub fn remove(database: &Connection, run: i64, owner: i64, links: &[u64]) -> Result<()> {
    let mut entries = load(database, run, owner)?;
    let before = entries.len();
    entries.retain(|(_, link)| links.binary_search(link).is_err());
    if entries.len() < before {
        store(database, run, owner, &entries)?;
    }
    if before >= TOP_LINKS_MAX / 2 && entries.len() < TOP_LINKS_MAX / 2 {
        database.prepare_cached("UPDATE run SET stale = 1 WHERE id = ?1")?.execute([run])?;
    }
    Ok(())
}
