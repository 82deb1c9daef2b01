//! The main comparison: a million links, uniform codes, clicks counted, analytics off.

use anyhow::Result;

use crate::bench::{Bench, Cores};
use crate::chart::{self, Group};
use crate::data::Links;
use crate::load::{KEPT_ALIVE, Load, PIPELINED, RECONNECTING};
use crate::peers::{self, Nginx};
use crate::process::Server;
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::{MIB, Report, row};
use crate::rounds::{Round, Series, interleave, median, timings};
use crate::subject::Setup;

pub struct Traffic {
    pub name: &'static str,
    pub flags: &'static str,
    floor_goal: f64,
    nginx_goal: Option<f64>,
}

pub const TRAFFIC: [Traffic; 3] = [
    Traffic {
        name: "256 kept-alive connections",
        flags: KEPT_ALIVE,
        floor_goal: 0.9,
        nginx_goal: Some(1.8),
    },
    Traffic {
        name: "64 connections, pipelined 16 deep",
        flags: PIPELINED,
        floor_goal: 0.65,
        nginx_goal: Some(8.0),
    },
    Traffic {
        name: "A connection per request",
        flags: RECONNECTING,
        floor_goal: 0.9,
        nginx_goal: None,
    },
];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let links = Links::million(bench);
    let shorthop = Setup::default().start(bench, links)?;
    let (nginx, haproxy) = (Nginx::default().start(bench, links)?, peers::haproxy(bench, links)?);
    let floor = peers::floor(bench, links)?;
    let mut groups = Vec::new();
    for traffic in &TRAFFIC {
        let load = Load::new(links, bench.seconds(1), traffic.flags);
        let entrants = [&floor, &shorthop.server, &nginx, &haproxy].map(|server| (server, &load));
        groups.push(compare(traffic, &interleave(bench, bench.rounds(20), entrants)?, report)?);
    }
    let svg = chart::svg("Redirects per second of server CPU, a million links", &groups);
    std::fs::write(bench.results.join("redirects.svg"), svg)?;
    memory([&shorthop.server, &nginx, &haproxy], report)?;
    drop((shorthop, nginx, haproxy, floor));
    starts(bench, links, report)
}

fn compare(traffic: &Traffic, all: &[Series; 4], report: &mut Report) -> Result<Group> {
    let [floor, shorthop, nginx, _] = all;
    let (per_cpu, per_second) = (Round::per_cpu_second, Round::per_second);
    let row = |series: &Series| {
        row![
            series.server,
            series.median(per_cpu),
            series.ratio(nginx, per_cpu),
            series.ratio(floor, per_cpu),
            series.median(per_second),
            series.ratio(nginx, per_second),
            series.median(|round| round.busy) * 100.0,
        ]
    };
    let columns =
        "Server | Per CPU second | × nginx | Of the floor | Per second | × nginx | Core busy, %";
    report.table(traffic.name, columns, all.iter().map(row).collect());
    report.goal(
        &format!("{}: share of the floor", traffic.name),
        shorthop.ratio(floor, per_cpu),
        AtLeast(traffic.floor_goal),
    );
    if let Some(goal) = traffic.nginx_goal {
        report.goal(
            &format!("{}: × nginx", traffic.name),
            shorthop.ratio(nginx, per_cpu),
            AtLeast(goal),
        );
    }
    report.keep(traffic.name, all)?;
    let bars = all.iter().map(|series| (series.server, series.median(per_cpu))).collect();
    Ok(Group { title: traffic.name, bars })
}

fn memory(servers: [&Server; 3], report: &mut Report) -> Result<()> {
    let [shorthop, nginx, _] = servers;
    let mut rows = Vec::new();
    for server in servers {
        let memory = server.memory()?;
        rows.push(row![server.name, memory.resident_bytes / MIB, memory.private_bytes / MIB]);
    }
    report.table("Memory after all rounds", "Server | Resident, MiB | Private, MiB", rows);
    let resident = shorthop.memory()?.resident_bytes / nginx.memory()?.resident_bytes;
    report.goal("Resident memory, as a share of nginx's", resident, AtMost(0.45));
    Ok(())
}

/// Restarts in turn, from a warm cache. Only Shorthop can use the second core.
fn starts(bench: &Bench, links: Links, report: &mut Report) -> Result<()> {
    let folder = bench.scratch()?;
    links.copy_to(bench, folder.path())?;
    let both = Setup { cores: Cores::Both, workers: 2, ..Setup::default() };
    // A first start also makes the admin key.
    both.start_in(bench, folder.path())?;
    let seconds = |server: Server| server.start_time.as_secs_f64();
    let rounds = timings(bench.rounds(7), || {
        Ok([
            seconds(both.start_in(bench, folder.path())?.server),
            seconds(Nginx::default().start(bench, links)?),
            seconds(peers::haproxy(bench, links)?),
        ])
    })?;
    let row = |(name, index): (&str, usize)| row![name, median(rounds.iter().map(|it| it[index]))];
    let rows = ["Shorthop", "nginx", "HAProxy"].into_iter().zip(0..).map(row).collect();
    report.table("Time to start", "Server | Seconds", rows);
    let times = median(rounds.iter().map(|[ours, nginx, _]| nginx / ours));
    report.goal("nginx's start, in starts of Shorthop", times, AtLeast(40.0));
    Ok(())
}
