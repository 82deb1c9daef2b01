//! The two things that a query reads, and how this node's own rollups supply them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rusqlite::Connection;

use super::pages::{runs_of_days, visit_pages};
use super::{EVERYONE, top_links, totals};
use crate::analytics::Error;

pub type Days = RangeInclusive<i64>;
/// Takes a day, a link, and an encoded counts of some of that link's clicks on that day.
pub type CountsVisitor<'a> = dyn FnMut(i64, u64, &[u8]) -> Result<(), Error> + 'a;

/// An owner's day.
pub struct OwnerDay {
    pub day: i64,
    pub counts: Vec<u8>,
    /// (clicks, link), in which a link may repeat.
    pub top_links: Vec<(u64, u64)>,
}

/// Somewhere that holds clicks. An answer is the sum over all sources.
pub trait CountsSource {
    /// One owner's days, or with `None` everyone's.
    fn owner_days(&self, owner: Option<&str>, days: &Days) -> Result<Vec<OwnerDay>, Error>;

    /// `links` is sorted.
    fn link_counts(
        &self,
        links: &[u64],
        days: &Days,
        each: &mut CountsVisitor,
    ) -> Result<(), Error>;
}

impl CountsSource for Connection {
    fn owner_days(&self, owner: Option<&str>, days: &Days) -> Result<Vec<OwnerDay>, Error> {
        let found = owner.map_or(Ok(Some(EVERYONE)), |name| totals::find_owner(self, name))?;
        let Some(owner) = found else { return Ok(Vec::new()) };
        let mut leaders_by_day = BTreeMap::<i64, Vec<_>>::new();
        for (run, day) in runs_of_days(self, *days.start(), *days.end())? {
            leaders_by_day.entry(day).or_default().extend(top_links::load(self, run, owner)?);
        }
        let mut owner_days = Vec::new();
        for (day, top_links) in leaders_by_day {
            let counts = totals::load(self, owner, day)?;
            owner_days.extend(counts.map(|counts| OwnerDay { day, counts, top_links }));
        }
        Ok(owner_days)
    }

    fn link_counts(
        &self,
        links: &[u64],
        days: &Days,
        each: &mut CountsVisitor,
    ) -> Result<(), Error> {
        for (run, day) in runs_of_days(self, *days.start(), *days.end())? {
            visit_pages(self, run, links, |page, links| {
                for record in page.records() {
                    let record = record?;
                    match links.binary_search(&record.link) {
                        Ok(_) => each(day, record.link, record.counts)?,
                        Err(position) if position == links.len() => break,
                        Err(_) => {}
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
