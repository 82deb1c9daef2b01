//! The rollups' particular cases. `model_tests.rs` holds them to a plain list of clicks.

use super::expire::expire_step;
use super::file::{ROLLUPS_FILE, check, copy, open_for_writing};
use super::revise::Sweep;
use super::rig::*;
use super::*;
use crate::analytics::Miss;
use crate::analytics::period::{DAY_SECS, HOUR_SECS};
use crate::visitor::OTHER;

fn from_hosts(link: u64, name: &str, hosts: usize, times: usize) -> Vec<TestClick> {
    let click =
        |n| TestClick { referrer: format!("{name}{}.example", n % hosts), ..human(link, START) };
    (0..hosts * times).map(click).collect()
}

#[test]
fn links_that_were_busy_just_before_a_span_hide_none_of_its_top_links() {
    for is_old in [false, true] {
        let rig = Rig::new();
        let noon = START + 12 * HOUR_SECS;
        rig.append(&(0..3000).map(|n| human(n % 300, noon)).collect::<Vec<_>>());
        rig.append(&[1000, 1000, 1001].map(|link| human(link, noon + 900)));
        rig.merge_all(START + if is_old { 20 } else { 1 } * DAY_SECS);
        let top = rig.stats(&Scope::Everyone, noon + 900, noon + DAY_SECS).top_links;
        let found: Vec<_> = top.links.iter().map(|top| (top.link, top.humans)).collect();
        assert_eq!((found, top.is_exact), (vec![(1000, 2), (1001, 1)], true));
    }
}

#[test]
fn a_deleted_link_takes_all_its_referrers_and_no_others() {
    for hosts in [60, 300, 1000] {
        let rig = Rig::new();
        rig.append(&[from_hosts(2, "spam", hosts, 2), from_hosts(4, "real", 20, 1)].concat());
        rig.append(&from_hosts(2, "spam", hosts, 1));
        rig.merge_all(START + DAY_SECS);
        rig.delete(&[2]);
        let expected = rig.all(Scope::Links(vec![4])).referrers;
        assert_eq!(expected.len(), 20);
        for scope in [Scope::Owner("even"), Scope::Everyone] {
            assert_eq!(rig.all(scope.clone()).referrers, expected, "{hosts}");
            assert_eq!(rig.stats(&scope, START, START + HOUR_SECS).referrers, expected, "{hosts}");
        }
    }
}

#[test]
fn lists_of_old_days_say_how_far_they_reach() {
    let rig = Rig::new();
    rig.append(&[1, 5, 23].map(|hour| human(1, START + hour * HOUR_SECS)));
    let ask = || rig.stats(&Scope::Everyone, START + 2 * HOUR_SECS, START + 6 * HOUR_SECS);
    rig.merge_all(START + 8 * DAY_SECS);
    let recent = ask();
    assert_eq!((recent.humans, recent.browsers[0].clicks), (1, 1));
    assert_eq!((recent.lists_from, recent.lists_to), (recent.from, recent.to));

    rig.merge_all(START + 9 * DAY_SECS);
    let old = ask();
    assert_eq!((old.humans, old.browsers[0].clicks), (1, 3));
    assert_eq!([old.lists_from, old.lists_to], ["2024-10-04T01:00:00Z", "2024-10-04T23:15:00Z"]);
    assert_eq!((rig.count("count(*) FROM run"), rig.count("count(*) FROM total")), (1, 2));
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
    let stats = rig.stats(&Scope::Everyone, START + 900, START + 1800);
    assert_eq!(stats.clicks, 1);
    assert_eq!(stats.top_links.links.iter().map(|top| top.link).collect::<Vec<_>>(), [2]);
    assert_eq!(rig.stats(&Scope::Links(vec![2]), START + 3600, START + 7200).browsers, []);
}

#[test]
fn made_up_referrers_are_folded_and_a_real_one_stays() {
    let rig = Rig::new();
    for round in 0..20 {
        let made_up = |n| TestClick { referrer: format!("{round}-{n}.example"), ..human(1, START) };
        let real = [human(1, START), human(1, START), human(2, START)];
        rig.append(&(0..1000).map(made_up).chain(real).collect::<Vec<_>>());
    }
    rig.merge_all(START + DAY_SECS);
    assert!(rig.count("sum(length(data)) FROM page") < 6000);
    assert!(rig.count("max(length(data)) FROM total") < 6000);
    let stats = rig.all(Scope::Links(vec![1]));
    assert_eq!(by_name(&stats.referrers)["example.com"], 40);
    assert!(by_name(&stats.referrers)[OTHER] > 19_000);
    assert_eq!(by_name(&stats.referrers).values().sum::<u64>(), stats.humans);

    rig.delete(&[1]);
    assert_eq!(by_name(&rig.all(Scope::Everyone).referrers), [("example.com", 20)].into());
}

#[test]
fn top_links_are_found_again_when_all_the_listed_ones_are_deleted() {
    let rig = Rig::new();
    rig.append(
        &(0..300).chain(0..200).chain([250]).map(|link| human(link, START)).collect::<Vec<_>>(),
    );
    rig.delete(&Vec::from_iter(0..250));
    rig.merge_all(START);
    let top = rig.all(Scope::Everyone).top_links.links;
    assert_eq!((top.len(), top[0].link, top[0].humans), (10, 250, 2));
}

#[test]
fn a_sweep_finds_changes_that_were_not_reported() {
    let rig = Rig::new();
    rig.append(&(0..20_000).map(|link| human(link, START)).collect::<Vec<_>>());
    rig.append(&[human(30_000, START + DAY_SECS)]);
    rig.links.0.lock().extend([(0, None), (7, Some("even")), (19_999, None), (30_000, None)]);
    let mut sweep = Sweep::default();
    let found = std::iter::from_fn(|| sweep.step(&rig.database, &*rig.links).unwrap());
    assert_eq!(found.flatten().collect::<Vec<_>>(), [0, 7, 19_999, 30_000]);
}

#[test]
fn expired_days_leave_no_rows() {
    let rig = Rig::new();
    rig.append(&[human(1, START), human(1, START + DAY_SECS)]);
    while expire_step(&rig.database, FIRST_DAY + 1).unwrap() {}
    assert_eq!(rig.all(Scope::Links(vec![1])).clicks, 1);
    while expire_step(&rig.database, FIRST_DAY + 2).unwrap() {}
    for table in ["run", "page", "leaders", "total", "section"] {
        assert_eq!(rig.count(&format!("count(*) FROM {table}")), 0, "{table}");
    }
}

#[test]
fn a_batch_that_meets_a_full_disk_is_counted_once_when_tried_again() {
    let rig = Rig::new();
    let clicks: Vec<_> = (0..5000).map(|link| human(link, START)).collect();
    rig.database.pragma_update(None, "max_page_count", 20).unwrap();
    assert!(matches!(rig.try_append(&clicks), Err(Error::Database(_))));
    assert_eq!(rig.all(Scope::Everyone).clicks, 0);
    rig.database.pragma_update(None, "max_page_count", 20_000).unwrap();
    rig.append(&clicks);
    assert_eq!(rig.all(Scope::Everyone).clicks, 5000);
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
    assert_eq!(Rig { folder: restored, database, ..rig }.all(Scope::Links(vec![1])).clicks, 1);
}

#[test]
fn a_stored_file_with_hours_sections_targets_and_misses_is_read_whole() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("analytics")).unwrap();
    let stored = include_bytes!("../../../tests/fixtures/format-2/rollups.sqlite");
    std::fs::write(folder.path().join(ROLLUPS_FILE), stored).unwrap();
    check(folder.path()).unwrap();
    let database = open_for_writing(folder.path()).unwrap();
    let rig = Rig { folder, database, ..Rig::new() };

    let first_hour = rig.stats(&Scope::Everyone, START, START + HOUR_SECS);
    assert_eq!(
        (first_hour.clicks, by_name(&first_hour.referrers)),
        (80, [("example.com", 80)].into())
    );
    assert!(first_hour.top_links.is_exact && rig.count("count(*) FROM section") == 1);
    assert_eq!(rig.all(Scope::Links((1..80).collect())).humans, 80);
    assert_eq!(rig.all(Scope::Links(vec![7])).targets, [(9, 1)].into());
    let days = FIRST_DAY..=FIRST_DAY;
    let misses = report::most_frequent_misses(&rig.database, None, days, |_| true, 10).unwrap();
    assert_eq!(misses, [Miss { domain: 1, path: "/old".into(), count: 3, last_at: START }]);
}
