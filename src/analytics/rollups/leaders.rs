//! The most clicked links of each owner in each run, from which a query picks its top links.
//!
//! A list is stored in the table `leaders`, as pairs of varints: clicks, then link. The last pair is
//! its slack, under an ID that no link has.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rusqlite::{Connection, params};
use rustc_hash::FxHashMap;

use super::{EVERYONE, malformed, select_one, verified, with_checksum};
use crate::analytics::Result;
use crate::sys::varint;

const LEADERS_MAX: usize = 100;
const NO_LINK: u64 = 1 << 48;

/// A link's clicks and its ID, in that order so that entries sort by clicks.
pub type Leader = (u64, u64);

#[derive(Clone, Default)]
pub struct Leaders {
    pub entries: Vec<Leader>,
    /// No link, listed or not, has more than this many clicks besides those that are listed.
    pub slack: u64,
}

impl Leaders {
    /// Adds links that the list's run did not have before.
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Leader>) {
        self.entries.extend(entries);
        self.slack = self.slack.max(self.truncate());
    }

    /// Makes one list of several, which may have the same links.
    pub fn sum(lists: impl IntoIterator<Item = Self>) -> Self {
        let (mut sums, mut slack) = (FxHashMap::<u64, u64>::default(), 0);
        for list in lists {
            slack += list.slack;
            list.entries
                .iter()
                .for_each(|(clicks, link)| *sums.entry(*link).or_default() += clicks);
        }
        let mut sum =
            Self { entries: sums.into_iter().map(|(link, it)| (it, link)).collect(), slack };
        sum.slack += sum.truncate();
        sum
    }

    /// Keeps the largest, and returns the clicks of the largest that it drops.
    fn truncate(&mut self) -> u64 {
        self.entries.sort_unstable_by(|a, b| b.cmp(a));
        let dropped = self.entries.get(LEADERS_MAX).map_or(0, |entry| entry.0);
        self.entries.truncate(LEADERS_MAX);
        dropped
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for &(clicks, link) in self.entries.iter().chain([&(self.slack, NO_LINK)]) {
            varint::put(&mut bytes, clicks);
            varint::put(&mut bytes, link);
        }
        bytes
    }

    pub fn decode(mut rest: &[u8]) -> Result<Self> {
        let (mut entries, mut slack) = (Vec::new(), None);
        while !rest.is_empty() {
            match varint::take(&mut rest).zip(varint::take(&mut rest)).ok_or_else(malformed)? {
                (clicks, NO_LINK) => slack = Some(clicks),
                entry => entries.push(entry),
            }
        }
        // Version 0.1.0 stores no slack, and fills a list again when half of it is gone.
        let least = entries.last().filter(|_| entries.len() >= LEADERS_MAX / 2);
        Ok(Self { slack: slack.or(least.map(|entry| entry.0)).unwrap_or(0), entries })
    }

    pub fn load(database: &Connection, run: i64, owner: i64) -> Result<Self> {
        let sql = "SELECT data FROM leaders WHERE run = ?1 AND owner = ?2";
        let blob = select_one(database, sql, [run, owner])?;
        blob.map_or(Ok(Self::default()), |blob| Self::decode(&verified(blob)?))
    }

    /// When deletions have taken half of a full list, this marks the run for a merge, which fills it.
    pub fn store(&self, database: &Connection, run: i64, owner: i64) -> Result<()> {
        database
            .prepare_cached(
                "INSERT OR REPLACE INTO leaders (run, owner, data) VALUES (?1, ?2, ?3)",
            )?
            .execute(params![run, owner, with_checksum(&self.encode())])?;
        if self.slack > 0 && self.entries.len() < LEADERS_MAX / 2 {
            database.prepare_cached("UPDATE run SET stale = 1 WHERE id = ?1")?.execute([run])?;
        }
        Ok(())
    }
}

/// The largest of any number of entries: one more than a list takes, so that it knows its slack.
#[derive(Default)]
pub struct Largest(BinaryHeap<Reverse<Leader>>);

impl Largest {
    #[inline]
    pub fn add(&mut self, entry: Leader) {
        if self.0.len() <= LEADERS_MAX {
            self.0.push(Reverse(entry));
        } else if let Some(mut least) = self.0.peek_mut().filter(|least| least.0.0 < entry.0) {
            *least = Reverse(entry);
        }
    }

    pub fn add_to(self, list: &mut Leaders) {
        list.extend(self.0.into_iter().map(|entry| entry.0));
    }
}

/// Collects each owner's most clicked links from the records that are written to a run.
#[derive(Default)]
pub struct LeadersBuilder {
    everyone: Largest,
    owners: FxHashMap<i64, Largest>,
}

impl LeadersBuilder {
    pub fn add(&mut self, owner: i64, entry: Leader) {
        self.everyone.add(entry);
        self.owners.entry(owner).or_default().add(entry);
    }

    /// Merges the collected lists into those that the run has already.
    pub fn save(self, database: &Connection, run: i64) -> Result<()> {
        for (owner, largest) in self.owners.into_iter().chain([(EVERYONE, self.everyone)]) {
            let mut list = Leaders::load(database, run, owner)?;
            largest.add_to(&mut list);
            list.store(database, run, owner)?;
        }
        Ok(())
    }
}

/// Returns the owners that have a list in a run.
pub fn owners(database: &Connection, run: i64) -> Result<Vec<i64>> {
    let mut select = database.prepare_cached("SELECT owner FROM leaders WHERE run = ?1")?;
    Ok(select.query_map([run], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
