//! Adds up encoded counts, as far as they lie in a query's span.

use std::ops::Range;

use super::counts::{self, Counts, read_cells};
use crate::analytics::Result;
use crate::analytics::period::{QUARTER_SECS, QUARTERS_PER_DAY, Span};
use crate::analytics::stats::{SeriesBuilder, Stats, StatsQuery, shares};
use crate::visitor::{BROWSERS, Country, DEVICES, SYSTEMS};

const REFERRERS_SHOWN: usize = 100;

/// The clicks of humans, and those of bots.
pub type Clicks = [u64; 2];

/// Returns the quarter that a cell of a day counts, and its place in [`Clicks`].
#[inline]
fn quarter_of(day: i64, cell: usize) -> Option<(u64, usize)> {
    let kind = usize::from(cell >= counts::BOTS);
    let quarter = day as usize * QUARTERS_PER_DAY + cell - kind * counts::BOTS;
    (cell < counts::DEVICE).then_some((quarter as u64, kind))
}

#[inline]
pub fn clicks_of(encoded: &[u8]) -> Result<Clicks> {
    let mut humans = 0;
    read_cells(encoded, |cell, count| humans += if cell < counts::BOTS { count } else { 0 })?;
    Ok([humans, counts::clicks_in(encoded).saturating_sub(humans)])
}

/// Returns the clicks of a day's counts that are in the span.
pub fn clicks_inside(span: &Span, day: i64, encoded: &[u8]) -> Result<Clicks> {
    let mut inside = [0; 2];
    read_cells(encoded, |cell, count| {
        if let Some((_, kind)) = quarter_of(day, cell).filter(|it| span.0.contains(&it.0)) {
            inside[kind] += count;
        }
    })?;
    Ok(inside)
}

pub struct Sum {
    span: Span,
    series: SeriesBuilder,
    /// For each quarter of the span.
    quarters: Vec<Clicks>,
    lists: Counts,
    /// The span, widened to the quarters of all the humans in `lists`.
    listed: Range<u64>,
}

impl Sum {
    pub fn new(query: &StatsQuery) -> Result<Self> {
        // This comes first, as it bounds the span.
        let series = SeriesBuilder::new(query)?;
        let span = Span::around(query.from, query.to);
        let quarters = vec![[0; 2]; span.0.end.saturating_sub(span.0.start) as usize];
        Ok(Self { listed: span.0.clone(), span, series, quarters, lists: Counts::new() })
    }

    /// Adds counts of one day, and returns their clicks in the span. Their lists cannot be divided by
    /// time, so those count whole if any of their humans are in the span.
    #[inline]
    pub fn add(&mut self, day: i64, encoded: &[u8]) -> Result<Clicks> {
        let (mut inside, mut listed) = ([0; 2], self.listed.clone());
        // The quarters' cells come before the others.
        let names = read_cells(encoded, |cell, count| match quarter_of(day, cell) {
            Some((quarter, kind)) if self.span.0.contains(&quarter) => {
                self.quarters[(quarter - self.span.0.start) as usize][kind] += count;
                inside[kind] += count;
            }
            Some((quarter, 0)) if count > 0 => {
                listed = listed.start.min(quarter)..listed.end.max(quarter + 1)
            }
            None if inside[0] > 0 => self.lists.bump(cell, count),
            _ => {}
        })?;
        if inside[0] > 0 {
            self.listed = listed;
            self.lists.add_names(names)?;
        }
        Ok(inside)
    }

    /// Returns all of the stats but the top links.
    pub fn finish(self) -> Stats {
        let Self { span, mut series, quarters, mut lists, listed } = self;
        for (quarter, [humans, bots]) in span.0.clone().zip(quarters).filter(|it| it.1 != [0; 2]) {
            series.add(quarter * QUARTER_SECS, humans, bots);
        }
        lists.referrers.trim(REFERRERS_SHOWN);
        let list = |first_cell: usize, names: &[&str]| {
            shares(names.iter().copied().zip((first_cell..).map(|cell| lists.cell(cell))))
        };
        let countries: Vec<_> =
            (0..Country::COUNT as u16).map(|code| Country(code).name()).collect();
        let target =
            |(key, count): (&[u8], u64)| Some((u64::from_le_bytes(key.try_into().ok()?), count));
        let [from, to, lists_from, lists_to] = [span.0.start, span.0.end, listed.start, listed.end]
            .map(|quarter| series.local_time(quarter * QUARTER_SECS));
        let humans = series.points.iter().map(|point| point.humans).sum();
        let bots = series.points.iter().map(|point| point.bots).sum();
        Stats {
            from,
            to,
            clicks: humans + bots,
            humans,
            bots,
            series: series.points,
            lists_from,
            lists_to,
            referrers: shares(
                lists.referrers.iter().map(|(it, n)| (String::from_utf8_lossy(it), n)),
            ),
            countries: list(counts::COUNTRY, &countries),
            browsers: list(counts::BROWSER, &BROWSERS),
            systems: list(counts::SYSTEM, &SYSTEMS),
            devices: list(counts::DEVICE, &DEVICES),
            targets: lists.targets.iter().filter_map(target).collect(),
            top_links: Default::default(),
        }
    }
}
