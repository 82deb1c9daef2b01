//! Sums a batch of clicks and writes it: a new run for each hour in it, and the owners' totals.

use rusqlite::Connection;

use super::counts::Counts;
use super::pages::{LinkRecord, RunWriter, new_run};
use super::{ChangedSubjects, EVERYONE, Subject, owners, totals};
use crate::analytics::batch::{ClickBatch, PackedClick};
use crate::analytics::period::Period;
use crate::analytics::{LinkLookup, Result};

/// One link's clicks in one hour.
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
    let (mut summer, mut encoded, mut total) = (ClickSummer::new(batch), Vec::new(), Counts::new());
    for clicks in batch.clicks.chunk_by(|a, b| a.hour() == b.hour()) {
        let period = Period::of_hour(batch.hours.values[clicks[0].hour()]);
        let mut groups = group_by_link(database, clicks, lookup)?;
        let mut run = RunWriter::new(database, new_run(database, period, 0)?);
        for group in &groups {
            summer.sum(std::slice::from_ref(group), &mut encoded);
            let link = group.clicks[0].link();
            run.push(LinkRecord { link, owner: group.owner, counts: &encoded })?;
            changes.push((period, Subject::Link(link)));
        }
        run.finish()?;

        groups.sort_by_key(|group| group.owner);
        let mut everyone = Counts::new();
        let mut add = |owner, encoded: &[u8]| {
            changes.push((period, Subject::Owner(owner)));
            totals::update(database, (owner, period), &mut total, |it| it.add_encoded(encoded))
        };
        for owned in groups.chunk_by(|a, b| a.owner == b.owner) {
            summer.sum(owned, &mut encoded);
            everyone.add_encoded(&encoded)?;
            add(owned[0].owner, &encoded)?;
        }
        everyone.drain_into(&mut encoded);
        add(EVERYONE, &encoded)?;
    }
    transaction.commit()?;
    Ok(changes)
}

fn group_by_link<'a>(
    database: &Connection,
    clicks: &'a [PackedClick],
    lookup: &dyn LinkLookup,
) -> Result<Vec<LinkGroup<'a>>> {
    let by_link = clicks.chunk_by(|a, b| a.key == b.key);
    let links: Vec<u64> = by_link.clone().map(|clicks| clicks[0].link()).collect();
    let owned = by_link.zip(owners::of_links(database, lookup, &links)?);
    Ok(owned.filter_map(|(clicks, owner)| Some(LinkGroup { owner: owner?, clicks })).collect())
}

/// Sums clicks, counting referrers by position so that each name is handled once.
struct ClickSummer<'a> {
    counts: Counts,
    batch: &'a ClickBatch,
    by_position: Vec<u64>,
    seen: Vec<usize>,
}

impl<'a> ClickSummer<'a> {
    fn new(batch: &'a ClickBatch) -> Self {
        let by_position = vec![0; batch.referrers.values.len()];
        Self { counts: Counts::new(), batch, by_position, seen: Vec::new() }
    }

    /// Replaces `encoded` with the sum of some groups of one hour.
    fn sum(&mut self, groups: &[LinkGroup<'_>], encoded: &mut Vec<u8>) {
        let ClickBatch { referrers, targets, hours, .. } = self.batch;
        let hour = (hours.values[groups[0].clicks[0].hour()] % 24) as usize;
        for click in groups.iter().flat_map(|group| group.clicks) {
            self.counts.add_click(click, hour);
            if click.is_bot() {
                continue;
            }
            let position = usize::from(click.referrer);
            if self.by_position[position] == 0 {
                self.seen.push(position);
            }
            self.by_position[position] += 1;
            if let Some(target) = targets.values.get(usize::from(click.target)) {
                self.counts.targets.add(&target.get().to_le_bytes(), 1);
            }
        }
        for position in self.seen.drain(..) {
            let count = std::mem::take(&mut self.by_position[position]);
            self.counts.referrers.add(referrers.values[position].as_bytes(), count);
        }
        self.counts.drain_into(encoded);
    }
}
