//! The rollups as the nodes of a cluster exchange them: one cumulative total for each link or
//! owner and day, so that sending one again changes nothing.
//!
//! A key is the format version, then `L` and a link's ID (big-endian), `O` and an owner's name, or
//! `E` for everyone. A link's body is its counts. The others' is a length and a counts, then top_links.
//! Bodies end in a checksum.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rusqlite::Connection;

use super::counts::{DayCounts, LINK_REFERRERS_MAX};
use super::pages::{RunPage, runs_of_days};
use super::source::{CountsSource, CountsVisitor, Days, OwnerDay};
use super::{EVERYONE, Subject, malformed, top_links, totals, verified, with_checksum};
use crate::analytics::Error;
use crate::sys::varint;

const FORMAT_VERSION: u8 = 1;
const LINK_PREFIX: [u8; 2] = [FORMAT_VERSION, b'L'];
const PAGES_PER_LISTING: usize = 32;

/// All of one node's clicks for one key and day. An empty body means that there are none any more.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeTotal {
    pub day: i64,
    pub key: Vec<u8>,
    pub body: Vec<u8>,
}

/// The node_totals of every node but this one.
pub trait OtherNodes: Send + Sync {
    fn totals(&self, keys: &[Vec<u8>], days: RangeInclusive<i64>)
    -> Result<Vec<NodeTotal>, String>;
}

fn link_key(link: u64) -> Vec<u8> {
    [&LINK_PREFIX[..], &link.to_be_bytes()].concat()
}

fn owner_key(owner: Option<&str>) -> Vec<u8> {
    match owner {
        Some(name) => [&[FORMAT_VERSION, b'O'], name.as_bytes()].concat(),
        None => vec![FORMAT_VERSION, b'E'],
    }
}

/// This node's present node_totals for some subjects (sorted) of one day.
pub fn node_totals(
    database: &Connection,
    day: i64,
    subjects: &[Subject],
) -> Result<Vec<NodeTotal>, Error> {
    let _snapshot = database.unchecked_transaction()?;
    let (mut node_totals, mut links) = (Vec::new(), Vec::new());
    for subject in subjects {
        match *subject {
            Subject::Link(link) => links.push(link),
            Subject::Owner(EVERYONE) => node_totals.push(owner_total(database, day, None)?),
            Subject::Owner(owner) => {
                if let Some(name) = totals::owner_name(database, owner)? {
                    node_totals.push(owner_total(database, day, Some(&name))?);
                }
            }
        }
    }
    let mut parts = BTreeMap::<u64, Vec<Vec<u8>>>::new();
    database.link_counts(&links, &(day..=day), &mut |_, link, counts| {
        parts.entry(link).or_default().push(counts.to_vec());
        Ok(())
    })?;
    let (mut sum, mut encoded) = (DayCounts::new(), Vec::new());
    for link in links {
        let mut body = Vec::new();
        if let Some(parts) = parts.get(&link) {
            parts.iter().try_for_each(|part| sum.add_encoded(part))?;
            sum.drain_into(&mut encoded, LINK_REFERRERS_MAX);
            body = with_checksum(&encoded);
        }
        node_totals.push(NodeTotal { day, key: link_key(link), body });
    }
    Ok(node_totals)
}

fn owner_total(database: &Connection, day: i64, owner: Option<&str>) -> Result<NodeTotal, Error> {
    let body = database.owner_days(owner, &(day..=day))?.pop().map(|owner_day| {
        let mut body = Vec::new();
        varint::put_bytes(&mut body, &owner_day.counts);
        top_links::encode(&top_links::combine(owner_day.top_links), &mut body);
        with_checksum(&body)
    });
    Ok(NodeTotal { day, key: owner_key(owner), body: body.unwrap_or_default() })
}

/// Every day that has rollups, some more than once.
pub fn days(database: &Connection) -> Result<Vec<i64>, Error> {
    Ok(runs_of_days(database, 0, i64::MAX)?.into_iter().map(|(_, day)| day).collect())
}

/// Lists a day's subjects, a part at a time: those from `first_link` on, with the owners if that is
/// 0, and the link to go on from.
pub fn list_subjects(
    database: &Connection,
    day: i64,
    first_link: u64,
) -> Result<(Vec<Subject>, Option<u64>), Error> {
    let _snapshot = database.unchecked_transaction()?;
    let (mut subjects, mut resume) = (Vec::new(), None::<u64>);
    for (run, _) in runs_of_days(database, day, day)? {
        if first_link == 0 {
            subjects.extend(top_links::owners(database, run)?.into_iter().map(Subject::Owner));
        }
        let (mut next, mut pages) = (first_link, 0);
        while resume.is_none_or(|resume| next < resume)
            && let Some(page) = RunPage::find(database, run, next)?
        {
            for record in page.records() {
                subjects.push(Subject::Link(record?.link));
            }
            (next, pages) = (page.last_link + 1, pages + 1);
            if pages == PAGES_PER_LISTING {
                resume = Some(resume.map_or(next, |resume| resume.min(next)));
            }
        }
    }
    let listed = first_link..resume.unwrap_or(u64::MAX);
    subjects.retain(|subject| !matches!(subject, Subject::Link(link) if !listed.contains(link)));
    Ok((subjects, resume))
}

/// The other nodes, as a source for queries.
pub struct RemoteSource<'a>(pub &'a dyn OtherNodes);

impl RemoteSource<'_> {
    fn fetch(&self, keys: &[Vec<u8>], days: &Days) -> Result<Vec<NodeTotal>, Error> {
        let node_totals = self.0.totals(keys, days.clone()).map_err(Error::OtherNodes)?;
        let present = node_totals.into_iter().filter(|total| !total.body.is_empty());
        present.map(|total| Ok(NodeTotal { body: verified(total.body)?, ..total })).collect()
    }
}

impl CountsSource for RemoteSource<'_> {
    fn owner_days(&self, owner: Option<&str>, days: &Days) -> Result<Vec<OwnerDay>, Error> {
        let decode = |NodeTotal { day, body, .. }| {
            let mut rest = &body[..];
            let counts = varint::take_bytes(&mut rest).ok_or_else(malformed)?.to_vec();
            Ok(OwnerDay { day, counts, top_links: top_links::decode(rest)? })
        };
        self.fetch(&[owner_key(owner)], days)?.into_iter().map(decode).collect()
    }

    fn link_counts(
        &self,
        links: &[u64],
        days: &Days,
        each: &mut CountsVisitor,
    ) -> Result<(), Error> {
        let keys: Vec<_> = links.iter().copied().map(link_key).collect();
        for NodeTotal { day, key, body } in self.fetch(&keys, days)? {
            let link = key.strip_prefix(&LINK_PREFIX).and_then(|id| id.try_into().ok());
            each(day, u64::from_be_bytes(link.ok_or_else(malformed)?), &body)?;
        }
        Ok(())
    }
}
