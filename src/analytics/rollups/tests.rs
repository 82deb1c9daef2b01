//! The rollups against a plain list of clicks, with merges and deletions caught half way.

use std::collections::{BTreeMap, HashSet};

use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::append::append;
use super::delete::{Sweep, delete_links, expire_step};
use super::file::{ROLLUPS_FILE, check, copy, open_for_writing};
use super::merge::merge_step;
use super::query::stats;
use super::*;
use crate::analytics::batch::{ClickBatch, PackedClick};
use crate::analytics::{DAY_SECS, Interval, LinkLookup, Share, Stats, StatsQuery, StatsScope};
use crate::visitor::{Agent, AgentKind, BROWSERS, Country, OTHER};

const FIRST_DAY: i64 = 20_000;
const START: u64 = FIRST_DAY as u64 * DAY_SECS;

#[derive(Clone)]
struct TestClick {
    link: u64,
    time: u64,
    bot: bool,
    browser: u8,
    referrer: String,
}

fn human(link: u64, time: u64) -> TestClick {
    TestClick { link, time, bot: false, browser: 1, referrer: "example.com".into() }
}

fn owner_of(link: u64) -> &'static str {
    ["even", "odd"][link as usize % 2]
}

#[derive(Default)]
struct TestLinks(Mutex<HashSet<u64>>);

impl LinkLookup for TestLinks {
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>)) {
        let deleted = self.0.lock();
        links.iter().for_each(|link| each((!deleted.contains(link)).then(|| owner_of(*link))));
    }

    fn domain(&self, _: u32) -> Option<String> {
        None
    }
}

struct Rig {
    folder: tempfile::TempDir,
    database: Connection,
    deleted: TestLinks,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let database = open_for_writing(folder.path()).unwrap();
        Self { folder, database, deleted: TestLinks::default() }
    }

    fn try_append(&self, clicks: &[TestClick]) -> Result<()> {
        let mut batch = ClickBatch::default();
        for click in clicks {
            let kind = if click.bot { AgentKind::Bot } else { AgentKind::Human };
            let agent = Agent { kind, browser: click.browser, ..Agent::default() };
            let referrer = batch.intern_referrer(&click.referrer.as_str().into());
            batch.clicks.push(PackedClick::new(
                click.link,
                click.time,
                agent,
                Country(0),
                referrer,
            ));
        }
        append(&self.database, &mut batch, &self.deleted).map(drop)
    }

    fn append(&self, clicks: &[TestClick]) {
        self.try_append(clicks).unwrap();
    }

    fn delete(&self, mut links: Vec<u64>) {
        self.deleted.0.lock().extend(&links);
        delete_links(&self.database, &mut links).unwrap();
    }

    fn merge_all(&self, current_day: i64) {
        while merge_step(&self.database, current_day).unwrap() {}
    }

    fn stats(&self, scope: StatsScope, from: u64, to: u64) -> Stats {
        let query = StatsQuery { scope, from, to, interval: Interval::Day, zone: TimeZone::UTC };
        stats(self.folder.path(), None, &query).unwrap()
    }

    fn all(&self, scope: StatsScope) -> Stats {
        self.stats(scope, START, START + 30 * DAY_SECS)
    }

    fn count(&self, sql: &str) -> i64 {
        self.database.query_row(&format!("SELECT {sql}"), [], |row| row.get(0)).unwrap()
    }
}

fn by_name(shares: &[Share]) -> BTreeMap<&str, u64> {
    shares.iter().map(|share| (share.name.as_str(), share.clicks)).collect()
}

fn counted<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, u64> {
    keys.fold(BTreeMap::new(), |mut counts, key| {
        *counts.entry(key).or_default() += 1;
        counts
    })
}

fn assert_matches(rig: &Rig, clicks: &[TestClick], scope: StatsScope) {
    let stats = rig.all(scope.clone());
    let clicks = clicks.iter().filter(|click| match &scope {
        StatsScope::Link(link) => click.link == *link,
        StatsScope::Owner(owner) => owner_of(click.link) == owner,
        StatsScope::Everyone => true,
    });
    let by_day = counted(clicks.clone().map(|click| ((click.time - START) / DAY_SECS, click.bot)));
    for (day, point) in (0..).zip(&stats.series) {
        let expected = |bot| by_day.get(&(day, bot)).copied().unwrap_or(0);
        assert_eq!((point.humans, point.bots), (expected(false), expected(true)), "{scope:?}");
    }
    let humans = clicks.clone().filter(|click| !click.bot);
    let browsers = counted(humans.clone().map(|click| BROWSERS[click.browser as usize]));
    assert_eq!(by_name(&stats.browsers), browsers);
    assert_eq!(by_name(&stats.referrers), counted(humans.map(|click| click.referrer.as_str())));
    if !matches!(scope, StatsScope::Link(_)) {
        let by_link = counted(clicks.map(|click| click.link));
        assert!(stats.top_links.iter().all(|top| by_link[&top.link] == top.humans + top.bots));
        let mut largest: Vec<u64> = by_link.into_values().collect();
        largest.sort_by(|a, b| b.cmp(a));
        let top: Vec<u64> = stats.top_links.iter().map(|top| top.humans + top.bots).collect();
        assert_eq!(top[..3], largest[..3]);
    }
}

#[test]
fn answers_match_the_clicks_at_every_stage_of_merging_and_deleting() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut rig = Rig::new();
    let mut clicks: Vec<TestClick> = Vec::new();
    let mut caught_merging = 0;
    for round in 0..70 {
        let now = START + round * DAY_SECS / 25;
        let click = |_| TestClick {
            link: 2000f64.powf(random.f64()) as u64,
            time: now + random.u64(..DAY_SECS / 20),
            bot: random.u8(..4) == 0,
            browser: random.u8(..5),
            referrer: format!("site{}.example", random.u8(..20)),
        };
        let fresh: Vec<_> = (0..250).map(click).collect();
        rig.append(&fresh);
        clicks.extend(fresh);
        for _ in 0..random.u8(..8) {
            merge_step(&rig.database, (now / DAY_SECS) as i64).unwrap();
        }
        if round % 9 == 8 {
            rig.delete(vec![random.u64(..10), random.u64(..100), random.u64(..2000)]);
            rig.database = open_for_writing(rig.folder.path()).unwrap();
        }
        clicks.retain(|click| !rig.deleted.0.lock().contains(&click.link));
        if round % 3 == 2 {
            caught_merging += rig.count("count(merging_into) > 0 FROM run");
            for scope in [
                StatsScope::Everyone,
                StatsScope::Owner("odd".into()),
                StatsScope::Link(random.u64(..40)),
            ] {
                assert_matches(&rig, &clicks, scope);
            }
        }
    }
    assert!(caught_merging > 3);
    rig.merge_all(FIRST_DAY + 9);
    assert_eq!(rig.count("count(*) FROM run"), 3, "one run for each complete day");
    assert_matches(&rig, &clicks, StatsScope::Everyone);
    check(rig.folder.path()).unwrap();
}

#[test]
fn a_span_counts_only_its_own_quarters_even_for_top_links() {
    let rig = Rig::new();
    rig.append(&[
        human(1, START),
        human(1, START + 899),
        human(2, START + 900),
        human(1, START + 1800),
    ]);
    let stats = rig.stats(StatsScope::Everyone, START + 900, START + 1800);
    assert_eq!(stats.clicks, 1);
    assert_eq!(stats.top_links.iter().map(|top| top.link).collect::<Vec<_>>(), [2]);
    assert_eq!(rig.stats(StatsScope::Link(2), START + 3600, START + 7200).browsers, []);
}

#[test]
fn made_up_referrers_are_folded_and_a_real_one_stays() {
    let rig = Rig::new();
    for round in 0..20 {
        let made_up = |n| TestClick { referrer: format!("{round}-{n}.example"), ..human(1, START) };
        let real = [human(1, START), human(1, START), human(2, START)];
        rig.append(&(0..1000).map(made_up).chain(real).collect::<Vec<_>>());
    }
    rig.merge_all(FIRST_DAY + 1);
    assert!(rig.count("sum(length(data)) FROM page") < 2000);
    assert!(rig.count("max(length(data)) FROM total") < 6000);
    let stats = rig.all(StatsScope::Link(1));
    assert_eq!(by_name(&stats.referrers)["example.com"], 40);
    assert!(by_name(&stats.referrers)[OTHER] > 19_000);
    assert_eq!(by_name(&stats.referrers).values().sum::<u64>(), stats.humans);

    rig.delete(vec![1]);
    assert_eq!(by_name(&rig.all(StatsScope::Everyone).referrers), [("example.com", 20)].into());
}

#[test]
fn top_links_are_found_again_when_all_the_listed_ones_are_deleted() {
    let rig = Rig::new();
    rig.append(
        &(0..300).chain(0..200).chain([250]).map(|link| human(link, START)).collect::<Vec<_>>(),
    );
    rig.delete((0..250).collect());
    rig.merge_all(FIRST_DAY);
    let top = rig.all(StatsScope::Everyone).top_links;
    assert_eq!((top.len(), top[0].link, top[0].humans), (10, 250, 2));
}

#[test]
fn a_sweep_finds_deletions_that_were_not_reported() {
    let rig = Rig::new();
    rig.append(&(0..20_000).map(|link| human(link, START)).collect::<Vec<_>>());
    rig.append(&[human(30_000, START + DAY_SECS)]);
    rig.deleted.0.lock().extend([0, 19_999, 30_000]);
    let mut sweep = Sweep::default();
    let found = std::iter::from_fn(|| sweep.step(&rig.database, &rig.deleted).unwrap());
    assert_eq!(found.flatten().collect::<Vec<_>>(), [0, 19_999, 30_000]);
}

#[test]
fn expired_days_leave_no_rows() {
    let rig = Rig::new();
    rig.append(&[human(1, START), human(1, START + DAY_SECS)]);
    while expire_step(&rig.database, FIRST_DAY + 1).unwrap() {}
    assert_eq!(rig.all(StatsScope::Link(1)).clicks, 1);
    while expire_step(&rig.database, FIRST_DAY + 2).unwrap() {}
    for table in ["run", "page", "leaders", "total"] {
        assert_eq!(rig.count(&format!("count(*) FROM {table}")), 0, "{table}");
    }
}

#[test]
fn a_batch_that_meets_a_full_disk_is_counted_once_when_tried_again() {
    let rig = Rig::new();
    let clicks: Vec<_> = (0..5000).map(|link| human(link, START)).collect();
    rig.database.pragma_update(None, "max_page_count", 20).unwrap();
    assert!(matches!(rig.try_append(&clicks), Err(Error::Database(_))));
    assert_eq!(rig.all(StatsScope::Everyone).clicks, 0);
    rig.database.pragma_update(None, "max_page_count", 20_000).unwrap();
    rig.append(&clicks);
    assert_eq!(rig.all(StatsScope::Everyone).clicks, 5000);
}

#[test]
fn garbage_for_a_version_is_damage_and_not_a_newer_format() {
    let rig = Rig::new();
    rig.database.pragma_update(None, "user_version", 0x5a5a_5a5a).unwrap();
    assert!(matches!(open_for_writing(rig.folder.path()), Err(Error::Damaged(_))));
}

#[test]
fn check_notices_a_changed_count() {
    let rig = Rig::new();
    rig.append(&[human(1, START)]);
    let mut page: Vec<u8> =
        rig.database.query_row("SELECT data FROM page", [], |row| row.get(0)).unwrap();
    page[3] += 1;
    rig.database.execute("UPDATE page SET data = ?1", [page]).unwrap();
    assert!(matches!(check(rig.folder.path()), Err(Error::Damaged(_))));
}

#[test]
fn a_copy_is_sound_and_leaves_out_what_came_later() {
    let (rig, restored) = (Rig::new(), tempfile::tempdir().unwrap());
    rig.append(&[human(1, START)]);
    std::fs::create_dir(restored.path().join("analytics")).unwrap();
    copy(rig.folder.path(), &restored.path().join(ROLLUPS_FILE)).unwrap();
    rig.append(&[human(1, START)]);
    check(restored.path()).unwrap();
    let database = open_for_writing(restored.path()).unwrap();
    assert_eq!(Rig { folder: restored, database, ..rig }.all(StatsScope::Link(1)).clicks, 1);
}
