//! Starts Shorthop, and talks to its API.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::bench::{Bench, Cores, HOST};
use crate::cgroup::Cgroup;
use crate::data::Links;
use crate::peers::Certificate;
use crate::process::{Server, free_address};

const READY: &[u8] = b"GET /-/ready HTTP/1.1\r\nHost: localhost\r\n\r\n";

const SETTLING_INTERVAL: Duration = Duration::from_millis(500);

pub struct Setup<'a> {
    /// In place of this build's.
    pub binary: Option<PathBuf>,
    pub cores: Cores,
    pub workers: u32,
    pub analytics: bool,
    pub certificate: Option<&'a Certificate>,
    pub cgroup: Option<&'a Cgroup>,
    /// Further flags for `serve`.
    pub args: Vec<String>,
}

impl Default for Setup<'_> {
    /// All of its threads share one core.
    fn default() -> Self {
        Self {
            binary: None,
            cores: Cores::Server,
            workers: 1,
            analytics: false,
            certificate: None,
            cgroup: None,
            args: Vec::new(),
        }
    }
}

pub struct Shorthop {
    pub server: Server,
    pub data: PathBuf,
    pub key: String,
}

impl Setup<'_> {
    /// Serves a copy of the links, which the scenario may change.
    pub fn start(&self, bench: &Bench, links: Links) -> Result<Shorthop> {
        let scratch = bench.scratch()?;
        let data = scratch.path().join("data");
        links.copy_to(bench, &data)?;
        self.launch(bench, &data, READY, scratch).map(Shorthop::settled)
    }

    pub fn start_in(&self, bench: &Bench, data: &Path) -> Result<Shorthop> {
        self.start_until(bench, data, READY).map(Shorthop::settled)
    }

    /// Returns as soon as `probe` is answered, whatever the server still does in the background.
    pub fn start_until(&self, bench: &Bench, data: &Path, probe: &[u8]) -> Result<Shorthop> {
        self.launch(bench, data, probe, bench.scratch()?)
    }

    fn launch(
        &self,
        bench: &Bench,
        data: &Path,
        probe: &[u8],
        scratch: TempDir,
    ) -> Result<Shorthop> {
        let (address, tls_address) = (free_address()?, free_address()?);
        let binary = self.binary.clone().unwrap_or_else(|| bench.binary("shorthop"));
        let mut command = bench.command(&binary, self.cores);
        command.arg("serve").arg("--data").arg(data).args([
            format!("--listen={address}"),
            format!("--base-url=http://{HOST}"),
            format!("--workers={}", self.workers),
            format!("--analytics={}", if self.analytics { "on" } else { "off" }),
        ]);
        command.args(&self.args);
        if let Some(Certificate { chain, key, .. }) = self.certificate {
            command.arg(format!("--tls-listen={tls_address}"));
            command.arg("--tls-cert").arg(chain).arg("--tls-key").arg(key);
        }
        if let Some(cgroup) = self.cgroup {
            command = cgroup.confine(&command);
        }
        let mut server = Server::start("Shorthop", command, address, probe, scratch)?;
        let key = fs::read_to_string(data.join("admin.key"))?.trim().to_owned();
        server.load_args.push(format!("--key={key}"));
        self.certificate.inspect(|certificate| certificate.aim(&mut server, tls_address));
        Ok(Shorthop { server, data: data.into(), key })
    }
}

impl Shorthop {
    /// Returns once a server that started from a checkpoint has verified its log, and pinned what it will.
    pub fn settled(self) -> Self {
        // An older build has neither metric.
        let state = || ["log_unverified_bytes", "log_pinned_bytes"].map(|it| self.metric(it).ok());
        let mut before = state();
        while before[0].is_some() && self.data.join("checkpoint").exists() {
            std::thread::sleep(SETTLING_INTERVAL);
            let now = state();
            if std::mem::replace(&mut before, now) == now && now[0] == Some(0.0) {
                break;
            }
        }
        self
    }

    pub fn get(&self, path: &str) -> Result<String> {
        let request = agent().get(format!("http://{}{path}", self.server.address));
        let reply = request.header("Authorization", format!("Bearer {}", self.key)).call();
        Ok(reply.with_context(|| format!("GET {path}"))?.body_mut().read_to_string()?)
    }

    pub fn post(&self, path: &str, body: &str) -> Result<String> {
        self.post_as(&self.key, path, body)
    }

    pub fn post_as(&self, key: &str, path: &str, body: &str) -> Result<String> {
        let request = agent().post(format!("http://{}{path}", self.server.address));
        let request = request.header("Authorization", format!("Bearer {key}"));
        let reply = request.header("Prefer", "return=minimal").send(body);
        Ok(reply.with_context(|| format!("POST {path}"))?.body_mut().read_to_string()?)
    }

    pub fn seconds_to_get(&self, path: &str) -> Result<f64> {
        let start = Instant::now();
        self.get(path)?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// A metric without labels, named without its `shorthop_`.
    pub fn metric(&self, name: &str) -> Result<f64> {
        let (text, prefix) = (self.get("/-/metrics")?, format!("shorthop_{name} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        Ok(value.with_context(|| format!("no metric {prefix}"))?.parse()?)
    }

    /// Runs a client command against it, and returns how many seconds that took.
    pub fn client(&self, bench: &Bench, cores: Cores, args: &[&str]) -> Result<f64> {
        let (mut command, start) =
            (bench.command(&bench.binary("shorthop"), cores), Instant::now());
        let output = command.args(args).arg("--data").arg(&self.data).output()?;
        anyhow::ensure!(
            output.status.success(),
            "{args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(start.elapsed().as_secs_f64())
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).max_redirects(0).build().into()
}
