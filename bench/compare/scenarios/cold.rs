//! Links that are only on the disk: uniform visits beside fio, and Zipf traffic on a log four times as
//! large as the memory that the server may use.

use std::io::{Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::latency::{LATENCY_COLUMNS, latency_row, while_repeating};
use crate::bench::{Bench, Cores, installed};
use crate::cgroup::Cgroup;
use crate::data::{Links, evict, files};
use crate::load::{KEPT_ALIVE, Load};
use crate::process::ask;
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::{Cell, MIB, Report, row};
use crate::rounds::{Round, interleave, median, timings};
use crate::subject::{Setup, Shorthop};

/// Long enough that the indexes, which must stay in memory, leave room for a cache.
const TARGET_BYTES: usize = 400;
/// Too little to start in, were it a quarter of a smoke test's log.
const LIMIT_MIN_BYTES: u64 = 128 << 20;
const PROBE_PAUSE: Duration = Duration::from_millis(2);

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let links = Links { count: bench.size(4_000_000), target_bytes: TARGET_BYTES };
    let scratch = bench.scratch()?;
    links.copy_to(bench, scratch.path())?;
    uniform(bench, links, scratch.path(), report)?;
    zipf(bench, links, scratch.path(), report)
}

fn uniform(bench: &Bench, links: Links, data: &Path, report: &mut Report) -> Result<()> {
    let setup = Setup { args: vec!["--cache-size=1MiB".into()], ..Setup::default() };
    let shorthop = setup.start_in(bench, data)?;
    let load = sparing_the_disk(Load::new(links, bench.seconds(1), KEPT_ALIVE));
    let rounds = timings(bench.rounds(10), || {
        evict(data)?;
        let [reads, p99] = fio(bench, data, load.duration)?;
        evict(data)?;
        let spin = || bench.pin_this_thread(Cores::Client);
        let [busy_reads, busy_p99] = while_repeating(spin, || fio(bench, data, load.duration))?;
        evict(data)?;
        let rate = load.run(bench, &shorthop.server)?.redirects.per_second;
        evict(data)?;
        let [cached, cold] = waits_us(bench, &shorthop, &load)?;
        Ok([reads, rate, cached, cold, p99, busy_reads, busy_p99])
    })?;
    let [reads, rate, cached, cold, p99, busy_reads, busy_p99] =
        std::array::from_fn(|figure| median(rounds.iter().map(|round| round[figure])));
    let disk = vec![row!["idle", reads, p99], row!["busy", busy_reads, busy_p99]];
    report.table("fio", "The client's core | Reads a second | p99, µs", disk);
    report.table(
        "Uniform visits to a log that is out of the page cache",
        "Redirects a second | A cached link's wait, µs | A cold one's, µs",
        vec![row![rate, cached, cold]],
    );
    let ratio = |one: usize, other: usize| median(rounds.iter().map(|it| it[one] / it[other]));
    report.goal("Cold redirects, × fio's reads", ratio(1, 0), AtLeast(0.5));
    report.goal("A cached link's median wait, × a cold one's", ratio(2, 3), AtMost(0.25));
    report.keep("uniform", &rounds)
}

/// A virtual machine's disk needs CPU time too, which a client that spins would take from it.
fn sparing_the_disk(mut load: Load) -> Load {
    load.spins = false;
    load
}

/// Returns the rate and the p99 in µs of buffered random reads of 4 KiB, 64 deep, on the server's core.
fn fio(bench: &Bench, data: &Path, duration: Duration) -> Result<[f64; 2]> {
    let paths = files(data)?.into_iter().filter(|path| path.extension() == Some("log".as_ref()));
    let names = Vec::from_iter(paths.map(|path| path.display().to_string()));
    let mut fio = bench.command(&installed("fio", "fio")?, Cores::Server);
    fio.args(["--readonly", "--output-format=json", "--name=cold", "--rw=randread", "--bs=4k"]);
    fio.args(["--ioengine=io_uring", "--iodepth=64", "--norandommap", "--randrepeat=0"]);
    fio.args(["--time_based", &format!("--runtime={}ms", duration.as_millis())]);
    let output = fio.arg(format!("--filename={}", names.join(":"))).output()?;
    ensure!(output.status.success(), "fio: {}", String::from_utf8_lossy(&output.stderr));
    let result: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let read = &result["jobs"][0]["read"];
    let figures = read["iops"].as_f64().zip(read["clat_ns"]["percentile"]["99.000000"].as_f64());
    figures.map(|(rate, p99)| [rate, p99 / 1e3]).context("fio gave no figures")
}

/// Returns the median wait of a visitor who asks for one link again and again, and of the load's.
fn waits_us(bench: &Bench, shorthop: &Shorthop, load: &Load) -> Result<[f64; 2]> {
    let (visit, mut waits) = (load.links.visit(), Vec::new());
    let mut connection = ask(shorthop.server.address, &visit)?;
    let probe = || {
        bench.pin_this_thread(Cores::Client)?;
        std::thread::sleep(PROBE_PAUSE);
        let asked = Instant::now();
        connection.write_all(&visit)?;
        ensure!(connection.read(&mut [0; 4096])? > 0, "the server hung up");
        waits.push(asked.elapsed().as_secs_f64() * 1e6);
        Ok(())
    };
    let cold = while_repeating(probe, || load.run(bench, &shorthop.server))?;
    Ok([median(waits), cold.redirects.latency_us().p50])
}

fn zipf(bench: &Bench, links: Links, data: &Path, report: &mut Report) -> Result<()> {
    let cached = Setup::default().start(bench, links)?;
    let log_bytes = cached.metric("log_bytes")?;
    let limit_bytes = (log_bytes as u64 / 4).max(LIMIT_MIN_BYTES);
    let cgroup = Cgroup::new(bench.cgroup.as_deref(), limit_bytes)?;
    // Pages that were cached already would be free of the limit.
    evict(data)?;
    let limited = Setup { cgroup: Some(&cgroup), ..Setup::default() }.start_in(bench, data)?;

    let warm_up = Load::new(links, bench.seconds(25), KEPT_ALIVE).with("--traffic=zipf");
    warm_up.run(bench, &limited.server)?;
    let closed = Load::new(links, bench.seconds(1), KEPT_ALIVE).with("--traffic=zipf");
    let both = |ours, theirs| {
        interleave(bench, bench.rounds(8), [(&limited.server, ours), (&cached.server, theirs)])
    };
    let sparing = sparing_the_disk(closed.clone());
    let peaks = both(&sparing, &closed)?;
    let rate = peaks[0].median(Round::per_second);
    let open = Load::at_rate(links, closed.duration, rate / 2.0).with("--traffic=zipf");
    let halves = both(&open, &open)?;

    let sizes = row![
        links.count,
        log_bytes / MIB,
        limit_bytes as f64 / MIB,
        limited.server.memory()?.private_bytes / MIB,
        limited.metric("cache_size_bytes")? / MIB
    ];
    let columns = "Links | Log, MiB | Allowed, MiB | Private, MiB | Of that, cache, MiB";
    report.table("The limited server", columns, vec![sizes]);
    let names = ["A quarter of the log in memory", "All of it"];
    let rates =
        names.iter().zip(&peaks).map(|(name, it)| row![*name, it.median(Round::per_second)]);
    report.table("Zipf traffic, 256 connections", "Server | Per second", rates.collect());
    let latencies = names.iter().zip(&halves).map(|(name, series)| latency_row(name, series));
    let title = format!("At {} a second", Cell::from(rate / 2.0).text());
    report.table(&title, LATENCY_COLUMNS, latencies.collect());
    let p99 = |round: &Round| round.outcome.redirects.latency_us().p99;
    let share = peaks[0].ratio(&peaks[1], Round::per_second);
    report.goal("Zipf rate, × all in memory", share, AtLeast(0.7));
    report.goal(
        "p99 at half of it, × all in memory",
        halves[0].ratio(&halves[1], p99),
        AtMost(3.0),
    );
    report.keep("zipf", &(peaks, halves))
}
