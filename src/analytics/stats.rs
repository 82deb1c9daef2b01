//! Stats queries and their results, and the division of a span into local hours or days.

use std::cmp::{Ordering, Reverse};
use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::Error;
use crate::wire::spreadsheet;

/// A little over a year of hours.
const SERIES_MAX_POINTS: usize = 10_000;
const TOP_LINKS_SHOWN: usize = 10;

/// The width of a point in a series, by the local clock.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Interval {
    Hour,
    Day,
}

/// A request for stats. The span is in Unix seconds, excludes `to`, and is widened to whole
/// quarters of an hour.
#[derive(Clone, Debug)]
pub struct StatsQuery {
    pub from: u64,
    pub to: u64,
    pub interval: Interval,
    pub zone: TimeZone,
}

/// The clicks in a span.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Stats {
    /// The start of the span, which is widened to whole quarters of an hour.
    #[serde(default)]
    pub from: String,
    /// Its end, which is left out.
    #[serde(default)]
    pub to: String,
    /// Humans plus bots.
    pub clicks: u64,
    pub humans: u64,
    /// Crawlers, scripts, link previews and prefetches.
    pub bots: u64,
    /// Every hour or day of the span, empty ones too.
    pub series: Vec<Point>,
    /// Earlier than `from` if the lists below also count humans from before the span.
    #[serde(default)]
    pub lists_from: String,
    /// Later than `to` if they also count humans from after it.
    #[serde(default)]
    pub lists_to: String,
    pub referrers: Vec<Share>,
    pub countries: Vec<Share>,
    pub browsers: Vec<Share>,
    pub systems: Vec<Share>,
    pub devices: Vec<Share>,
    /// The humans that links with rules sent to each target, by its key. None for an owner.
    #[serde(skip)]
    pub targets: HashMap<u64, u64>,
    #[serde(skip)]
    pub top_links: TopLinks,
}

impl Stats {
    pub fn series_as_csv(&self) -> Vec<u8> {
        spreadsheet::table(&["at", "humans", "bots"], &self.series)
    }
}

/// The clicks of one hour or day.
#[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Point {
    /// Its start, in RFC 3339 with the offset of the time zone asked for.
    pub at: String,
    pub humans: u64,
    pub bots: u64,
}

/// The human clicks with one referrer, country, browser, system, device or target.
#[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Share {
    pub name: String,
    pub clicks: u64,
}

impl Share {
    /// Equal ones go by name.
    pub fn largest_first(&self, other: &Self) -> Ordering {
        other.clicks.cmp(&self.clicks).then_with(|| self.name.cmp(&other.name))
    }
}

/// Returns the counts that are above zero, largest first.
pub fn shares(counts: impl IntoIterator<Item = (impl Into<String>, u64)>) -> Vec<Share> {
    let counted = counts.into_iter().filter(|(_, clicks)| *clicks > 0);
    let mut shares: Vec<_> =
        counted.map(|(name, clicks)| Share { name: name.into(), clicks }).collect();
    shares.sort_by(Share::largest_first);
    shares
}

#[derive(Debug, Default, PartialEq)]
pub struct TopLinks {
    /// Most clicked first, and equal ones oldest first.
    pub links: Vec<LinkClicks>,
    /// False if a link that is not among them might have more clicks than one that is.
    pub is_exact: bool,
}

impl TopLinks {
    pub(super) fn extend(&mut self, more: Vec<LinkClicks>) {
        let least = self.least_clicks().max(1);
        self.links.extend(more.into_iter().filter(|link| link.clicks() >= least));
        self.links.sort_unstable_by_key(|link| (Reverse(link.clicks()), link.link));
        self.links.truncate(TOP_LINKS_SHOWN);
    }

    /// Returns the clicks that another link must exceed to belong among them.
    pub(super) fn least_clicks(&self) -> u64 {
        self.links.get(TOP_LINKS_SHOWN - 1).map_or(0, LinkClicks::clicks)
    }
}

/// One of the top links, with its exact counts in the span.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkClicks {
    pub link: u64,
    pub humans: u64,
    pub bots: u64,
}

impl LinkClicks {
    pub fn clicks(&self) -> u64 {
        self.humans + self.bots
    }
}

/// The points of a query's series, with the start of each in Unix seconds.
pub(super) struct SeriesBuilder {
    starts: Vec<i64>,
    zone: TimeZone,
    pub points: Vec<Point>,
}

impl SeriesBuilder {
    pub fn new(query: &StatsQuery) -> Result<Self, Error> {
        let mut series = Self { starts: Vec::new(), zone: query.zone.clone(), points: Vec::new() };
        let out_of_range = |_| Error::Invalid("from, to: the span is out of range".into());
        let from = i64::try_from(query.from).unwrap_or(i64::MAX);
        let mut start = Timestamp::from_second(from)
            .and_then(|from| start_of_point(from, query))
            .map_err(out_of_range)?;
        while i128::from(start.as_second()) < query.to.into() {
            if series.points.len() == SERIES_MAX_POINTS {
                return Err(Error::Invalid(format!(
                    "from, to: the span has more than {SERIES_MAX_POINTS} points; \
                     shorten it, or use interval=day"
                )));
            }
            series.starts.push(start.as_second());
            series.points.push(Point { at: local_text(start, &query.zone), humans: 0, bots: 0 });
            start = next_point(start, query).map_err(out_of_range)?;
        }
        Ok(series)
    }

    /// Returns Unix seconds in RFC 3339, with the offset of the query's time zone.
    pub fn local_time(&self, time: u64) -> String {
        local_text(Timestamp::from_second(time as i64).unwrap_or(Timestamp::MAX), &self.zone)
    }

    pub fn add(&mut self, time: u64, humans: u64, bots: u64) {
        let index = self.starts.partition_point(|&start| start <= time as i64).saturating_sub(1);
        if let Some(point) = self.points.get_mut(index) {
            point.humans += humans;
            point.bots += bots;
        }
    }
}

fn start_of_point(time: Timestamp, query: &StatsQuery) -> Result<Timestamp, jiff::Error> {
    let local = time.to_zoned_datetime(query.zone.clone());
    match query.interval {
        Interval::Day => Ok(local.start_of_day()?.timestamp()),
        Interval::Hour => {
            let past_secs = i64::from(local.minute()) * 60 + i64::from(local.second());
            let start = Timestamp::from_second(time.as_second() - past_secs)?;
            // Where clocks change by half an hour, a new point begins at the change.
            let change = query.zone.following(start).next().map(|change| change.timestamp());
            Ok(change.filter(|&change| change <= time).unwrap_or(start))
        }
    }
}

fn next_point(start: Timestamp, query: &StatsQuery) -> Result<Timestamp, jiff::Error> {
    let later = match query.interval {
        Interval::Day => start.to_zoned_datetime(query.zone.clone()).tomorrow()?.timestamp(),
        Interval::Hour => Timestamp::from_second(start.as_second() + 3600)?,
    };
    start_of_point(later, query)
}

fn local_text(time: Timestamp, zone: &TimeZone) -> String {
    match zone.to_offset(time) {
        offset if offset.is_zero() => time.to_string(),
        offset => time.display_with_offset(offset).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(zone: &str, interval: Interval, from: &str, to: &str) -> Vec<String> {
        let seconds = |text: &str| text.parse::<Timestamp>().unwrap().as_second() as u64;
        let (from, to, zone) = (seconds(from), seconds(to), TimeZone::get(zone).unwrap());
        let series = SeriesBuilder::new(&StatsQuery { from, to, interval, zone });
        series.unwrap().points.into_iter().map(|point| point.at).collect()
    }

    #[test]
    fn hours_follow_the_local_clock() {
        assert_eq!(
            starts("Asia/Kathmandu", Interval::Hour, "2026-01-01T00:00Z", "2026-01-01T01:00Z"),
            ["2026-01-01T05:00:00+05:45", "2026-01-01T06:00:00+05:45"]
        );
        assert_eq!(
            starts("America/New_York", Interval::Hour, "2026-11-01T05:00Z", "2026-11-01T07:00Z"),
            ["2026-11-01T01:00:00-04:00", "2026-11-01T01:00:00-05:00"]
        );
    }

    #[test]
    fn a_clock_change_of_half_an_hour_begins_a_point() {
        let hours = |from, to| starts("Australia/Lord_Howe", Interval::Hour, from, to);
        assert_eq!(
            hours("2026-10-03T14:30Z", "2026-10-03T17:00Z"),
            ["2026-10-04T01:00:00+10:30", "2026-10-04T02:30:00+11:00", "2026-10-04T03:00:00+11:00"]
        );
        assert_eq!(
            hours("2026-04-04T14:00Z", "2026-04-04T16:00Z"),
            ["2026-04-05T01:00:00+11:00", "2026-04-05T01:30:00+10:30", "2026-04-05T02:00:00+10:30"]
        );
    }

    #[test]
    fn a_day_without_a_midnight_starts_at_one() {
        assert_eq!(
            starts("America/Sao_Paulo", Interval::Day, "2018-11-03T12:00Z", "2018-11-05T12:00Z"),
            ["2018-11-03T00:00:00-03:00", "2018-11-04T01:00:00-02:00", "2018-11-05T00:00:00-02:00"]
        );
    }
}
