use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::cache::RecordCache;
use crate::store::log::RecordKey;

const CACHE_BYTES: u64 = 1 << 20;
/// About twice as many records fit.
const HOT: Range<u64> = 0..2000;

/// Returns a record whose length and every byte depend on its number.
fn record(number: u64) -> Vec<u8> {
    let length = 100 + (number % 211) as u32;
    let mut random = fastrand::Rng::with_seed(number);
    length.to_le_bytes().into_iter().chain((4..length).map(|_| random.u8(..))).collect()
}

fn get(cache: &RecordCache, key: u64) -> Option<Vec<u8>> {
    let mut out = [0; 512];
    cache.get(RecordKey(key), &mut out).map(|length| out[..length].to_vec())
}

/// Does as a visit does, and returns whether the cache had the record.
fn visit(cache: &RecordCache, number: u64) -> bool {
    let found = get(cache, number).inspect(|found| assert_eq!(*found, record(number)));
    if found.is_none() {
        cache.offer(RecordKey(number), &record(number));
    }
    found.is_some()
}

fn hits(cache: &RecordCache, numbers: Range<u64>) -> usize {
    numbers.filter(|number| visit(cache, *number)).count()
}

fn nearly_all(hits: usize) -> bool {
    hits > HOT.count() * 98 / 100
}

#[test]
fn a_crawler_evicts_nothing_from_an_idle_hot_set() {
    let cache = RecordCache::new(CACHE_BYTES);
    assert_eq!(hits(&cache, HOT), 0);
    assert_eq!(hits(&cache, HOT), HOT.count());
    hits(&cache, 10_000..200_000);
    assert!(nearly_all(hits(&cache, HOT)));
    assert!(cache.used_bytes() <= CACHE_BYTES);
}

#[test]
fn a_crawler_that_asks_twice_evicts_nothing_that_is_still_visited() {
    let cache = RecordCache::new(CACHE_BYTES);
    hits(&cache, HOT);
    for start in (10_000..60_000).step_by(1000) {
        assert!(nearly_all(hits(&cache, HOT)), "at {start}");
        (start..start + 1000).for_each(|number| _ = [(); 2].map(|()| visit(&cache, number)));
    }
}

#[test]
fn a_new_hot_set_takes_the_place_of_the_old_one() {
    let cache = RecordCache::new(CACHE_BYTES);
    (0..5).for_each(|_| _ = hits(&cache, 10_000..20_000));
    (0..8).for_each(|_| _ = hits(&cache, HOT));
    assert!(nearly_all(hits(&cache, HOT)));
}

#[test]
fn a_full_cache_keeps_its_hot_records_when_all_records_move() {
    const MOVED: u64 = 1 << 40;
    let cache = RecordCache::new(CACHE_BYTES);
    hits(&cache, 0..20_000);
    (0..3).for_each(|_| _ = hits(&cache, HOT));
    // From the last, so that every other record moves before the hot ones.
    for number in (0..20_000).rev() {
        cache.carry_over(RecordKey(number), RecordKey(MOVED + number), &record(number));
    }
    assert!(nearly_all(HOT.filter(|it| get(&cache, MOVED + it) == Some(record(*it))).count()));
    assert_eq!(get(&cache, MOVED + 19_999), None);
}

#[test]
fn a_cache_without_room_holds_nothing() {
    for bytes in [0, 1, 300] {
        let cache = RecordCache::new(bytes);
        cache.grow_for(1 << 30);
        assert_eq!(hits(&cache, HOT) + hits(&cache, HOT), 0);
    }
}

#[test]
fn readers_get_whole_records_while_the_ring_is_overwritten_and_cleared() {
    let (cache, done) = (RecordCache::new(4096), AtomicBool::new(false));
    let records: Vec<_> = (0..64).map(record).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (0..).take_while(|_| !done.load(Relaxed)) {
                (0..64).for_each(|it| cache.insert(RecordKey(it), &records[it as usize]));
                if round % 16 == 0 {
                    cache.clear();
                }
            }
        });
        let found = (0..64).cycle().filter_map(|it| Some((it, get(&cache, it)?)));
        let torn = found.take(100_000).any(|(it, found)| found != records[it as usize]);
        done.store(true, Relaxed);
        assert!(!torn);
    });
}
