//! The sums of stretches of a finished run, so that a campaign's stats need not read every record.
//!
//! A campaign's links are made together, and so have neighbouring IDs. A query that wants most of a
//! section's links takes its sum, and subtracts the records of the others. A section's blob is its
//! length-prefixed counts and then, for each link, three varints: the distance from the link before,
//! its humans and its bots.

use rusqlite::{Connection, params};

use super::counts::Counts;
use super::pages::{LinkRecord, seek, visit_links};
use super::sum::{Clicks, clicks_of};
use super::{malformed, select_all, verified, with_checksum};
use crate::analytics::Result;
use crate::sys::varint;

/// A section lies within one aligned block of this many IDs.
pub const BLOCK_IDS: u64 = 64 * 1024;
/// Fewer links are as quick to read one by one.
const SECTION_MIN_LINKS: usize = 64;

/// Sums the records that a merge writes, in order.
pub struct SectionWriter {
    run: i64,
    sum: Counts,
    links: Vec<(u64, Clicks)>,
}

impl SectionWriter {
    pub fn new(run: i64) -> Self {
        Self { run, sum: Counts::new(), links: Vec::new() }
    }

    pub fn push(&mut self, database: &Connection, record: LinkRecord<'_>) -> Result<()> {
        if self.links.last().is_some_and(|last| last.0 / BLOCK_IDS != record.link / BLOCK_IDS) {
            self.flush(database)?;
        }
        self.sum.add_encoded(record.counts)?;
        self.links.push((record.link, clicks_of(record.counts)?));
        Ok(())
    }

    pub fn flush(&mut self, database: &Connection) -> Result<()> {
        self.sum.targets.clear();
        let (counts, links) = (self.sum.take_encoded(), std::mem::take(&mut self.links));
        let Some(counts) = counts.filter(|_| links.len() >= SECTION_MIN_LINKS) else {
            return Ok(());
        };
        let (mut blob, mut previous) = (Vec::new(), 0);
        varint::put_bytes(&mut blob, &counts);
        for &(link, [humans, bots]) in &links {
            let gap = link - std::mem::replace(&mut previous, link);
            [gap, humans, bots].into_iter().for_each(|number| varint::put(&mut blob, number));
        }
        let [first, last, count] = [links[0].0, previous, links.len() as u64].map(|it| it as i64);
        let mut insert = database
            .prepare_cached("INSERT OR REPLACE INTO section VALUES (?1, ?2, ?3, ?4, ?5)")?;
        insert.execute(params![self.run, first, last, count, with_checksum(&blob)])?;
        Ok(())
    }
}

pub struct Section {
    row: i64,
    run: i64,
    pub first_link: u64,
    pub last_link: u64,
    blob: Vec<u8>,
}

impl Section {
    /// Returns the sections of a run, in order, that reach between the first and the last of `links`
    /// and have at most `max_links`. A run that is being merged away has none.
    fn find(database: &Connection, run: i64, links: &[u64], max_links: i64) -> Result<Vec<Self>> {
        let Some((&first, &last)) = links.first().zip(links.last()) else { return Ok(Vec::new()) };
        let sql =
            "SELECT section.rowid, first_link, last_link, data FROM section JOIN run ON run = id
            WHERE run = ?1 AND merging_into IS NULL AND last_link BETWEEN ?2 AND ?5
            AND first_link <= ?3 AND links <= ?4 ORDER BY last_link";
        let rows: Vec<(i64, i64, i64, Vec<u8>)> = select_all(
            database,
            sql,
            [run, first as i64, last as i64, max_links, (last | (BLOCK_IDS - 1)) as i64],
        )?;
        let section = |(row, first, last, blob)| {
            Ok(Self {
                row,
                run,
                first_link: first as u64,
                last_link: last as u64,
                blob: verified(blob)?,
            })
        };
        rows.into_iter().map(section).collect()
    }

    /// Returns the sections of a run of which `links` (sorted) may be the most.
    pub fn for_query(database: &Connection, run: i64, links: &[u64]) -> Result<Vec<Self>> {
        match links.len() * 4 / 3 {
            ..SECTION_MIN_LINKS => Ok(Vec::new()),
            max_links => Self::find(database, run, links, max_links as i64),
        }
    }

    /// Returns the encoded counts, and each link with its clicks.
    fn read(&self) -> Result<(&[u8], impl Iterator<Item = (u64, Clicks)>)> {
        let (mut rest, mut link) = (&self.blob[..], 0);
        let counts = varint::take_bytes(&mut rest).ok_or_else(malformed)?;
        let links = std::iter::from_fn(move || {
            link += varint::take(&mut rest)?;
            Some((link, [varint::take(&mut rest)?, varint::take(&mut rest)?]))
        });
        Ok((counts, links))
    }

    /// Returns the encoded counts of those of its links that are among `wanted` (sorted), and adds each
    /// one's clicks to its place in `clicks`. Returns `None` if their own records must be read instead.
    pub fn sum_of(
        &self,
        database: &Connection,
        wanted: &[u64],
        clicks: &mut [Clicks],
    ) -> Result<Option<Vec<u8>>> {
        let (found, others) = self.apply(wanted, clicks, u64::wrapping_add)?;
        let counts = match others.len() {
            0 => Some(self.read()?.0.into()),
            count if count * 3 > found => None,
            _ => self.without(database, &others)?.and_then(|mut rest| rest.take_encoded()),
        };
        if counts.is_none() {
            self.apply(wanted, clicks, u64::wrapping_sub)?;
        }
        Ok(counts)
    }

    /// Changes the clicks of its wanted links. Returns how many those are, and its other links.
    #[inline]
    fn apply(
        &self,
        wanted: &[u64],
        clicks: &mut [Clicks],
        change: impl Fn(u64, u64) -> u64,
    ) -> Result<(usize, Vec<u64>)> {
        let (mut position, mut found, mut others) = (0, 0, Vec::new());
        for (link, [humans, bots]) in self.read()?.1 {
            position = seek(wanted, position, link);
            if wanted.get(position) == Some(&link) {
                let sum = &mut clicks[position];
                (*sum, found) = ([change(sum[0], humans), change(sum[1], bots)], found + 1);
            } else {
                others.push(link);
            }
        }
        Ok((found, others))
    }

    /// Returns the sum less the records of some of its links, unless that cannot be exact: it has
    /// folded referrers, or version 0.1.0 has deleted one of those links.
    fn without(&self, database: &Connection, links: &[u64]) -> Result<Option<Counts>> {
        let (mut rest, mut records) = (Counts::new(), 0);
        rest.add_encoded(self.read()?.0)?;
        if rest.may_have_folded() {
            return Ok(None);
        }
        visit_links(database, self.run, links, |_, record| {
            records += 1;
            rest.subtract_encoded(record.counts).map(drop)
        })?;
        Ok((records == links.len()).then_some(rest))
    }
}

/// Takes `links` (sorted) out of a run's sections. Call it before their records are removed.
pub fn remove_links(database: &Connection, run: i64, links: &[u64]) -> Result<()> {
    for block in links.chunk_by(|a, b| a / BLOCK_IDS == b / BLOCK_IDS) {
        for section in Section::find(database, run, block, i64::MAX)? {
            let (gone, kept): (Vec<_>, _) =
                section.read()?.1.partition(|it| block.binary_search(&it.0).is_ok());
            if gone.is_empty() {
                continue;
            }
            database
                .prepare_cached("DELETE FROM section WHERE rowid = ?1")?
                .execute([section.row])?;
            if let Some(sum) =
                section.without(database, &Vec::from_iter(gone.iter().map(|it| it.0)))?
            {
                SectionWriter { run, sum, links: kept }.flush(database)?;
            }
        }
    }
    Ok(())
}
