//! Fills in the `folded` column of rows that an older version wrote without it.
//!
//! A node finds similar codes of its own slots in its index, but those of other slots only by that
//! column. So each shard fills it in for its own links, in the background, whenever it starts.

use std::sync::Arc;
use std::time::Duration;

use super::rows::{code_key, folded_column};
use super::{Cluster, Result};
use crate::store::Snapshot;

const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const STEP_ROWS: usize = 1000;
/// Skips locked rows, which a commit is writing anew, and so cannot deadlock with it.
const FILL: &str = "update shorthop.record r set folded = n.folded
    from unnest($1::bytea[], $2::bigint[]) n (key, folded)
    where r.key = n.key and r.key in (
        select key from shorthop.record where key = any ($1) and folded is null
        for update skip locked
    )";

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
    let mut rows = links.links().filter(|link| !link.flags().ignore_case).filter_map(|link| {
        folded_column(link.into()).map(|hash| (code_key(link.domain(), link.code()), hash))
    });
    loop {
        let (keys, hashes): (Vec<_>, Vec<_>) = rows.by_ref().take(STEP_ROWS).unzip();
        if keys.is_empty() {
            return Ok(());
        }
        cluster.scan_db.query(FILL, &[&keys, &hashes], QUERY_TIMEOUT)?;
    }
}
