//! Running the binary to its end.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::TIMEOUT;

pub const BINARY: &str = env!("CARGO_BIN_EXE_shorthop");

/// The binary, free of any settings in the developer's environment.
pub fn shorthop() -> Command {
    isolated(BINARY)
}

/// Returns the path of the released binary, which knows only format 1, from `SHORTHOP_RELEASED`.
/// Without that variable the test counts as skipped, and should return.
#[track_caller]
pub fn released_binary() -> Option<String> {
    let path = std::env::var("SHORTHOP_RELEASED").ok().filter(|path| !path.is_empty());
    if path.is_none() {
        super::skip("SHORTHOP_RELEASED does not name the released binary");
    }
    path
}

/// A command for `program`, free of any settings in the developer's environment.
pub fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("SHORTHOP_") {
            command.env_remove(name);
        }
    }
    command.env_remove("NOTIFY_SOCKET").stdin(Stdio::null());
    command
}

/// What a finished command left behind.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts the exit code.
    #[track_caller]
    pub fn expect(self, code: i32) -> Ran {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

/// Runs a command to its end. One that does not end is killed, and fails the test.
#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let deadline = Instant::now() + 2 * TIMEOUT;
    let status = loop {
        if let Some(status) = child.try_wait().unwrap() {
            break status;
        }
        if Instant::now() > deadline {
            let _ = child.kill();
            let _ = child.wait();
            panic!("{command:?} did not end:\n{}\n{}", text_of(stdout), text_of(stderr));
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    Ran { code: status.code(), stdout: text_of(stdout), stderr: text_of(stderr) }
}

fn text_of(mut file: std::fs::File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
