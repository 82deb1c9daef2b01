//! The parts of a redirect, a create and a start, each timed alone: `cargo bench`.

mod batches;
#[path = "../compare/fill.rs"]
mod fill;
#[path = "../../tools/load/sample.rs"]
#[allow(dead_code, reason = "the load tester uses the rest")]
mod sample;

use std::hint::black_box;
use std::path::Path;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use shorthop::http::h1::parse_head;
use shorthop::store::{CODE_SPACE, Permutation};

use fill::{fill, open_store};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A debug build only checks that the benchmarks run.
const LINKS: u64 = if cfg!(debug_assertions) { 1000 } else { 1_000_000 };
const LOOKUPS_TOGETHER: usize = 16;
const REQUEST: &[u8] = b"GET /4fj0zq7 HTTP/1.1\r\nHost: s.example\r\n\
    User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36\r\n\
    Accept: text/html,*/*;q=0.8\r\nAccept-Language: fil,en;q=0.9\r\n\
    Accept-Encoding: gzip, deflate, br, zstd\r\n\r\n";

fn parsing(criterion: &mut Criterion) {
    criterion.bench_function("parse a browser's request", |bencher| {
        bencher.iter(|| assert!(matches!(black_box(parse_head(black_box(REQUEST))), Ok(Some(_)))));
    });
}

fn code_generation(criterion: &mut Criterion) {
    let (permutation, mut counters) = (Permutation::new(&[7; 32]), (0..CODE_SPACE).cycle());
    criterion.bench_function("generate a code", |bencher| {
        bencher.iter(|| counters.next().map(|counter| permutation.code(counter)));
    });
}

fn store(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    fill(folder.path(), LINKS, sample::TARGET_BYTES).expect("room for the links");
    look_up(criterion, folder.path());
    replay(criterion, folder.path());
}

fn look_up(criterion: &mut Criterion, folder: &Path) {
    let store = open_store(folder).expect("the folder opens");
    let (view, mut rng) = (store.view(), fastrand::Rng::with_seed(1));
    let domain = view.catalog().default_domain();
    let mut draw = |numbers: std::ops::Range<u64>| {
        [(); LOOKUPS_TOGETHER].map(|()| sample::code(rng.u64(numbers.clone())))
    };
    // Reading the target's end brings in all of the record that a redirect needs.
    let find = |code: &[u8]| {
        black_box(view.find(domain, code).and_then(|link| link.target().last().copied()))
    };

    let mut group = criterion.benchmark_group("look up");
    group.throughput(Throughput::Elements(LOOKUPS_TOGETHER as u64));
    group.bench_function("plain", |bencher| {
        bencher.iter(|| assert!(draw(0..LINKS).iter().all(|code| find(code).is_some())));
    });
    group.bench_function("prefetched", |bencher| {
        bencher.iter(|| {
            let codes = draw(0..LINKS);
            let hints = codes.map(|code| view.prefetch_slot(domain, &code));
            hints.into_iter().for_each(|hint| view.prefetch_record(hint, store.residency()));
            assert!(codes.iter().all(|code| find(code).is_some()));
        });
    });
    group.bench_function("unknown", |bencher| {
        bencher.iter(|| assert!(draw(LINKS..2 * LINKS).iter().all(|code| find(code).is_none())));
    });
    group.finish();
    store.close().unwrap();
}

fn replay(criterion: &mut Criterion, folder: &Path) {
    let mut group = criterion.benchmark_group("replay");
    group.sample_size(10).throughput(Throughput::Elements(LINKS));
    group.bench_function("from a warm cache", |bencher| {
        let open = |()| Closing(open_store(folder).expect("the folder opens"));
        bencher.iter_batched(|| (), open, BatchSize::PerIteration);
    });
    group.finish();
}

/// Keeps the closing sync out of the measured time.
struct Closing(shorthop::store::Store);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close().unwrap();
    }
}

criterion_group!(benches, parsing, code_generation, store, batches::decide);
criterion_main!(benches);
