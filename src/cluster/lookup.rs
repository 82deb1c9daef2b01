//! Reads from the database what the API needs of links that a shard does not hold.

use std::ops::ControlFlow;
use std::time::Duration;

use super::rows::{code_key, folded_hash, record_in};
use super::session::Parameters;
use super::slot::slot_of_code;
use super::{Cluster, Error};
use crate::link::{DomainId, Link, LinkId};
use crate::store::LinkRef;
use crate::store::record::CodeRecord;

const PATIENCE: Duration = Duration::from_secs(5);
/// Pages grow from the first size to the second, as most scans end early.
const PAGE_LINKS: (i64, i64) = (64, 2048);

const BY_CODE: &str = "select id, body from shorthop.record where key = any ($1)
    union all select id, body from shorthop.record where folded = any ($2)";
const BY_ID: &str = "select id, body from shorthop.record where id = $1 and target is not null";
const NEWER: &str = "select id, body from shorthop.record
    where id > $1 and target is not null order by id limit $2";
const OLDER: &str = "select id, body from shorthop.record
    where id < $1 and target is not null order by id desc limit $2";

#[derive(Clone, Copy)]
pub enum Order {
    OldestFirst,
    /// From below this ID.
    NewestFirst(Option<LinkId>),
}

impl Cluster {
    pub fn holds_code(&self, domain: DomainId, code: &[u8]) -> bool {
        self.holds_all() || self.holds(slot_of_code(domain, code))
    }

    pub fn find(&self, domain: DomainId, code: &[u8]) -> Result<Option<Link>, Error> {
        Ok(self.matching(domain, &[code.into()], &[])?.pop())
    }

    /// The links with one of `codes`, and those that ignore case and have one of `folded`.
    pub fn matching(
        &self,
        domain: DomainId,
        codes: &[Vec<u8>],
        folded: &[Vec<u8>],
    ) -> Result<Vec<Link>, Error> {
        let keys: Vec<_> = codes.iter().map(|code| code_key(domain, code)).collect();
        let hashes: Vec<_> = folded.iter().map(|code| folded_hash(domain, code)).collect();
        self.read_links(BY_CODE, &[&keys, &hashes])
    }

    pub fn link(&self, id: LinkId) -> Result<Option<Link>, Error> {
        Ok(self.read_links(BY_ID, &[&(id as i64)])?.pop())
    }

    /// Visits the links of all shards, until `visit` breaks.
    pub fn scan(
        &self,
        order: Order,
        mut visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let (sql, mut from) = match order {
            Order::OldestFirst => (NEWER, 0),
            Order::NewestFirst(before) => {
                (OLDER, before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX))
            }
        };
        let mut size = PAGE_LINKS.0;
        loop {
            let rows = self.reads.query(sql, &[&from, &size], PATIENCE)?;
            for row in &rows {
                from = row.get(0);
                if link_in(&record_in(row, 0, 1)?).is_some_and(|link| visit(link).is_break()) {
                    return Ok(());
                }
            }
            if (rows.len() as i64) < size {
                return Ok(());
            }
            size = PAGE_LINKS.1.min(size * 4);
        }
    }

    fn read_links(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Link>, Error> {
        let mut links = Vec::new();
        for row in self.reads.query(sql, parameters, PATIENCE)? {
            links.extend(link_in(&record_in(&row, 0, 1)?).map(LinkRef::to_link));
        }
        Ok(links)
    }
}

fn link_in(record: &[u8]) -> Option<LinkRef<'_>> {
    CodeRecord::parse(record)?.link()
}
