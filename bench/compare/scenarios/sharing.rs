//! Whether counting shares a cache line: if it did, a second core on the same link would slow the first.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Result;
use shorthop::clicks::Clicks;
use shorthop::sys::metrics::WorkerMetrics;

use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::fill::open_store;
use crate::report::{Cell, Report, row};
use crate::rounds::{median, median_of};

/// Bare counting is a hundred times as fast as redirects, and would outrun the collector. So it is
/// timed in bursts that fit a worker's ring.
const BURST_CLICKS: u32 = 200_000;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let scratch = bench.scratch()?;
    Links::new(1).copy_to(bench, scratch.path())?;
    let store = open_store(scratch.path())?;
    let (clicks, shared) = (Clicks::open(&store)?, AtomicU64::new(0));
    let link = store.snapshot().links().map(|link| link.id()).sum();
    let per_worker = || {
        let (mut counter, metrics) = (clicks.counter(), WorkerMetrics::register());
        move || {
            counter.count(black_box(link));
            metrics.replied(302);
        }
    };
    let contended = || || _ = black_box(&shared).fetch_add(1, Relaxed);
    let private = || {
        let counter = AtomicU64::new(0);
        move || _ = black_box(&counter).fetch_add(1, Relaxed)
    };
    let collect = || _ = clicks.counted(link);
    let rows = vec![
        measure(bench, "Shorthop's click and reply counters", per_worker, &collect)?,
        measure(bench, "An atomic counter for each core", private, &collect)?,
        measure(bench, "One shared atomic counter", contended, &collect)?,
    ];
    let spread = spread_clicks(bench, &clicks, &collect)?;
    clicks.close()?;
    store.close()?;
    report.table(
        "Nanoseconds to count a click on one link",
        "Counter | One core | Each of two | Ratio",
        rows,
    );
    let title = "Nanoseconds on a worker to count clicks spread over ten million links";
    report.table(title, "Counter | One core | Each of two | Ratio", spread);
    Ok(())
}

/// A ring beside the alternative to it: an array for each core, with a counter for every link.
fn spread_clicks(
    bench: &Bench,
    clicks: &Clicks,
    collect: &(impl Fn() + Sync),
) -> Result<Vec<Vec<Cell>>> {
    let links = bench.size(10_000_000);
    let ring = || {
        let (mut counter, mut random) = (clicks.counter(), fastrand::Rng::with_seed(1));
        move || counter.count(random.u64(..links))
    };
    let array = || {
        let (mut counters, mut random) = (vec![1_u32; links as usize], fastrand::Rng::with_seed(1));
        move || black_box(&mut counters)[random.usize(..links as usize)] += 1
    };
    Ok(vec![
        measure(bench, "A ring for each core", ring, collect)?,
        measure(bench, "An array for each core", array, collect)?,
    ])
}

fn measure<F: FnMut()>(
    bench: &Bench,
    name: &str,
    worker: impl Fn() -> F + Sync,
    collect: &(impl Fn() + Sync),
) -> Result<Vec<Cell>> {
    let on =
        |cores: &[Cores]| median_of(bench.rounds(5), || nanos_each(bench, cores, &worker, collect));
    let (one, two) = (on(&[Cores::Server])?, on(&[Cores::Server, Cores::Client])?);
    Ok(row![name, one, two, two / one])
}

/// On the slowest of `cores`, all counting at once.
fn nanos_each<F: FnMut()>(
    bench: &Bench,
    cores: &[Cores],
    worker: &(impl Fn() -> F + Sync),
    collect: &(impl Fn() + Sync),
) -> Result<f64> {
    let (bursts, arrived) = (bench.size(200), AtomicU64::new(0));
    let count_on = |core| {
        let (pinned, mut count) = (bench.pin_this_thread(core), worker());
        let burst = |number| {
            collect();
            // Spinning, as a burst is shorter than a wake-up.
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Relaxed) < number * cores.len() as u64 {
                std::hint::spin_loop();
            }
            let start = Instant::now();
            (0..BURST_CLICKS).for_each(|_| count());
            start.elapsed().as_nanos() as f64 / f64::from(BURST_CLICKS)
        };
        let nanos = median((1..=bursts).map(burst));
        pinned.map(|()| nanos)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            cores.iter().map(|&core| scope.spawn(move || count_on(core))).collect();
        let mut times =
            threads.into_iter().map(|thread| thread.join().expect("counting does not panic"));
        times.try_fold(0.0, |slowest, time| Ok(time?.max(slowest)))
    })
}
