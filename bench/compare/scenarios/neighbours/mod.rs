//! An ordinary owner creates, lists and visits links, beside a hostile key and a hostile address.

mod attacks;
mod caller;
mod flood;
mod shards;

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::caller::Caller;
use self::flood::Flood;
use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::peers::Certificate;
use crate::report::{Cell, Goal, MIB, Report, row};
use crate::subject::{Setup, Shorthop};

const HOSTILE_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// Between two of the owner's calls of one kind.
const CALL_PAUSE: Duration = Duration::from_millis(5);
const PROBE_PAUSE: Duration = Duration::from_millis(500);

struct Attack {
    name: &'static str,
    flood: Flood,
    /// What this attack is most likely to deny to others.
    probe: Probe,
    /// Processes of this benchmark that are stopped meanwhile.
    paused: Vec<Pid>,
    /// The database is among them, so that only visits can succeed.
    stops_changes: bool,
}

/// A request that is sent again and again, and must succeed.
#[derive(Clone)]
struct Probe {
    name: &'static str,
    caller: Caller,
    line: String,
    body: String,
}

struct Owner {
    caller: Caller,
    /// The code that visitors follow.
    visited: String,
}

/// The milliseconds that each kind of call took, and the calls that failed.
#[derive(Default)]
struct Samples {
    millis: [Vec<f64>; 4],
    failures: Vec<anyhow::Error>,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let certificate = Certificate::new(bench)?;
    let setup = Setup { certificate: Some(&certificate), ..Setup::default() };
    let shorthop = setup.start(bench, Links::new(bench.size(100_000)))?;
    let info: Value = serde_json::from_slice(&std::fs::read(shorthop.data.join("server.json"))?)?;
    let tls = info["tls_listen"][0].as_str().context("no TLS address")?.parse()?;
    let admin = admin_of(&shorthop);
    let owner = Owner::new(&admin, "visited")?;

    let (mut rows, mut failures, mut worst) = (Vec::new(), 0, 0.0_f64);
    let mut measure = |shorthop: &Shorthop, owner: &Owner, attack: &Attack| {
        let (mut quiet, mut attacked, mut memory) =
            (Samples::default(), Samples::default(), 0.0_f64);
        for _ in 0..bench.rounds(3) {
            owner.work(bench, attack, &mut quiet);
            attack.during(bench, || {
                owner.work(bench, attack, &mut attacked);
                memory =
                    shorthop.server.memory().map_or(f64::NAN, |it| it.private_bytes).max(memory);
            })?;
        }
        let mut row = row![attack.name];
        for (quiet, attacked) in quiet.millis.iter_mut().zip(&mut attacked.millis).take(3) {
            let both = p99(quiet).zip(p99(attacked));
            worst = worst.max(both.map_or(0.0, |(quiet, attacked)| attacked / quiet));
            let text = |(quiet, attacked)| {
                format!("{} / {}", Cell::from(quiet).text(), Cell::from(attacked).text())
            };
            row.push(both.map(text).unwrap_or_default().as_str().into());
        }
        let failed: Vec<_> = quiet.failures.iter().chain(&attacked.failures).collect();
        failed.first().inspect(|error| eprintln!("{}: {error:#}", attack.name));
        failures += failed.len();
        row.extend(row![attack.probe.name, failed.len() as u64, memory / MIB]);
        rows.push(row);
        Ok(())
    };
    for attack in attacks::prepare(bench, &admin, &owner.caller, tls)? {
        measure(&shorthop, &owner, &attack)?;
    }
    drop(shorthop);
    shards::run(bench, measure)?;

    let columns = "Attack | Create | List | Visit | Also tried | Failed | Private memory, MiB";
    report.table("The ordinary owner's p99 in ms: quiet / under attack", columns, rows);
    report.goal("Calls of others that failed", failures as f64, Goal::AtMost(0.0));
    report.goal("The worst p99 under attack, × its quiet figure", worst, Goal::AtMost(5.0));
    Ok(())
}

fn admin_of(shorthop: &Shorthop) -> Caller {
    Caller { server: shorthop.server.address, from: Ipv4Addr::LOCALHOST, key: shorthop.key.clone() }
}

fn p99(millis: &mut [f64]) -> Option<f64> {
    millis.sort_by(f64::total_cmp);
    millis.get(millis.len() * 99 / 100).copied()
}

impl Attack {
    /// Runs `work` once the attack is in full swing, and then gives the server time to recover.
    fn during(&self, bench: &Bench, work: impl FnOnce()) -> Result<()> {
        let signal = |signal| self.paused.iter().try_for_each(|&pid| kill_process(pid, signal));
        let (is_up, stop) = (AtomicBool::new(false), AtomicBool::new(false));
        signal(Signal::STOP)?;
        let flooded = thread::scope(|scope| {
            let flood = scope.spawn(|| {
                bench.pin_this_thread(Cores::Client)?;
                self.flood.run(&is_up, &stop)
            });
            while !is_up.load(Relaxed) && !flood.is_finished() {
                thread::sleep(CALL_PAUSE);
            }
            work();
            stop.store(true, Relaxed);
            flood.join().expect("a flood does not panic")
        });
        signal(Signal::CONT)?;
        thread::sleep(bench.seconds(1));
        flooded.with_context(|| self.name)
    }
}

impl Probe {
    fn new(name: &'static str, caller: &Caller, line: &str, body: &str) -> Self {
        Self { name, caller: caller.clone(), line: line.into(), body: body.into() }
    }

    /// Returns how long each call took, or why it failed.
    fn repeat(&self, pause: Duration, until: Instant) -> Vec<Result<f64>> {
        let call = || {
            let start = Instant::now();
            let millis = self
                .caller
                .call(&self.line, &self.body)
                .map(|_| start.elapsed().as_secs_f64() * 1e3);
            thread::sleep(pause);
            millis
        };
        std::iter::from_fn(|| (Instant::now() < until).then(call)).collect()
    }
}

impl Owner {
    fn new(admin: &Caller, visited: &str) -> Result<Self> {
        let caller = admin.new_writer("ordinary", None, Ipv4Addr::LOCALHOST)?;
        caller.create([json!({"alias": visited, "url": "https://example.com/"})].into_iter())?;
        Ok(Self { caller, visited: visited.into() })
    }

    /// Creates, lists, visits and probes for two seconds, on a thread each.
    fn work(&self, bench: &Bench, attack: &Attack, samples: &mut Samples) {
        let own = |line: &str, body| Probe::new("", &self.caller, line, body);
        let calls = [
            (&own("POST /api/v1/links", r#"{"url": "https://example.com/new"}"#), CALL_PAUSE),
            (&own("GET /api/v1/links", ""), CALL_PAUSE),
            (&own(&format!("GET /{}", self.visited), ""), CALL_PAUSE),
            (&attack.probe, PROBE_PAUSE),
        ];
        let until = Instant::now() + bench.seconds(2);
        thread::scope(|scope| {
            let possible =
                calls.into_iter().enumerate().skip(if attack.stops_changes { 2 } else { 0 });
            let start = |(kind, (call, pause)): (usize, (&'_ Probe, _))| {
                let (call, pin) = (call.clone(), || bench.pin_this_thread(Cores::Client));
                (
                    kind,
                    scope.spawn(move || {
                        pin().map_or_else(|error| vec![Err(error)], |()| call.repeat(pause, until))
                    }),
                )
            };
            for (kind, thread) in possible.map(start).collect::<Vec<_>>() {
                for result in thread.join().expect("a call does not panic") {
                    match result {
                        Ok(millis) => samples.millis[kind].push(millis),
                        Err(error) => samples.failures.push(error),
                    }
                }
            }
        });
    }
}
