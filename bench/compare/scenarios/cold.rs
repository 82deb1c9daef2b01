//! Zipf traffic on a log four times as large as the memory that the server may use.

use std::fs::File;

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

use crate::bench::Bench;
use crate::cgroup::Cgroup;
use crate::data::{Links, files};
use crate::load::{KEPT_ALIVE, Load};
use crate::report::{MIB, Report, row};
use crate::subject::Setup;

/// Long enough that the indexes, which must stay in memory, leave room for a page cache.
const TARGET_BYTES: usize = 400;
/// Too little to start in, were it a quarter of a smoke test's log.
const LIMIT_MIN_BYTES: u64 = 128 << 20;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let links = Links { count: bench.size(4_000_000), target_bytes: TARGET_BYTES };
    let scratch = bench.scratch()?;
    links.copy_to(bench, scratch.path())?;
    let mut log_bytes = 0;
    for path in files(scratch.path())? {
        // Pages that were cached already would be free of the limit.
        let file = File::open(path)?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
        log_bytes += file.metadata()?.len();
    }
    let limit_bytes = (log_bytes / 4).max(LIMIT_MIN_BYTES);
    let cgroup = Cgroup::new(bench.cgroup.as_deref(), limit_bytes)?;
    let shorthop =
        Setup { cgroup: Some(&cgroup), ..Setup::default() }.start_in(bench, scratch.path())?;
    let server = &shorthop.server;

    let closed = Load::new(links, bench.seconds(10), KEPT_ALIVE).with("--traffic=zipf");
    closed.run(bench, server)?;
    let peak = closed.run(bench, server)?.redirects;
    let open = Load::at_rate(links, closed.duration, peak.per_second / 2.0).with("--traffic=zipf");
    let half = open.run(bench, server)?.redirects;

    let sizes = row![
        links.count,
        log_bytes as f64 / MIB,
        limit_bytes as f64 / MIB,
        server.memory()?.private_bytes / MIB,
        server.start_time.as_secs_f64()
    ];
    report.table(
        "The limited server",
        "Links | Log, MiB | Allowed, MiB | Private, MiB | Start, s",
        vec![sizes],
    );
    let rows = [("Closed loop, 256 connections", peak), ("Open loop, at half of that", half)]
        .map(|(name, run)| row![name, run.per_second, run.latency_us().p50, run.latency_us().p99]);
    report.table("Zipf traffic", "Load | Per second | p50, µs | p99, µs", rows.into());
    Ok(())
}
