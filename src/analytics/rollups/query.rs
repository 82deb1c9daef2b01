//! Answers a query from the rollups. The work depends on the days in the span and little else.

use std::cmp::Reverse;
use std::ops::Range;
use std::path::Path;

use rusqlite::Connection;
use rustc_hash::FxHashMap;

use super::file::open_existing;
use super::pages::{Record, runs_of_days, visit_pages};
use super::tally::{self, Tally, read_cells};
use super::{EVERYONE, leaders, totals};
use crate::analytics::classify::{BROWSERS, Country, DEVICES, SYSTEMS};
use crate::analytics::stats::Series;
use crate::analytics::{DAY_SECS, Error, QUARTER_SECS, QUARTERS_PER_DAY};
use crate::analytics::{Query, Scope, Share, Stats, TopLink};

const REFERRERS_SHOWN: usize = 100;
const TOP_LINKS_SHOWN: usize = 10;
/// How many of the leaders are counted exactly, to find the top links among them.
const TOP_LINKS_COUNTED: usize = 25;

pub fn stats(data: &Path, query: &Query) -> Result<Stats, Error> {
    let series = Series::empty(query)?;
    // Opening is cheap, and a connection of its own lets a query wait for no other.
    let mut database = open_existing(data)?;
    let one_moment = database.transaction()?;
    answer(&one_moment, query, series)
}

fn answer(database: &Connection, query: &Query, series: Series) -> Result<Stats, Error> {
    let span = Span(query.from / QUARTER_SECS..query.to.div_ceil(QUARTER_SECS));
    let (first_day, last_day) = span.days();
    let runs = runs_of_days(database, first_day, last_day)?;
    let mut sum = Sum { span: &span, series, breakdowns: Tally::new() };
    let owner = match &query.scope {
        Scope::Everyone => Some(EVERYONE),
        Scope::Owner(name) => totals::find_owner(database, name)?,
        Scope::Link(link) => {
            let mut days = FxHashMap::<i64, Vec<Vec<u8>>>::default();
            visit_records(database, &runs, &[*link], |day, record| {
                days.entry(day).or_default().push(record.tally.to_vec());
                Ok(())
            })?;
            days.iter().try_for_each(|(day, tallies)| sum.add_day(*day, tallies))?;
            None
        }
    };
    let Some(owner) = owner else { return Ok(sum.finish()) };
    let mut days: Vec<i64> = runs.iter().map(|(_, day)| *day).collect();
    days.sort_unstable();
    days.dedup();
    for day in days {
        sum.add_day(day, totals::load(database, owner, day)?.as_slice())?;
    }
    Ok(Stats { top_links: top_links(database, &runs, owner, &span)?, ..sum.finish() })
}

/// Passes on every record of `links` (sorted) in `runs`, with its day.
fn visit_records(
    database: &Connection,
    runs: &[(i64, i64)],
    links: &[u64],
    mut each: impl FnMut(i64, Record<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    for &(run, day) in runs {
        visit_pages(database, run, links, |page, links| {
            for record in page.records() {
                let record = record?;
                match links.binary_search(&record.link) {
                    Ok(_) => each(day, record)?,
                    Err(position) if position == links.len() => break,
                    Err(_) => {}
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn top_links(
    database: &Connection,
    runs: &[(i64, i64)],
    owner: i64,
    span: &Span,
) -> Result<Vec<TopLink>, Error> {
    let candidates = candidates(database, runs, owner, span)?;
    let mut top: Vec<_> =
        candidates.iter().map(|&link| TopLink { link, ..TopLink::default() }).collect();
    visit_records(database, runs, &candidates, |day, record| {
        let index = candidates.binary_search(&record.link).ok();
        let Some(index) = index.filter(|_| owner == EVERYONE || owner == record.owner) else {
            return Ok(());
        };
        span.visit(day, record.tally, |_, humans, bots| {
            top[index].humans += humans;
            top[index].bots += bots;
        })
    })?;
    top.retain(|link| link.humans + link.bots > 0);
    top.sort_by_key(|link| Reverse(link.humans + link.bots));
    top.truncate(TOP_LINKS_SHOWN);
    Ok(top)
}

/// The links, in order of ID, that lead by the sum of the runs' lists. A day at the span's edge
/// weighs by the part of it that lies inside.
fn candidates(
    database: &Connection,
    runs: &[(i64, i64)],
    owner: i64,
    span: &Span,
) -> Result<Vec<u64>, Error> {
    let mut scores = FxHashMap::<u64, u64>::default();
    let mut weights = FxHashMap::<i64, u64>::default();
    for &(run, day) in runs {
        let weight = match weights.get(&day) {
            Some(weight) => *weight,
            None => span.thousandths_inside(day, totals::load(database, owner, day)?)?,
        };
        weights.insert(day, weight);
        for (clicks, link) in leaders::load(database, run, owner)? {
            *scores.entry(link).or_default() += clicks * weight;
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().collect();
    ranked.sort_unstable_by_key(|&(link, score)| (Reverse(score), link));
    let mut links: Vec<_> = ranked.iter().take(TOP_LINKS_COUNTED).map(|(link, _)| *link).collect();
    links.sort_unstable();
    Ok(links)
}

/// A range of quarters of an hour, counted from 1970.
struct Span(Range<u64>);

impl Span {
    fn days(&self) -> (i64, i64) {
        let day = |quarter: u64| (quarter * QUARTER_SECS / DAY_SECS) as i64;
        (day(self.0.start), day(self.0.end.saturating_sub(1)))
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

    fn thousandths_inside(&self, day: i64, total: Option<Vec<u8>>) -> Result<u64, Error> {
        let Some(total) = total else { return Ok(0) };
        let mut inside = 0;
        self.visit(day, &total, |_, humans, bots| inside += humans + bots)?;
        Ok((inside * 1000).div_ceil(tally::clicks_in(&total).max(1)))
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
