//! The rollups as the nodes of a cluster exchange them: one cumulative total for each subject and
//! period, so that sending one twice changes nothing.
//!
//! A key is the format version, then `L` and a link's ID (big-endian), `O` and an owner's name, `E`
//! for everyone, or `M` for the misses. A link's body is its encoded counts. An owner's, and
//! everyone's, is length-prefixed counts and then a list of leaders. Every body ends in a checksum.
//!
//! A recent day is also sent by the hour, except for a link that has all its clicks in one.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use rusqlite::Connection;

use super::counts::Counts;
use super::leaders::{self, Leaders};
use super::pages::{runs_of_days, scan, visit_links};
use super::read::{self, Part};
use super::{EVERYONE, Subject, malformed, misses, owners, select_all, verified, with_checksum};
use crate::analytics::period::{Days, Period, Span};
use crate::analytics::{Error, Result};
use crate::sys::varint;

const FORMAT_VERSION: u8 = 1;
const LINK_PREFIX: [u8; 2] = [FORMAT_VERSION, b'L'];
const MISSES_KEY: [u8; 2] = [FORMAT_VERSION, b'M'];
/// Misses are sent under this plus their day, so that they can expire apart from the clicks.
const FIRST_MISSES_PERIOD: i64 = 1 << 33;
const PAGES_PER_LISTING: usize = 32;
/// About how much is read for one report. Visitors can make a link's day take megabytes.
const REPORT_BYTES: usize = 4 << 20;

/// All of one node's clicks for one key and period. An empty body means that there are none any more.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeTotal {
    pub period: i64,
    pub key: Vec<u8>,
    pub body: Vec<u8>,
}

/// Up to three ranges of periods. The others are empty.
type Periods = [RangeInclusive<i64>; 3];

/// Reads the totals that every node but this one has sent.
pub trait OtherNodes: Send + Sync {
    /// Returns them as of one moment, each with the number of its node.
    fn totals(&self, keys: &[Vec<u8>], periods: &Periods) -> Result<Vec<(i64, NodeTotal)>, String>;
}

/// The other nodes, or `None` outside a cluster.
pub type Nodes<'a> = Option<&'a dyn OtherNodes>;

/// The hours of one day in which a subject has changed, as a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ChangedHours(u32);

impl ChangedHours {
    /// Every hour that has clicks.
    pub const ALL: Self = Self(1 << 24);

    pub fn of(period: Period) -> Self {
        Self(period.hour().map_or(0, |hour| 1 << (hour % 24)))
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// Returns the hours to send for an owner, given those that have clicks.
    fn for_owner(self, present: Self) -> Self {
        Self(self.0 | if self.0 & Self::ALL.0 != 0 { present.0 } else { 0 })
    }

    /// The same for a link, whose clicks only grow until all of them go.
    fn for_link(self, present: Self) -> Self {
        match present.0.count_ones() {
            1 => Self(0),
            // An hour that was the only one has not been sent.
            _ if (present.0 & !self.0).count_ones() == 1 => Self(self.0 | present.0),
            _ => self.for_owner(present),
        }
    }

    /// Returns these hours of a day, and the day itself.
    fn with_day(self, day: i64) -> impl Iterator<Item = Period> {
        let hours = (0..24).filter(move |hour| self.0 >> hour & 1 != 0);
        hours.map(move |hour| Period::of_hour(day * 24 + hour)).chain([Period(day)])
    }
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

/// Returns the periods that no node needs any more, besides expired days.
pub fn expired_periods(first_hourly_day: i64, first_day_of_misses: i64) -> [Range<i64>; 2] {
    [
        Period::of_hour(0).0..Period::of_hour(first_hourly_day * 24).0,
        FIRST_MISSES_PERIOD..FIRST_MISSES_PERIOD + first_day_of_misses,
    ]
}

/// Returns this node's current totals for the first of some subjects (sorted) of one day, and how many
/// subjects those are.
pub fn node_totals(
    database: &Connection,
    day: i64,
    subjects: &[(Subject, ChangedHours)],
) -> Result<(Vec<NodeTotal>, usize)> {
    let _snapshot = database.unchecked_transaction()?;
    let runs = runs_of_days(database, &(day..=day))?;
    let link = |(subject, changed): &(_, _)| {
        if let Subject::Link(link) = subject { Some((*link, *changed)) } else { None }
    };
    let links: Vec<_> = subjects.iter().map_while(link).collect();
    let (mut found, mut covered) = link_totals(database, day, &runs, &links)?;
    let bytes = |totals: &[NodeTotal]| totals.iter().map(|total| total.body.len()).sum::<usize>();
    let mut found_bytes = bytes(&found);
    while let Some(&(subject, changed)) =
        subjects.get(covered).filter(|_| found_bytes < REPORT_BYTES)
    {
        let more = match subject {
            Subject::Link(_) => break,
            Subject::Owner(owner) => owner_totals(database, day, &runs, owner, changed)?,
            Subject::Misses => {
                let body = misses::load(database, &(day..=day))?.pop().map(|(_, encoded)| encoded);
                vec![sealed(&MISSES_KEY, Period(FIRST_MISSES_PERIOD + day), body)]
            }
        };
        (found_bytes, covered) = (found_bytes + bytes(&more), covered + 1);
        found.extend(more);
    }
    Ok((found, covered))
}

fn sealed(key: &[u8], period: Period, body: Option<Vec<u8>>) -> NodeTotal {
    let body = body.map(|body| with_checksum(&body)).unwrap_or_default();
    NodeTotal { period: period.0, key: key.into(), body }
}

fn hours_among(periods: impl Iterator<Item = Period>) -> ChangedHours {
    ChangedHours(periods.fold(0, |hours, period| hours | ChangedHours::of(period).0))
}

fn link_totals(
    database: &Connection,
    day: i64,
    runs: &[(i64, Period)],
    links: &[(u64, ChangedHours)],
) -> Result<(Vec<NodeTotal>, usize)> {
    let ids: Vec<_> = links.iter().map(|(link, _)| *link).collect();
    let (mut records, mut bytes) = (vec![Vec::<(Period, Vec<u8>)>::new(); ids.len()], 0);
    for &(run, period) in runs {
        visit_links(database, run, &ids[..records.len()], |position, record| {
            if let Some(of_link) = records.get_mut(position) {
                bytes += record.counts.len();
                of_link.push((period, record.counts.to_vec()));
            }
            // The last links are left for the next report.
            while bytes > REPORT_BYTES && records.len() > 1 {
                bytes -= records.pop().iter().flatten().map(|it| it.1.len()).sum::<usize>();
            }
            Ok(())
        })?;
    }
    let (mut found, mut sum) = (Vec::new(), Counts::new());
    for (&(link, changed), records) in links.iter().zip(&records) {
        for period in changed.for_link(hours_among(records.iter().map(|it| it.0))).with_day(day) {
            for (_, counts) in records.iter().filter(|it| it.0.is_within(period)) {
                sum.add_encoded(counts)?;
            }
            found.push(sealed(&link_key(link), period, sum.take_encoded()));
        }
    }
    Ok((found, records.len()))
}

fn owner_totals(
    database: &Connection,
    day: i64,
    runs: &[(i64, Period)],
    owner: i64,
    changed: ChangedHours,
) -> Result<Vec<NodeTotal>> {
    let name = owners::name(database, owner)?;
    if name.is_none() && owner != EVERYONE {
        return Ok(Vec::new());
    }
    // Once some runs are not by the hour, the hours' leaders are unknown, and so hours are withdrawn.
    let is_hourly = runs.iter().all(|run| run.1.hour().is_some());
    let periods = [day..=day, Period::hours_of(day..=day)];
    let parts = read::owner_parts(database, owner, &periods[..1 + usize::from(is_hourly)])?;
    let counts: BTreeMap<_, _> = parts.into_iter().map(|part| (part.period, part.counts)).collect();
    let total = |period: Period| {
        let within = runs.iter().filter(|run| run.1.is_within(period));
        let lists = within.map(|run| Leaders::load(database, run.0, owner));
        let leaders = Leaders::sum(lists.collect::<Result<Vec<_>>>()?);
        let body = counts.get(&period).map(|counts| {
            let mut body = Vec::new();
            varint::put_bytes(&mut body, counts);
            [body, leaders.encode()].concat()
        });
        Ok(sealed(&owner_key(name.as_deref()), period, body))
    };
    changed.for_owner(hours_among(counts.keys().copied())).with_day(day).map(total).collect()
}

/// Returns every day that has rollups.
pub fn days(database: &Connection) -> Result<Vec<i64>> {
    let days: Vec<(i64,)> =
        select_all(database, "SELECT day FROM run UNION SELECT day FROM misses", [])?;
    Ok(days.into_iter().map(|(day,)| day).collect())
}

/// Returns a part of a day's subjects, from the link `first` on, and the link to go on from if
/// there may be more. The part that starts at 0 also has the owners and the misses.
pub fn list_subjects(
    database: &Connection,
    day: i64,
    first: u64,
) -> Result<(Vec<Subject>, Option<u64>)> {
    let _snapshot = database.unchecked_transaction()?;
    let (mut subjects, mut resume) =
        (Vec::from_iter((first == 0).then_some(Subject::Misses)), None);
    for (run, _) in runs_of_days(database, &(day..=day))? {
        if first == 0 {
            subjects.extend(leaders::owners(database, run)?.into_iter().map(Subject::Owner));
        }
        let next = scan(database, run, (first, PAGES_PER_LISTING), |record| {
            subjects.push(Subject::Link(record.link));
            Ok(())
        })?;
        resume = resume.into_iter().chain(next).min();
    }
    let end = resume.unwrap_or(u64::MAX);
    subjects.retain(|subject| !matches!(subject, Subject::Link(link) if *link >= end));
    Ok((subjects, resume))
}

/// Returns the other nodes' totals for one owner, or for everyone.
pub fn owner_parts(nodes: Nodes, owner: Option<&str>, span: &Span) -> Result<Vec<Part>> {
    let part = |(node, NodeTotal { period, body, .. })| {
        let mut rest = &body[..];
        let counts = varint::take_bytes(&mut rest).ok_or_else(malformed)?.to_vec();
        Ok(Part { node, link: 0, period: Period(period), counts, leaders: Leaders::decode(rest)? })
    };
    let totals = fetch(nodes, &[owner_key(owner)], &span.periods())?;
    totals.into_iter().map(part).collect::<Result<_>>().map(read::finest)
}

/// Returns the other nodes' totals for some links.
pub fn link_parts(nodes: Nodes, links: &[u64], span: &Span) -> Result<Vec<Part>> {
    let keys: Vec<_> = nodes.iter().flat_map(|_| links).copied().map(link_key).collect();
    let part = |(node, NodeTotal { period, key, body })| {
        let link = key.strip_prefix(&LINK_PREFIX).and_then(|id| id.try_into().ok());
        let link = u64::from_be_bytes(link.ok_or_else(malformed)?);
        Ok(Part { node, link, period: Period(period), counts: body, leaders: Leaders::default() })
    };
    let totals = fetch(nodes, &keys, &span.periods())?;
    totals.into_iter().map(part).collect::<Result<_>>().map(read::finest)
}

/// Returns the other nodes' encoded misses.
pub fn misses(nodes: Nodes, days: &Days) -> Result<Vec<Vec<u8>>> {
    let (first, last) = (FIRST_MISSES_PERIOD + days.start(), FIRST_MISSES_PERIOD + days.end());
    let totals = fetch(nodes, &[MISSES_KEY.into()], &[first..=last, last..=0, last..=0])?;
    Ok(totals.into_iter().map(|(_, total)| total.body).collect())
}

fn fetch(nodes: Nodes, keys: &[Vec<u8>], periods: &Periods) -> Result<Vec<(i64, NodeTotal)>> {
    let Some(nodes) = nodes else { return Ok(Vec::new()) };
    let totals = nodes.totals(keys, periods).map_err(Error::OtherNodes)?;
    let present = totals.into_iter().filter(|(_, total)| !total.body.is_empty());
    present.map(|(node, it)| Ok((node, NodeTotal { body: verified(it.body)?, ..it }))).collect()
}
