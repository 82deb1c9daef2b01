//! What every scenario shares: the binaries, the cores, the work folder and the sizes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tempfile::TempDir;

use crate::Args;
pub use crate::fill::HOST;

const SMOKE_DIVISOR: u64 = 1000;

/// Where a process may run.
#[derive(Clone, Copy)]
pub enum Cores {
    Server,
    Client,
    Both,
}

pub struct Bench {
    pub work: PathBuf,
    pub results: PathBuf,
    pub cgroup: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub smoke: bool,
    tls_peers: Option<PathBuf>,
    binaries: PathBuf,
    rounds: Option<u16>,
    server_core: usize,
    client_core: usize,
}

impl Bench {
    pub fn new(args: &Args) -> Result<Self> {
        if !args.no_build {
            build()?;
        }
        let allowed = sched_getaffinity(None)?;
        let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
        let [.., client_core, server_core] = cores[..] else { bail!("two cores are needed") };
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let work = std::path::absolute(&args.work)?;
        let results = work.join(if args.smoke { "smoke" } else { "results" });
        fs::create_dir_all(&results)
            .with_context(|| format!("cannot make {}", results.display()))?;
        let binaries = env::current_exe()?.ancestors().nth(2).context("no target folder")?.into();
        let (cgroup, smoke, rounds) = (args.cgroup.clone(), args.smoke, args.rounds);
        let baseline = args.baseline.clone();
        Ok(Self {
            work,
            results,
            cgroup,
            baseline,
            smoke,
            tls_peers: args.tls_peers.as_ref().map(std::path::absolute).transpose()?,
            binaries,
            rounds,
            server_core,
            client_core,
        })
    }

    pub fn size(&self, full: u64) -> u64 {
        if self.smoke { full.div_ceil(SMOKE_DIVISOR) } else { full }
    }

    pub fn rounds(&self, full: usize) -> usize {
        self.rounds.map_or(if self.smoke { 1 } else { full }, usize::from)
    }

    pub fn seconds(&self, full: u64) -> Duration {
        if self.smoke { Duration::from_millis(300) } else { Duration::from_secs(full) }
    }

    /// A folder on the work disk that goes when it is dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(tempfile::Builder::new().prefix("scratch-").tempdir_in(&self.work)?)
    }

    pub fn binary(&self, name: &str) -> PathBuf {
        self.binaries.join(name)
    }

    /// Finds a server to compare HTTPS with: in `--tls-peers` if that is given, or else on the path.
    pub fn tls_peer(&self, name: &str, package: &str) -> Result<PathBuf> {
        let Some(folder) = &self.tls_peers else { return installed(name, package) };
        ensure!(folder.join(name).is_file(), "{} has no {name}", folder.display());
        Ok(folder.join(name))
    }

    /// Runs `program` on `cores` only, and ends it if the harness is killed.
    pub fn command(&self, program: &Path, cores: Cores) -> Command {
        let cores: Vec<_> = self.numbers(cores).iter().map(usize::to_string).collect();
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "TERM", "taskset", "-c", &cores.join(",")]).arg(program);
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SHORTHOP_"))
        {
            command.env_remove(name);
        }
        command
    }

    pub fn pin_this_thread(&self, cores: Cores) -> Result<()> {
        let mut set = CpuSet::new();
        self.numbers(cores).into_iter().for_each(|core| set.set(core));
        Ok(sched_setaffinity(None, &set)?)
    }

    fn numbers(&self, cores: Cores) -> Vec<usize> {
        match cores {
            Cores::Server => vec![self.server_core],
            Cores::Client => vec![self.client_core],
            Cores::Both => vec![self.client_core, self.server_core],
        }
    }
}

fn build() -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--bins", "--example", "floor"]);
    // Cargo set these for this program; build scripts that saw them change would run again.
    for (name, _) in env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    ensure!(cargo.status()?.success(), "the build failed");
    Ok(())
}

/// Looks on the path, and where Debian keeps servers.
pub fn installed(name: &str, package: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    found.with_context(|| format!("{name} is not installed (on Debian: apt install {package})"))
}
