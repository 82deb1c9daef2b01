//! `shorthop import` into an empty server, with both cores.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::peers::Nginx;
use crate::report::Goal::AtMost;
use crate::report::{Report, row};
use crate::rounds::{median, timings};
use crate::subject::Setup;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (small, large) = (Links::million(bench), Links::new(bench.size(10_000_000)));
    let csv = |links: Links| {
        links.file(bench, "links.csv", "code,url\n", |out, code, target| {
            writeln!(out, "{code},{target}")
        })
    };
    let rounds = timings(bench.rounds(5), || {
        let nginx = Nginx::default().start(bench, small)?.start_time.as_secs_f64();
        let map = import(bench, &small.nginx_map(bench)?, small)?;
        Ok([nginx, map, import(bench, &csv(small)?, small)?])
    })?;
    let [nginx, map, short] = [0, 1, 2].map(|index| median(rounds.iter().map(|it| it[index])));
    let in_starts = |index: usize| median(rounds.iter().map(|round| round[index] / round[0]));
    let long = import(bench, &csv(large)?, large)?;
    let rows = vec![
        row!["nginx starts with its map", small.count, nginx],
        row!["Shorthop imports that map", small.count, map],
        row!["Shorthop imports CSV", small.count, short],
        row!["Shorthop imports CSV", large.count, long],
    ];
    report.table("Loading links", "What | Links | Seconds", rows);
    report.goal("Import of nginx's map, in starts of nginx", in_starts(1), AtMost(1.0));
    report.goal("Import of a million CSV rows, in starts of nginx", in_starts(2), AtMost(1.0));
    report.goal("Import of ten million rows, in starts of nginx", long / nginx, AtMost(10.0));
    Ok(())
}

fn import(bench: &Bench, file: &Path, links: Links) -> Result<f64> {
    let folder = bench.scratch()?;
    let setup = Setup { cores: Cores::Both, workers: 2, ..Setup::default() };
    let shorthop = setup.start_in(bench, &folder.path().join("data"))?;
    let seconds = shorthop.client(
        bench,
        Cores::Both,
        &["import", "--status=302", &file.to_string_lossy()],
    )?;
    ensure!(shorthop.metric("links")? == links.count as f64, "not every row became a link");
    Ok(seconds)
}
