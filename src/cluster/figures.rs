//! Clicks and rollups in the database: a row of cumulative figures for each node, key and day.
//! Sending a row again changes nothing, and a node reads only the rows of the others.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::session::Session;
use super::{Cluster, Error};
use crate::analytics::{NodeTotal, OtherNodes};
use crate::clicks::Clicks;
use crate::clicks::totals::PAGE_LINKS;
use crate::limits::CLICKS_MAX;
use crate::link::LinkId;
use crate::store::Unavailable;
use crate::sys::varint;

const PATIENCE: Duration = Duration::from_secs(3);
/// Spares a list or an export a query for each link.
const PAGE_FRESH_FOR: Duration = Duration::from_millis(100);
/// At 4 KiB each.
const CACHED_PAGES_MAX: usize = 4096;

/// The first byte of a key.
const CLICKS: u8 = b'C';
const ROLLUPS: u8 = b'R';

const OF_OTHERS: &str = "select day, key, body from shorthop.figure
    where key = any ($1) and day between $2 and $3 and node <> $4";

type Page = Box<[u64; PAGE_LINKS]>;

/// What the other nodes have counted.
pub struct Others {
    node: i64,
    session: Arc<Session>,
    pages: Mutex<HashMap<u64, (Instant, Page)>>,
}

impl Others {
    pub fn new(cluster: &Cluster) -> Arc<Self> {
        Arc::new(Self {
            node: cluster.node,
            session: cluster.reads.clone(),
            pages: Mutex::default(),
        })
    }

    /// Without the database, what was last read, or else 0.
    pub fn clicks(&self, link: LinkId) -> u64 {
        let (number, index) = (link / PAGE_LINKS as u64, link as usize % PAGE_LINKS);
        let cached = self.pages.lock().get(&number).map(|(at, page)| (at.elapsed(), page[index]));
        if let Some((_, clicks)) = cached.filter(|(age, _)| *age < PAGE_FRESH_FOR) {
            return clicks;
        }
        let Ok(figures) = self.read(&[clicks_key(number)], 0..=0) else {
            return cached.map_or(0, |(_, clicks)| clicks);
        };
        let mut page: Page = Box::new([0; _]);
        figures.iter().for_each(|figure| add_clicks(&figure.body, &mut page));
        let (clicks, mut pages) = (page[index], self.pages.lock());
        if pages.len() >= CACHED_PAGES_MAX {
            pages.clear();
        }
        pages.insert(number, (Instant::now(), page));
        clicks
    }

    fn read(&self, keys: &[Vec<u8>], days: RangeInclusive<i64>) -> Result<Vec<NodeTotal>, Error> {
        let rows = self.session.query(
            OF_OTHERS,
            &[&keys, days.start(), days.end(), &self.node],
            PATIENCE,
        )?;
        let figure = |row: &tokio_postgres::Row| NodeTotal {
            day: row.get(0),
            key: row.get::<_, &[u8]>(1)[1..].into(),
            body: row.get(2),
        };
        Ok(rows.iter().map(figure).collect())
    }
}

impl OtherNodes for Others {
    fn totals(
        &self,
        keys: &[Vec<u8>],
        days: RangeInclusive<i64>,
    ) -> Result<Vec<NodeTotal>, String> {
        let keys: Vec<_> = keys.iter().map(|key| rollups_key(key)).collect();
        self.read(&keys, days).map_err(|error| Unavailable::from(error).to_string())
    }
}

pub fn rollups_key(key: &[u8]) -> Vec<u8> {
    [&[ROLLUPS], key].concat()
}

fn clicks_key(page: u64) -> Vec<u8> {
    [&[CLICKS], &page.to_be_bytes()[..]].concat()
}

/// This node's totals for a page of links: for each, the step from the link before, and its total.
pub fn clicks_figure(clicks: &Clicks, page: u64) -> NodeTotal {
    let (mut body, mut previous) = (Vec::with_capacity(2 * PAGE_LINKS), page * PAGE_LINKS as u64);
    clicks.visit_page(page, |link, total| {
        varint::put(&mut body, link - std::mem::replace(&mut previous, link));
        varint::put(&mut body, total);
    });
    NodeTotal { day: 0, key: clicks_key(page), body }
}

fn add_clicks(mut body: &[u8], page: &mut Page) {
    let mut index: usize = 0;
    while let (Some(step), Some(total)) = (varint::take(&mut body), varint::take(&mut body)) {
        index = index.saturating_add(step as usize);
        let Some(sum) = page.get_mut(index) else { return };
        *sum = sum.saturating_add(total).min(CLICKS_MAX);
    }
}
