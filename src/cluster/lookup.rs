//! Reads links from the database, for API calls about links that this shard does not hold.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::Duration;

use tokio_postgres::Row;

use super::db_client::Param;
use super::rows::{code_key, folded_hashes, record_from_row, spent_key};
use super::{Cluster, Result};
use crate::link::{DomainId, Link, LinkId};
use crate::store::LinkRef;
use crate::store::record::{CodeRecord, Spent};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// A scan's pages start small and grow, as most scans end early.
const FIRST_PAGE_LINKS: i64 = 64;
const PAGE_LINKS_MAX: i64 = 2048;

const BY_CODE: &str = "select id, body from shorthop.record where key = any ($1)
    union all select id, body from shorthop.record where folded = any ($2)";
const BY_KEY: &str = "select id, body from shorthop.record where key = any ($1)";
const BY_ID: &str = "select id, body from shorthop.record where id = $1 and target is not null";
const BY_CODE_OR_RANGE: &str = "
    select id, body from unnest($1::bytea[], $2::bytea[], $3::bytea[]) as wanted (whole, low, high), lateral (
        select id, body from shorthop.record
        where (key = whole or (key >= low and key < high)) and target is not null limit 2
    ) found";
/// In both directions, bodies past 2 MB are null, so that a scan's turn is short for links of any size.
const NEWER: &str = "
    select id, case when sum(length(body)) over (order by id) - length(body) < 2000000
        then body end
    from (
        select id, body from shorthop.record
        where id > $1 and target is not null order by id limit $2
    ) page order by id";
const OLDER: &str = "
    select id, case when sum(length(body)) over (order by id desc) - length(body) < 2000000
        then body end
    from (
        select id, body from shorthop.record
        where id < $1 and target is not null order by id desc limit $2
    ) page order by id desc";

#[derive(Clone, Copy)]
pub enum ScanOrder {
    OldestFirst,
    /// Starts below this ID, if one is given.
    NewestFirst(Option<LinkId>),
}

impl Cluster {
    pub fn fetch_by_code(&self, domain: DomainId, code: &[u8]) -> Result<Option<Link>> {
        Ok(self.fetch_matching(domain, &[code.into()], &[])?.pop())
    }

    /// Returns the links with one of `codes`, and those that ignore case and have one of `folded`.
    pub fn fetch_matching(
        &self,
        domain: DomainId,
        codes: &[Vec<u8>],
        folded: &[Vec<u8>],
    ) -> Result<Vec<Link>> {
        let keys: Vec<_> = codes.iter().map(|code| code_key(domain, code)).collect();
        let hashes: Vec<_> = folded.iter().flat_map(|code| folded_hashes(domain, code)).collect();
        self.read_links(BY_CODE, &[&keys, &hashes])
    }

    /// Returns up to two links of each domain whose code is `whole`, or starts with `start`.
    pub fn fetch_starting(
        &self,
        domains: &[DomainId],
        [whole, start]: [&[u8]; 2],
    ) -> Result<Vec<Link>> {
        // No UTF-8 has this byte.
        let end = [start, &[0xff]].concat();
        let [whole, low, high] = [whole, start, &end]
            .map(|code| Vec::from_iter(domains.iter().map(|domain| code_key(*domain, code))));
        self.read_links(BY_CODE_OR_RANGE, &[&whole, &low, &high])
    }

    pub fn fetch_by_id(&self, id: LinkId) -> Result<Option<Link>> {
        Ok(self.read_links(BY_ID, &[&(id as i64)])?.pop())
    }

    /// Calls `visit` with each link of every shard, until it breaks.
    pub fn scan(
        &self,
        order: ScanOrder,
        mut visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let (sql, mut from) = match order {
            ScanOrder::OldestFirst => (NEWER, 0),
            ScanOrder::NewestFirst(before) => {
                (OLDER, before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX))
            }
        };
        let mut size = FIRST_PAGE_LINKS;
        loop {
            let rows = self.scan_db.query(sql, &[&from, &size], QUERY_TIMEOUT)?;
            let sent = rows.partition_point(|row| row.get::<_, Option<&[u8]>>(1).is_some());
            from = rows[..sent].last().map_or(from, |row| row.get(0));
            let query = |sql, params: &[Param]| self.scan_db.query(sql, params, QUERY_TIMEOUT);
            let ended = visit_links(query, &rows[..sent], &mut visit)?.is_break();
            if ended || (sent == rows.len() && (sent as i64) < size) {
                return Ok(());
            }
            size = PAGE_LINKS_MAX.min(sent as i64 * 4);
        }
    }

    fn read_links(&self, sql: &'static str, params: &[Param]) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        let query = |sql, params: &[Param]| self.read_db.query(sql, params, QUERY_TIMEOUT);
        let rows = query(sql, params)?;
        let collect = |link: LinkRef<'_>| {
            links.push(link.to_link());
            ControlFlow::Continue(())
        };
        visit_links(query, &rows, collect).map(|_| links)
    }
}

/// Calls `visit` with the links in `rows`, after reading the spent visits of those with a limit.
fn visit_links(
    query: impl FnOnce(&'static str, &[Param]) -> Result<Vec<Row>>,
    rows: &[Row],
    visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let records: Vec<_> =
        rows.iter().map(|row| record_from_row(row, 0, 1)).collect::<Result<_>>()?;
    let links = records.iter().filter_map(|record| parse_link(record));
    let limited = links.clone().filter(|link| link.counts_visits());
    let keys: Vec<_> = limited.map(|link| spent_key(link.domain(), link.code())).collect();
    let mut visits = HashMap::new();
    if !keys.is_empty() {
        for row in query(BY_KEY, &[&keys])? {
            visits.extend(Spent::parse(&record_from_row(&row, 0, 1)?).map(|it| (it.id, it.visits)));
        }
    }
    Ok(links
        .map(|link| link.with_spent(visits.get(&link.id()).copied().unwrap_or(0)))
        .try_for_each(visit))
}

fn parse_link(record: &[u8]) -> Option<LinkRef<'_>> {
    CodeRecord::parse(record)?.link()
}
