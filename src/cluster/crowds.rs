//! Keeps a commit from depending on more rows than the database can check quickly.
//!
//! `shorthop.write` reads every row of a dependency under the cluster's one lock, and a shard is sent
//! most of them. So searches that can meet any number of rows are first counted, up to a bound.
//! Links that have expired or been used up since they were written are then taken out of a search.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::Result;
use super::databases::Layout;
use super::db_client::DbClient;
use super::proposal::{Knowledge, concerns};
use super::rows::{dead_target_hash, irregular_hash, target_hash};
use crate::limits::{DEPENDENT_ROWS_MAX, LOOKUPS_PER_TRANSACTION};
use crate::store::record::CodeRecord;
use crate::store::record::Cursor;
use crate::store::upstream::Dependency;
use crate::store::{LinkRef, Shared};
use crate::sys::clock::{UnixSecs, unix_now};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// Returns the places, from 1, of the searches that meet more than `$3` rows.
const CROWDED: &str = "select s.place
    from unnest($1::bigint[], $2::bigint[]) with ordinality as s (target, folded, place),
    lateral (
        select from shorthop.record r where r.target = s.target
        union all select from shorthop.record r where r.folded = s.folded
        offset $3 limit 1
    ) beyond";

/// Returns up to `$2` rows with one of some targets. A row has its body only if the node lacks it,
/// and only within the first 8 MB.
const MEMBERS: &str = "
    select key, seq, id, is_held, case when not is_held
        and sum(length(body)) filter (where not is_held) over (rows unbounded preceding) < 8000000
        then body end
    from (
        select key, seq, id, body, slot >= $3 and slot < $4 and seq <= $5 as is_held
        from shorthop.record where target = any ($1) limit $2
    ) members";
/// Gives the rows with the sorted sequence numbers `$1` the targets `$2`. Leaves a row alone if it has
/// been written since, or is being written. It has no join, as a plan for a small table would run
/// the subquery again for each row. `width_bucket` is a binary search.
const RETIRE: &str = "
    update shorthop.record set target = ($2::bigint[])[width_bucket(seq, $1::bigint[])]
    where seq = any (array(
        select seq from shorthop.record where seq = any ($1) for update skip locked
    ))";

/// What a node has of one database in its own log.
struct Holder<'a> {
    store: &'a Shared,
    cursor: Option<&'a Cursor>,
}

/// What is known of the searches of one group of changes.
#[derive(Default)]
pub struct Crowds {
    /// With the number of the database that it was counted in.
    counted: HashSet<(usize, Dependency)>,
    /// A group retires links only once in each database, which bounds its work. A later group goes on
    /// from there.
    retired_in: HashSet<usize>,
    pub crowded: HashSet<Dependency>,
}

impl Crowds {
    /// Counts the searches in `reads` that are new, and returns whether any meets too many rows. Of the
    /// databases, only `home` must answer.
    pub fn find(
        &mut self,
        layout: &Layout,
        home: usize,
        knowledge: &Knowledge,
        store: &Shared,
        reads: &HashSet<Dependency>,
    ) -> Result<bool> {
        let (searches, mut any) = (Vec::from_iter(reads.iter().filter_map(Search::of)), false);
        for database in
            layout.all.iter().filter(|it| !searches.is_empty() && (it.number == home || it.is_up()))
        {
            let number = database.number;
            let mut new = searches.clone();
            new.retain(|it| {
                concerns(it.read, number, home, layout)
                    && self.counted.insert((number, it.read.clone()))
            });
            let cursor = knowledge.cursors.get(number).filter(|_| layout.follows(database));
            let db = if number == home { &database.db } else { &database.read_db };
            match self.find_in(number, db, &Holder { store, cursor }, new) {
                Err(error) if number == home => return Err(error),
                found => any |= found == Ok(true),
            }
        }
        Ok(any)
    }

    fn find_in(
        &mut self,
        number: usize,
        db: &DbClient,
        holder: &Holder<'_>,
        searches: Vec<Search<'_>>,
    ) -> Result<bool> {
        let mut crowded = only_crowded(db, searches)?;
        let targets: Vec<_> = crowded.iter().filter_map(|search| search.target).collect();
        if !targets.is_empty() && self.retired_in.insert(number) {
            retire_dead_links(db, holder, &targets)?;
            crowded = only_crowded(db, crowded)?;
        }
        self.crowded.extend(crowded.iter().map(|search| search.read.clone()));
        Ok(!crowded.is_empty())
    }
}

/// A dependency that any number of rows may be part of, and the value of a column that finds them.
#[derive(Clone, Copy)]
struct Search<'a> {
    read: &'a Dependency,
    target: Option<i64>,
    folded: Option<i64>,
}

impl<'a> Search<'a> {
    fn of(read: &'a Dependency) -> Option<Self> {
        let (target, folded) = match read {
            Dependency::Target(domain, owner, target) => {
                (Some(target_hash(*domain, owner, target)), None)
            }
            Dependency::Irregular(domain, stem) => (None, Some(irregular_hash(*domain, stem))),
            _ => return None,
        };
        Some(Self { read, target, folded })
    }
}

fn only_crowded<'a>(db: &DbClient, searches: Vec<Search<'a>>) -> Result<Vec<Search<'a>>> {
    if searches.is_empty() {
        return Ok(searches);
    }
    let (targets, folded): (Vec<_>, Vec<_>) =
        searches.iter().map(|search| (search.target, search.folded)).unzip();
    let rows =
        db.query(CROWDED, &[&targets, &folded, &(DEPENDENT_ROWS_MAX as i64)], QUERY_TIMEOUT)?;
    Ok(rows.iter().map(|row| searches[row.get::<_, i64>(0) as usize - 1]).collect())
}

/// Takes links that only an edit can make live out of the searches for `targets`. The rows keep their
/// sequence numbers, as no node has anything to learn from this. An edit brings a link back.
fn retire_dead_links(db: &DbClient, holder: &Holder<'_>, targets: &[i64]) -> Result<()> {
    let (from, to) =
        holder.cursor.map_or((0, 0), |it| (it.slots.start as i16, it.slots.end as i16));
    let seen = holder.cursor.map_or(0, |cursor| cursor.sequence as i64);
    let most = LOOKUPS_PER_TRANSACTION as i64;
    let rows = db.query(MEMBERS, &[&targets, &most, &from, &to, &seen], QUERY_TIMEOUT)?;
    let (links, now) = (holder.store.snapshot(), unix_now());
    let mut dead = BTreeMap::new();
    for row in &rows {
        let link = match row.get(3) {
            true => links.get(row.get::<_, i64>(2) as u64),
            false => {
                row.get::<_, Option<_>>(4).and_then(CodeRecord::parse).and_then(CodeRecord::link)
            }
        };
        if link.is_some_and(|link| is_dead(link, now)) {
            dead.insert(row.get::<_, i64>(1), dead_target_hash(row.get(0)));
        }
    }
    if !dead.is_empty() {
        let (sequences, hashes): (Vec<_>, Vec<_>) = dead.into_iter().unzip();
        db.query(RETIRE, &[&sequences, &hashes], QUERY_TIMEOUT)?;
    }
    Ok(())
}

fn is_dead(link: LinkRef<'_>, now: UnixSecs) -> bool {
    !link.can_be_live() || link.limits().expires_at.is_some_and(|end| end <= now)
}
