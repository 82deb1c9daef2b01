//! Open-loop latency at half of peak load: quiet, and while the store is at work on the same core.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::load::{KEPT_ALIVE, Latency, Load};
use crate::peers::Nginx;
use crate::process::Server;
use crate::report::Goal::AtMost;
use crate::report::{Cell, Report, row};
use crate::rounds::{Round, Series, interleave, median_latency};
use crate::subject::{Setup, Shorthop};

pub const LATENCY_COLUMNS: &str = "Redirects | p50, µs | p99, µs | p99.9, µs";
const CREATES: &str = "--create-rate=1000";
const CASES: [&str; 6] = [
    "nginx",
    "Shorthop",
    "while another process syncs 1,000 times a second",
    "with 1,000 creates a second",
    "with those, while the table grows",
    "with those, compacting without pause",
];
/// Four shards are full at about 786,400 links. Exactly when depends on the secret seed of the hash,
/// so a round in which none was split is run again.
const LINKS_BEFORE_GROWTH: u64 = 785_500;
const GROWTH_ATTEMPTS: usize = 10;

pub fn latency_row(name: &str, series: &Series) -> Vec<Cell> {
    cells(
        name,
        median_latency(series.rounds.iter().map(|round| round.outcome.redirects.latency_us())),
    )
}

fn cells(name: &str, Latency { p50, p99, p999 }: Latency) -> Vec<Cell> {
    row![name, p50, p99, p999]
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let links = Links::million(bench);
    let (nginx, shorthop) =
        (Nginx::default().start(bench, links)?, Setup::default().start(bench, links)?);
    let closed = Load::new(links, bench.seconds(1), KEPT_ALIVE);
    for peak in
        interleave(bench, bench.rounds(3), [(&nginx, &closed), (&shorthop.server, &closed)])?
    {
        let rate = peak.median(Round::per_second) / 2.0;
        let load = Load::at_rate(links, bench.seconds(2), rate);
        let rounds = (0..bench.rounds(5)).map(|_| round(bench, &nginx, &shorthop, &load));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let title = format!("Half of {}'s peak", peak.server);
        let medians =
            std::array::from_fn(|case| median_latency(rounds.iter().map(|round| round[case])));
        let rows = CASES.into_iter().zip(medians).map(|(name, latency)| cells(name, latency));
        report.table(
            &format!("{title}: {} a second", Cell::from(rate).text()),
            LATENCY_COLUMNS,
            rows.collect(),
        );
        judge(&title, medians, report);
        report.keep(&title, &rounds)?;
    }
    Ok(())
}

fn judge(title: &str, medians: [Latency; CASES.len()], report: &mut Report) {
    let [nginx, quiet, beside_syncs, ..] = medians;
    report.goal(&format!("{title}: p99, × nginx"), quiet.p99 / nginx.p99, AtMost(1.0));
    report.goal(&format!("{title}: p99.9, × nginx"), quiet.p999 / nginx.p999, AtMost(1.0));
    for (name, busy) in CASES.into_iter().zip(medians).skip(3) {
        let goal = format!("{title}: p99 {name}, × beside that process");
        report.goal(&goal, busy.p99 / beside_syncs.p99, AtMost(1.0));
    }
}

fn round(
    bench: &Bench,
    nginx: &Server,
    shorthop: &Shorthop,
    load: &Load,
) -> Result<[Latency; CASES.len()]> {
    let busy = load.with(CREATES);
    Ok([
        latency(bench, nginx, load)?,
        latency(bench, &shorthop.server, load)?,
        during_syncs(bench, &shorthop.server, load)?,
        latency(bench, &shorthop.server, &busy)?,
        during_growth(bench, busy.clone())?,
        during_compaction(bench, shorthop, &busy)?,
    ])
}

fn latency(bench: &Bench, server: &Server, load: &Load) -> Result<Latency> {
    Ok(load.run(bench, server)?.redirects.latency_us())
}

fn during_growth(bench: &Bench, mut load: Load) -> Result<Latency> {
    load.links = Links::new(bench.size(LINKS_BEFORE_GROWTH));
    for _ in 0..GROWTH_ATTEMPTS {
        let shorthop = Setup::default().start(bench, load.links)?;
        let growths = || shorthop.metric("table_growths_total").unwrap_or(0.0);
        let (before, latency) = (growths(), latency(bench, &shorthop.server, &load)?);
        if growths() > before || bench.smoke {
            return Ok(latency);
        }
    }
    bail!("the table did not grow: LINKS_BEFORE_GROWTH no longer fits it")
}

fn during_compaction(bench: &Bench, shorthop: &Shorthop, load: &Load) -> Result<Latency> {
    // The command waits on the server's core, so as not to hold up the load.
    let compact = || shorthop.client(bench, Cores::Server, &["compact"]).map(drop);
    while_repeating(compact, || latency(bench, &shorthop.server, load))
}

/// What the disk's work alone does to a server on this machine.
fn during_syncs(bench: &Bench, server: &Server, load: &Load) -> Result<Latency> {
    let (mut file, mut due) = (tempfile::tempfile_in(&bench.work)?, Instant::now());
    let sync = move || {
        bench.pin_this_thread(Cores::Server)?;
        file.write_all(&[0; 200])?;
        file.sync_data()?;
        due += Duration::from_millis(1);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        Ok(())
    };
    while_repeating(sync, || latency(bench, server, load))
}

pub fn while_repeating<T>(
    mut work: impl FnMut() -> Result<()> + Send,
    measure: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let working = scope.spawn(|| {
            while !finished.load(Relaxed) {
                work()?;
            }
            anyhow::Ok(())
        });
        let measured = measure();
        finished.store(true, Relaxed);
        working.join().expect("the work does not panic")?;
        measured
    })
}
