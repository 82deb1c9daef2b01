//! Runs Shorthop beside nginx, HAProxy, Caddy and a server that does nothing, and prints the figures of
//! `docs/performance.md`: `cargo run --release --example compare [SCENARIO]...`

mod bench;
mod browser;
mod cgroup;
mod chart;
mod cryptography;
mod data;
mod fill;
mod load;
#[path = "../../tests/it/support/multiplexed.rs"]
mod multiplexed;
mod peers;
mod postgres;
mod process;
mod relay;
mod report;
mod rounds;
#[path = "../../tools/load/sample.rs"]
#[allow(dead_code, reason = "the load tester uses the rest")]
mod sample;
mod scenarios;
mod subject;
#[path = "../../tools/load/visitors.rs"]
mod visitors;
#[path = "../../tools/load/zipf.rs"]
mod zipf;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use bench::Bench;
use report::Report;
use scenarios::Scenario;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Shorthop and its peers over loopback. Needs two idle cores, nginx and HAProxy.
#[derive(Parser)]
struct Args {
    /// What to measure [default: all but `huge`, `restart` and `baseline`]
    scenarios: Vec<Scenario>,
    /// Where data folders are kept between runs, and results are written
    #[arg(long, value_name = "DIR", default_value = "target/compare")]
    work: PathBuf,
    /// Interleaved rounds [default: 3 to 20, by scenario]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Only check that the scenarios work, with tiny sizes whose figures mean nothing
    #[arg(long)]
    smoke: bool,
    /// Use the binaries as they are
    #[arg(long)]
    no_build: bool,
    /// The `shorthop` binary that `baseline` compares with, such as an earlier commit's
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// A folder with a current `nginx` and `caddy`, for `tls` and `versions` [default: those on the path]
    #[arg(long, value_name = "DIR", env = "COMPARE_TLS_PEERS")]
    tls_peers: Option<PathBuf>,
    /// The memory cgroup under which `cold` makes its own [default: this process's]
    #[arg(long, value_name = "DIR")]
    cgroup: Option<PathBuf>,
}

fn main() -> Result<()> {
    let mut args = Args::parse();
    ensure!(args.smoke || !cfg!(debug_assertions), "measure with --release, or pass --smoke");
    if args.scenarios.is_empty() {
        let is_default =
            |it: &&Scenario| !matches!(it, Scenario::Huge | Scenario::Restart | Scenario::Baseline);
        args.scenarios.extend(Scenario::value_variants().iter().filter(is_default));
    }
    let bench = Bench::new(&args)?;
    let mut failed = Vec::new();
    for scenario in args.scenarios {
        let (mut report, start) = (Report::new(scenario.name()), Instant::now());
        if let Err(error) = scenario.run(&bench, &mut report) {
            eprintln!("{} failed: {error:#}", scenario.name());
            failed.push(scenario.name());
        }
        report.publish(&bench.results)?;
        eprintln!("{} took {:.0?}", scenario.name(), start.elapsed());
    }
    ensure!(failed.is_empty(), "could not measure: {}", failed.join(", "));
    Ok(())
}
