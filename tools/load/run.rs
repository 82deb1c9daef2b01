//! The `run` command: shares the load among threads, and reports what they saw.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crossbeam::channel::{self, Receiver, RecvTimeoutError};
use indicatif::HumanCount;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::args::RunArgs;
use crate::connection::Checker;
use crate::engine::{Engine, Lane};
use crate::pace::Pace;
use crate::progress::{self, Live};
use crate::reply::Shape;
use crate::report::Tally;
use crate::requests::Requests;
use crate::server::Server;

/// For `--create-rate`, on each thread.
const CREATE_CONNECTIONS: usize = 64;
const REDRAW: Duration = Duration::from_millis(200);

pub fn run(args: &RunArgs) -> Result<()> {
    ensure!(args.connections >= args.threads, "--connections must be at least --threads");
    ensure!(args.warmup < Some(args.duration), "--warmup must be shorter than --duration");
    allow_descriptors(args.connections)?;
    let server = Server::reach(args)?;
    let report = run_threads(args, &server)?.report();
    let text = if args.json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
    writeln!(std::io::stdout(), "{text}")?;
    ensure!(report.failed == 0, "{} requests failed", HumanCount(report.failed));
    Ok(())
}

fn allow_descriptors(connections: u32) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let allowed = maximum.unwrap_or(u64::MAX);
    ensure!(
        u64::from(connections) < allowed,
        "--connections is above `ulimit -Hn`, which is {allowed}"
    );
    Ok(())
}

fn run_threads(args: &RunArgs, server: &Server) -> Result<Tally> {
    let mut requests = Requests::new(args, &server.host)?;
    let interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, interrupted.clone())?;
    let live = |_| Live { requests: AtomicU64::new(0), interrupted: interrupted.clone() };
    let lives: Vec<Live> = (0..args.threads).map(live).collect();
    let (results, finished) = channel::bounded(lives.len());
    let tallies = thread::scope(|scope| {
        for (live, index) in lives.iter().zip(0..) {
            let (requests, results) = (requests.fork(), results.clone());
            scope.spawn(move || {
                let _ = results.send(run_thread(args, server, index, requests, live));
            });
        }
        drop(results);
        watch(&finished, &lives, args.duration)
    })?;
    tallies.into_iter().reduce(Tally::merge).context("no thread finished")
}

fn run_thread(
    args: &RunArgs,
    server: &Server,
    index: u32,
    requests: Requests,
    live: &Live,
) -> Result<Tally> {
    // The default slack of 50 µs would make requests late, and be counted against the server.
    rustix::thread::set_current_timer_slack(Some(std::num::NonZero::<u64>::MIN))?;
    let lanes = lanes(args, index);
    let slots = lanes.iter().map(|lane| lane.connections).sum();
    let net = crate::net::open(args.io, server.address, slots).context("cannot set up --io")?;
    let tally = Tally::new(net.name(), args.warmup.unwrap_or_default());
    let checker = Checker { requests, tally, shape: Shape::default() };
    let engine = Engine::new(net, checker, lanes, server.tls.as_ref());
    Ok(engine.run(args.duration + args.timeout, args.spin, live)?)
}

/// Thread `index`'s share of the load.
fn lanes(args: &RunArgs, index: u32) -> Vec<Lane> {
    let threads = f64::from(args.threads);
    let pace = |rate: Option<f64>| {
        Pace::new(rate.map(|rate| rate / threads), args.duration, f64::from(index) / threads)
    };
    let main = Lane {
        connections: ((args.connections + index) / args.threads) as usize,
        pace: pace(args.rate),
        create_share: args.creates,
        pipeline: args.pipeline as usize,
        reconnect: args.reconnect,
    };
    let creates = args.create_rate.map(|rate| Lane {
        connections: CREATE_CONNECTIONS,
        pace: pace(Some(rate)),
        create_share: 1.0,
        pipeline: 1,
        reconnect: false,
    });
    [main].into_iter().chain(creates).collect()
}

/// Draws progress until every thread has handed in its tally.
fn watch(
    finished: &Receiver<Result<Tally>>,
    lives: &[Live],
    duration: Duration,
) -> Result<Vec<Tally>> {
    let (start, bar) = (Instant::now(), progress::bar(duration.as_millis() as u64, "{msg}"));
    // With nothing to draw, waking would only take the core from a sending thread.
    let redraw = if bar.is_hidden() { duration } else { REDRAW };
    let mut tallies = Vec::new();
    loop {
        match finished.recv_timeout(redraw) {
            Ok(tally) => tallies.push(tally),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                let requests: u64 = lives.iter().map(|live| live.requests.load(Relaxed)).sum();
                let rate = HumanCount((requests as f64 / start.elapsed().as_secs_f64()) as u64);
                bar.set_message(format!("{} requests, {rate} a second", HumanCount(requests)));
                bar.set_position(start.elapsed().as_millis() as u64);
            }
        }
    }
    bar.finish_and_clear();
    tallies.into_iter().collect()
}
