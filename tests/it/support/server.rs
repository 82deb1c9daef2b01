//! The real binary, serving on a free loopback port from a temporary folder.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::command::isolated;
use super::port::Port;
use super::versions::{HttpsPort, chosen_version};
use super::{BINARY, Connection, Ran, Reply, Request, run, shorthop, wait_for, wait_until};

/// How to start a server. `--data`, `--listen` and one worker are supplied unless given.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    wrapper: Vec<String>,
    program: Option<String>,
    https: Option<bool>,
}

impl Builder {
    pub fn args(mut self, args: &[&str]) -> Builder {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Builder {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Leaves the log in format 1, as history needs format 2. The released binary has no such flag,
    /// but it ignores the variable.
    pub fn without_history(self) -> Builder {
        self.env("SHORTHOP_HISTORY", "0s")
    }

    /// Runs the binary through a program that replaces itself with it, such as `prlimit`.
    pub fn wrapper(mut self, program_and_args: &[&str]) -> Builder {
        self.wrapper = program_and_args.iter().map(|&arg| arg.to_owned()).collect();
        self
    }

    /// Serves with another binary, such as the released one.
    pub fn program(mut self, path: &str) -> Builder {
        self.program = Some(path.to_owned());
        self
    }

    /// Serves every version of HTTP on [`Server::https`] too.
    pub fn https(mut self) -> Builder {
        self.https = Some(true);
        self
    }

    /// For a test of what only a server without HTTPS does, whatever version has been chosen.
    pub fn plain_only(mut self) -> Builder {
        self.https = Some(false);
        self
    }

    /// Picks the folder and the port but starts nothing, so that files can be put in place first.
    pub fn prepare(self) -> Server {
        let port = Port::claim();
        let folder = tempfile::Builder::new().prefix("shorthop-test-").tempdir().unwrap();
        let (address, key) = (port.address, String::new());
        let https = HttpsPort::beside(address);
        Server { address, https, key, settings: self, child: None, folder, _port: port }
    }

    #[track_caller]
    pub fn start(self) -> Server {
        let mut server = self.prepare();
        server.launch();
        server
    }
}

/// A server and its folder. Dropping it kills the one and removes the other.
pub struct Server {
    /// The same across restarts.
    pub address: SocketAddr,
    pub https: HttpsPort,
    /// The admin key.
    pub key: String,
    /// Used by the next `launch`.
    pub settings: Builder,
    child: Option<Child>,
    folder: TempDir,
    _port: Port,
}

/// Starting and stopping.
impl Server {
    pub fn builder() -> Builder {
        Builder::default()
    }

    #[track_caller]
    pub fn start() -> Server {
        Server::builder().start()
    }

    /// Starts `shorthop serve` with more flags.
    #[track_caller]
    pub fn with(args: &[&str]) -> Server {
        Server::builder().args(args).start()
    }

    /// Starts a prepared or stopped server, and waits until it is ready.
    #[track_caller]
    pub fn launch(&mut self) {
        if let Err(ended) = self.try_launch() {
            panic!("the server did not start: {ended:?}");
        }
    }

    /// As `launch`, for a start that may be refused. The error's `stderr` is that start's log.
    #[track_caller]
    pub fn try_launch(&mut self) -> Result<(), Ran> {
        let earlier = self.logs().len();
        self.spawn();
        let ready = self.request("GET", "/-/ready");
        let ended = wait_for("the server to be ready", || match self.exit_status() {
            Some(status) => Some(Some(status)),
            None => ready.try_send().is_ok_and(|reply| reply.status == 200).then_some(None),
        });
        if let Some(status) = ended {
            self.child = None;
            let stderr = self.logs().split_off(earlier);
            return Err(Ran { code: status.code(), stdout: String::new(), stderr });
        }
        if let Ok(key) = fs::read_to_string(self.data().join("admin.key")) {
            self.key = key.trim().to_owned();
        }
        Ok(())
    }

    /// Starts the process without waiting for it.
    pub fn spawn(&mut self) {
        assert!(self.child.is_none(), "the server is already running");
        let log = File::options().create(true).append(true).open(self.path("server.log")).unwrap();
        let mut command = self.serve_command();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.child = Some(command.spawn().expect("cannot run the server"));
    }

    /// The command line that `spawn` runs.
    pub fn serve_command(&self) -> Command {
        let Builder { args, env, wrapper, program, https } = &self.settings;
        let has_own_https =
            args.iter().any(|arg| arg.starts_with("--tls-") || arg.starts_with("--acme-"));
        let may_detour = chosen_version().is_some() && program.is_none() && !has_own_https;
        self.https.set_detour(may_detour && https.is_none());
        let https_flags = https.unwrap_or(may_detour).then(|| self.https.flags(self.folder()));
        let program = program.as_deref().unwrap_or(BINARY);
        let mut words = wrapper.iter().map(String::as_str).chain([program, "serve"]);
        let mut command = isolated(words.next().unwrap());
        command.args(words).args(args).envs(env.iter().cloned()).current_dir(self.folder());
        command.args(https_flags.unwrap_or_default());
        let data = self.data().display().to_string();
        let defaults =
            [("--data", data), ("--listen", self.address.to_string()), ("--workers", "1".into())];
        for (flag, value) in defaults {
            if !args.iter().any(|arg| arg == flag) {
                command.args([flag, &value]);
            }
        }
        command
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the server is not running").id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut().expect("the server is not running").try_wait().unwrap()
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let status = wait_for("the server to end", || self.exit_status());
        self.child = None;
        status
    }

    /// Stops it with SIGTERM, and asserts that it exits 0.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = self.wait();
        assert!(status.success(), "the server ended with {status}");
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.launch();
    }

    /// Restarts it with these flags instead of the earlier ones.
    #[track_caller]
    pub fn restart_with(&mut self, args: &[&str]) {
        self.settings.args = Builder::default().args(args).args;
        self.restart();
    }
}

/// Its files.
impl Server {
    /// The temporary folder: the server's working directory, with room for a test's own files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// The data folder.
    pub fn data(&self) -> PathBuf {
        self.path("data")
    }

    /// Standard output and error of every start so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("server.log")).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.logs().contains(text));
    }
}

/// Talking to it.
impl Server {
    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address).expect("cannot connect to the server")
    }

    /// A request without a key.
    pub fn request(&self, method: &str, target: &str) -> Request {
        Request::new(self.address, method, target)
    }

    /// A request with the admin key.
    pub fn admin(&self, method: &str, target: &str) -> Request {
        self.request(method, target).key(&self.key)
    }

    /// A visitor's `GET`.
    #[track_caller]
    pub fn get(&self, target: &str) -> Reply {
        self.request("GET", target).send()
    }

    /// Makes a link as the admin, and returns it.
    #[track_caller]
    pub fn create(&self, link: Value) -> Value {
        self.admin("POST", "/api/v1/links").json(&link).send().expect(201).json()
    }

    /// Makes a key, and returns its secret.
    #[track_caller]
    pub fn create_key(&self, owner: &str, role: &str) -> String {
        let body = serde_json::json!({"owner": owner, "role": role});
        let made = self.admin("POST", "/api/v1/keys").json(&body).send().expect(201).json();
        made["key"].as_str().expect("a new key is shown").to_owned()
    }

    /// A client command aimed at this server with the admin key, to be run in `folder()`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = shorthop();
        command.args(args).current_dir(self.folder());
        command.env("SHORTHOP_SERVER", self.url()).env("SHORTHOP_KEY", &self.key);
        command
    }

    /// Runs `command(args)` to its end.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Ran {
        run(&mut self.command(args))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- log of the server at {} ---\n{}", self.address, self.logs());
        }
    }
}
