//! A PostgreSQL server of a test's own.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::process::{Pid, geteuid, kill_process};
use tempfile::TempDir;

use crate::support::{Ran, Signal, find_program, free_address, run, skip, wait_until};

/// The folder of PostgreSQL's programs, which Debian keeps off the path.
pub fn programs() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let initdb = versions.map(|version| version.path().join("bin/initdb")).filter(|it| it.exists());
    let found = initdb.max().or_else(|| find_program("initdb"));
    found.filter(|_| find_program("setpriv").is_some())?.parent().map(Path::to_owned)
}

/// A temporary folder that the user of [`unprivileged`] can write to.
pub fn open_folder() -> TempDir {
    let folder = tempfile::Builder::new().prefix("shorthop-postgres-").tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

/// PostgreSQL refuses to run as root. The program also ends if the test is killed.
pub fn unprivileged(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new("setpriv");
    if geteuid().is_root() {
        command.args(["--reuid=nobody", "--regid=65534", "--clear-groups"]);
    }
    command.arg("--pdeathsig=TERM").arg(program).current_dir(folder).env("HOME", folder);
    command.env("LC_ALL", "C").stdin(Stdio::null());
    command
}

/// A process that is ended when this is dropped.
pub struct Daemon {
    child: Child,
    ends_by: Signal,
    log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command, log: PathBuf, ends_by: Signal) -> Self {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, ends_by, log }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.child), self.ends_by);
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let last: Vec<_> = log.lines().rev().take(25).collect();
            eprintln!("--- end of {} ---", self.log.display());
            last.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}

pub fn url_of(hosts: &[SocketAddr]) -> String {
    let hosts: Vec<_> = hosts.iter().map(SocketAddr::to_string).collect();
    format!("postgres://postgres@{}/postgres", hosts.join(","))
}

pub fn psql(programs: &Path, address: SocketAddr, sql: &str) -> Ran {
    run(Command::new(programs.join("psql")).args(["-XAtc", sql, &url_of(&[address])]))
}

/// An archive of a new server's folder `data`. Unpacking it is much quicker than `initdb`.
fn empty_data(programs: &Path) -> &'static [u8] {
    static ARCHIVE: OnceLock<Vec<u8>> = OnceLock::new();
    ARCHIVE.get_or_init(|| {
        let folder = open_folder();
        let mut initdb = unprivileged(&programs.join("initdb"), folder.path());
        run(initdb.args(["-D", "data", "-U", "postgres", "-A", "trust", "--no-sync"])).expect(0);
        let tar = Command::new("tar").args(["-cf-", "data"]).current_dir(&folder).output().unwrap();
        assert!(tar.status.success());
        tar.stdout
    })
}

pub struct Postgres {
    pub address: SocketAddr,
    pub programs: PathBuf,
    server: Option<Daemon>,
    pub folder: TempDir,
}

impl Postgres {
    /// `None`, after saying so, if it is not installed.
    #[track_caller]
    pub fn start() -> Option<Self> {
        let Some(programs) = programs() else {
            skip("PostgreSQL is not installed");
            return None;
        };
        let folder = open_folder();
        let mut tar = Command::new("tar");
        let mut tar = tar.arg("-xf-").current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap();
        tar.stdin.take().unwrap().write_all(empty_data(&programs)).unwrap();
        assert!(tar.wait().unwrap().success());
        let mut postgres = Self { address: free_address(), programs, server: None, folder };
        postgres.resume();
        Some(postgres)
    }

    pub fn url(&self) -> String {
        url_of(&[self.address])
    }

    pub fn resume(&mut self) {
        let mut command = unprivileged(&self.programs.join("postgres"), self.folder.path());
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-F", "-B", "2048", "-p"]);
        command.arg(self.address.port().to_string());
        self.server =
            Some(Daemon::start(&mut command, self.folder.path().join("log"), Signal::QUIT));
        wait_until("PostgreSQL", || psql(&self.programs, self.address, "select").code == Some(0));
    }

    /// Stops it as a crash would.
    pub fn crash(&mut self) {
        self.server = None;
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        psql(&self.programs, self.address, sql).expect(0).stdout.trim().to_owned()
    }

    pub fn set(&self, setting: &str, value: &str) {
        self.sql(&format!("alter system set {setting} = '{value}'"));
        self.sql("select pg_reload_conf()");
        wait_until("the new setting", || self.sql(&format!("show {setting}")) == value);
    }

    /// Runs `lock TABLE_AND_MODE`, and keeps the lock until the server stops.
    pub fn lock(&self, table_and_mode: &str) -> Daemon {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.args([&self.url(), "-Xc", &format!("lock {table_and_mode}; select pg_sleep(120)")]);
        let client = Daemon::start(&mut psql, self.folder.path().join("psql.log"), Signal::KILL);
        let sleeping = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
        wait_until("the lock", || self.sql(sleeping) == "1");
        client
    }

    pub fn schema_version(&self) -> String {
        self.sql("select number from shorthop.version")
    }

    /// Replaces the schema with an SQL dump, as the manual does.
    pub fn restore(&self, dump: &str) {
        let drop = "drop schema if exists shorthop cascade";
        self.client("psql", &["-X", "-1", "-v", "ON_ERROR_STOP=1", "-c", drop, "-f", dump]);
    }

    /// Runs one of its client programs on the database.
    pub fn client(&self, program: &str, args: &[&str]) {
        let mut command = Command::new(self.programs.join(program));
        run(command.args(["-d", &self.url()]).args(args).current_dir(self.folder.path())).expect(0);
    }
}
