//! Answers queries from the rollups.

use std::path::Path;
use std::sync::Arc;

use super::exchange::{self, OtherNodes};
use super::source::Source;
use super::sum::Sum;
use super::{misses, owners, read, top_links};
use crate::analytics::Result;
use crate::analytics::misses::{DAY_MAX_PATHS, Miss, MissCounts, MissRef};
use crate::analytics::period::{Days, Span};
use crate::analytics::stats::{LinkClicks, Stats, StatsQuery, TopLinks};

/// The stats of a span, to which any links can be added.
pub struct Report {
    source: Source,
    sum: Sum,
    top: TopLinks,
}

impl Report {
    pub(in crate::analytics) fn open(
        data: &Path,
        nodes: Option<Arc<dyn OtherNodes>>,
        query: &StatsQuery,
    ) -> Result<Self> {
        let sum = Sum::new(query)?;
        let source = Source::open(data, nodes, Span::around(query.from, query.to))?;
        Ok(Self { source, sum, top: TopLinks { is_exact: true, ..TopLinks::default() } })
    }

    /// Adds links, sorted, that have not been added before. It reads each record that they have.
    pub fn add_links(&mut self, links: &[u64]) -> Result<()> {
        self.count_links(links).map(|counted| self.top.extend(counted))
    }

    /// As [`Self::add_links`], but it returns each link's clicks in place of ranking them.
    pub fn count_links(&mut self, links: &[u64]) -> Result<Vec<LinkClicks>> {
        let _snapshot = self.source.database.unchecked_transaction()?;
        self.source.count_links(links, |day, counts| self.sum.add(day, counts))
    }

    pub fn finish(self) -> Stats {
        Stats { top_links: self.top, ..self.sum.finish() }
    }

    /// Returns the stats of one owner, or of everyone, in place of any links. The work depends on the
    /// days in the span and little else.
    pub fn of_owner(mut self, name: Option<&str>) -> Result<Stats> {
        let Source { database, span, .. } = &self.source;
        let _snapshot = database.unchecked_transaction()?;
        let owner = owners::find(database, name)?;
        let own =
            owner.map(|owner| read::owner_parts(database, owner, &span.periods())).transpose()?;
        let others = exchange::owner_parts(self.source.nodes(), name, span)?;
        for part in read::finest(own.unwrap_or_default()).iter().chain(&others) {
            self.sum.add(part.period.day(), &part.counts)?;
        }
        let stats = self.sum.finish();
        Ok(Stats {
            top_links: top_links::find(&self.source, owner, others, stats.clicks)?,
            ..stats
        })
    }
}

/// Returns the most frequent misses of some days, on the domains that are `wanted`.
pub fn most_frequent_misses(
    database: &rusqlite::Connection,
    nodes: exchange::Nodes,
    days: Days,
    wanted: impl Fn(u32) -> bool,
    limit: usize,
) -> Result<Vec<Miss>> {
    let mut sum = MissCounts::new(32 * DAY_MAX_PATHS);
    // A day at a time, as each node may have megabytes for each.
    for day in days.map(|day| day..=day) {
        let own = misses::load(database, &day)?.into_iter().map(|(_, encoded)| encoded);
        for encoded in own.chain(exchange::misses(nodes, &day)?) {
            MissRef::all(&encoded).filter(|it| wanted(it.domain())).for_each(|it| sum.add(it));
        }
    }
    Ok(sum.most_frequent(limit))
}
