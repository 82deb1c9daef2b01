//! Reads from the database what the API needs of links that a shard does not hold.

use std::ops::ControlFlow;
use std::time::Duration;

use super::rows::{code_key, record_in};
use super::session::Parameters;
use super::slot::slot_of_code;
use super::{Cluster, Error};
use crate::link::{DomainId, Link, LinkId};
use crate::store::LinkRef;
use crate::store::record::CodeRecord;

const PATIENCE: Duration = Duration::from_secs(5);
/// Pages grow from the first size to the second, as most scans end early.
const PAGE_LINKS: (i64, i64) = (64, 2048);

const BY_KEY: &str = "select id, body from shorthop.record where key = $1";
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
        self.one_link(BY_KEY, &[&code_key(domain, code)])
    }

    pub fn link(&self, id: LinkId) -> Result<Option<Link>, Error> {
        self.one_link(BY_ID, &[&(id as i64)])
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

    fn one_link(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<Option<Link>, Error> {
        let Some(row) = self.reads.query(sql, parameters, PATIENCE)?.pop() else { return Ok(None) };
        Ok(link_in(&record_in(&row, 0, 1)?).map(LinkRef::to_link))
    }
}

fn link_in(record: &[u8]) -> Option<LinkRef<'_>> {
    CodeRecord::parse(record)?.link()
}
