//! A script that stands at the other end of a sink, or of sign-on.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{Request, find_program, skip};

/// Returns a command for Python, or skips the test if that lacks `module` from `package`.
pub fn python_with(module: &str, package: &str) -> Option<Command> {
    let probe = format!("import importlib.util as u, sys; sys.exit(not u.find_spec('{module}'))");
    if !Command::new("python3").args(["-c", &probe]).status().is_ok_and(|end| end.success()) {
        skip(&format!("{module} is missing (pip install {package})"));
        return None;
    }
    Some(Command::new("python3"))
}

/// Returns a command that runs a script in `tests/console`, or skips the test if `package` is missing.
pub fn node_with(script: &str, package: &str) -> Option<Command> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/console");
    let Some(node) =
        find_program("node").filter(|_| folder.join("node_modules").join(package).exists())
    else {
        skip(&format!("{package} is missing (npm --prefix tests/console ci)"));
        return None;
    };
    let mut command = Command::new(node);
    command.arg(folder.join(script));
    Some(command)
}

pub struct Peer {
    process: Child,
    pub address: SocketAddr,
}

impl Peer {
    /// Starts a script in `tests/it/analytics`, or skips the test if it lacks `module` from `package`.
    pub fn start(script: &str, argument: &str, module: &str, package: &str) -> Option<Self> {
        let script = format!("{}/tests/it/analytics/{script}", env!("CARGO_MANIFEST_DIR"));
        Some(Self::spawn(python_with(module, package)?.args([&script, argument])))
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
