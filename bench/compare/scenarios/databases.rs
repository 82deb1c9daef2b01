//! Creates in a cluster of three databases beside one of a single database, a move, and shards' memory.
//!
//! Each cluster has three nodes, and the same clients on each node. PostgreSQL's `commit_delay` stands in for the
//! wait for a standby, so that the rate depends on commits rather than on the two cores.

use std::fmt::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use shorthop::cluster::{Shard, slot_of_path};
use tempfile::TempDir;

use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::load::{Load, PIPELINED};
use crate::postgres::Postgres;
use crate::report::{Goal, MIB, Report, row};
use crate::rounds::{median, settle};
use crate::sample::Targets;
use crate::subject::{Setup, Shorthop};

const NODES: usize = 3;
const CLIENTS_PER_NODE: usize = 16;
const COMMIT_DELAY_MICROS: u64 = 50_000;
/// How far a database's share of the links may be from a third, as a fraction of that.
const UNEVENNESS_MAX: f64 = 0.05;
/// With fewer, a small shard's buffers outweigh its links.
const LARGE_LINKS: u64 = 8_000_000;

struct Cluster {
    nodes: Vec<Shorthop>,
    databases: Vec<Postgres>,
    _folders: TempDir,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let clusters = [Cluster::start(bench, 1)?, Cluster::start(bench, 3)?];
    let creates = format!("--creates=1 --connections={CLIENTS_PER_NODE}");
    let mut load = Load::new(Links::million(bench), bench.seconds(4), &creates);
    // Three load testers that spun would take both cores.
    load.spins = false;
    let mut rounds = Vec::new();
    for _ in 0..=bench.rounds(7) {
        rounds.push([clusters[0].rate(bench, &load)?, clusters[1].rate(bench, &load)?]);
    }
    rounds.remove(0);
    let rate = |index: usize| median(rounds.iter().map(|round| round[index]));
    let ratio = median(rounds.iter().map(|[one, three]| three / one));
    let title = format!(
        "Creates a second from {} clients, with {} ms in each commit",
        NODES * CLIENTS_PER_NODE,
        COMMIT_DELAY_MICROS / 1000
    );
    report.table(&title, "One database | Three | Ratio", vec![row![rate(0), rate(1), ratio]]);
    report.goal("Creates in three databases, × one", ratio, Goal::AtLeast(2.4));

    let counts = clusters[1].databases.iter().map(link_count).collect::<Result<Vec<_>>>()?;
    let mean = counts.iter().sum::<f64>() / counts.len() as f64;
    let rows = (0_u64..).zip(&counts).map(|(number, &links)| row![number, links, links / mean]);
    report.table("The three databases' shares", "Database | Links | × the mean", rows.collect());
    let unevenness = counts.iter().map(|links| (links / mean - 1.0).abs()).fold(0.0, f64::max);
    report.goal("The furthest share from the mean", unevenness, Goal::AtMost(UNEVENNESS_MAX));
    report.keep("creates a second", &rounds)?;
    drop(clusters);

    let (first, second) = (Postgres::start(bench)?, Postgres::start(bench)?);
    time_a_move(bench, report, &first, &second)?;
    weigh_shards(bench, report, &first)
}

impl Cluster {
    fn start(bench: &Bench, databases: usize) -> Result<Self> {
        let databases =
            (0..databases).map(|_| Postgres::start(bench)).collect::<Result<Vec<_>>>()?;
        let folders = bench.scratch()?;
        let start = |number: usize| {
            node_of(&databases[0]).start_in(bench, &folders.path().join(number.to_string()))
        };
        let nodes = (0..NODES).map(start).collect::<Result<_>>()?;
        databases[1..].iter().try_for_each(|new| add(bench, &databases[0], new))?;
        for database in &databases {
            database.sql(&format!("alter system set commit_delay = {COMMIT_DELAY_MICROS}"))?;
            database.sql("alter system set commit_siblings = 0")?;
            database.sql("select pg_reload_conf()")?;
        }
        Ok(Self { nodes, databases, _folders: folders })
    }

    /// Loads all nodes at once.
    fn rate(&self, bench: &Bench, load: &Load) -> Result<f64> {
        std::thread::scope(|scope| {
            let runs: Vec<_> = self
                .nodes
                .iter()
                .map(|node| scope.spawn(|| load.run(bench, &node.server)))
                .collect();
            runs.into_iter()
                .map(|run| Ok(run.join().expect("a run does not panic")?.creates.per_second))
                .sum()
        })
    }
}

fn node_of(first: &Postgres) -> Setup<'static> {
    Setup { cores: Cores::Both, args: vec![format!("--cluster={}", first.url)], ..Setup::default() }
}

fn add(bench: &Bench, first: &Postgres, new: &Postgres) -> Result<()> {
    let mut command = bench.command(&bench.binary("shorthop"), Cores::Both);
    let output = command.args(["cluster", "add", &new.url, "--cluster", &first.url]).output()?;
    ensure!(
        output.status.success(),
        "cannot add a database: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

fn link_count(database: &Postgres) -> Result<f64> {
    Ok(database
        .sql("select count(*) from shorthop.stored_record where target is not null")?
        .parse()?)
}

fn time_a_move(
    bench: &Bench,
    report: &mut Report,
    first: &Postgres,
    second: &Postgres,
) -> Result<()> {
    let links = Links::new(bench.size(LARGE_LINKS));
    let _node = node_of(first).start(bench, links)?;
    let start = Instant::now();
    add(bench, first, second)?;
    let (seconds, moved) = (start.elapsed().as_secs_f64(), link_count(second)?);
    let title = format!("Adding a second database to {} links", links.count);
    report.table(
        &title,
        "Links moved | Seconds | Links a second",
        vec![row![moved, seconds, moved / seconds]],
    );
    Ok(())
}

/// Compares what nodes need beyond one that has next to no links.
fn weigh_shards(bench: &Bench, report: &mut Report, first: &Postgres) -> Result<()> {
    let [least, measured @ ..] = [if bench.smoke { 32 } else { 2048 }, 1, 4, 16]
        .map(|parts| weigh(bench, first, Shard { index: 0, parts }));
    let (_, least_links, least_bytes) = least?;
    let mut rows = Vec::new();
    for result in measured {
        let (parts, links, bytes) = result?;
        let per_link = (bytes - least_bytes) / (links - least_links);
        rows.push(row![
            u64::from(parts),
            links,
            bytes / MIB,
            (bytes - least_bytes) / MIB,
            per_link
        ]);
    }
    let columns =
        "Shards | Links held | Private, MiB | Beyond a nearly empty node, MiB | Bytes a link held";
    report.table("One shard's memory, after visits to its links", columns, rows);
    Ok(())
}

/// Returns the number of shards, and this one's links and private bytes.
fn weigh(bench: &Bench, first: &Postgres, shard: Shard) -> Result<(u16, f64, f64)> {
    let (links, folder) = (Links::new(bench.size(LARGE_LINKS)), bench.scratch()?);
    let (mut targets, mut held) = (Targets::new(links.target_bytes), String::new());
    for number in 0..links.count {
        let (code, target) = targets.link(number);
        if shard.slots().contains(&slot_of_path(0, code)) {
            writeln!(held, "{code} {target}")?;
        }
    }
    let paths = folder.path().join("paths");
    std::fs::write(&paths, held)?;

    let (mut setup, data) = (node_of(first), folder.path().join("data"));
    setup.args.push(format!("--shard={}/{}", shard.index, shard.parts));
    // The second start leaves out the buffers that filled the log.
    drop(setup.start_in(bench, &data)?);
    let node = setup.start_in(bench, &data)?;
    let mut load = Load::new(links, bench.seconds(8), PIPELINED);
    load.paths = Some(paths);
    load.run(bench, &node.server)?;
    settle(bench);
    Ok((shard.parts, node.metric("links")?, node.server.memory()?.private_bytes))
}
