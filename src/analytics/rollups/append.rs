//! Sums a batch of clicks and writes it: a new run for each day in it, and the owners' totals.

use std::sync::Arc;

use rusqlite::Connection;
use rustc_hash::FxHashMap;

use super::counts::{DayCounts, LINK_REFERRERS_MAX};
use super::pages::{LinkRecord, RunWriter, new_run};
use super::{ChangedSubjects, EVERYONE, Subject, totals};
use crate::analytics::batch::{ClickBatch, PackedClick};
use crate::analytics::{LinkLookup, Result};

/// One link's clicks on one day.
struct LinkGroup<'a> {
    owner: i64,
    clicks: &'a [PackedClick],
}

/// Writes the batch in one transaction. Clicks on links deleted meanwhile are left out.
pub fn append(
    database: &Connection,
    batch: &mut ClickBatch,
    lookup: &dyn LinkLookup,
) -> Result<ChangedSubjects> {
    let mut changes = ChangedSubjects::new();
    batch.clicks.sort_unstable_by_key(|click| click.key);
    let transaction = database.unchecked_transaction()?;
    let (referrers, mut encoded) = (&batch.referrers, Vec::new());
    let (counts, by_position) = (DayCounts::new(), vec![0; referrers.len()]);
    let mut summer = ClickSummer { counts, referrers, by_position, seen: Vec::new() };
    for clicks in batch.clicks.chunk_by(|a, b| a.day() == b.day()) {
        let day = clicks[0].day();
        let mut groups = group_by_link(database, clicks, lookup)?;
        let mut run = RunWriter::new(database, new_run(database, day, 0)?);
        for group in &groups {
            summer.sum(std::slice::from_ref(group)).drain_into(&mut encoded, LINK_REFERRERS_MAX);
            let link = group.clicks[0].link();
            run.push(LinkRecord { link, owner: group.owner, counts: &encoded })?;
            changes.push((day, Subject::Link(link)));
        }
        run.finish()?;

        groups.sort_by_key(|group| group.owner);
        for owned in groups.chunk_by(|a, b| a.owner == b.owner) {
            totals::add(database, owned[0].owner, day, summer.sum(owned))?;
            changes.push((day, Subject::Owner(owned[0].owner)));
        }
        totals::add(database, EVERYONE, day, summer.sum(&groups))?;
        changes.push((day, Subject::Owner(EVERYONE)));
    }
    transaction.commit()?;
    Ok(changes)
}

fn group_by_link<'a>(
    database: &Connection,
    clicks: &'a [PackedClick],
    lookup: &dyn LinkLookup,
) -> Result<Vec<LinkGroup<'a>>> {
    let mut by_link = clicks.chunk_by(|a, b| a.key == b.key);
    let links: Vec<u64> = by_link.clone().map(|clicks| clicks[0].link()).collect();

    // The lookup must not wait for SQLite, so owners get temporary numbers until it is done.
    let mut positions = FxHashMap::<String, i64>::default();
    let mut groups = Vec::with_capacity(links.len());
    lookup.owners(&links, &mut |name| {
        let (Some(clicks), Some(name)) = (by_link.next(), name) else { return };
        let owner = positions.get(name).copied().unwrap_or_else(|| {
            let position = positions.len() as i64;
            positions.insert(name.to_owned(), position);
            position
        });
        groups.push(LinkGroup { owner, clicks });
    });
    let mut numbers = vec![0; positions.len()];
    for (name, position) in positions {
        numbers[position as usize] = totals::find_or_add_owner(database, &name)?;
    }
    groups.iter_mut().for_each(|group| group.owner = numbers[group.owner as usize]);
    Ok(groups)
}

/// Sums clicks, counting referrers by position so that each name is handled once.
struct ClickSummer<'a> {
    counts: DayCounts,
    referrers: &'a [Arc<str>],
    by_position: Vec<u64>,
    seen: Vec<usize>,
}

impl ClickSummer<'_> {
    /// Returns the sum of the groups. The caller must drain it before the next call.
    fn sum(&mut self, groups: &[LinkGroup<'_>]) -> &mut DayCounts {
        for click in groups.iter().flat_map(|group| group.clicks) {
            self.counts.add_click(click);
            if !click.is_bot() {
                let position = usize::from(click.referrer);
                if self.by_position[position] == 0 {
                    self.seen.push(position);
                }
                self.by_position[position] += 1;
            }
        }
        for position in self.seen.drain(..) {
            let count = std::mem::take(&mut self.by_position[position]);
            self.counts.add_referrer(self.referrers[position].as_bytes(), count);
        }
        &mut self.counts
    }
}
