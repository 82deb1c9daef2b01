//! Answers a query from the rollups. The work depends on the days in the span and little else.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use super::counts::{self, DayCounts, read_cells};
use super::exchange::{self, Nodes};
use super::read::{self, LinkDay, OwnerDay};
use super::{Days, file, top_links};
use crate::analytics::stats::{LinkClicks, SeriesBuilder, Share, Stats, StatsQuery, StatsScope};
use crate::analytics::{DAY_SECS, QUARTER_SECS, QUARTERS_PER_DAY, Result};
use crate::visitor::{BROWSERS, Country, DEVICES, SYSTEMS};

const REFERRERS_SHOWN: usize = 100;
const TOP_LINKS_SHOWN: usize = 10;
/// How many candidates are counted exactly, to find the top links among them.
const TOP_LINKS_COUNTED: usize = 25;

/// Each day's encoded counts, in the parts that different runs and nodes hold.
type CountsByDay = BTreeMap<i64, Vec<Vec<u8>>>;

pub fn stats(data: &Path, nodes: Nodes, query: &StatsQuery) -> Result<Stats> {
    let series = SeriesBuilder::new(query)?;
    // Opening is cheap, and with a connection of its own a query waits for no other.
    let database = file::open_existing(data)?;
    let _snapshot = database.unchecked_transaction()?;
    let span = QuarterRange(query.from / QUARTER_SECS..query.to.div_ceil(QUARTER_SECS));
    let days = span.days();
    let link_days = |links: &[u64]| -> Result<Vec<LinkDay>> {
        let mut found = read::link_days(&database, links, &days)?;
        found.extend(exchange::link_days(nodes, links, &days)?);
        Ok(found)
    };

    let mut by_day = CountsByDay::new();
    let owner = match &query.scope {
        StatsScope::Owner(name) => Some(name.as_str()),
        StatsScope::Everyone => None,
        StatsScope::Link(link) => {
            for LinkDay { day, counts, .. } in link_days(&[*link])? {
                by_day.entry(day).or_default().push(counts);
            }
            return sum_days(&by_day, &span, series);
        }
    };
    let mut owner_days = read::owner_days(&database, owner, &days)?;
    owner_days.extend(exchange::owner_days(nodes, owner, &days)?);
    let mut scores = Vec::new();
    for OwnerDay { day, counts, top_links } in owner_days {
        // A day at the edge of the span is weighted by the part of its clicks that lies inside.
        let weight = span.thousandths_inside(day, &counts)?;
        scores.extend(top_links.into_iter().map(|(clicks, link)| (clicks * weight, link)));
        by_day.entry(day).or_default().push(counts);
    }
    let ranked = top_links::combine(scores).into_iter().take(TOP_LINKS_COUNTED);
    let mut candidates: Vec<_> = ranked.map(|(_, link)| link).collect();
    candidates.sort_unstable();
    let top_links = most_clicked(link_days(&candidates)?, &span)?;
    Ok(Stats { top_links, ..sum_days(&by_day, &span, series)? })
}

/// Counts each link's clicks in the span, and returns the links with the most.
fn most_clicked(link_days: Vec<LinkDay>, span: &QuarterRange) -> Result<Vec<LinkClicks>> {
    let mut by_link = BTreeMap::new();
    for LinkDay { day, link, counts } in link_days {
        span.visit(day, &counts, |_, humans, bots| {
            let sum = by_link.entry(link).or_insert(LinkClicks { link, humans: 0, bots: 0 });
            sum.humans += humans;
            sum.bots += bots;
        })?;
    }
    let mut top: Vec<_> =
        by_link.into_values().filter(|link| link.humans + link.bots > 0).collect();
    top.sort_by_key(|link| Reverse(link.humans + link.bots));
    top.truncate(TOP_LINKS_SHOWN);
    Ok(top)
}

/// Returns all of the stats but the top links.
fn sum_days(by_day: &CountsByDay, span: &QuarterRange, mut series: SeriesBuilder) -> Result<Stats> {
    let mut breakdowns = DayCounts::new();
    for (day, parts) in by_day {
        let mut any_human = false;
        for counts in parts {
            span.visit(*day, counts, |time, humans, bots| {
                any_human |= humans > 0;
                series.add(time, humans, bots);
            })?;
        }
        // Breakdowns are by whole days, so a day counts if any of its humans are in the span.
        if any_human {
            parts.iter().try_for_each(|counts| breakdowns.add_encoded(counts))?;
        }
    }
    let referrers = shares(breakdowns.take_referrers(REFERRERS_SHOWN));
    let breakdown = |first_cell: usize, names: &[&str]| {
        shares(names.iter().copied().zip((first_cell..).map(|cell| breakdowns.cell(cell))))
    };
    let countries: Vec<_> = (0..Country::COUNT as u16).map(|code| Country(code).name()).collect();
    let humans = series.points.iter().map(|point| point.humans).sum();
    let bots = series.points.iter().map(|point| point.bots).sum();
    Ok(Stats {
        clicks: humans + bots,
        humans,
        bots,
        series: series.points,
        referrers,
        countries: breakdown(counts::COUNTRY, &countries),
        browsers: breakdown(counts::BROWSER, &BROWSERS),
        systems: breakdown(counts::SYSTEM, &SYSTEMS),
        devices: breakdown(counts::DEVICE, &DEVICES),
        top_links: Vec::new(),
    })
}

/// Returns the counts that are above zero: largest first, and equal ones by name.
fn shares(counts: impl IntoIterator<Item = (impl Into<String>, u64)>) -> Vec<Share> {
    let counted = counts.into_iter().filter(|(_, clicks)| *clicks > 0);
    let mut shares: Vec<_> =
        counted.map(|(name, clicks)| Share { name: name.into(), clicks }).collect();
    shares.sort_by(|a, b| b.clicks.cmp(&a.clicks).then_with(|| a.name.cmp(&b.name)));
    shares
}

/// A range of quarters of an hour, counted from 1970.
struct QuarterRange(Range<u64>);

impl QuarterRange {
    fn days(&self) -> Days {
        let day = |quarter: u64| (quarter * QUARTER_SECS / DAY_SECS) as i64;
        day(self.0.start)..=day(self.0.end.saturating_sub(1))
    }

    /// Calls `each` with the time, humans and bots of each of a day's counts in the range.
    fn visit(&self, day: i64, encoded: &[u8], mut each: impl FnMut(u64, u64, u64)) -> Result<()> {
        read_cells(encoded, |cell, count| {
            let (first_cell, humans, bots) = match cell {
                counts::HUMANS..counts::BOTS => (counts::HUMANS, count, 0),
                counts::BOTS..counts::DEVICE => (counts::BOTS, 0, count),
                _ => return,
            };
            let quarter = (day as usize * QUARTERS_PER_DAY + cell - first_cell) as u64;
            if self.0.contains(&quarter) {
                each(quarter * QUARTER_SECS, humans, bots);
            }
        })?;
        Ok(())
    }

    /// Returns the part of a day's clicks that lies in the range, in thousandths.
    fn thousandths_inside(&self, day: i64, encoded: &[u8]) -> Result<u64> {
        let mut inside = 0;
        self.visit(day, encoded, |_, humans, bots| inside += humans + bots)?;
        Ok((inside * 1000).div_ceil(counts::clicks_in(encoded).max(1)))
    }
}
