//! What the tests share: the real binary on a loopback port, an HTTP client, and waiting.

mod command;
mod http;
pub mod multiplexed;
mod peer;
pub mod pki;
mod port;
mod provider;
mod server;
pub mod versions;

use std::time::{Duration, Instant};

pub use command::{BINARY, Ran, isolated, released_binary, run, shorthop};
pub use http::{Connection, Reply, Request};
pub use peer::{Peer, node_with, python_with};
pub use port::{Port, free_address};
pub use provider::{Provider, with_session};
pub use rustix::process::Signal;
pub use server::{Builder, Server};

/// How long a test waits for anything. It is generous, as the machine may be busy.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits until `condition` holds, or fails the test naming `what`.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Waits until `probe` yields a value, or fails the test naming `what`.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    let mut pause = Duration::from_millis(2);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for: {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

/// Says that the test cannot run here, as in `return skip("nginx is not installed")`.
/// CI installs everything, so there it is a failure.
#[track_caller]
pub fn skip(reason: &str) {
    use std::io::Write;
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must not skip this test: {reason}");
    // Written directly, because the harness hides what a passing test prints with `eprintln!`.
    let thread = std::thread::current();
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
}

/// Finds a program on `PATH` or among the system's daemons.
pub fn find_program(name: &str) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file())
}

/// Whether a file, or any below a folder, holds this text.
pub fn holds(path: &std::path::Path, text: &str) -> bool {
    match path.read_dir() {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => memchr::memmem::find(&std::fs::read(path).unwrap_or_default(), text.as_bytes())
            .is_some(),
    }
}
