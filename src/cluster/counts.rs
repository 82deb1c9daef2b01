//! Clicks and rollups in the table `figure`: a row of cumulative counts for each node, key and period.
//! Sending a row again changes nothing, and a node reads only the rows of the others. A row lies in
//! the database of its key's slot.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_postgres::Row;

use super::databases::{Databases, Via};
use super::db_client::Param;
use super::slot::SLOTS;
use super::{Cluster, Result};
use crate::analytics::{NodeTotal, OtherNodes};
use crate::clicks::totals::PAGE_LINKS;
use crate::clicks::{Clicks, UnreadClicks};
use crate::limits::CLICKS_MAX;
use crate::link::LinkId;
use crate::store::Unavailable;
use crate::sys::varint;

const QUERY_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a page of totals is cached, so that a list or an export needs no query for each link.
const CACHE_TTL: Duration = Duration::from_millis(100);
/// A page takes 4 KiB.
const CACHED_PAGES_MAX: usize = 4096;

/// The first byte of a row's key says what it counts.
const CLICKS_PREFIX: u8 = b'C';
const ROLLUPS_PREFIX: u8 = b'R';

const READ_CLICKS: &str =
    "select body from shorthop.figure where key = $1 and day = 0 and node <> $2";
const READ_ROLLUPS: &str = "
    select node, day, key, body from shorthop.figure
        where key = any ($1) and node <> $2 and day between $3 and $4
    union all select node, day, key, body from shorthop.figure
        where $5::bigint <= $6::bigint and key = any ($1) and node <> $2 and day between $5 and $6
    union all select node, day, key, body from shorthop.figure
        where $7::bigint <= $8::bigint and key = any ($1) and node <> $2 and day between $7 and $8";

type PageTotals = Box<[u64; PAGE_LINKS]>;

/// What the other nodes have counted.
pub struct RemoteCounts {
    node_id: i64,
    databases: Arc<Databases>,
    pages: Mutex<HashMap<u64, (Instant, PageTotals)>>,
}

impl RemoteCounts {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            node_id: cluster.node_id,
            databases: cluster.databases.clone(),
            pages: Mutex::default(),
        }
    }

    /// Returns the other nodes' clicks on a link.
    pub fn clicks(&self, link: LinkId) -> Result<u64, UnreadClicks> {
        let (number, index) = (link / PAGE_LINKS as u64, link as usize % PAGE_LINKS);
        let cached = self.pages.lock().get(&number).map(|(at, page)| (at.elapsed(), page[index]));
        if let Some((_, clicks)) = cached.filter(|(age, _)| *age < CACHE_TTL) {
            return Ok(clicks);
        }
        let key = clicks_key(number);
        let rows = self.databases.read(|layout| {
            let database = layout.of_slot(figure_slot(&key));
            layout.read(database, Via::Lookup, READ_CLICKS, &[&key, &self.node_id], QUERY_TIMEOUT)
        });
        let rows = rows.map_err(|error| UnreadClicks {
            cause: error.into(),
            last_read: cached.map_or(0, |(_, clicks)| clicks),
        })?;
        let mut page: PageTotals = Box::new([0; _]);
        rows.iter().for_each(|row| add_clicks(row.get(0), &mut page));
        let (clicks, mut pages) = (page[index], self.pages.lock());
        if pages.len() >= CACHED_PAGES_MAX {
            pages.clear();
        }
        pages.insert(number, (Instant::now(), page));
        Ok(clicks)
    }
}

impl OtherNodes for RemoteCounts {
    fn totals(
        &self,
        keys: &[Vec<u8>],
        periods: &[RangeInclusive<i64>; 3],
    ) -> Result<Vec<(i64, NodeTotal)>, String> {
        let keys: Vec<_> = keys.iter().map(|key| rollups_key(key)).collect();
        let rows = self.databases.read(|layout| {
            let mut by_database = BTreeMap::<_, Vec<_>>::new();
            keys.iter().for_each(|key| {
                by_database.entry(layout.map.owner(figure_slot(key))).or_default().push(key)
            });
            let mut rows = Vec::new();
            for (number, keys) in by_database {
                let mut params: Vec<Param> = vec![&keys, &self.node_id];
                params
                    .extend(periods.iter().flat_map(|range| [range.start() as Param, range.end()]));
                rows.extend(layout.read(
                    &layout.all[number],
                    Via::Scan,
                    READ_ROLLUPS,
                    &params,
                    QUERY_TIMEOUT,
                )?);
            }
            Ok(rows)
        });
        let rows = rows.map_err(|error| Unavailable::from(error).to_string())?;
        let key = |row: &Row| row.get::<_, &[u8]>(2)[1..].into();
        let total = |row: &Row| NodeTotal { period: row.get(1), key: key(row), body: row.get(3) };
        Ok(rows.iter().map(|row| (row.get(0), total(row))).collect())
    }
}

/// `divided.sql` has the same function.
pub fn figure_slot(key: &[u8]) -> u16 {
    let hash = Sha256::digest(key);
    u16::from_be_bytes([hash[0], hash[1]]) % SLOTS
}

pub fn rollups_key(key: &[u8]) -> Vec<u8> {
    [&[ROLLUPS_PREFIX], key].concat()
}

fn clicks_key(page: u64) -> Vec<u8> {
    [&[CLICKS_PREFIX], &page.to_be_bytes()[..]].concat()
}

/// Encodes this node's totals for a page: for each link, the gap to the previous ID and its total.
pub fn encode_clicks(clicks: &Clicks, page: u64) -> NodeTotal {
    let (mut body, mut previous) = (Vec::with_capacity(2 * PAGE_LINKS), page * PAGE_LINKS as u64);
    clicks.visit_page(page, |link, total| {
        varint::put(&mut body, link - std::mem::replace(&mut previous, link));
        varint::put(&mut body, total);
    });
    NodeTotal { period: 0, key: clicks_key(page), body }
}

fn add_clicks(mut body: &[u8], page: &mut PageTotals) {
    let mut index: usize = 0;
    while let (Some(gap), Some(total)) = (varint::take(&mut body), varint::take(&mut body)) {
        index = index.saturating_add(gap as usize);
        let Some(sum) = page.get_mut(index) else { return };
        *sum = sum.saturating_add(total).min(CLICKS_MAX);
    }
}
