//! The rollups as the nodes of a cluster exchange them: one cumulative total for each link or
//! owner and day, so that sending one twice changes nothing.
//!
//! A key is the format version, then `L` and a link's ID (big-endian), `O` and an owner's name, or
//! `E` for everyone. A link's body is its encoded counts. The other bodies are length-prefixed
//! counts, then a list of top links. Every body ends in a checksum.

use rusqlite::Connection;

use super::counts::{DayCounts, LINK_REFERRERS_MAX};
use super::pages::{list_links, runs_of_days};
use super::read::{self, LinkDay, OwnerDay};
use super::{
    ALL_DAYS, Days, EVERYONE, Subject, malformed, top_links, totals, verified, with_checksum,
};
use crate::analytics::{Error, Result};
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

/// Reads the totals that every node but this one has sent.
pub trait OtherNodes: Send + Sync {
    fn totals(&self, keys: &[Vec<u8>], days: Days) -> Result<Vec<NodeTotal>, String>;
}

/// The other nodes, or `None` outside a cluster.
pub type Nodes<'a> = Option<&'a dyn OtherNodes>;

fn link_key(link: u64) -> Vec<u8> {
    [&LINK_PREFIX[..], &link.to_be_bytes()].concat()
}

fn owner_key(owner: Option<&str>) -> Vec<u8> {
    match owner {
        Some(name) => [&[FORMAT_VERSION, b'O'], name.as_bytes()].concat(),
        None => vec![FORMAT_VERSION, b'E'],
    }
}

/// Returns this node's current totals for some subjects (sorted) of one day.
pub fn node_totals(
    database: &Connection,
    day: i64,
    subjects: &[Subject],
) -> Result<Vec<NodeTotal>> {
    let _snapshot = database.unchecked_transaction()?;
    let (mut found, mut links) = (Vec::new(), Vec::new());
    for subject in subjects {
        match *subject {
            Subject::Link(link) => links.push(link),
            Subject::Owner(EVERYONE) => found.push(owner_total(database, day, None)?),
            Subject::Owner(owner) => {
                if let Some(name) = totals::owner_name(database, owner)? {
                    found.push(owner_total(database, day, Some(&name))?);
                }
            }
        }
    }
    let mut parts = read::link_days(database, &links, &(day..=day))?;
    parts.sort_by_key(|part| part.link);
    let mut parts = parts.iter().peekable();
    let (mut sum, mut encoded) = (DayCounts::new(), Vec::new());
    for link in links {
        while let Some(part) = parts.next_if(|part| part.link == link) {
            sum.add_encoded(&part.counts)?;
        }
        let is_empty = sum.is_empty();
        sum.drain_into(&mut encoded, LINK_REFERRERS_MAX);
        let body = if is_empty { Vec::new() } else { with_checksum(&encoded) };
        found.push(NodeTotal { day, key: link_key(link), body });
    }
    Ok(found)
}

fn owner_total(database: &Connection, day: i64, owner: Option<&str>) -> Result<NodeTotal> {
    let body = read::owner_days(database, owner, &(day..=day))?.pop().map(|owner_day| {
        let mut body = Vec::new();
        varint::put_bytes(&mut body, &owner_day.counts);
        body.extend(top_links::encode(&top_links::combine(owner_day.top_links)));
        with_checksum(&body)
    });
    Ok(NodeTotal { day, key: owner_key(owner), body: body.unwrap_or_default() })
}

/// Returns every day that has rollups, some more than once.
pub fn days(database: &Connection) -> Result<Vec<i64>> {
    Ok(runs_of_days(database, &ALL_DAYS)?.into_iter().map(|(_, day)| day).collect())
}

/// Returns a part of a day's subjects, from the link `first` on, and the link to go on from if
/// there may be more. The part that starts at 0 also has the owners.
pub fn list_subjects(
    database: &Connection,
    day: i64,
    first: u64,
) -> Result<(Vec<Subject>, Option<u64>)> {
    let _snapshot = database.unchecked_transaction()?;
    let (mut subjects, mut resume) = (Vec::new(), None);
    for (run, _) in runs_of_days(database, &(day..=day))? {
        if first == 0 {
            subjects.extend(top_links::owners(database, run)?.into_iter().map(Subject::Owner));
        }
        let (links, next) = list_links(database, run, first, PAGES_PER_LISTING)?;
        subjects.extend(links.into_iter().map(Subject::Link));
        resume = resume.into_iter().chain(next).min();
    }
    let end = resume.unwrap_or(u64::MAX);
    subjects.retain(|subject| !matches!(subject, Subject::Link(link) if *link >= end));
    Ok((subjects, resume))
}

/// As [`read::owner_days`], for the other nodes.
pub fn owner_days(nodes: Nodes, owner: Option<&str>, days: &Days) -> Result<Vec<OwnerDay>> {
    fetch(nodes, &[owner_key(owner)], days, |NodeTotal { day, body, .. }| {
        let mut rest = &body[..];
        let counts = varint::take_bytes(&mut rest).ok_or_else(malformed)?.to_vec();
        Ok(OwnerDay { day, counts, top_links: top_links::decode(rest)? })
    })
}

/// As [`read::link_days`], for the other nodes.
pub fn link_days(nodes: Nodes, links: &[u64], days: &Days) -> Result<Vec<LinkDay>> {
    let keys: Vec<_> = links.iter().copied().map(link_key).collect();
    fetch(nodes, &keys, days, |NodeTotal { day, key, body }| {
        let link = key.strip_prefix(&LINK_PREFIX).and_then(|id| id.try_into().ok());
        Ok(LinkDay { day, link: u64::from_be_bytes(link.ok_or_else(malformed)?), counts: body })
    })
}

fn fetch<T>(
    nodes: Nodes,
    keys: &[Vec<u8>],
    days: &Days,
    decode: fn(NodeTotal) -> Result<T>,
) -> Result<Vec<T>> {
    let Some(nodes) = nodes else { return Ok(Vec::new()) };
    let totals = nodes.totals(keys, days.clone()).map_err(Error::OtherNodes)?;
    let present = totals.into_iter().filter(|total| !total.body.is_empty());
    present.map(|total| decode(NodeTotal { body: verified(total.body)?, ..total })).collect()
}
