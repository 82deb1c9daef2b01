//! Where a query's counts come from: this node's rollups, and the other nodes' totals.

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use super::exchange::{self, Nodes, OtherNodes};
use super::file;
use super::pages::{runs_of_days, seek, visit_links};
use super::sections::Section;
use super::sum::Clicks;
use crate::analytics::Result;
use crate::analytics::period::{Period, Span};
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

    /// Passes to `count` each day and encoded counts of `links` (sorted) that may be in the span, some
    /// of them summed. `count` returns their clicks in the span, and this returns each link's. Call it
    /// inside a transaction.
    pub fn count_links(
        &self,
        links: &[u64],
        mut count: impl FnMut(i64, &[u8]) -> Result<Clicks>,
    ) -> Result<Vec<LinkClicks>> {
        let mut clicks = vec![[0; 2]; links.len()];
        for (run, period) in runs_of_days(&self.database, &self.span.days())? {
            self.count_run(run, period, links, &mut clicks, &mut count)?;
        }
        for chunk in links.chunks(LINK_DAYS_PER_FETCH / self.span.days().count().clamp(16, 128)) {
            for part in exchange::link_parts(self.nodes(), chunk, &self.span)? {
                if let Ok(position) = links.binary_search(&part.link) {
                    add(&mut clicks[position], count(part.period.day(), &part.counts)?);
                }
            }
        }
        let found = links.iter().zip(clicks);
        Ok(found.map(|(&link, [humans, bots])| LinkClicks { link, humans, bots }).collect())
    }

    fn count_run(
        &self,
        run: i64,
        period: Period,
        links: &[u64],
        clicks: &mut [Clicks],
        count: &mut impl FnMut(i64, &[u8]) -> Result<Clicks>,
    ) -> Result<()> {
        let (database, day) = (&self.database, period.day());
        let sections = match self.span.share_of(period) {
            0.0 => return Ok(()),
            1.0 => Section::for_query(database, run, links)?,
            _ => Vec::new(),
        };
        // The stretches of `links` that no section has answered for.
        let (mut unread, mut start) = (Vec::new(), 0);
        for section in sections {
            if let Some(counts) = section.sum_of(database, links, clicks)? {
                count(day, &counts)?;
                unread.push(start..seek(links, start, section.first_link));
                start = seek(links, start, section.last_link + 1);
            }
        }
        for stretch in unread.into_iter().chain(std::iter::once(start..links.len())) {
            visit_links(database, run, &links[stretch.clone()], |position, record| {
                count(day, record.counts)
                    .map(|more| add(&mut clicks[stretch.start + position], more))
            })?;
        }
        Ok(())
    }
}

#[inline]
fn add(sum: &mut Clicks, more: Clicks) {
    *sum = [sum[0] + more[0], sum[1] + more[1]];
}
