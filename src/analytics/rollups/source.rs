//! Where a query's counts come from: this node's rollups, and the other nodes' totals.

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use super::exchange::{self, Nodes, OtherNodes};
use super::file;
use super::pages::{runs_of_days, visit_links};
use super::sum::Clicks;
use crate::analytics::Result;
use crate::analytics::period::Span;
use crate::analytics::stats::LinkClicks;

/// How many days of links the other nodes are asked for at once.
const LINK_DAYS_PER_FETCH: usize = 32 * 1024;

pub struct Source {
    pub database: Connection,
    nodes: Option<Arc<dyn OtherNodes>>,
    pub span: Span,
}

impl Source {
    /// Opening is cheap, and with a connection of its own a query waits for no other.
    pub fn open(data: &Path, nodes: Option<Arc<dyn OtherNodes>>, span: Span) -> Result<Self> {
        Ok(Self { database: file::open_existing(data)?, nodes, span })
    }

    pub fn nodes(&self) -> Nodes<'_> {
        self.nodes.as_deref()
    }

    /// Passes to `count` each day and encoded counts of `links` (sorted) that may be in the span, and
    /// returns the sum of its results for each link. Call it inside a transaction.
    pub fn count_links(
        &self,
        links: &[u64],
        mut count: impl FnMut(i64, &[u8]) -> Result<Clicks>,
    ) -> Result<Vec<LinkClicks>> {
        let mut found: Vec<_> =
            links.iter().map(|&link| LinkClicks { link, humans: 0, bots: 0 }).collect();
        let mut add = |position: usize, day, counts: &[u8]| {
            let [humans, bots] = count(day, counts)?;
            found[position].humans += humans;
            found[position].bots += bots;
            Ok(())
        };
        let runs = runs_of_days(&self.database, &self.span.days())?;
        for (run, period) in runs.into_iter().filter(|run| self.span.share_of(run.1) > 0.0) {
            let day = period.day();
            visit_links(&self.database, run, links, |position, it| add(position, day, it.counts))?;
        }
        for chunk in links.chunks(LINK_DAYS_PER_FETCH.div_ceil(self.span.days().count().max(16))) {
            for part in exchange::link_parts(self.nodes(), chunk, &self.span)? {
                if let Ok(position) = links.binary_search(&part.link) {
                    add(position, part.period.day(), &part.counts)?;
                }
            }
        }
        Ok(found)
    }
}
