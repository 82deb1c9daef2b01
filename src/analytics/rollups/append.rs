//! Sums a batch of facts and writes it: a new run for each day in it, and the owners' totals.

use std::sync::Arc;

use rusqlite::Connection;
use rustc_hash::FxHashMap;

use super::leaders::Contest;
use super::pages::{Record, RunWriter, new_run};
use super::tally::{LINK_REFERRERS_MAX, Tally};
use super::{Changes, EVERYONE, Subject, totals};
use crate::analytics::batch::{Batch, Fact};
use crate::analytics::{Error, LinkLookup};

/// One link's facts on one day.
struct Group<'a> {
    owner: i64,
    facts: &'a [Fact],
}

/// Writes the whole batch or none of it. Clicks on links deleted meanwhile are left out.
pub fn append(
    database: &Connection,
    batch: &mut Batch,
    directory: &dyn LinkLookup,
) -> Result<Changes, Error> {
    let mut changes = Changes::new();
    batch.facts.sort_unstable_by_key(|fact| fact.key);
    let transaction = database.unchecked_transaction()?;
    let mut adder = Adder::new(&batch.referrers);
    for facts in batch.facts.chunk_by(|a, b| a.day() == b.day()) {
        let day = facts[0].day();
        let mut groups = group_by_link(database, facts, directory)?;
        write_run(database, day, &groups, &mut adder)?;
        changes.extend(groups.iter().map(|group| (day, Subject::Link(group.facts[0].link()))));

        groups.sort_by_key(|group| group.owner);
        for owned in groups.chunk_by(|a, b| a.owner == b.owner) {
            totals::add(database, owned[0].owner, day, adder.sum(owned))?;
            changes.push((day, Subject::Owner(owned[0].owner)));
        }
        totals::add(database, EVERYONE, day, adder.sum(&groups))?;
        changes.push((day, Subject::Owner(EVERYONE)));
    }
    transaction.commit()?;
    Ok(changes)
}

fn group_by_link<'a>(
    database: &Connection,
    facts: &'a [Fact],
    directory: &dyn LinkLookup,
) -> Result<Vec<Group<'a>>, Error> {
    let mut by_link = facts.chunk_by(|a, b| a.key == b.key);
    let links: Vec<u64> = by_link.clone().map(|facts| facts[0].link()).collect();

    // Owners are first numbered within the batch, so that the directory waits for no disk.
    let mut positions = FxHashMap::<String, i64>::default();
    let mut groups = Vec::with_capacity(links.len());
    directory.owners(&links, &mut |name| {
        let (Some(facts), Some(name)) = (by_link.next(), name) else { return };
        let owner = positions.get(name).copied().unwrap_or_else(|| {
            let position = positions.len() as i64;
            positions.insert(name.to_owned(), position);
            position
        });
        groups.push(Group { owner, facts });
    });
    let mut numbers = vec![0; positions.len()];
    for (name, position) in positions {
        numbers[position as usize] = totals::find_or_add_owner(database, &name)?;
    }
    groups.iter_mut().for_each(|group| group.owner = numbers[group.owner as usize]);
    Ok(groups)
}

fn write_run(
    database: &Connection,
    day: i64,
    groups: &[Group<'_>],
    adder: &mut Adder<'_>,
) -> Result<(), Error> {
    let run = new_run(database, day, 0)?;
    let mut writer = RunWriter::new(database, run);
    let mut contest = Contest::default();
    let mut tally = Vec::new();
    for group in groups {
        adder.sum(std::slice::from_ref(group)).drain_into(&mut tally, LINK_REFERRERS_MAX);
        let record = Record { link: group.facts[0].link(), owner: group.owner, tally: &tally };
        writer.push(record)?;
        contest.enter(record);
    }
    writer.flush()?;
    contest.save(database, run)
}

/// Sums facts, counting referrers by position so that each name is handled once.
struct Adder<'a> {
    tally: Tally,
    referrers: &'a [Arc<str>],
    counts: Vec<u64>,
    seen: Vec<usize>,
}

impl<'a> Adder<'a> {
    fn new(referrers: &'a [Arc<str>]) -> Self {
        Self { tally: Tally::new(), referrers, counts: vec![0; referrers.len()], seen: Vec::new() }
    }

    /// The caller must drain the result.
    fn sum(&mut self, groups: &[Group<'_>]) -> &mut Tally {
        for fact in groups.iter().flat_map(|group| group.facts) {
            self.tally.add_fact(fact);
            if !fact.is_bot() {
                let position = usize::from(fact.referrer);
                if self.counts[position] == 0 {
                    self.seen.push(position);
                }
                self.counts[position] += 1;
            }
        }
        for position in self.seen.drain(..) {
            let count = std::mem::take(&mut self.counts[position]);
            self.tally.add_referrer(self.referrers[position].as_bytes(), count);
        }
        &mut self.tally
    }
}
