//! How CPU, memory, the rebuild and a search grow with the number of links.

use std::path::Path;

use anyhow::Result;

use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::load::{KEPT_ALIVE, Load, PIPELINED};
use crate::report::Goal::AtMost;
use crate::report::{Cell, MIB, Report, row};
use crate::rounds::{Round, interleave, median_of, settle};
use crate::subject::{Setup, Shorthop};

pub const HUGE_TARGET_BYTES: usize = 40;
const MEMORY_COLUMNS: &str =
    "Links | Log, bytes a link | Private, MiB | Private, bytes a link | Resident, MiB";
const START_COLUMNS: &str =
    "Links | Rebuild on one core, s | On two, s | Search, s | A second worker, MiB";

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (small, large) = (Links::million(bench), Links::new(bench.size(10_000_000)));
    let folders = [bench.scratch()?, bench.scratch()?];
    let [small_data, large_data] = folders.each_ref().map(|folder| folder.path());
    small.copy_to(bench, small_data)?;
    large.copy_to(bench, large_data)?;
    let times = bench.rounds(3).min(3);
    let starts = [
        Start::measure(bench, small, small_data, times)?,
        Start::measure(bench, large, large_data, times)?,
    ];
    report.table(
        "Rebuild and search, from a warm cache",
        START_COLUMNS,
        starts.iter().map(Start::row).collect(),
    );
    report.goal(
        "A search of ten million links, in rebuilds",
        starts[1].search / starts[1].two_cores,
        AtMost(2.0),
    );

    let servers = [
        Setup::default().start_in(bench, small_data)?,
        Setup::default().start_in(bench, large_data)?,
    ];
    let sizes = [(small, &servers[0]), (large, &servers[1])];
    for (traffic, growth) in compare_cpu(bench, bench.rounds(20), sizes, report)? {
        report.goal(&format!("Growth of CPU per redirect, %: {traffic}"), growth, AtMost(15.0));
    }
    compare_memory(&sizes, report)
}

pub fn run_huge(bench: &Bench, report: &mut Report) -> Result<()> {
    let [small, large] = [1_000_000, 100_000_000]
        .map(|count| Links { count: bench.size(count), target_bytes: HUGE_TARGET_BYTES });
    let data = large.folder(bench)?;
    // Brings the log into the page cache.
    drop(Setup { cores: Cores::Both, ..Setup::default() }.start_in(bench, &data)?);
    report.table(
        "Rebuild and search, from a warm cache",
        START_COLUMNS,
        vec![Start::measure(bench, large, &data, 1)?.row()],
    );
    let servers = [Setup::default().start(bench, small)?, Setup::default().start_in(bench, &data)?];
    let sizes = [(small, &servers[0]), (large, &servers[1])];
    compare_cpu(bench, bench.rounds(5), sizes, report)?;
    compare_memory(&sizes[1..], report)
}

/// Returns by how many percent a redirect costs more at the second size, for each kind of traffic.
fn compare_cpu(
    bench: &Bench,
    rounds: usize,
    sizes: [(Links, &Shorthop); 2],
    report: &mut Report,
) -> Result<Vec<(&'static str, f64)>> {
    let (mut rows, mut growths) = (Vec::new(), Vec::new());
    let micros = |round: &Round| 1e6 / round.per_cpu_second();
    // Pipelined first: it clicks most links soonest, so that later rounds find their counters in use.
    for (traffic, flags) in [("pipelined", PIPELINED), ("kept alive", KEPT_ALIVE)] {
        let loads = sizes.map(|(links, _)| Load::new(links, bench.seconds(1), flags));
        let both =
            interleave(bench, rounds, [0, 1].map(|size| (&sizes[size].1.server, &loads[size])))?;
        let growth = (both[1].ratio(&both[0], micros) - 1.0) * 100.0;
        rows.push(row![traffic, both[0].median(micros), both[1].median(micros), growth]);
        growths.push((traffic, growth));
        report.keep(traffic, &both)?;
    }
    let [small, large] = sizes.map(|(links, _)| Cell::from(links.count).text());
    report.table(
        "CPU per redirect, µs",
        &format!("Traffic | {small} links | {large} links | Growth, %"),
        rows,
    );
    Ok(growths)
}

fn compare_memory(sizes: &[(Links, &Shorthop)], report: &mut Report) -> Result<()> {
    let mut rows = Vec::new();
    for (links, shorthop) in sizes {
        let (memory, count) = (shorthop.server.memory()?, links.count as f64);
        let (log, private) = (shorthop.metric("log_bytes")? / count, memory.private_bytes / count);
        rows.push(row![
            links.count,
            log,
            memory.private_bytes / MIB,
            private,
            memory.resident_bytes / MIB
        ]);
        report.goal(
            &format!("Private bytes a link at {} links", Cell::from(links.count).text()),
            private,
            AtMost(64.0),
        );
    }
    report.table("Memory after that traffic", MEMORY_COLUMNS, rows);
    Ok(())
}

/// Times are in seconds.
struct Start {
    links: u64,
    one_core: f64,
    two_cores: f64,
    search: f64,
    worker_bytes: f64,
}

impl Start {
    fn measure(bench: &Bench, links: Links, data: &Path, times: usize) -> Result<Self> {
        let start =
            |cores, workers| Setup { cores, workers, ..Setup::default() }.start_in(bench, data);
        let rebuild = |cores| Setup { cores, args: vec!["--rebuild".into()], ..Setup::default() };
        let seconds = |cores| {
            median_of(times, || {
                Ok(rebuild(cores).start_in(bench, data)?.server.start_time.as_secs_f64())
            })
        };
        let (one_core, two_cores) = (seconds(Cores::Server)?, seconds(Cores::Both)?);
        let private_after_traffic = |shorthop: &Shorthop| {
            Load::new(links, bench.seconds(2), PIPELINED).run(bench, &shorthop.server)?;
            settle(bench);
            anyhow::Ok(shorthop.server.memory()?.private_bytes)
        };
        // Both runs start with the same totals, whose memory grows with the links that were clicked.
        let clicks_path = data.join(shorthop::clicks::format::FILE_NAME);
        let clicks = std::fs::read(&clicks_path)?;
        let with_one = private_after_traffic(&start(Cores::Both, 1)?)?;
        std::fs::write(&clicks_path, clicks)?;
        let shorthop = start(Cores::Both, 2)?;
        let worker_bytes = private_after_traffic(&shorthop)? - with_one;
        // Nothing matches, so every link is looked at.
        let search = median_of(times, || shorthop.seconds_to_get("/api/v1/links?q=no-such-link"))?;
        Ok(Self { links: links.count, one_core, two_cores, search, worker_bytes })
    }

    fn row(&self) -> Vec<Cell> {
        row![self.links, self.one_core, self.two_cores, self.search, self.worker_bytes / MIB]
    }
}
