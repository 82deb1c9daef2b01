//! Whether counting shares a cache line: if it did, a second core on the same link would slow the first.

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Result;
use shorthop::clicks::Clicks;
use shorthop::metrics::WorkerMetrics;

use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::fill::open_store;
use crate::report::{Cell, Report, row};
use crate::rounds::median_of;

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
    let rows = vec![
        measure(bench, "Shorthop's click and reply counters", per_worker)?,
        measure(bench, "One shared atomic counter, for contrast", contended)?,
    ];
    clicks.close();
    store.close();
    report.table(
        "Nanoseconds to count a click on one link",
        "Counter | One core | Each of two | Ratio",
        rows,
    );
    Ok(())
}

fn measure<F: FnMut()>(
    bench: &Bench,
    name: &str,
    worker: impl Fn() -> F + Sync,
) -> Result<Vec<Cell>> {
    let on = |cores: &[Cores]| median_of(bench.rounds(5), || nanos_each(bench, cores, &worker));
    let (one, two) = (on(&[Cores::Server])?, on(&[Cores::Server, Cores::Client])?);
    Ok(row![name, one, two, two / one])
}

/// On the slowest of `cores`, all counting at once.
fn nanos_each<F: FnMut()>(
    bench: &Bench,
    cores: &[Cores],
    worker: &(impl Fn() -> F + Sync),
) -> Result<f64> {
    let (counts, ready) = (bench.size(30_000_000), Barrier::new(cores.len()));
    let count_on = |core| {
        let (pinned, mut count) = (bench.pin_this_thread(core), worker());
        ready.wait();
        let start = Instant::now();
        (0..counts).for_each(|_| count());
        pinned.map(|()| start.elapsed().as_nanos() as f64 / counts as f64)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            cores.iter().map(|&core| scope.spawn(move || count_on(core))).collect();
        let mut times =
            threads.into_iter().map(|thread| thread.join().expect("counting does not panic"));
        times.try_fold(0.0, |slowest, time| Ok(time?.max(slowest)))
    })
}
