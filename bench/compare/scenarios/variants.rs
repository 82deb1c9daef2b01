//! Shorthop beside itself: on its other drivers, and beside another build.

use anyhow::{Context, Result};

use super::redirects::TRAFFIC;
use crate::bench::Bench;
use crate::data::Links;
use crate::load::Load;
use crate::report::{Report, row};
use crate::rounds::{Round, interleave};
use crate::subject::Setup;

pub fn run_drivers(bench: &Bench, report: &mut Report) -> Result<()> {
    let on = |driver| Setup { args: vec![format!("--io={driver}")], ..Setup::default() };
    compare(bench, report, [("uring", on("uring")), ("monoio", on("monoio"))])
}

pub fn run_baseline(bench: &Bench, report: &mut Report) -> Result<()> {
    let binary = Some(bench.baseline.clone().context("name the other build with --baseline")?);
    let baseline = Setup { binary, ..Setup::default() };
    compare(bench, report, [("This build", Setup::default()), ("Baseline", baseline)])
}

fn compare(bench: &Bench, report: &mut Report, setups: [(&str, Setup<'_>); 2]) -> Result<()> {
    let (links, [(first_name, first), (second_name, second)]) = (Links::million(bench), setups);
    let (first, second) = (first.start(bench, links)?, second.start(bench, links)?);
    let (mut rows, rate) = (Vec::new(), Round::per_cpu_second);
    for traffic in &TRAFFIC {
        let load = Load::new(links, bench.seconds(1), traffic.flags);
        let entrants = [(&first.server, &load), (&second.server, &load)];
        let [first, second] = interleave(bench, bench.rounds(20), entrants)?;
        rows.push(row![
            traffic.name,
            first.median(rate),
            second.median(rate),
            first.ratio(&second, rate)
        ]);
    }
    let columns = format!("Traffic | {first_name} | {second_name} | Ratio");
    report.table("Redirects per CPU second", &columns, rows);
    Ok(())
}
