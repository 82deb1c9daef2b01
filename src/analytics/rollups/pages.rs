//! Reads and writes the pages of a run.
//!
//! A page is records in order of link and owner: those two as varints, then length-prefixed counts.
//! A link's records never straddle two pages.

use rusqlite::{Connection, params};

use super::counts::clicks_in;
use super::leaders::LeadersBuilder;
use super::{malformed, select_all, verified, with_checksum};
use crate::analytics::Result;
use crate::analytics::period::{Days, Period};
use crate::sys::varint;

/// With its key, this fits one of SQLite's own pages.
const PAGE_BYTES: usize = 4000;

/// One link's clicks in one run, while it had one owner.
#[derive(Clone, Copy)]
pub struct LinkRecord<'a> {
    pub link: u64,
    pub owner: i64,
    pub counts: &'a [u8],
}

impl<'a> LinkRecord<'a> {
    pub fn take(bytes: &mut &'a [u8]) -> Result<Self> {
        let mut take = || {
            let (link, owner) = (varint::take(bytes)?, varint::take(bytes)? as i64);
            Some(Self { link, owner, counts: varint::take_bytes(bytes)? })
        };
        take().ok_or_else(malformed)
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        varint::put(out, self.link);
        varint::put(out, self.owner as u64);
        varint::put_bytes(out, self.counts);
    }
}

pub struct RunPage {
    row: i64,
    pub last_link: u64,
    pub bytes: Vec<u8>,
}

impl RunPage {
    /// Returns the page that would hold `link`, or `None` if the run ends before it.
    pub fn find(database: &Connection, run: i64, link: u64) -> Result<Option<Self>> {
        let sql = "SELECT rowid, last_link, data FROM page WHERE run = ?1 AND last_link >= ?2
                   ORDER BY last_link LIMIT 1";
        let found: Option<(i64, i64, Vec<u8>)> =
            select_all(database, sql, [run, link as i64])?.pop();
        let page =
            |(row, last, blob)| Ok(Self { row, last_link: last as u64, bytes: verified(blob)? });
        found.map(page).transpose()
    }

    pub fn records(&self) -> impl Iterator<Item = Result<LinkRecord<'_>>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| LinkRecord::take(&mut rest).inspect_err(|_| rest = &[]))
        })
    }

    /// Replaces the stored page's records, or removes the page if `records` is empty.
    pub fn replace(&self, database: &Connection, records: &[u8]) -> Result<()> {
        if records.is_empty() {
            database.prepare_cached("DELETE FROM page WHERE rowid = ?1")?.execute([self.row])?;
        } else {
            let sql = "UPDATE page SET data = ?2 WHERE rowid = ?1";
            database.prepare_cached(sql)?.execute(params![self.row, with_checksum(records)])?;
        }
        Ok(())
    }
}

/// Calls `each` with every page of a run that may hold some of `links` (sorted), and those links.
pub fn visit_pages(
    database: &Connection,
    run: i64,
    mut links: &[u64],
    mut each: impl FnMut(&RunPage, &[u64]) -> Result<()>,
) -> Result<()> {
    while let Some(&first) = links.first()
        && let Some(page) = RunPage::find(database, run, first)?
    {
        let (here, later) = links.split_at(links.partition_point(|&link| link <= page.last_link));
        each(&page, here)?;
        links = later;
    }
    Ok(())
}

/// Returns the position of the first of `links` (sorted) that is not below `link`, from `start` on.
/// Where their IDs have no gaps, that takes one step.
#[inline]
pub fn seek(links: &[u64], start: usize, link: u64) -> usize {
    let Some(&first) = links.get(start) else { return start };
    let end = links.len().min(start.saturating_add(link.saturating_sub(first) as usize));
    if end == start || links[end - 1] < link {
        return end;
    }
    start + links[start..end].partition_point(|other| *other < link)
}

/// Calls `each` with the records of `links` (sorted) in a run, and each one's position in `links`.
pub fn visit_links(
    database: &Connection,
    run: i64,
    links: &[u64],
    mut each: impl FnMut(usize, LinkRecord<'_>) -> Result<()>,
) -> Result<()> {
    let mut position = 0;
    visit_pages(database, run, links, |page, _| {
        for record in page.records() {
            let record = record?;
            position = seek(links, position, record.link);
            match links.get(position) {
                Some(link) if *link == record.link => each(position, record)?,
                Some(link) if *link <= page.last_link => {}
                _ => break,
            }
        }
        Ok(())
    })
}

/// Calls `each` with the records from the link `first` on, in the next `max_pages` pages of a run.
/// Returns the link to go on from, if the run may have more.
pub fn scan(
    database: &Connection,
    run: i64,
    (first, max_pages): (u64, usize),
    mut each: impl FnMut(LinkRecord<'_>) -> Result<()>,
) -> Result<Option<u64>> {
    let mut next = first;
    for _ in 0..max_pages {
        let Some(page) = RunPage::find(database, run, next)? else { return Ok(None) };
        for record in page.records() {
            Some(record?).filter(|record| record.link >= first).map_or(Ok(()), &mut each)?;
        }
        next = page.last_link + 1;
    }
    Ok(Some(next))
}

/// Appends records, which must be in order, to a run, and updates the run's leaders.
pub struct RunWriter<'a> {
    database: &'a Connection,
    run: i64,
    page: Vec<u8>,
    last_link: u64,
    leaders: LeadersBuilder,
}

impl<'a> RunWriter<'a> {
    pub fn new(database: &'a Connection, run: i64) -> Self {
        let page = Vec::with_capacity(PAGE_BYTES);
        Self { database, run, page, last_link: 0, leaders: LeadersBuilder::default() }
    }

    pub fn push(&mut self, record: LinkRecord<'_>) -> Result<()> {
        if record.link != self.last_link && self.page.len() + record.counts.len() > PAGE_BYTES {
            self.flush()?;
        }
        record.put(&mut self.page);
        self.last_link = record.link;
        self.leaders.add(record.owner, (clicks_in(record.counts), record.link));
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.leaders.save(self.database, self.run)
    }

    fn flush(&mut self) -> Result<()> {
        if !self.page.is_empty() {
            self.database
                .prepare_cached("INSERT INTO page (run, last_link, data) VALUES (?1, ?2, ?3)")?
                .execute(params![self.run, self.last_link as i64, with_checksum(&self.page)])?;
            self.page.clear();
        }
        Ok(())
    }
}

/// Makes an empty run and returns its number, which is higher than any before.
pub fn new_run(database: &Connection, period: Period, level: i64) -> Result<i64> {
    let sql = "INSERT INTO run (day, hour, level) VALUES (?1, ?2, ?3)";
    Ok(database.prepare_cached(sql)?.insert((period.day(), period.hour(), level))?)
}

/// Removes a run that has no pages left.
pub fn remove_run(database: &Connection, run: i64) -> Result<()> {
    database.prepare_cached("DELETE FROM leaders WHERE run = ?1")?.execute([run])?;
    database.prepare_cached("DELETE FROM section WHERE run = ?1")?.execute([run])?;
    database.prepare_cached("DELETE FROM run WHERE id = ?1")?.execute([run])?;
    Ok(())
}

/// Returns the runs of these days, each with its period, in order of day and hour.
pub fn runs_of_days(database: &Connection, days: &Days) -> Result<Vec<(i64, Period)>> {
    let sql = "SELECT id, day, hour FROM run WHERE day BETWEEN ?1 AND ?2 ORDER BY day, hour";
    let runs: Vec<(i64, i64, Option<i64>)> = select_all(database, sql, [days.start(), days.end()])?;
    Ok(runs.into_iter().map(|(id, day, hour)| (id, Period::of_run(day, hour))).collect())
}
