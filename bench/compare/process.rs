//! A server's process: starting it, reading its CPU time and memory, and stopping it.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const START_TIMEOUT: Duration = Duration::from_secs(600);
const PROBE_INTERVAL: Duration = Duration::from_millis(1);

pub struct Server {
    pub name: &'static str,
    pub address: SocketAddr,
    /// From its launch to its first answer.
    pub start_time: Duration,
    /// What the load tester must be told about it, starting with its URL.
    pub load_args: Vec<String>,
    pub tls_address: Option<SocketAddr>,
    /// Where it leads every visitor, if it holds no links.
    pub fixed_location: Option<String>,
    child: Child,
    scratch: TempDir,
}

pub struct Memory {
    pub resident_bytes: f64,
    /// The part that no file backs.
    pub private_bytes: f64,
}

impl Server {
    /// Returns once `probe` is answered with a 2xx or 3xx status.
    pub fn start(
        name: &'static str,
        mut command: Command,
        address: SocketAddr,
        probe: &[u8],
        scratch: TempDir,
    ) -> Result<Self> {
        let log = File::create(scratch.path().join("output.log"))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let launch = Instant::now();
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let load_args = vec![format!("http://{address}")];
        let mut server = Self {
            name,
            address,
            start_time: Duration::ZERO,
            load_args,
            tls_address: None,
            fixed_location: None,
            child,
            scratch,
        };
        while ask(address, probe).is_err() {
            if let Some(status) = server.child.try_wait()? {
                bail!("{name} ended with {status}: {}", server.output()?);
            }
            ensure!(
                launch.elapsed() < START_TIMEOUT,
                "{name} never answered: {}",
                server.output()?
            );
            std::thread::sleep(PROBE_INTERVAL);
        }
        server.start_time = launch.elapsed();
        Ok(server)
    }

    fn output(&self) -> io::Result<String> {
        fs::read_to_string(self.scratch.path().join("output.log"))
    }

    /// User and system time of all its threads, ended ones too, to the nanosecond.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the local variable that it is given.
        let read = unsafe {
            libc::clock_getcpuclockid(self.child.id() as libc::pid_t, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        ensure!(read, "cannot read the CPU time of {}", self.name);
        Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
    }

    /// The CPU time of the running threads that have one of these names.
    pub fn thread_seconds(&self, names: &[&str]) -> Result<f64> {
        let mut nanos = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let thread = thread?.path();
            if fs::read_to_string(thread.join("comm")).is_ok_and(|it| names.contains(&it.trim())) {
                let figures = fs::read_to_string(thread.join("schedstat"))?;
                nanos += figures.split(' ').next().unwrap_or_default().parse::<f64>()?;
            }
        }
        Ok(nanos / 1e9)
    }

    /// Stops it cleanly. Returns how long it went on answering `probe`, and how long it then took to end.
    pub fn stop(&mut self, probe: &[u8]) -> Result<[Duration; 2]> {
        let signalled = Instant::now();
        kill_process(self.pid(), Signal::TERM)?;
        let mut last_answer = signalled;
        while ask(self.address, probe).is_ok() {
            last_answer = Instant::now();
            std::thread::sleep(PROBE_INTERVAL);
        }
        ensure!(self.child.wait()?.success(), "{} failed: {}", self.name, self.output()?);
        Ok([last_answer - signalled, last_answer.elapsed()])
    }

    pub fn kill(mut self) -> Result<()> {
        self.child.kill()?;
        Ok(self.child.wait().map(drop)?)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn memory(&self) -> Result<Memory> {
        let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.child.id()))?;
        let bytes = |field: &str| {
            let kib = rollup.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
            anyhow::Ok(kib.with_context(|| format!("no {field}"))?.trim().parse::<f64>()? * 1024.0)
        };
        Ok(Memory { resident_bytes: bytes("Rss:")?, private_bytes: bytes("Anonymous:")? })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.child.wait();
        }
    }
}

/// Sends one request on a new connection, which is returned open if the status is 2xx or 3xx.
pub fn ask(address: SocketAddr, request: &[u8]) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(START_TIMEOUT))?;
    stream.write_all(request)?;
    let mut reply = [0; 4096];
    let length = stream.read(&mut reply)?;
    let reply = &reply[..length];
    ensure!(
        matches!(reply.get("HTTP/1.1 ".len()), Some(b'2' | b'3')),
        "got {}",
        reply.escape_ascii()
    );
    Ok(stream)
}

/// Below the ports of outgoing connections, so that no probe can take it before its server does.
pub fn free_address() -> Result<SocketAddr> {
    let bind = |_| TcpListener::bind((Ipv4Addr::LOCALHOST, fastrand::u16(10_000..20_000))).ok();
    Ok((0..100).find_map(bind).context("no free port")?.local_addr()?)
}
