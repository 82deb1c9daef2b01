//! The counts of a link or an owner, in the parts that nodes keep them in.

use std::ops::RangeInclusive;

use rusqlite::Connection;

use super::counts::clicks_in;
use super::leaders::Leaders;
use super::totals;
use crate::analytics::Result;
use crate::analytics::period::Period;

/// All of one node's clicks for one link or owner in one period.
pub struct Part {
    pub node: i64,
    /// 0 for an owner.
    pub link: u64,
    pub period: Period,
    pub counts: Vec<u8>,
    /// Only for an owner on another node. This node's are read run by run.
    pub leaders: Leaders,
}

/// Keeps, of each day, the hours if they add up to it, and otherwise the day as a whole.
pub fn finest(mut parts: Vec<Part>) -> Vec<Part> {
    let whole = |part: &Part| (part.node, part.link, part.period.day());
    parts.sort_unstable_by_key(|part| (whole(part), part.period));
    let mut is_kept = Vec::with_capacity(parts.len());
    for day in parts.chunk_by(|a, b| whole(a) == whole(b)) {
        let of_hours: u64 = day[1..].iter().map(|part| clicks_in(&part.counts)).sum();
        let add_up = day[0].period.hour().is_none() && clicks_in(&day[0].counts) == of_hours;
        is_kept.extend(day.iter().map(|part| part.period.hour().is_some() == add_up));
    }
    parts.into_iter().zip(is_kept).filter_map(|(part, kept)| kept.then_some(part)).collect()
}

/// Returns this node's totals for an owner.
pub fn owner_parts(
    database: &Connection,
    owner: i64,
    periods: &[RangeInclusive<i64>],
) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for periods in periods {
        let part = |(period, counts)| Part {
            node: 0,
            link: 0,
            period,
            counts,
            leaders: Leaders::default(),
        };
        parts.extend(totals::load(database, owner, periods)?.into_iter().map(part));
    }
    Ok(parts)
}
