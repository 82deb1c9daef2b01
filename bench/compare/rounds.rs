//! Interleaved rounds: servers take turns under a load, so that the machine's drift touches all alike.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::bench::Bench;
use crate::load::{Latency, Load, Outcome};
use crate::process::Server;

/// Longer than a flush of clicks.
const SETTLE: Duration = Duration::from_millis(1200);

#[derive(Serialize)]
pub struct Round {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Up to the server's next round, so that work which it puts off is counted.
    pub cpu_seconds: f64,
    /// The share of the round itself in which the server ran.
    pub busy: f64,
}

#[derive(Serialize)]
pub struct Series {
    pub server: &'static str,
    pub rounds: Vec<Round>,
}

/// One series for each entrant, after a round that warms the caches and is not counted.
pub fn interleave<const N: usize>(
    bench: &Bench,
    rounds: usize,
    entrants: [(&Server, &Load); N],
) -> Result<[Series; N]> {
    let mut all = interleave_with(bench, rounds, &entrants, || Ok(()))?.into_iter();
    Ok(entrants.map(|_| all.next().expect("each entrant has a series")))
}

/// Like [`interleave`], and gives `also` a turn at the end of each round.
pub fn interleave_with(
    bench: &Bench,
    rounds: usize,
    entrants: &[(&Server, &Load)],
    mut also: impl FnMut() -> Result<()>,
) -> Result<Vec<Series>> {
    for (server, load) in entrants {
        load.run(bench, server)?;
    }
    settle(bench);
    let series = |(server, _): &(&Server, _)| Series { server: server.name, rounds: Vec::new() };
    let mut all: Vec<_> = entrants.iter().map(series).collect();
    let mut marks = vec![Vec::new(); entrants.len()];
    for _ in 0..rounds {
        for (index, (server, load)) in entrants.iter().enumerate() {
            let before = server.cpu_seconds()?;
            let outcome = load.run(bench, server)?;
            let busy = (server.cpu_seconds()? - before) / outcome.seconds;
            marks[index].push(before);
            all[index].rounds.push(Round { outcome, cpu_seconds: 0.0, busy });
        }
        also()?;
    }
    settle(bench);
    for (index, (server, _)) in entrants.iter().enumerate() {
        marks[index].push(server.cpu_seconds()?);
        for (round, pair) in all[index].rounds.iter_mut().zip(marks[index].windows(2)) {
            round.cpu_seconds = pair[1] - pair[0];
        }
    }
    Ok(all)
}

pub fn settle(bench: &Bench) {
    if !bench.smoke {
        std::thread::sleep(SETTLE);
    }
}

impl Round {
    pub fn per_cpu_second(&self) -> f64 {
        self.outcome.redirects.count as f64 / self.cpu_seconds
    }

    pub fn per_second(&self) -> f64 {
        self.outcome.redirects.per_second
    }
}

impl Series {
    pub fn median(&self, figure: impl Fn(&Round) -> f64) -> f64 {
        median(self.rounds.iter().map(figure))
    }

    /// The median of the ratios of rounds that ran side by side.
    pub fn ratio(&self, other: &Self, figure: impl Fn(&Round) -> f64) -> f64 {
        median(
            self.rounds
                .iter()
                .zip(&other.rounds)
                .map(|(ours, theirs)| figure(ours) / figure(theirs)),
        )
    }

    /// Over all rounds together: unlike a median, it cannot hide work that is done seldom.
    pub fn overall_per_cpu_second(&self) -> f64 {
        self.redirects() as f64 / self.rounds.iter().map(|round| round.cpu_seconds).sum::<f64>()
    }

    pub fn redirects(&self) -> u64 {
        self.rounds.iter().map(|round| round.outcome.redirects.count).sum()
    }
}

/// Each percentile's median over several runs.
pub fn median_latency(runs: impl Iterator<Item = Latency> + Clone) -> Latency {
    let of = |figure: fn(Latency) -> f64| median(runs.clone().map(figure));
    Latency { p50: of(|run| run.p50), p99: of(|run| run.p99), p999: of(|run| run.p999) }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// The median of `times` measurements.
pub fn median_of(times: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<f64> {
    Ok(median((0..times).map(|_| measure()).collect::<Result<Vec<_>>>()?))
}

/// Rounds in each of which several things are timed in turn.
pub fn timings<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<Vec<[f64; N]>> {
    (0..rounds).map(|_| round()).collect()
}
