//! A script that stands at the other end of a sink, or of sign-on.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use super::{Request, skip};

pub struct Peer {
    process: Child,
    pub address: SocketAddr,
}

impl Peer {
    /// Starts a script in `tests/it/analytics`, or skips the test if it lacks `module` from `package`.
    pub fn start(script: &str, argument: &str, module: &str, package: &str) -> Option<Self> {
        let probe =
            format!("import importlib.util as u, sys; sys.exit(not u.find_spec('{module}'))");
        if !Command::new("python3").args(["-c", &probe]).status().is_ok_and(|end| end.success()) {
            skip(&format!("{module} is missing (pip install {package})"));
            return None;
        }
        let script = format!("{}/tests/it/analytics/{script}", env!("CARGO_MANIFEST_DIR"));
        Some(Self::spawn(Command::new("python3").args([&script, argument])))
    }

    /// The program prints its port, and ends when its input does.
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let port = port.expect("the script's port").unwrap().parse().unwrap();
        Self { process, address: SocketAddr::from(([127, 0, 0, 1], port)) }
    }

    pub fn post(&self, path: &str, body: &str) -> String {
        let request = Request::new(self.address, "POST", path).body(body);
        let reply = request.header("Authorization", "Basic aG9wOnBAc3M=").send();
        reply.expect(200).text().trim_end().to_owned()
    }

    pub fn fault(&self, name: &str) {
        self.post(&format!("/fault/{name}"), "");
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        self.process.wait().ok();
    }
}
