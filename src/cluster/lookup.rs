//! Reads links from the databases, for API calls about links that this shard does not hold.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;

use super::databases::{Database, Layout, Via};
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
        self.databases.read(|layout| {
            let is_asked = |it: &&Arc<Database>| {
                codes
                    .iter()
                    .chain(folded)
                    .any(|code| layout.of_code(domain, code).number == it.number)
            };
            read_links(layout, layout.all.iter().filter(is_asked), BY_CODE, &[&keys, &hashes])
        })
    }

    /// Returns up to two links of each domain and database whose code is `whole`, or starts with `start`.
    pub fn fetch_starting(
        &self,
        domains: &[DomainId],
        [whole, start]: [&[u8]; 2],
    ) -> Result<Vec<Link>> {
        // No UTF-8 has this byte.
        let end = [start, &[0xff]].concat();
        let [whole, low, high] = [whole, start, &end]
            .map(|code| Vec::from_iter(domains.iter().map(|domain| code_key(*domain, code))));
        self.databases.read(|layout| {
            read_links(layout, &layout.all, BY_CODE_OR_RANGE, &[&whole, &low, &high])
        })
    }

    pub fn fetch_by_id(&self, id: LinkId) -> Result<Option<Link>> {
        self.databases.read(|layout| {
            // A database that fails matters only if no other has the link.
            let mut found = Ok(None);
            for database in &layout.all {
                match read_links(layout, [database], BY_ID, &[&(id as i64)])
                    .map(|mut links| links.pop())
                {
                    Ok(None) => {}
                    Ok(link) => return Ok(link),
                    Err(error) => found = Err(error),
                }
            }
            found
        })
    }

    /// Calls `visit` with each link of every shard, until it breaks.
    pub fn scan(
        &self,
        order: ScanOrder,
        mut visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let (sql, mut from, sign) = match order {
            ScanOrder::OldestFirst => (NEWER, 0, 1),
            ScanOrder::NewestFirst(before) => {
                (OLDER, before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX), -1)
            }
        };
        // With a newer layout, it goes on from the last link.
        self.databases.read(|layout| {
            let start = |database| Scan {
                database,
                from,
                size: Some(FIRST_PAGE_LINKS),
                links: VecDeque::new(),
            };
            let mut scans: Vec<_> = layout.all.iter().map(|it| start(it)).collect();
            loop {
                scans.iter_mut().try_for_each(|scan| scan.fill(layout, sql))?;
                let fronts =
                    scans.iter_mut().filter_map(|it| Some((sign * it.links.front()?.id, it)));
                let next =
                    fronts.min_by_key(|(place, _)| *place).and_then(|(_, it)| it.links.pop_front());
                let Some(next) = next else { return Ok(()) };
                from = next.id;
                if next.link().is_some_and(|link| visit(link).is_break()) {
                    return Ok(());
                }
            }
        })
    }
}

/// One database's part of a scan.
struct Scan<'a> {
    database: &'a Database,
    from: i64,
    /// The size of the next page, or `None` after the last.
    size: Option<i64>,
    links: VecDeque<StoredLink>,
}

impl Scan<'_> {
    /// Reads on until it has a link, or there is none left.
    fn fill(&mut self, layout: &Layout, sql: &'static str) -> Result<()> {
        while let Some(size) = self.size.filter(|_| self.links.is_empty()) {
            let rows =
                layout.read(self.database, Via::Scan, sql, &[&self.from, &size], QUERY_TIMEOUT)?;
            let sent = rows.partition_point(|row| row.get::<_, Option<&[u8]>>(1).is_some());
            self.from = rows[..sent].last().map_or(self.from, |row| row.get(0));
            self.links = stored_links(layout, self.database, Via::Scan, &rows[..sent])?.into();
            let is_last = sent == rows.len() && (sent as i64) < size;
            self.size = (!is_last).then(|| PAGE_LINKS_MAX.min(sent as i64 * 4));
        }
        Ok(())
    }
}

struct StoredLink {
    id: i64,
    record: Vec<u8>,
    spent_visits: u64,
}

impl StoredLink {
    fn link(&self) -> Option<LinkRef<'_>> {
        parse_link(&self.record).map(|link| link.with_spent(self.spent_visits))
    }
}

fn read_links<'a>(
    layout: &Layout,
    databases: impl IntoIterator<Item = &'a Arc<Database>>,
    sql: &'static str,
    params: &[Param],
) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    for database in databases {
        let rows = layout.read(database, Via::Lookup, sql, params, QUERY_TIMEOUT)?;
        let stored = stored_links(layout, database, Via::Lookup, &rows)?;
        links.extend(stored.iter().filter_map(StoredLink::link).map(LinkRef::to_link));
    }
    Ok(links)
}

/// Returns the links in `rows` that have not moved away, with the spent visits of those with a limit.
fn stored_links(
    layout: &Layout,
    database: &Database,
    via: Via,
    rows: &[Row],
) -> Result<Vec<StoredLink>> {
    let (mut links, mut keys) = (Vec::new(), Vec::new());
    for row in rows {
        let record = record_from_row(row, 0, 1)?;
        let is_own = |link: &LinkRef<'_>| {
            layout.all.len() == 1
                || layout.of_code(link.domain(), link.code()).number == database.number
        };
        let Some(link) = parse_link(&record).filter(is_own) else { continue };
        keys.extend(link.counts_visits().then(|| spent_key(link.domain(), link.code())));
        links.push(StoredLink { id: row.get(0), record, spent_visits: 0 });
    }
    if !keys.is_empty() {
        let mut visits = HashMap::new();
        for row in layout.read(database, via, BY_KEY, &[&keys], QUERY_TIMEOUT)? {
            visits.extend(
                Spent::parse(&record_from_row(&row, 0, 1)?).map(|it| (it.id as i64, it.visits)),
            );
        }
        links.iter_mut().for_each(|it| it.spent_visits = visits.get(&it.id).copied().unwrap_or(0));
    }
    Ok(links)
}

fn parse_link(record: &[u8]) -> Option<LinkRef<'_>> {
    CodeRecord::parse(record)?.link()
}
