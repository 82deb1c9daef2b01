//! Runs the load tester on the client's core, and reads its report.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::bench::{Bench, Cores, HOST};
use crate::browser::Browser;
use crate::data::Links;
use crate::process::Server;

pub const KEPT_ALIVE: &str = "--connections=256";
pub const PIPELINED: &str = "--connections=64 --pipeline=16";
pub const RECONNECTING: &str = "--connections=64 --reconnect";

#[derive(Clone)]
pub struct Load {
    pub links: Links,
    /// Paths to visit in place of the links', each with its target.
    pub paths: Option<PathBuf>,
    pub duration: Duration,
    flags: String,
    /// A client that never sleeps costs no server a wake-up, as one on another machine would not.
    pub spins: bool,
    /// Makes first visits in place of the load tester, which has only HTTP/1.1.
    pub browser: Option<Browser>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Outcome {
    pub seconds: f64,
    pub redirects: Successes,
    pub creates: Successes,
    pub handshakes: Handshakes,
    pub key_exchanges: BTreeMap<String, u64>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Successes {
    pub count: u64,
    pub per_second: f64,
    latency_us: Option<Latency>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Handshakes {
    pub full: u64,
    pub resumed: u64,
}

impl Successes {
    pub fn latency_us(&self) -> Latency {
        self.latency_us.unwrap_or(Latency { p50: f64::NAN, p99: f64::NAN, p999: f64::NAN })
    }
}

impl Load {
    pub fn new(links: Links, duration: Duration, flags: &str) -> Self {
        Self { links, paths: None, duration, flags: flags.into(), spins: true, browser: None }
    }

    /// An open loop. The time in which its connections open is left out of the latencies.
    pub fn at_rate(links: Links, duration: Duration, rate: f64) -> Self {
        Self::new(links, duration, &format!("{KEPT_ALIVE} --rate={rate:.0} --warmup=100ms"))
    }

    pub fn with(&self, flags: &str) -> Self {
        Self { flags: format!("{} {flags}", self.flags), ..self.clone() }
    }

    /// Fails if a single reply is wrong or missing.
    pub fn run(&self, bench: &Bench, server: &Server) -> Result<Outcome> {
        if let Some(browser) = &self.browser {
            let (count, seconds) = browser.visit_for(bench, server, self.links, self.duration)?;
            let successes =
                |count| Successes { count, per_second: count as f64 / seconds, latency_us: None };
            let (redirects, creates) = (successes(count), successes(0));
            let handshakes = Handshakes { full: count, resumed: 0 };
            return Ok(Outcome {
                seconds,
                redirects,
                creates,
                handshakes,
                key_exchanges: BTreeMap::new(),
            });
        }
        let mut command = bench.command(&bench.binary("shorthop-load"), Cores::Client);
        command.arg("run").args(&server.load_args).args(self.flags.split(' ')).args([
            format!("--host={HOST}"),
            format!("--duration={}ms", self.duration.as_millis()),
        ]);
        command.args(server.fixed_location.as_ref().map(|it| format!("--expect-location={it}")));
        match &self.paths {
            Some(file) => command.arg("--links-file").arg(file),
            None => command.args([
                format!("--links={}", self.links.count),
                format!("--target-bytes={}", self.links.target_bytes),
            ]),
        };
        command.args(self.spins.then_some("--spin"));
        let output = command.args(["--timeout=60s", "--json"]).output()?;
        let said = String::from_utf8_lossy;
        ensure!(
            output.status.success(),
            "{} under {}: {}{}",
            server.name,
            self.flags,
            said(&output.stderr),
            said(&output.stdout)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
