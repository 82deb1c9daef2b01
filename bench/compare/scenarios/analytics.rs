//! Analytics on, beside nginx writing a buffered access log, and beside another build.

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::data::Links;
use crate::load::{KEPT_ALIVE, Load};
use crate::peers::Nginx;
use crate::report::{Goal, Report, row};
use crate::rounds::{Round, Series, interleave};
use crate::subject::Setup;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let links = Links::million(bench);
    let nginx = Nginx { access_log: true, ..Nginx::default() }.start(bench, links)?;
    let on = Setup { analytics: true, ..Setup::default() }.start(bench, links)?;
    let off = Setup::default().start(bench, links)?;
    let load =
        Load::new(links, bench.seconds(3), KEPT_ALIVE).with("--traffic=zipf --varied-visitors");
    // The others' turns are longer than analytics puts off a write, so all its writing is counted.
    let all =
        interleave(bench, bench.rounds(8), [&on.server, &nginx, &off.server].map(|s| (s, &load)))?;

    let dropped = on.metric("analytics_dropped_total")? + on.metric("rollups_dropped_total")?;
    let seen = on.metric("analytics_events_total")? + dropped;
    ensure!(seen >= all[0].redirects() as f64, "some redirects made no event");
    let times_nginx =
        |series: &Series| series.overall_per_cpu_second() / all[1].overall_per_cpu_second();
    let names = ["Shorthop, analytics on", "nginx, buffered access log", "Shorthop, analytics off"];
    let row = |(name, series): (&str, &Series)| {
        row![
            name,
            series.overall_per_cpu_second(),
            times_nginx(series),
            series.median(Round::per_second),
            series.redirects()
        ]
    };
    let columns = "Server | Per CPU second | × nginx | Per second | Redirects";
    report.table(
        "Zipf traffic on 256 connections, all threads counted",
        columns,
        names.into_iter().zip(&all).map(row).collect(),
    );
    report.goal(
        "With analytics: × nginx with an access log",
        times_nginx(&all[0]),
        Goal::AtLeast(1.6),
    );
    report.goal("Events dropped", dropped, Goal::AtMost(0.0));
    report.keep("rounds", &all)?;
    drop((nginx, off, on));
    bench.baseline.as_ref().map_or(Ok(()), |_| beside_baseline(bench, report, &load))
}

fn beside_baseline(bench: &Bench, report: &mut Report, load: &Load) -> Result<()> {
    let start = |binary| {
        Setup { binary, analytics: true, ..Setup::default() }.start(bench, Links::million(bench))
    };
    let builds = [start(None)?, start(bench.baseline.clone())?];
    let all = interleave(bench, bench.rounds(20), builds.each_ref().map(|it| (&it.server, load)))?;
    let (mut rows, mut costs) = (Vec::new(), Vec::new());
    for ((name, build), series) in ["This build", "Baseline"].into_iter().zip(&builds).zip(&all) {
        let seconds = build.server.thread_seconds(&["analytics", "rollups"])?;
        let nanos = seconds * 1e9 / build.metric("analytics_events_total")?;
        let dropped =
            build.metric("analytics_dropped_total")? + build.metric("rollups_dropped_total")?;
        rows.push(row![name, series.overall_per_cpu_second(), nanos, dropped]);
        costs.push(nanos);
    }
    let columns =
        "Build | Redirects per CPU second | Analytics threads, ns a click | Events dropped";
    report.table("Analytics on, beside the baseline", columns, rows);
    report.goal(
        "A click's cost to analytics, × the baseline's",
        costs[0] / costs[1],
        Goal::AtMost(1.0),
    );
    Ok(())
}
