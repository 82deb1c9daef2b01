//! Two nodes' rollups against a plain list of clicks, over twelve days of a virtual clock, with
//! deletions, changes of owner, and merges caught half way.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::file::{check, open_for_writing};
use super::rig::*;
use crate::analytics::period::{DAY_SECS, HOUR_SECS, QUARTER_SECS};
use crate::analytics::{NodeTotal, OtherNodes, Stats};
use crate::visitor::BROWSERS;

const OWNERS: [&str; 3] = ["even", "odd", "third"];
const LINKS: u64 = 1500;

/// What the second node has sent.
#[derive(Default)]
struct Sent(Mutex<BTreeMap<(Vec<u8>, i64), NodeTotal>>);

fn two_nodes() -> (Rig, Rig, Arc<Sent>) {
    let (here, sent) = (Rig::new(), Arc::new(Sent::default()));
    let there = Rig { links: here.links.clone(), ..Rig::new() };
    here.changes.other_nodes.set(sent.clone()).ok();
    there.changes.other_nodes.set(Arc::new(Sent::default())).ok();
    (here, there, sent)
}

impl Sent {
    /// Returns the size of the largest report.
    fn receive(&self, from: &Rig, all: bool, is_down: bool) -> usize {
        let mut largest = 0;
        let mut send = |totals: Vec<NodeTotal>| {
            largest = largest.max(totals.iter().map(|total| total.body.len()).sum());
            let rows = totals.into_iter().map(|it| ((it.key.clone(), it.period), it));
            self.0.lock().extend(rows.filter(|_| !is_down));
            !is_down
        };
        from.changes.send(from.folder.path(), all, &mut send).unwrap();
        largest
    }
}

impl OtherNodes for Sent {
    fn totals(
        &self,
        keys: &[Vec<u8>],
        periods: &[RangeInclusive<i64>; 3],
    ) -> Result<Vec<(i64, NodeTotal)>, String> {
        let rows = self.0.lock();
        let of_key = |key: &Vec<u8>| rows.range((key.clone(), 0)..(key.clone(), i64::MAX));
        let wanted = keys
            .iter()
            .flat_map(of_key)
            .filter(|(at, _)| periods.iter().any(|it| it.contains(&at.1)));
        Ok(wanted.map(|(_, total)| (2, total.clone())).collect())
    }
}

fn counted<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, u64> {
    keys.fold(BTreeMap::new(), |mut counts, key| {
        *counts.entry(key).or_default() += 1;
        counts
    })
}

fn seconds(time: &str) -> u64 {
    time.parse::<jiff::Timestamp>().unwrap().as_second() as u64
}

/// Asserts that a list has at least the humans of `least`, and at most those of `most`.
fn assert_between<'a, K: Ord + std::fmt::Debug>(
    list: BTreeMap<K, u64>,
    [least, most]: [&[&'a TestClick]; 2],
    name: impl Fn(&'a TestClick) -> Option<K>,
) {
    let [least, most] =
        [least, most].map(|it| counted(it.iter().filter(|it| !it.bot).filter_map(|it| name(it))));
    assert!(least.iter().all(|(name, count)| list.get(name) >= Some(count)), "{list:?} {least:?}");
    assert!(list.iter().all(|(name, count)| most.get(name) >= Some(count)), "{list:?} {most:?}");
}

fn assert_matches(stats: &Stats, clicks: &[&TestClick], span: Range<u64>, now: u64, scope: &Scope) {
    let within = |times: Range<u64>| {
        clicks.iter().copied().filter(|it| times.contains(&it.time)).collect::<Vec<_>>()
    };
    let inside = within(span.clone());
    let by_day = counted(inside.iter().map(|click| (click.time / DAY_SECS, click.bot)));
    for point in &stats.series {
        let expected =
            |bot| by_day.get(&(seconds(&point.at) / DAY_SECS, bot)).copied().unwrap_or(0);
        assert_eq!((point.humans, point.bots), (expected(false), expected(true)));
    }
    assert_eq!(stats.clicks, inside.len() as u64);

    // The lists reach no further than the hour in the last week, and than the day before that.
    let listed = seconds(&stats.lists_from)..seconds(&stats.lists_to);
    let unit = |time: u64| if time + 7 * DAY_SECS >= now { HOUR_SECS } else { DAY_SECS };
    assert!(
        (span.start / unit(span.start) * unit(span.start)..=span.start).contains(&listed.start)
    );
    assert!((span.end..=span.end.next_multiple_of(unit(span.end))).contains(&listed.end));
    let bounds = [&inside[..], &within(listed)];
    assert_between(by_name(&stats.browsers), bounds, |it| Some(BROWSERS[it.browser as usize]));
    assert_between(by_name(&stats.referrers), bounds, |it| Some(it.referrer.as_str()));
    if matches!(scope, Scope::Links(links) if links.len() == 1) {
        let targets = stats.targets.iter().map(|(key, count)| (*key, *count)).collect();
        assert_between(targets, bounds, |it| Some(it.target).filter(|key| *key != 0));
    }

    let by_link = counted(inside.iter().map(|click| click.link));
    let top = &stats.top_links;
    assert!(top.links.iter().all(|top| by_link[&top.link] == top.clicks()));
    let mut largest: Vec<_> = by_link.into_values().collect();
    largest.sort_by_key(|clicks| Reverse(*clicks));
    largest.truncate(10);
    let found: Vec<_> = top.links.iter().map(|top| top.clicks()).collect();
    assert!(found == largest || !top.is_exact, "{found:?} {largest:?}");
}

fn random_clicks(random: &mut Rng, times: Range<u64>) -> Vec<TestClick> {
    // Now and then a crowd of other links is busy for a moment.
    let (crowd, moment) = (random.u8(..6) == 0, random.u64(times.clone()));
    let click = |number: u64| TestClick {
        link: if crowd { 1000 + number % 150 } else { 1000f64.powf(random.f64()) as u64 },
        time: if crowd { moment } else { random.u64(times.clone()) },
        bot: random.u8(..4) == 0,
        browser: random.u8(..5),
        referrer: format!("site{}.example", random.u8(..20)),
        target: random.u64(..3),
    };
    (0..if crowd { 300 } else { 100 }).map(click).collect()
}

/// Returns how many top lists were asked for, how many were exact, and how often a merge was open.
fn run(seed: u64) -> [u64; 3] {
    let mut random = Rng::with_seed(seed);
    let (mut here, there, sent) = two_nodes();
    let (mut clicks, mut now, mut seen) = (Vec::new(), START, [0; 3]);
    while now < START + 12 * DAY_SECS {
        let times = now..now + random.choice([600, HOUR_SECS, 9 * HOUR_SECS]).unwrap();
        now = times.end;
        let fresh = random_clicks(&mut random, times);
        [&here, &here, &there][random.usize(..3)].append(&fresh);
        clicks.extend(fresh);
        for _ in 0..random.u8(..12) {
            here.merge_once(now);
            there.merge_once(now);
        }
        if random.u8(..5) == 0 {
            let changed = [random.u64(..20), random.u64(..100), random.u64(..LINKS)];
            for link in changed.into_iter().filter(|link| here.links.owner(*link).is_some()) {
                here.links.0.lock().insert(link, OWNERS.get(random.usize(..5)).copied());
            }
            [&here, &there].iter().for_each(|rig| rig.revise(&changed, now));
            here.database = open_for_writing(here.folder.path()).unwrap();
        }
        let is_down = random.u8(..4) == 0;
        sent.receive(&there, random.u8(..30) == 0, is_down);
        if is_down || random.bool() {
            continue;
        }
        seen[2] += here.count("count(merging_into) > 0 FROM run") as u64;
        let share = random.choice([0.25, 0.9, 1.0]).unwrap();
        let tagged = (0..LINKS).filter(|_| random.f64() < share).collect();
        let owner = Scope::Owner(random.choice(OWNERS).unwrap());
        for scope in
            [Scope::Everyone, owner, Scope::Links(vec![random.u64(..20)]), Scope::Links(tagged)]
        {
            let is_in_scope = |click: &&TestClick| match (here.links.owner(click.link), &scope) {
                (None, _) => false,
                (Some(owner), Scope::Owner(wanted)) => owner == *wanted,
                (_, Scope::Links(links)) => links.binary_search(&click.link).is_ok(),
                (_, Scope::Everyone) => true,
            };
            let unit = random.choice([QUARTER_SECS, HOUR_SECS]).unwrap();
            let from = random.u64(START..now) / unit * unit;
            let to =
                (from + random.choice([1, DAY_SECS, 9 * DAY_SECS]).unwrap()).next_multiple_of(unit);
            let stats = here.stats(&scope, from, to);
            assert_matches(
                &stats,
                &clicks.iter().filter(is_in_scope).collect::<Vec<_>>(),
                from..to,
                now,
                &scope,
            );
            seen = [seen[0] + 1, seen[1] + u64::from(stats.top_links.is_exact), seen[2]];
        }
    }
    assert!(here.count("count(*) FROM section") > 0);
    check(here.folder.path()).unwrap();
    seen
}

#[test]
fn answers_match_the_clicks_at_every_stage() {
    let rounds = std::env::var("ROLLUP_ROUNDS").map_or(3, |it| it.parse().unwrap());
    let mut seen = [0; 3];
    for seed in 0..rounds {
        println!("seed {seed}");
        seen.iter_mut().zip(run(seed)).for_each(|(sum, more)| *sum += more);
    }
    let [asked, exact, merging] = seen;
    assert!(exact * 10 >= asked * 9 && merging > 3, "{seen:?}");
}

#[test]
fn an_hour_that_comes_to_equal_its_day_again_is_not_out_of_date() {
    let (here, there, sent) = two_nodes();
    let later = START + HOUR_SECS;
    there.append(&[human(1, START), human(2, later)]);
    let steps: [&dyn Fn(); 3] =
        [&|| there.delete(&[1]), &|| there.append(&[human(3, later)]), &|| there.delete(&[2])];
    for step in steps {
        sent.receive(&there, false, false);
        step();
    }
    sent.receive(&there, false, false);
    assert_eq!(here.stats(&Scope::Everyone, later, later + 1).top_links.links[0].link, 3);
}

#[test]
fn top_links_are_sent_for_a_day_that_the_released_version_has_merged() {
    let (here, there, sent) = two_nodes();
    there.append(&[human(1, START), human(2, START + HOUR_SECS)]);
    there.database.execute("UPDATE run SET hour = NULL", []).unwrap();
    sent.receive(&there, true, false);
    assert_eq!(here.stats(&Scope::Everyone, START, START + 1).top_links.links[0].link, 1);
}

#[test]
fn links_with_long_referrers_are_sent_in_reports_of_bounded_size() {
    let (here, there, sent) = two_nodes();
    for link in 0..200 {
        let click = |n| TestClick { referrer: format!("{n:0250}"), ..human(link, START) };
        there.append(&(0..250).map(click).collect::<Vec<_>>());
    }
    assert!(sent.receive(&there, false, false) < 5 << 20);
    assert_eq!(here.all(Scope::Links((0..200).collect())).humans, 200 * 250);
}
