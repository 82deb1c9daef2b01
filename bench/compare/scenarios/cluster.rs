//! What a cluster costs: a node's redirects, the extra hop of shards, the delay of edits, creates.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::{Bench, Cores, HOST};
use crate::data::Links;
use crate::load::{KEPT_ALIVE, Load};
use crate::postgres::Postgres;
use crate::report::{Goal, Report, row};
use crate::rounds::{Round, Series, interleave, median, median_latency};
use crate::subject::{Setup, Shorthop};

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (links, postgres) = (Links::million(bench), Postgres::start(bench)?);
    let setup = |flags: &[&str]| {
        let database = ["--cluster", &postgres.url];
        Setup {
            args: database.iter().chain(flags).map(|&it| it.into()).collect(),
            ..Setup::default()
        }
    };
    let node = setup(&[]).start(bench, links)?;
    postgres.sql("vacuum analyze")?;
    postgres.sql("checkpoint")?;
    let bytes: f64 = postgres.sql("select pg_total_relation_size('shorthop.record')")?.parse()?;
    redirects(bench, report, links, &node)?;

    let folders = bench.scratch()?;
    let far = setup(&["--shard=1/2"]).start_in(bench, &folders.path().join("far"))?;
    let peer = format!("--peer=1=http://{}", far.server.address);
    let near = setup(&["--shard=0/2", &peer]).start_in(bench, &folders.path().join("near"))?;
    hop(bench, report, links, &node, [&near, &far])?;
    drop((near, far));

    let other = setup(&[]).start_in(bench, &folders.path().join("other"))?;
    let rows = vec![
        row!["Seconds to move a single node in", node.server.start_time.as_secs_f64()],
        row!["Seconds until a new node is ready", other.server.start_time.as_secs_f64()],
        row!["Bytes a link in the database, with indexes", bytes / links.count as f64],
    ];
    report.table(&format!("A cluster of {} links", links.count), "Figure | Value", rows);
    edits(bench, report, &node, &other)?;
    creates(bench, report, links, &node)
}

fn redirects(bench: &Bench, report: &mut Report, links: Links, node: &Shorthop) -> Result<()> {
    let single = Setup::default().start(bench, links)?;
    let load = Load::new(links, bench.seconds(1), KEPT_ALIVE);
    let all =
        interleave(bench, bench.rounds(20), [(&single.server, &load), (&node.server, &load)])?;
    let row = |(name, series): (&str, &Series)| {
        row![name, series.median(Round::per_cpu_second), series.median(Round::per_second)]
    };
    let rows = ["Single node", "Cluster node"].into_iter().zip(&all).map(row).collect();
    report.table("Redirects on 256 connections", "Server | Per CPU second | Per second", rows);
    let cost = all[0].ratio(&all[1], Round::per_cpu_second);
    report.goal("CPU a redirect on a cluster node, × a single node", cost, Goal::AtMost(1.05));
    report.keep("redirects", &all)
}

/// The near shard passes on about half of its visits. What it and the far one spend beyond the
/// cost of a whole node is divided among those.
fn hop(
    bench: &Bench,
    report: &mut Report,
    links: Links,
    whole: &Shorthop,
    [near, far]: [&Shorthop; 2],
) -> Result<()> {
    let share = far.metric("links")? / links.count as f64;
    let compare = |flags| {
        let load = Load::new(links, bench.seconds(1), flags);
        interleave(bench, bench.rounds(3), [(&whole.server, &load), (&near.server, &load)])
    };
    let far_before = far.server.cpu_seconds()?;
    let busy = compare(KEPT_ALIVE)?;
    let far_cpu = (far.server.cpu_seconds()? - far_before) / near.metric("cluster_passed_total")?;
    let single = compare("--connections=1")?;
    let micros = |pair: &[Series; 2], rate: fn(&Round) -> f64, at_far: f64| {
        let [held, mixed] = pair.each_ref().map(|series| 1e6 / series.median(rate));
        (held, held + (mixed - held) / share + at_far * 1e6)
    };
    let cpu = micros(&busy, Round::per_cpu_second, far_cpu);
    let time = micros(&single, Round::per_second, 0.0);
    let rows = vec![row!["Held", cpu.0, time.0], row!["Passed to a peer", cpu.1, time.1]];
    let columns = "Code | CPU of both nodes, µs | Mean time on one connection, µs";
    report.table("The extra hop, over loopback", columns, rows);
    report.keep("hop", &[busy, single])
}

fn edits(bench: &Bench, report: &mut Report, node: &Shorthop, other: &Shorthop) -> Result<()> {
    node.client(bench, Cores::Client, &["add", "https://example.com/", "--alias=edited"])?;
    let mut delays = Vec::new();
    for round in 0..bench.size(50) {
        // At a random point of the other node's polling.
        std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
        let target = format!("https://example.com/{round}");
        let body = format!(r#"{{"url":"{target}"}}"#);
        let more = format!(
            "Authorization: Bearer {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            node.key,
            body.len()
        );
        let edited = head_of_reply(node, "PATCH /api/v1/links/edited", &more)?;
        ensure!(edited[0].contains(" 200 "), "the edit got {}", edited[0]);
        let (acknowledged, location) = (Instant::now(), format!("Location: {target}"));
        while !head_of_reply(other, "HEAD /edited", "\r\n")?.contains(&location) {
            ensure!(acknowledged.elapsed().as_secs() < 60, "the edit never arrived");
            std::thread::sleep(Duration::from_millis(1));
        }
        delays.push(acknowledged.elapsed().as_secs_f64() * 1e3);
    }
    let longest = delays.iter().copied().fold(0.0, f64::max);
    let rows = vec![row![delays.len() as u64, median(delays), longest]];
    report.table("Until another node serves an edit", "Edits | Median, ms | Longest, ms", rows);
    report.goal("Longest delay of an edit, ms", longest, Goal::AtMost(1000.0));
    Ok(())
}

fn head_of_reply(node: &Shorthop, request: &str, rest: &str) -> Result<Vec<String>> {
    let mut stream = TcpStream::connect(node.server.address)?;
    stream.write_all(format!("{request} HTTP/1.1\r\nHost: {HOST}\r\n{rest}").as_bytes())?;
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    ensure!(!head.is_empty(), "{request} got no reply");
    Ok(head)
}

fn creates(bench: &Bench, report: &mut Report, links: Links, node: &Shorthop) -> Result<()> {
    let creates = Load::new(links, bench.seconds(1), "--creates=1");
    let loads = [1, 64].map(|clients| creates.with(&format!("--connections={clients}")));
    let all =
        interleave(bench, bench.rounds(3), loads.each_ref().map(|load| (&node.server, load)))?;
    let rate = |series: &Series| series.median(|round| round.outcome.creates.per_second);
    let row = |(clients, series): (u64, &Series)| {
        let latency =
            median_latency(series.rounds.iter().map(|it| it.outcome.creates.latency_us()));
        row![clients, rate(series), latency.p50, latency.p99]
    };
    report.table(
        "Creates, synced by one PostgreSQL server without a standby and by two nodes",
        "Clients | Creates a second | p50, µs | p99, µs",
        [1, 64].into_iter().zip(&all).map(row).collect(),
    );
    report.goal("Creates a second in a cluster", rate(&all[1]), Goal::AtLeast(1000.0));
    report.keep("creates", &all)
}
