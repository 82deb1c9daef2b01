//! The most clicked links of each owner in each run: the candidates for a span's top links.
//!
//! A list is pairs of varints, clicks then link.

use rusqlite::{Connection, OptionalExtension, params};
use rustc_hash::FxHashMap;

use super::counts::clicks_in;
use super::pages::LinkRecord;
use super::{EVERYONE, malformed, verified, with_checksum};
use crate::analytics::Error;
use crate::sys::varint;

const TOP_LINKS_MAX: usize = 100;

/// Finds the top_links among records on their way into a run.
#[derive(Default)]
pub struct TopLinksBuilder(FxHashMap<i64, Field>);

#[derive(Default)]
struct Field {
    /// (clicks, link)
    entries: Vec<(u64, u64)>,
    /// Once the list has been full, what a link must beat to enter.
    floor: u64,
}

impl Field {
    fn enter(&mut self, clicks: u64, link: u64) {
        if clicks > self.floor {
            self.entries.push((clicks, link));
            if self.entries.len() >= 2 * TOP_LINKS_MAX {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        self.entries.sort_unstable_by(|a, b| b.cmp(a));
        self.entries.truncate(TOP_LINKS_MAX);
        self.floor = self.entries.get(TOP_LINKS_MAX - 1).map_or(0, |last| last.0);
    }
}

impl TopLinksBuilder {
    pub fn enter(&mut self, record: LinkRecord<'_>) {
        for owner in [record.owner, EVERYONE] {
            self.0.entry(owner).or_default().enter(clicks_in(record.counts), record.link);
        }
    }

    /// Joins the winners with those that the run has already.
    pub fn save(self, database: &Connection, run: i64) -> Result<(), Error> {
        for (owner, mut field) in self.0 {
            field.entries.extend(load(database, run, owner)?);
            field.trim();
            store(database, run, owner, &field.entries)?;
        }
        Ok(())
    }
}

/// An owner's top_links in a run, as (clicks, link).
pub fn load(database: &Connection, run: i64, owner: i64) -> Result<Vec<(u64, u64)>, Error> {
    let blob = database
        .prepare_cached("SELECT data FROM leaders WHERE run = ?1 AND owner = ?2")?
        .query_row([run, owner], |row| row.get(0))
        .optional()?;
    decode(&blob.map(verified).transpose()?.unwrap_or_default())
}

/// The owners that have a list in a run.
pub fn owners(database: &Connection, run: i64) -> Result<Vec<i64>, Error> {
    let mut select = database.prepare_cached("SELECT owner FROM leaders WHERE run = ?1")?;
    Ok(select.query_map([run], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Makes one list of several: sums each link's entries and keeps the largest, in order.
pub fn combine(entries: impl IntoIterator<Item = (u64, u64)>) -> Vec<(u64, u64)> {
    let mut sums = FxHashMap::<u64, u64>::default();
    for (clicks, link) in entries {
        *sums.entry(link).or_default() += clicks;
    }
    let entries = sums.into_iter().map(|(link, clicks)| (clicks, link)).collect();
    let mut field = Field { entries, floor: 0 };
    field.trim();
    field.entries
}

pub fn encode(entries: &[(u64, u64)], out: &mut Vec<u8>) {
    for &(clicks, link) in entries {
        varint::put(out, clicks);
        varint::put(out, link);
    }
}

pub fn decode(mut rest: &[u8]) -> Result<Vec<(u64, u64)>, Error> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        entries.push(varint::take(&mut rest).zip(varint::take(&mut rest)).ok_or_else(malformed)?);
    }
    Ok(entries)
}

fn store(database: &Connection, run: i64, owner: i64, entries: &[(u64, u64)]) -> Result<(), Error> {
    let mut bytes = Vec::new();
    encode(entries, &mut bytes);
    database
        .prepare_cached("INSERT OR REPLACE INTO leaders (run, owner, data) VALUES (?1, ?2, ?3)")?
        .execute(params![run, owner, with_checksum(&bytes)])?;
    Ok(())
}

/// Takes deleted links (sorted) off a list. When half of it is gone, the run is marked for a
/// merge, which brings up the links that were behind them.
pub fn remove(database: &Connection, run: i64, owner: i64, links: &[u64]) -> Result<(), Error> {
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
