//! Answers a query from the rollups. The work depends on the days in the span and little else.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use super::figures::{OtherNodes, Peers};
use super::file::open_existing;
use super::leaders;
use super::source::{Days, Source, Summary};
use super::tally::{self, Tally, read_cells};
use crate::analytics::stats::Series;
use crate::analytics::{
    DAY_SECS, Error, LinkClicks, QUARTER_SECS, QUARTERS_PER_DAY, Share, Stats, StatsQuery,
    StatsScope,
};
use crate::visitor::{BROWSERS, Country, DEVICES, SYSTEMS};

const REFERRERS_SHOWN: usize = 100;
const TOP_LINKS_SHOWN: usize = 10;
/// How many of the leaders are counted exactly, to find the top links among them.
const TOP_LINKS_COUNTED: usize = 25;

pub fn stats(
    data: &Path,
    elsewhere: Option<&dyn OtherNodes>,
    query: &StatsQuery,
) -> Result<Stats, Error> {
    let series = Series::empty(query)?;
    // Opening is cheap, and a connection of its own lets a query wait for no other.
    let database = open_existing(data)?;
    let _one_moment = database.unchecked_transaction()?;
    let peers = elsewhere.map(Peers);
    let mut sources: Vec<&dyn Source> = vec![&database];
    sources.extend(peers.as_ref().map(|peers| peers as &dyn Source));

    let span = Span(query.from / QUARTER_SECS..query.to.div_ceil(QUARTER_SECS));
    let mut tallies = TalliesByDay::new();
    let top_links = match &query.scope {
        StatsScope::Link(link) => {
            read_link(&sources, *link, &span, &mut tallies).map(|()| Vec::new())
        }
        StatsScope::Owner(name) => read_owner(&sources, Some(name), &span, &mut tallies),
        StatsScope::Everyone => read_owner(&sources, None, &span, &mut tallies),
    }?;
    let mut sum = Sum { span: &span, series, breakdowns: Tally::new() };
    tallies.iter().try_for_each(|(day, tallies)| sum.add_day(*day, tallies))?;
    Ok(Stats { top_links, ..sum.finish() })
}

type TalliesByDay = BTreeMap<i64, Vec<Vec<u8>>>;

fn read_link(
    sources: &[&dyn Source],
    link: u64,
    span: &Span,
    tallies: &mut TalliesByDay,
) -> Result<(), Error> {
    sources.iter().try_for_each(|source| {
        source.tallies(&[link], &span.days(), &mut |day, _, tally| {
            tallies.entry(day).or_default().push(tally.to_vec());
            Ok(())
        })
    })
}

/// Returns the owner's top links. In ranking the candidates, a day at the span's edge weighs by
/// the part of its clicks that lies inside.
fn read_owner(
    sources: &[&dyn Source],
    owner: Option<&str>,
    span: &Span,
    tallies: &mut TalliesByDay,
) -> Result<Vec<LinkClicks>, Error> {
    let mut scores = Vec::new();
    for source in sources {
        for Summary { day, tally, leaders } in source.summaries(owner, &span.days())? {
            let weight = span.thousandths_inside(day, &tally)?;
            scores.extend(leaders.into_iter().map(|(clicks, link)| (clicks * weight, link)));
            tallies.entry(day).or_default().push(tally);
        }
    }
    let ranked = leaders::combine(scores).into_iter().take(TOP_LINKS_COUNTED);
    top_links(sources, ranked.map(|(_, link)| link).collect(), span)
}

/// Counts the candidates exactly, and keeps the best.
fn top_links(
    sources: &[&dyn Source],
    mut candidates: Vec<u64>,
    span: &Span,
) -> Result<Vec<LinkClicks>, Error> {
    candidates.sort_unstable();
    let mut counts = BTreeMap::new();
    for source in sources {
        source.tallies(&candidates, &span.days(), &mut |day, link, tally| {
            let count = counts.entry(link).or_insert(LinkClicks { link, humans: 0, bots: 0 });
            span.visit(day, tally, |_, humans, bots| {
                count.humans += humans;
                count.bots += bots;
            })
        })?;
    }
    let mut top: Vec<_> = counts.into_values().filter(|link| link.humans + link.bots > 0).collect();
    top.sort_by_key(|link| Reverse(link.humans + link.bots));
    top.truncate(TOP_LINKS_SHOWN);
    Ok(top)
}

/// A range of quarters of an hour, counted from 1970.
struct Span(Range<u64>);

impl Span {
    fn days(&self) -> Days {
        let day = |quarter: u64| (quarter * QUARTER_SECS / DAY_SECS) as i64;
        day(self.0.start)..=day(self.0.end.saturating_sub(1))
    }

    /// Passes on the time, humans and bots of each count in a day's tally that lies in the span.
    fn visit(
        &self,
        day: i64,
        encoded: &[u8],
        mut each: impl FnMut(u64, u64, u64),
    ) -> Result<(), Error> {
        read_cells(encoded, |cell, count| {
            let (first_cell, humans, bots) = match cell {
                tally::HUMANS..tally::BOTS => (tally::HUMANS, count, 0),
                tally::BOTS..tally::DEVICE => (tally::BOTS, 0, count),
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
        Ok((inside * 1000).div_ceil(tally::clicks_in(total).max(1)))
    }
}

/// An answer being summed.
struct Sum<'a> {
    span: &'a Span,
    series: Series,
    breakdowns: Tally,
}

impl Sum<'_> {
    /// Breakdowns exist only for whole days, so a day counts if any of its humans are in the span.
    fn add_day(&mut self, day: i64, tallies: &[Vec<u8>]) -> Result<(), Error> {
        let mut any_human = false;
        for encoded in tallies {
            self.span.visit(day, encoded, |time, humans, bots| {
                any_human |= humans > 0;
                self.series.add(time, humans, bots);
            })?;
        }
        if any_human {
            tallies.iter().try_for_each(|encoded| self.breakdowns.add_encoded(encoded))?;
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
            countries: listed(tally::COUNTRY, &countries),
            browsers: listed(tally::BROWSER, &BROWSERS),
            systems: listed(tally::SYSTEM, &SYSTEMS),
            devices: listed(tally::DEVICE, &DEVICES),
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
