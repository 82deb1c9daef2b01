//! What each database holds, and how far its standbys and the nodes are behind it.

use anyhow::Result;
use serde::Serialize;

use super::session::Session;
use crate::cluster::DatabaseUrl;
use crate::cluster::db_client::start_runtime;
use crate::cluster::slot_map::SlotMap;

/// Past a million rows, the planner's estimate stands in for a count.
const SIZES: &str = "
    with tables as (
        select oid, relname, reltuples from pg_class
        where relnamespace = 'shorthop'::regnamespace and relkind = 'r'
    ), estimate as (
        select max(index.reltuples)::bigint as links from pg_index join pg_class index on index.oid = indexrelid
        where indrelid in (select oid from tables where relname in ('record', 'stored_record'))
            and pg_get_expr(indpred, indrelid) = '(target IS NOT NULL)'
    ), counted as (
        select count(*) as links from (select from shorthop.record where target is not null limit 1000000) some_links
    )
    select case when counted.links < 1000000 then counted.links else greatest(counted.links, estimate.links) end,
        counted.links < 1000000,
        (select sum(pg_total_relation_size(oid))::bigint from tables),
        (select count(*) from pg_stat_replication),
        (select max(extract(epoch from replay_lag))::float8 from pg_stat_replication),
        (select max((to_jsonb(node) ->> 'lag_millis')::float8) / 1000 from shorthop.node
            where id >= 0 and at > now() - interval '20 seconds')
    from estimate, counted";

#[derive(Default, Serialize)]
pub struct DatabaseStatus {
    pub number: usize,
    /// Its hosts and name, without a user or password.
    pub address: String,
    /// The first and the last slot of each range.
    pub slots: Vec<[u16; 2]>,
    /// `ready`, `copying`, `fenced`, `cleaning` or `down`.
    pub state: &'static str,
    pub links: Option<i64>,
    pub links_are_exact: bool,
    pub bytes: Option<i64>,
    pub standbys: Option<i64>,
    /// Of the standby, and of the running node, that is furthest behind.
    pub standby_lag_seconds: Option<f64>,
    pub node_lag_seconds: Option<f64>,
    pub error: Option<String>,
}

/// Fails only if the first database does.
pub fn database_status(url: &DatabaseUrl) -> Result<Vec<DatabaseStatus>> {
    let runtime = start_runtime()?;
    let (first, head) = Session::open_first(&runtime, url)?;
    let members = first.members()?;
    let databases = members.len() + 1;
    let inspect = |session: &Session| {
        let (own, sizes) = (session.head()?, session.one(SIZES, &[])?);
        let state = match own.has_leaving_slots {
            _ if own.fence > databases => "fenced",
            true if head.incoming.is_some() => "copying",
            true => "cleaning",
            false => "ready",
        };
        let status = DatabaseStatus {
            state,
            links: sizes.get(0),
            links_are_exact: sizes.get(1),
            bytes: sizes.get(2),
            standbys: sizes.get(3),
            standby_lag_seconds: sizes.get(4),
            node_lag_seconds: sizes.get(5),
            ..DatabaseStatus::default()
        };
        anyhow::Ok((own.journal, status))
    };
    let mut all = vec![(url, inspect(&first)?.1)];
    for member in &members {
        let found = Session::open(&runtime, &member.url).and_then(|it| inspect(&it)).and_then(
            |(journal, status)| {
                anyhow::ensure!(
                    journal.as_deref() == Some(&member.journal),
                    "it is empty, or holds another cluster"
                );
                Ok(status)
            },
        );
        let down = |error| DatabaseStatus {
            state: "down",
            error: Some(format!("{error:#}")),
            ..DatabaseStatus::default()
        };
        all.push((&member.url, found.unwrap_or_else(down)));
    }
    let complete = |(number, (url, status)): (usize, (&DatabaseUrl, _))| {
        let slots =
            SlotMap::of(databases).ranges(number).iter().map(|it| [it.start, it.end - 1]).collect();
        DatabaseStatus { number, address: url.address(), slots, ..status }
    };
    Ok(all.into_iter().enumerate().map(complete).collect())
}
