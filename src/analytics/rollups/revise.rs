//! Takes deleted links out of the rollups, and moves links that have another owner to that owner.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rusqlite::Connection;

use super::counts::{Counts, clicks_in};
use super::leaders::Leaders;
use super::pages::{LinkRecord, RunPage, runs_of_days, scan, visit_pages};
use super::{
    ChangedSubjects, EVERYONE, Subject, owners, recount, sections, select_all, select_one, totals,
};
use crate::analytics::period::Period;
use crate::analytics::{LinkLookup, Result};

const SWEPT_PAGES_PER_STEP: usize = 64;
/// A total that loses at least one in this many of its clicks may have room for folded referrers.
const LARGE_LOSS: u64 = 16;

/// Links whose rollups are out of date.
#[derive(Default)]
pub struct ChangedLinks {
    pub deleted: BTreeSet<u64>,
    pub given_away: BTreeSet<u64>,
}

impl ChangedLinks {
    pub fn len(&self) -> usize {
        self.deleted.len() + self.given_away.len()
    }

    /// Removes and returns up to `max` links of each kind.
    pub fn take(&mut self, max: usize) -> Self {
        let some = |links: &mut BTreeSet<u64>| {
            std::iter::from_fn(|| links.pop_first()).take(max).collect()
        };
        Self { deleted: some(&mut self.deleted), given_away: some(&mut self.given_away) }
    }
}

/// The work of bringing some links up to date, a day at a time.
pub struct Revision {
    /// Sorted.
    links: Vec<u64>,
    /// For each link, the owner that it is to be under, or `None` to remove it.
    owners: Vec<Option<i64>>,
    /// Those that have no owner.
    removed: Vec<u64>,
    next_day: Option<i64>,
}

/// The encoded counts that one owner loses and gains in one run, each with its link.
#[derive(Default)]
struct Transfer {
    lost: Vec<(u64, Vec<u8>)>,
    gained: Vec<(u64, Vec<u8>)>,
}

impl Revision {
    pub fn new(
        database: &Connection,
        lookup: &dyn LinkLookup,
        changed: &ChangedLinks,
    ) -> Result<Self> {
        let given_away: Vec<_> = changed.given_away.iter().copied().collect();
        let present = owners::of_links(database, lookup, &given_away)?;
        let unreadable = owners::find(database, Some(""))?;
        let known =
            given_away.into_iter().zip(present).filter(|it| it.1.is_none() || it.1 != unreadable);
        let all: BTreeMap<_, _> =
            known.chain(changed.deleted.iter().map(|it| (*it, None))).collect();
        let removed = all.iter().filter(|it| it.1.is_none()).map(|it| *it.0).collect();
        let (links, owners) = all.into_iter().unzip();
        Ok(Self { links, owners, removed, next_day: Some(0) })
    }

    pub fn is_finished(&self) -> bool {
        self.next_day.is_none()
    }

    /// Revises whole days in one transaction: at least one, and more until the deadline.
    pub fn step(&mut self, database: &Connection, deadline: Instant) -> Result<ChangedSubjects> {
        let mut changes = ChangedSubjects::new();
        let transaction = database.unchecked_transaction()?;
        let runs = runs_of_days(database, &(self.next_day.unwrap_or(i64::MAX)..=i64::MAX))?;
        let mut days = runs.chunk_by(|a, b| a.1.day() == b.1.day());
        for day in days.by_ref() {
            for &(run, period) in day {
                self.revise_run(database, run, period, &mut changes)?;
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        transaction.commit()?;
        self.next_day = days.next().map(|day| day[0].1.day());
        Ok(changes)
    }

    fn revise_run(
        &self,
        database: &Connection,
        run: i64,
        period: Period,
        changes: &mut ChangedSubjects,
    ) -> Result<()> {
        let mut transfers = BTreeMap::new();
        sections::remove_links(database, run, &self.removed)?;
        visit_pages(database, run, &self.links, |page, _| {
            self.revise_page(database, page, &mut transfers)
        })?;
        for (owner, transfer) in transfers {
            if owner == EVERYONE {
                changes
                    .extend(transfer.lost.iter().map(|(link, _)| (period, Subject::Link(*link))));
            }
            transfer.apply(database, run, period, owner)?;
            changes.push((period, Subject::Owner(owner)));
        }
        Ok(())
    }

    fn revise_page(
        &self,
        database: &Connection,
        page: &RunPage,
        transfers: &mut BTreeMap<i64, Transfer>,
    ) -> Result<()> {
        let records = page.records().collect::<Result<Vec<_>>>()?;
        let mut revised = Vec::with_capacity(page.bytes.len());
        for records in records.chunk_by(|a, b| a.link == b.link) {
            let link = records[0].link;
            let wanted = self.links.binary_search(&link).map(|position| self.owners[position]);
            let is_out_of_date =
                |owner: &Option<i64>| records.iter().any(|it| Some(it.owner) != *owner);
            let Some(new_owner) = wanted.ok().filter(is_out_of_date) else {
                records.iter().for_each(|record| record.put(&mut revised));
                continue;
            };
            for record in records {
                let owners = [Some(record.owner), new_owner.is_none().then_some(EVERYONE)];
                for owner in owners.into_iter().flatten() {
                    transfers.entry(owner).or_default().lost.push((link, record.counts.into()));
                }
            }
            if let Some(owner) = new_owner {
                let counts = sum_of(records)?;
                LinkRecord { link, owner, counts: &counts }.put(&mut revised);
                transfers.entry(owner).or_default().gained.push((link, counts));
            }
        }
        if revised == page.bytes { Ok(()) } else { page.replace(database, &revised) }
    }
}

fn sum_of(records: &[LinkRecord<'_>]) -> Result<Vec<u8>> {
    if let [only] = records {
        return Ok(only.counts.into());
    }
    let mut sum = Counts::new();
    records.iter().try_for_each(|record| sum.add_encoded(record.counts))?;
    Ok(sum.take_encoded().unwrap_or_default())
}

impl Transfer {
    fn apply(&self, database: &Connection, run: i64, period: Period, owner: i64) -> Result<()> {
        let mut is_exact = true;
        totals::update(database, (owner, period), &mut Counts::new(), |total| {
            let before = total.clicks();
            for (_, counts) in &self.lost {
                is_exact &= total.subtract_encoded(counts)?;
            }
            let is_large_loss = (before - total.clicks()) * LARGE_LOSS >= before;
            is_exact &= !(is_large_loss && total.referrers.has_other());
            self.gained.iter().try_for_each(|(_, counts)| total.add_encoded(counts))
        })?;
        if !is_exact {
            recount::request(database, period.day(), owner)?;
        }
        // The runs that are being merged into this one still list the links that they have passed on.
        let sql = "SELECT id FROM run WHERE id = ?1 OR merging_into = ?1";
        for (listing,) in select_all(database, sql, [run])? {
            let mut leaders = Leaders::load(database, listing, owner)?;
            leaders
                .entries
                .retain(|(_, link)| self.lost.binary_search_by_key(link, |it| it.0).is_err());
            let gained = self.gained.iter().filter(|_| listing == run);
            leaders.extend(gained.map(|(link, counts)| (clicks_in(counts), *link)));
            leaders.store(database, listing, owner)?;
        }
        Ok(())
    }
}

/// A scan of every run for changes that the writer was not told about. Merges move records only to
/// runs with higher numbers, so the scan misses none.
#[derive(Default)]
pub struct Sweep {
    run: i64,
    next_link: u64,
}

impl Sweep {
    /// Returns the links in the next few pages that are deleted or under a former owner, or `None` at
    /// the end.
    pub fn step(
        &mut self,
        database: &Connection,
        lookup: &dyn LinkLookup,
    ) -> Result<Option<Vec<u64>>> {
        let (mut links, mut stored) = (Vec::new(), Vec::new());
        let next = scan(database, self.run, (self.next_link, SWEPT_PAGES_PER_STEP), |record| {
            links.push(record.link);
            stored.push(Some(record.owner));
            Ok(())
        })?;
        let present = owners::of_links(database, lookup, &links)?;
        if let Some(next) = next {
            self.next_link = next;
        } else {
            let sql = "SELECT id FROM run WHERE id > ?1 ORDER BY id LIMIT 1";
            match select_one(database, sql, [self.run])? {
                Some(run) => *self = Self { run, next_link: 0 },
                None if links.is_empty() => return Ok(None),
                None => self.next_link = links[links.len() - 1] + 1,
            }
        }
        let differ = stored.into_iter().zip(present).map(|(stored, present)| stored != present);
        Ok(Some(
            links.into_iter().zip(differ).filter_map(|(link, it)| it.then_some(link)).collect(),
        ))
    }
}
