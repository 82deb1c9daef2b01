//! The two things that a query reads, and how this node's own rollups supply them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rusqlite::Connection;

use super::pages::{runs_of_days, visit_pages};
use super::{EVERYONE, leaders, totals};
use crate::analytics::Error;

pub type Days = RangeInclusive<i64>;
/// Takes a day, a link, and an encoded tally of some of that link's clicks on that day.
pub type TallyVisitor<'a> = dyn FnMut(i64, u64, &[u8]) -> Result<(), Error> + 'a;

/// An owner's day.
pub struct Summary {
    pub day: i64,
    pub tally: Vec<u8>,
    /// (clicks, link), in which a link may repeat.
    pub leaders: Vec<(u64, u64)>,
}

/// Somewhere that holds clicks. An answer is the sum over all sources.
pub trait Source {
    /// One owner's days, or with `None` everyone's.
    fn summaries(&self, owner: Option<&str>, days: &Days) -> Result<Vec<Summary>, Error>;

    /// `links` is sorted.
    fn tallies(&self, links: &[u64], days: &Days, each: &mut TallyVisitor) -> Result<(), Error>;
}

impl Source for Connection {
    fn summaries(&self, owner: Option<&str>, days: &Days) -> Result<Vec<Summary>, Error> {
        let found = owner.map_or(Ok(Some(EVERYONE)), |name| totals::find_owner(self, name))?;
        let Some(owner) = found else { return Ok(Vec::new()) };
        let mut leaders_by_day = BTreeMap::<i64, Vec<_>>::new();
        for (run, day) in runs_of_days(self, *days.start(), *days.end())? {
            leaders_by_day.entry(day).or_default().extend(leaders::load(self, run, owner)?);
        }
        let mut summaries = Vec::new();
        for (day, leaders) in leaders_by_day {
            let tally = totals::load(self, owner, day)?;
            summaries.extend(tally.map(|tally| Summary { day, tally, leaders }));
        }
        Ok(summaries)
    }

    fn tallies(&self, links: &[u64], days: &Days, each: &mut TallyVisitor) -> Result<(), Error> {
        for (run, day) in runs_of_days(self, *days.start(), *days.end())? {
            visit_pages(self, run, links, |page, links| {
                for record in page.records() {
                    let record = record?;
                    match links.binary_search(&record.link) {
                        Ok(_) => each(day, record.link, record.tally)?,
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
