//! The store on a real folder, without a server.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use shorthop::clicks::Clicks;
use shorthop::link::{Code, Link};
use shorthop::store::*;

use super::model::{options, spec};
use crate::support::wait_until;

fn open(folder: &tempfile::TempDir) -> Store {
    Store::open(
        folder.path(),
        StoreOptions { segment_bytes: 20_000, compact_min_garbage_bytes: 30_000, ..options() },
    )
    .unwrap()
}

fn create(number: usize) -> Change {
    Create::new(
        0,
        Some(Code::parse(&format!("c{number}")).unwrap()),
        spec(&format!("https://example.com/{number}")),
    )
    .into()
}

fn commit(store: &Store, changes: impl IntoIterator<Item = Change>) -> Vec<Link> {
    let Ok(Committed::Decided(outcomes)) =
        store.commit(Transaction::new(changes.into_iter().collect(), 1))
    else {
        panic!()
    };
    let link = |outcome| match outcome {
        Outcome::Created(link) | Outcome::Replaced(link, _) => Some(*link),
        Outcome::Done => None,
        other => panic!("{other:?}"),
    };
    outcomes.into_iter().filter_map(link).collect()
}

fn delete(link: Link) -> Change {
    Change::Delete { domain: 0, code: link.code, id: link.id, version: link.version }
}

#[test]
fn readers_miss_no_link_while_the_table_grows_and_the_log_is_compacted() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder);
    let (acknowledged, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let read = |seed| {
        let (mut reader, mut random, mut reads) =
            (store.reader(), fastrand::Rng::with_seed(seed), 0);
        while !done.load(Ordering::Acquire) || reads < 1000 {
            let Some(last) = acknowledged.load(Ordering::Acquire).checked_sub(1) else { continue };
            let view = reader.view();
            for number in [last, random.usize(..=last)] {
                let link =
                    view.find(0, format!("c{number}").as_bytes()).expect("an acknowledged link");
                assert_eq!(link.target(), format!("https://example.com/{number}").as_bytes());
            }
            reads += 1;
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| read(1));
        scope.spawn(|| read(2));
        for round in 0..60 {
            commit(&store, (round * 50..round * 50 + 50).map(create));
            acknowledged.store(round * 50 + 50, Ordering::Release);
            if round % 20 == 19 {
                store.compact().unwrap();
            }
        }
        done.store(true, Ordering::Release);
    });
    assert_eq!(store.status().links, 3000);
}

#[test]
fn disk_use_follows_the_live_links_by_itself() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder);
    let mut links = commit(&store, (0..20).map(create));
    for _ in 0..100 {
        links = commit(&store, links.into_iter().map(|link| Change::Replace(Box::new(link))));
    }
    let on_disk = || {
        std::fs::read_dir(folder.path())
            .unwrap()
            .filter_map(|file| Some(file.ok()?.metadata().ok()?.len()))
            .sum::<u64>()
    };
    wait_until("the log is compacted", || on_disk() < 35_000);
    drop(store);
    assert_eq!(
        open(&folder).snapshot().links().map(|link| link.to_link()).collect::<Vec<_>>(),
        links
    );
}

#[test]
fn a_snapshot_and_a_scan_keep_their_order_through_changes() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder);
    let links = commit(&store, (0..2500).map(create));
    let snapshot = store.snapshot();
    commit(&store, links.iter().filter(|link| link.id % 3 != 0).cloned().map(delete));
    store.compact().unwrap();
    assert_eq!(snapshot.links().map(|link| link.to_link()).collect::<Vec<_>>(), links);
    for before in [1, 4, 1024, 1027, 9999] {
        let mut scanned = Vec::new();
        store.scan(Some(before), |link| {
            scanned.push(link.id());
            ControlFlow::Continue(())
        });
        assert_eq!(
            scanned,
            (1..before.min(2501)).rev().filter(|id| id % 3 == 0).collect::<Vec<_>>()
        );
    }
}

#[test]
fn purge_takes_only_the_links_that_are_due() {
    let folder = tempfile::tempdir().unwrap();
    let disk = std::sync::Arc::new(disk::Folder::lock(folder.path()).unwrap());
    let mut engine = StoreEngine::open(
        disk,
        StoreOptions { purge_expired_after: Some(Duration::from_secs(100)), ..options() },
    )
    .unwrap();
    let expiring = |at| {
        let mut spec = spec("https://example.com/");
        spec.limits.expires_at = at;
        Create::new(0, None, spec).into()
    };
    let changes = [Some(70_000), Some(70_001), Some(900), None, Some(800)].map(expiring).to_vec();
    engine.commit([Transaction::new(changes, 1)].into_iter());
    let mut prolonged = engine.shared().link(5).unwrap();
    prolonged.spec.limits.expires_at = Some(500_000);
    engine.commit([Transaction::new(vec![Change::Replace(Box::new(prolonged))], 1)].into_iter());
    let purge = engine.next_purge(70_100).unwrap();
    engine.commit([purge].into_iter());
    assert_eq!(
        engine.shared().snapshot().links().map(|link| link.id()).collect::<Vec<_>>(),
        [2, 4, 5]
    );
}

#[test]
fn click_totals_are_exact_even_when_rings_overflow() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder);
    commit(&store, (0..1000).map(create));
    let clicks = Clicks::open(&store).unwrap();
    let count = |seed| {
        let (mut counter, mut random, mut model) =
            (clicks.counter(), fastrand::Rng::with_seed(seed), HashMap::new());
        let ids: Vec<u64> = (0..1000).map(|_| random.u64(1..=1000)).collect();
        ids.iter().for_each(|id| *model.entry(*id).or_insert(0) += 600);
        (0..600).for_each(|_| ids.iter().for_each(|id| counter.count(*id)));
        model
    };
    let models = std::thread::scope(|scope| {
        [1, 2].map(|seed| scope.spawn(move || count(seed))).map(|thread| thread.join().unwrap())
    });
    clicks.close().unwrap();
    let reopened = Clicks::open(&store).unwrap();
    for id in 1..=1000 {
        assert_eq!(
            reopened.counted(id),
            models.iter().filter_map(|model| model.get(&id)).sum::<u64>()
        );
    }
}

#[test]
fn an_owners_scan_finds_all_their_links_and_passes_over_most_others() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder);
    let links = commit(&store, (0..5000).map(create));
    let hand_over = |id: usize| {
        let mut link = links[id - 1].clone();
        link.spec.owner = "bob".into();
        Change::Replace(Box::new(link))
    };
    commit(&store, [1, 1023, 4096].map(hand_over));
    for (before, expected) in
        [(None, vec![4096, 1023, 1]), (Some(4096), vec![1023, 1]), (Some(1), vec![])]
    {
        let (mut found, mut looks) = (Vec::new(), 0);
        store.scan_for(Some("bob"), before, |link| {
            found.extend((link.owner() == "bob").then_some(link.id()));
            looks += 1;
            ControlFlow::Continue(())
        });
        assert_eq!(found, expected);
        assert!(looks <= 2048);
    }
}
