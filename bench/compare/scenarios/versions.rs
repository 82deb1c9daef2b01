//! A first visit in each version of HTTP: its CPU time beside nginx and Caddy, and its round trips.
//!
//! One client makes all the visits, and closes each connection itself, as a browser does.

use anyhow::{Context, Result};

use super::tls::{costs, ratio};
use crate::bench::Bench;
use crate::browser::{Browser, on_client_core};
use crate::data::Links;
use crate::load::Load;
use crate::multiplexed::Version::{self, Http2, Http3};
use crate::peers::{self, Certificate, Nginx};
use crate::process::Server;
use crate::relay::{self, ROUND_TRIP};
use crate::report::{Goal, Report, row};
use crate::rounds::{interleave_with, median};
use crate::sample::Targets;
use crate::subject::Setup;

/// How much of a round trip the work at both ends, and the relay's timers, may add.
const SLACK: f64 = 0.25;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (links, certificate) = (Links::million(bench), Certificate::new(bench)?);
    let args = vec!["--http2".into(), "--http3".into()];
    let setup =
        Setup { certificate: Some(&certificate), analytics: true, args, ..Setup::default() };
    // One for each version, as a server is charged for all that it does until its next turn.
    let start = || setup.start(bench, links).map(|shorthop| shorthop.server);
    let ours = [start()?, start()?, start()?];
    let mut entrants = vec![(None, &ours[0]), (Some(Http2), &ours[1]), (Some(Http3), &ours[2])];

    let theirs;
    match bench.tls_peer("caddy", "caddy") {
        Ok(caddy) => {
            let nginx = Nginx { certificate: Some(&certificate), http2: true, ..Nginx::default() };
            theirs =
                [nginx.start(bench, links)?, peers::caddy(bench, &caddy, links, &certificate)?];
            entrants.extend([(Some(Http2), &theirs[0]), (Some(Http3), &theirs[1])]);
        }
        Err(error) => eprintln!("the peers are left out (see --tls-peers): {error}"),
    }
    cpu_time(bench, &entrants, links, &certificate, report)?;
    round_trips(bench, &ours[0], links, &certificate, report)
}

fn name_of(version: Option<Version>) -> &'static str {
    match version {
        None => "HTTP/1.1",
        Some(Http2) => "HTTP/2",
        Some(Http3) => "HTTP/3",
    }
}

/// `entrants` are Shorthop in each version, and then perhaps its peers in the later two.
fn cpu_time(
    bench: &Bench,
    entrants: &[(Option<Version>, &Server)],
    links: Links,
    certificate: &Certificate,
    report: &mut Report,
) -> Result<()> {
    let load = |&(version, _): &(_, _)| {
        let mut load = Load::new(links, bench.seconds(1), "");
        load.browser = Some(Browser::new(version, certificate, false)?);
        Ok(load)
    };
    let loads = entrants.iter().map(load).collect::<Result<Vec<_>>>()?;
    let turns: Vec<_> = entrants.iter().map(|&(_, server)| server).zip(&loads).collect();
    let all = interleave_with(bench, bench.rounds(20), &turns, || Ok(()))?;
    let costs: Vec<_> = all.iter().map(costs).collect();
    let rows = entrants.iter().zip(&costs).map(|(&(version, server), own)| {
        let micros = median(own.iter().map(|seconds| seconds * 1e6));
        row![server.name, name_of(version), micros, ratio(own, &costs[0])]
    });
    let columns = "Server | Version | CPU µs | × Shorthop's HTTP/1.1";
    report.table("A first visit, X25519MLKEM768", columns, rows.collect());
    report.goal(
        "HTTP/2: × the CPU of HTTP/1.1, to be the default",
        ratio(&costs[1], &costs[0]),
        Goal::AtMost(1.1),
    );
    if let [_, http2, http3, nginx, caddy] = &costs[..] {
        report.goal("HTTP/2: × nginx", ratio(nginx, http2), Goal::AtLeast(2.0));
        report.goal("HTTP/3: × Caddy", ratio(caddy, http3), Goal::AtLeast(2.0));
    }
    report.keep("first visits", &all)
}

fn round_trips(
    bench: &Bench,
    server: &Server,
    links: Links,
    certificate: &Certificate,
    report: &mut Report,
) -> Result<()> {
    let address = server.tls_address.context("it has no HTTPS")?;
    let mut rows = Vec::new();
    for (version, resumes, goal) in [
        (None, false, 3.0),
        (Some(Http2), false, 3.0),
        (Some(Http3), false, 2.0),
        (Some(Http3), true, 1.0),
    ] {
        let browser = Browser::new(version, certificate, resumes)?;
        let seconds = on_client_core(bench, async || {
            let (mut targets, mut seconds) = (Targets::new(links.target_bytes), Vec::new());
            for _ in 0..=bench.rounds(5) {
                let relay = match version {
                    Some(Http3) => relay::for_udp(address).await?,
                    _ => relay::for_tcp(address).await?,
                };
                seconds.push(browser.visit(relay, targets.link(0).0, 0).await?.1.as_secs_f64());
            }
            // The first has nothing to resume.
            Ok(median(seconds.split_off(1)))
        })?;
        let title = format!("{}{}", name_of(version), if resumes { ", resumed" } else { "" });
        let round_trips = seconds / ROUND_TRIP.as_secs_f64();
        report.goal(&format!("{title}: round trips"), round_trips, Goal::AtMost(goal + SLACK));
        rows.push(row![&*title, seconds * 1e3, round_trips]);
    }
    report.table(
        "The time to the redirect, through a relay of 200 ms",
        "Visit | ms | Round trips",
        rows,
    );
    Ok(())
}
