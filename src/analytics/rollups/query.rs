//! Answers a query from the rollups. The work depends on the days in the span and little else.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use super::counts::{self, DayCounts, read_cells};
use super::exchange::{OtherNodes, RemoteSource};
use super::file::open_existing;
use super::source::{CountsSource, Days, OwnerDay};
use super::top_links;
use crate::analytics::stats::SeriesBuilder;
use crate::analytics::{
    DAY_SECS, Error, LinkClicks, QUARTER_SECS, QUARTERS_PER_DAY, Share, Stats, StatsQuery,
    StatsScope,
};
use crate::visitor::{BROWSERS, Country, DEVICES, SYSTEMS};

const REFERRERS_SHOWN: usize = 100;
const TOP_LINKS_SHOWN: usize = 10;
/// How many of the top_links are counted exactly, to find the top links among them.
const TOP_LINKS_COUNTED: usize = 25;

pub fn stats(
    data: &Path,
    other_nodes: Option<&dyn OtherNodes>,
    query: &StatsQuery,
) -> Result<Stats, Error> {
    let series = SeriesBuilder::empty(query)?;
    // Opening is cheap, and a connection of its own lets a query wait for no other.
    let database = open_existing(data)?;
    let _snapshot = database.unchecked_transaction()?;
    let peers = other_nodes.map(RemoteSource);
    let mut sources: Vec<&dyn CountsSource> = vec![&database];
    sources.extend(peers.as_ref().map(|peers| peers as &dyn CountsSource));

    let span = QuarterRange(query.from / QUARTER_SECS..query.to.div_ceil(QUARTER_SECS));
    let mut by_day = CountsByDay::new();
    let top_links = match &query.scope {
        StatsScope::Link(link) => {
            read_link(&sources, *link, &span, &mut by_day).map(|()| Vec::new())
        }
        StatsScope::Owner(name) => read_owner(&sources, Some(name), &span, &mut by_day),
        StatsScope::Everyone => read_owner(&sources, None, &span, &mut by_day),
    }?;
    let mut sum = Sum { span: &span, series, breakdowns: DayCounts::new() };
    by_day.iter().try_for_each(|(day, by_day)| sum.add_day(*day, by_day))?;
    Ok(Stats { top_links, ..sum.finish() })
}

type CountsByDay = BTreeMap<i64, Vec<Vec<u8>>>;

fn read_link(
    sources: &[&dyn CountsSource],
    link: u64,
    span: &QuarterRange,
    by_day: &mut CountsByDay,
) -> Result<(), Error> {
    sources.iter().try_for_each(|source| {
        source.link_counts(&[link], &span.days(), &mut |day, _, counts| {
            by_day.entry(day).or_default().push(counts.to_vec());
            Ok(())
        })
    })
}

/// Returns the owner's top links. In ranking the candidates, a day at the span's edge weighs by
/// the part of its clicks that lies inside.
fn read_owner(
    sources: &[&dyn CountsSource],
    owner: Option<&str>,
    span: &QuarterRange,
    by_day: &mut CountsByDay,
) -> Result<Vec<LinkClicks>, Error> {
    let mut scores = Vec::new();
    for source in sources {
        for OwnerDay { day, counts, top_links } in source.owner_days(owner, &span.days())? {
            let weight = span.thousandths_inside(day, &counts)?;
            scores.extend(top_links.into_iter().map(|(clicks, link)| (clicks * weight, link)));
            by_day.entry(day).or_default().push(counts);
        }
    }
    let ranked = top_links::combine(scores).into_iter().take(TOP_LINKS_COUNTED);
    count_top_links(sources, ranked.map(|(_, link)| link).collect(), span)
}

/// Counts the candidates exactly, and keeps the best.
fn count_top_links(
    sources: &[&dyn CountsSource],
    mut candidates: Vec<u64>,
    span: &QuarterRange,
) -> Result<Vec<LinkClicks>, Error> {
    candidates.sort_unstable();
    let mut by_link = BTreeMap::new();
    for source in sources {
        source.link_counts(&candidates, &span.days(), &mut |day, link, counts| {
            let count = by_link.entry(link).or_insert(LinkClicks { link, humans: 0, bots: 0 });
            span.visit(day, counts, |_, humans, bots| {
                count.humans += humans;
                count.bots += bots;
            })
        })?;
    }
    let mut top: Vec<_> =
        by_link.into_values().filter(|link| link.humans + link.bots > 0).collect();
    top.sort_by_key(|link| Reverse(link.humans + link.bots));
    top.truncate(TOP_LINKS_SHOWN);
    Ok(top)
}

/// A range of quarters of an hour, counted from 1970.
struct QuarterRange(Range<u64>);

impl QuarterRange {
    fn days(&self) -> Days {
        let day = |quarter: u64| (quarter * QUARTER_SECS / DAY_SECS) as i64;
        day(self.0.start)..=day(self.0.end.saturating_sub(1))
    }

    /// Passes on the time, humans and bots of each count in a day's counts that lies in the span.
    fn visit(
        &self,
        day: i64,
        encoded: &[u8],
        mut each: impl FnMut(u64, u64, u64),
    ) -> Result<(), Error> {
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

    fn thousandths_inside(&self, day: i64, total: &[u8]) -> Result<u64, Error> {
        let mut inside = 0;
        self.visit(day, total, |_, humans, bots| inside += humans + bots)?;
        Ok((inside * 1000).div_ceil(counts::clicks_in(total).max(1)))
    }
}

/// An answer being summed.
struct Sum<'a> {
    span: &'a QuarterRange,
    series: SeriesBuilder,
    breakdowns: DayCounts,
}

impl Sum<'_> {
    /// Breakdowns exist only for whole days, so a day counts if any of its humans are in the span.
    fn add_day(&mut self, day: i64, by_day: &[Vec<u8>]) -> Result<(), Error> {
        let mut any_human = false;
        for encoded in by_day {
            self.span.visit(day, encoded, |time, humans, bots| {
                any_human |= humans > 0;
                self.series.add(time, humans, bots);
            })?;
        }
        if any_human {
            by_day.iter().try_for_each(|encoded| self.breakdowns.add_encoded(encoded))?;
        }
        Ok(())
    }

    fn finish(mut self) -> Stats {
        let referrers = shares(self.breakdowns.take_referrers(REFERRERS_SHOWN));
        let listed = |first_cell: usize, names: &[&str]| {
            let counts = (first_cell..).map(|cell| self.breakdowns.cell(cell));
            shares(names.iter().copied().zip(counts))
        };
        let countries: Vec<_> =
            (0..Country::COUNT as u16).map(|code| Country(code).name()).collect();
        let series = self.series.points;
        let humans = series.iter().map(|point| point.humans).sum();
        let bots = series.iter().map(|point| point.bots).sum();
        Stats {
            clicks: humans + bots,
            humans,
            bots,
            series,
            referrers,
            countries: listed(counts::COUNTRY, &countries),
            browsers: listed(counts::BROWSER, &BROWSERS),
            systems: listed(counts::SYSTEM, &SYSTEMS),
            devices: listed(counts::DEVICE, &DEVICES),
            top_links: Vec::new(),
        }
    }
}

/// Largest first, and by name among equals.
fn shares(counts: impl IntoIterator<Item = (impl Into<String>, u64)>) -> Vec<Share> {
    let counted = counts.into_iter().filter(|(_, clicks)| *clicks > 0);
    let mut shares: Vec<_> =
        counted.map(|(name, clicks)| Share { name: name.into(), clicks }).collect();
    shares.sort_by(|a, b| b.clicks.cmp(&a.clicks).then_with(|| a.name.cmp(&b.name)));
    shares
}
