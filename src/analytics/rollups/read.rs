//! Reads the days of owners and links from this node's rollups.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::pages::{LinkRecord, runs_of_days, visit_pages};
use super::top_links::{self, TopEntry};
use super::{Days, EVERYONE, totals};
use crate::analytics::Result;

/// An owner's clicks on one day.
pub struct OwnerDay {
    pub day: i64,
    pub counts: Vec<u8>,
    /// A link may appear more than once.
    pub top_links: Vec<TopEntry>,
}

/// Some of a link's clicks on one day. There may be several of these for the same link and day.
pub struct LinkDay {
    pub day: i64,
    pub link: u64,
    pub counts: Vec<u8>,
}

/// Returns one owner's days, or everyone's if `owner` is `None`.
pub fn owner_days(
    database: &Connection,
    owner: Option<&str>,
    days: &Days,
) -> Result<Vec<OwnerDay>> {
    let found = owner.map_or(Ok(Some(EVERYONE)), |name| totals::find_owner(database, name))?;
    let Some(owner) = found else { return Ok(Vec::new()) };
    let mut top_by_day = BTreeMap::<i64, Vec<_>>::new();
    for (run, day) in runs_of_days(database, days)? {
        top_by_day.entry(day).or_default().extend(top_links::load(database, run, owner)?);
    }
    let mut owner_days = Vec::new();
    for (day, top_links) in top_by_day {
        let counts = totals::load(database, owner, day)?;
        owner_days.extend(counts.map(|counts| OwnerDay { day, counts, top_links }));
    }
    Ok(owner_days)
}

/// Returns the days of `links`, which must be sorted.
pub fn link_days(database: &Connection, links: &[u64], days: &Days) -> Result<Vec<LinkDay>> {
    let mut found = Vec::new();
    for (run, day) in runs_of_days(database, days)? {
        visit_pages(database, run, links, |page, links| {
            for record in page.records() {
                let LinkRecord { link, counts, .. } = record?;
                match links.binary_search(&link) {
                    Ok(_) => found.push(LinkDay { day, link, counts: counts.to_vec() }),
                    Err(position) if position == links.len() => break,
                    Err(_) => {}
                }
            }
            Ok(())
        })?;
    }
    Ok(found)
}
