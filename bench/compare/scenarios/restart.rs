//! How long visitors wait at a restart, as the links grow: after a clean stop, and after a kill.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use shorthop::store::disk::Folder;
use shorthop::store::{StoreEngine, StoreOptions, checkpoint};

use super::scale::HUGE_TARGET_BYTES;
use crate::bench::{Bench, Cores};
use crate::data::{Links, evict};
use crate::fill::add_links;
use crate::load::{Load, PIPELINED};
use crate::report::Goal::AtMost;
use crate::report::{Cell, MIB, Report, row};
use crate::rounds::{median, timings};
use crate::subject::{Setup, Shorthop};

const COUNTS: [u64; 3] = [1_000_000, 10_000_000, 100_000_000];
/// The longest tail that a server leaves, as a fraction of the log.
const TAIL_FRACTION: u64 = 16;
const CLEAN_COLUMNS: &str = "Links | Stop, still serving, s | Exit, s | Start, s | Not serving, s | \
    API ready, s | Checkpoint, MiB";
const KILLED_COLUMNS: &str = "Links | From the checkpoint, s | With --rebuild, s | Ratio";

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = COUNTS.map(|it| Links { count: bench.size(it), target_bytes: HUGE_TARGET_BYTES });
    let folders = [bench.scratch()?, bench.scratch()?, bench.scratch()?];
    let folders = folders.each_ref().map(|folder| folder.path());
    for (links, data) in sizes.iter().zip(folders) {
        links.copy_to(bench, data)?;
    }
    let rounds = (0..bench.rounds(3)).map(|_| {
        sizes.iter().zip(folders).map(|(links, data)| restart(bench, *links, data)).collect()
    });
    let rounds: Vec<Vec<_>> = rounds.collect::<Result<_>>()?;
    let (mut clean, mut killed) = (Vec::new(), Vec::new());
    for (size, (links, data)) in sizes.into_iter().zip(folders).enumerate() {
        let [stop, exit, start, gap, api] =
            std::array::from_fn(|figure| median(rounds.iter().map(|round| round[size][figure])));
        let bytes = fs::metadata(data.join(checkpoint::FILE_NAME)).map_or(0, |file| file.len());
        clean.push(row![links.count, stop, exit, start, gap, api, bytes as f64 / MIB]);
        if bytes == 0 {
            continue;
        }
        let name = Cell::from(links.count).text();
        for (what, figure) in [("A start", 2), ("The time not serving", 3)] {
            let ratio = median(rounds.iter().map(|round| round[size][figure] / round[0][figure]));
            report.goal(&format!("{what} at {name} links, × a million"), ratio, AtMost(2.0));
        }
        let starts = after_a_kill(bench, links, data)?;
        let ratio = median(starts.iter().map(|[resumed, rebuilt]| resumed / rebuilt));
        let [resumed, rebuilt] = [0, 1].map(|way| median(starts.iter().map(|round| round[way])));
        killed.push(row![links.count, resumed, rebuilt, ratio]);
        report.goal(&format!("After a kill at {name} links, × a rebuild"), ratio, AtMost(0.333));
    }
    report.table("A clean restart after visits and creates", CLEAN_COLUMNS, clean);
    report.table("A start after a kill, with a cold cache", KILLED_COLUMNS, killed);
    Ok(())
}

/// Returns once the server has answered a redirect.
fn start(bench: &Bench, links: Links, data: &Path, args: &[&str]) -> Result<Shorthop> {
    let args = args.iter().map(|arg| (*arg).to_owned()).collect();
    Setup { cores: Cores::Both, args, ..Setup::default() }.start_until(bench, data, &links.visit())
}

/// Returns the times of [`CLEAN_COLUMNS`].
fn restart(bench: &Bench, links: Links, data: &Path) -> Result<[f64; 5]> {
    let mut old = start(bench, links, data, &[])?.settled();
    Load::new(links, bench.seconds(1), PIPELINED).run(bench, &old.server)?;
    Load::at_rate(links, bench.seconds(1), 1000.0)
        .with("--create-rate=1000")
        .run(bench, &old.server)?;
    let [stop, exit] = old.server.stop(&links.visit())?.map(|time| time.as_secs_f64());
    let new = start(bench, links, data, &[])?;
    let start = new.server.start_time.as_secs_f64();
    Ok([stop, exit, start, exit + start, start + new.seconds_to_get("/api/v1/links?limit=1")?])
}

/// Returns the times of starts with the longest tail, and of rebuilds.
fn after_a_kill(bench: &Bench, links: Links, data: &Path) -> Result<Vec<[f64; 2]>> {
    // With no writer thread, nothing takes a checkpoint or seals the log.
    let mut engine = StoreEngine::open(Arc::new(Folder::lock(data)?), StoreOptions::default())?;
    let tail = links.count..links.count + links.count / (TAIL_FRACTION - 1);
    add_links(tail, links.target_bytes, &[], |it| engine.commit(std::iter::once(it)).remove(0))?;
    drop(engine);
    let (in_use, kept) = (data.join(checkpoint::FILE_NAME), data.join("kept-checkpoint"));
    fs::hard_link(&in_use, &kept)?;
    let cold_start = |args| {
        let _ = fs::remove_file(&in_use);
        fs::hard_link(&kept, &in_use).context("cannot put the checkpoint back")?;
        evict(data)?;
        let server = start(bench, links, data, args)?.server;
        let seconds = server.start_time.as_secs_f64();
        server.kill().map(|()| seconds)
    };
    timings(bench.rounds(3), || Ok([cold_start(&[])?, cold_start(&["--rebuild"])?]))
}
