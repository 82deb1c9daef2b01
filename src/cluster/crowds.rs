//! Keeps a commit from depending on more rows than the database can check quickly.
//!
//! `shorthop.write` reads every row of a dependency under the cluster's one lock, and a shard is sent
//! most of them. So searches that can meet any number of rows are first counted, up to a bound.

use std::collections::HashSet;
use std::time::Duration;

use super::Result;
use super::db_client::DbClient;
use super::rows::{irregular_hash, target_hash};
use crate::limits::DEPENDENT_ROWS_MAX;
use crate::store::upstream::Dependency;

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// Returns the places, from 1, of the searches that meet more than `$3` rows.
const CROWDED: &str = "select s.place
    from unnest($1::bigint[], $2::bigint[]) with ordinality as s (target, folded, place),
    lateral (
        select from shorthop.record r where r.target = s.target
        union all select from shorthop.record r where r.folded = s.folded
        offset $3 limit 1
    ) beyond";

/// What is known of the searches of one group of changes.
#[derive(Default)]
pub struct Crowds {
    counted: HashSet<Dependency>,
    pub crowded: HashSet<Dependency>,
}

impl Crowds {
    /// Counts the searches in `reads` that are new, and returns whether any meets too many rows.
    pub fn find_in(&mut self, db: &DbClient, reads: &HashSet<Dependency>) -> Result<bool> {
        let (mut searches, mut targets, mut folded) = (Vec::new(), Vec::new(), Vec::new());
        for read in reads {
            let columns = match read {
                Dependency::Target(domain, owner, target) => {
                    (Some(target_hash(*domain, owner, target)), None)
                }
                Dependency::Irregular(domain, stem) => (None, Some(irregular_hash(*domain, stem))),
                _ => continue,
            };
            if self.counted.insert(read.clone()) {
                searches.push(read);
                targets.push(columns.0);
                folded.push(columns.1);
            }
        }
        if searches.is_empty() {
            return Ok(false);
        }
        let most = DEPENDENT_ROWS_MAX as i64;
        let rows = db.query(CROWDED, &[&targets, &folded, &most], QUERY_TIMEOUT)?;
        let places = rows.iter().map(|row| row.get::<_, i64>(0) as usize);
        self.crowded.extend(places.map(|place| searches[place - 1].clone()));
        Ok(!rows.is_empty())
    }
}
