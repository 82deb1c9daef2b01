//! Finds an owner's most clicked links in a span, without reading all of its links.
//!
//! The runs' leaders are the candidates. The likeliest are counted exactly, until the lists show that
//! no other link can have more than the tenth, or until that has cost too much.

use rustc_hash::{FxHashMap, FxHashSet};

use super::EVERYONE;
use super::leaders::{Largest, Leaders};
use super::pages::{runs_of_days, scan};
use super::read::Part;
use super::source::Source;
use super::sum::clicks_inside;
use crate::analytics::Result;
use crate::analytics::period::Period;
use crate::analytics::stats::TopLinks;

/// How many more candidates each round counts.
const ROUNDS: [usize; 2] = [16, 112];
/// How much of the runs that the span cuts is read, to rank their links by the span alone: 64 MB each.
const CUT_RUN_MAX_PAGES: usize = 16 * 1024;

struct List {
    leaders: Leaders,
    period: Period,
    /// The part of the period that is in the span.
    share: f64,
    /// `None` for another node's.
    run: Option<i64>,
}

/// `owner` is `None` if this node has no clicks of it, and `clicks` is the owner's total in the span.
pub fn find(
    source: &Source,
    owner: Option<i64>,
    others: Vec<Part>,
    clicks: u64,
) -> Result<TopLinks> {
    let list =
        |leaders, period, run| List { leaders, period, share: source.span.share_of(period), run };
    let mut lists: Vec<_> =
        others.into_iter().map(|it| list(it.leaders, it.period, None)).collect();
    if let Some(owner) = owner {
        for (run, period) in runs_of_days(&source.database, &source.span.days())? {
            lists.push(list(Leaders::load(&source.database, run, owner)?, period, Some(run)));
        }
    }
    lists.retain(|list| list.share > 0.0);

    let (mut top, mut counted, mut uncounted_clicks) =
        (TopLinks::default(), FxHashSet::default(), clicks);
    for (round, size) in ROUNDS.into_iter().enumerate() {
        if let (1, Some(owner)) = (round, owner) {
            lists.iter_mut().try_for_each(|list| list.narrow_to_span(source, owner))?;
        }
        let (mut candidates, others_at_most) = pick(&lists, &counted, size);
        candidates.sort_unstable();
        let found =
            source.count_links(&candidates, |day, it| clicks_inside(&source.span, day, it))?;
        uncounted_clicks =
            uncounted_clicks.saturating_sub(found.iter().map(|it| it.clicks()).sum());
        counted.extend(candidates);
        top.extend(found);
        top.is_exact = others_at_most.min(uncounted_clicks) <= top.least_clicks();
        if top.is_exact {
            break;
        }
    }
    Ok(top)
}

/// Returns the likeliest links that are not yet counted, and the most clicks that any other can have.
fn pick(lists: &[List], counted: &FxHashSet<u64>, size: usize) -> (Vec<u64>, u64) {
    let mut by_link = FxHashMap::<u64, (f64, u64)>::default();
    for list in lists {
        for (clicks, link) in list.leaders.entries.iter().filter(|it| !counted.contains(&it.1)) {
            let (likely, listed) = by_link.entry(*link).or_default();
            (*likely, *listed) = (*likely + *clicks as f64 * list.share, *listed + clicks);
        }
    }
    let mut ranked: Vec<_> = by_link.into_iter().collect();
    ranked.sort_unstable_by(|a, b| b.1.0.total_cmp(&a.1.0).then(a.0.cmp(&b.0)));
    let (picked, others) = ranked.split_at(size.min(ranked.len()));
    let slack: u64 = lists.iter().map(|list| list.leaders.slack).sum();
    let listed = others.iter().map(|(_, (_, listed))| *listed).max().unwrap_or(0);
    (picked.iter().map(|(link, _)| *link).collect(), listed + slack)
}

impl List {
    /// Replaces the leaders of a run that the span cuts, which may all have been clicked outside it.
    fn narrow_to_span(&mut self, source: &Source, owner: i64) -> Result<()> {
        let is_cut = self.share < 1.0 && !self.leaders.entries.is_empty();
        let Some(run) = self.run.filter(|_| is_cut) else { return Ok(()) };
        let mut largest = Largest::default();
        let unread = scan(&source.database, run, (0, CUT_RUN_MAX_PAGES), |record| {
            if [record.owner, EVERYONE].contains(&owner) {
                let [humans, bots] = clicks_inside(&source.span, self.period.day(), record.counts)?;
                largest.add((humans + bots, record.link));
            }
            Ok(())
        })?;
        if unread.is_none() {
            (self.leaders, self.share) = (Leaders::default(), 1.0);
            largest.add_to(&mut self.leaders);
        }
        Ok(())
    }
}
