//! Fills in the `folded` column of rows that an older version wrote without it, or with another hash.
//!
//! A node finds similar codes of its own slots in its index, but those of other slots only by that
//! column. So each shard fills it in for its own records, in the background, whenever it starts.

use std::sync::Arc;
use std::time::Duration;

use super::databases::Database;
use super::rows::{code_key, folded_column, released_folded_column};
use super::{Cluster, Result};
use crate::store::Snapshot;
use crate::store::record::CodeRecord;

const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_secs(5);
/// The snapshot holds on to the space of compacted segments, so retries must end.
const RETRIES_MAX: usize = 120;
const STEP_ROWS: usize = 1000;
/// Skips locked rows, which a commit is writing anew, and so cannot deadlock with it.
/// `array` runs its subquery once, whatever the plan.
const FILL: &str = "
    update shorthop.record set folded = ($3::bigint[])[array_position($1::bytea[], key)]
    where key = any (array(
        select n.key from unnest($1::bytea[], $2::bigint[], $4::bigint[]) n (key, old, id), lateral (
            select from shorthop.record r
            where r.key = n.key and r.id = n.id and r.folded is not distinct from n.old
            for update skip locked
        ) locked
    ))";

pub fn start(cluster: Arc<Cluster>, links: Snapshot) {
    let warn = |error: &dyn std::fmt::Display| {
        tracing::warn!(%error, "other shards may miss older links' addresses until this one restarts");
    };
    let run = move || fill(&cluster, &links).unwrap_or_else(|error| warn(&error));
    if let Err(error) = std::thread::Builder::new().name("backfill".into()).spawn(run) {
        warn(&error);
    }
}

fn fill(cluster: &Cluster, links: &Snapshot) -> Result<()> {
    // The row of a tombstone that has been replaced has another ID.
    let records = links.links().map(CodeRecord::from).chain(links.all_tombstones());
    let mut rows = records.filter_map(|record| {
        let (old, new) = (released_folded_column(record), folded_column(record)?);
        (old != Some(new))
            .then(|| (code_key(record.domain(), record.code()), old, new, record.id() as i64))
    });
    let mut retries = 0;
    loop {
        let (keys, old, new, ids): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            rows.by_ref().take(STEP_ROWS).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let fill_in = |database: &Database| {
            database.scan_db.query(FILL, &[&keys, &old, &new, &ids], QUERY_TIMEOUT).map(drop)
        };
        while let Err(error) = cluster.databases.layout().followed().try_for_each(fill_in) {
            if !error.is_transient() || retries == RETRIES_MAX {
                return Err(error);
            }
            retries += 1;
            std::thread::sleep(RETRY_DELAY);
        }
    }
}
