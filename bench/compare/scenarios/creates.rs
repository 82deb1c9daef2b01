//! What group commit gains, and what creates cost the redirects beside them.

use anyhow::Result;

use super::latency::{LATENCY_COLUMNS, latency_row};
use crate::bench::Bench;
use crate::data::Links;
use crate::load::Load;
use crate::report::{Goal, Report, row};
use crate::rounds::{Round, Series, interleave, median_latency};
use crate::subject::Setup;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let links = Links::million(bench);
    let shorthop = Setup::default().start(bench, links)?;
    let (server, rounds) = (&shorthop.server, bench.rounds(5));

    let quiet = Load::at_rate(links, bench.seconds(2), 10_000.0);
    let mixed = quiet.with("--create-rate=1000");
    let [quiet, mixed] = interleave(bench, rounds, [(server, &quiet), (server, &mixed)])?;
    let rows =
        vec![latency_row("Alone", &quiet), latency_row("With 1,000 creates a second", &mixed)];
    report.table("10,000 redirects a second", LATENCY_COLUMNS, rows);

    let creates = Load::new(links, bench.seconds(1), "--creates=1");
    let (one, many) = (creates.with("--connections=1"), creates.with("--connections=64"));
    let [one, many] = interleave(bench, rounds, [(server, &one), (server, &many)])?;
    let rate = |round: &Round| round.outcome.creates.per_second;
    let row = |clients: u64, series: &Series| {
        let latency =
            median_latency(series.rounds.iter().map(|round| round.outcome.creates.latency_us()));
        row![clients, series.median(rate), latency.p50, latency.p99]
    };
    let columns = "Clients | Creates a second | p50, µs | p99, µs";
    report.table("Synced creates", columns, vec![row(1, &one), row(64, &many)]);
    report.goal(
        "Creates from 64 clients, × one client",
        many.ratio(&one, rate),
        Goal::AtLeast(5.0),
    );
    report.keep("rounds", &[quiet, mixed, one, many])
}
