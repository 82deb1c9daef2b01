//! A PostgreSQL server on loopback, with its default durability.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::bench::{Bench, Cores, installed};
use crate::process::free_address;

pub struct Postgres {
    pub url: String,
    programs: PathBuf,
    child: Child,
    _folder: TempDir,
}

impl Postgres {
    pub fn start(bench: &Bench) -> Result<Self> {
        let programs = programs()?;
        // It refuses to run as root, and another user may be unable to reach the work folder.
        let folder = tempfile::Builder::new().prefix("shorthop-bench-").tempdir_in("/var/tmp")?;
        fs::set_permissions(folder.path(), Permissions::from_mode(0o777))?;
        let command = |name| {
            let mut command = bench.command("setpriv".as_ref(), Cores::Both);
            if geteuid().is_root() {
                command.args(["--reuid=nobody", "--regid=65534", "--clear-groups"]);
            }
            command.arg("--pdeathsig=QUIT").arg(programs.join(name)).args(["-D", "data"]);
            command.current_dir(folder.path()).env("LC_ALL", "C");
            command
        };
        output(command("initdb").args(["-U", "postgres", "-A", "trust"]))?;
        let address = free_address()?;
        let mut server = command("postgres");
        server.args(["-h", "127.0.0.1", "-k", "", "-p", &address.port().to_string()]);
        let child = server.stderr(Stdio::null()).spawn()?;
        let url = format!("postgres://postgres@{address}/postgres");
        let postgres = Self { url, programs, child, _folder: folder };
        let answers = |_| {
            std::thread::sleep(Duration::from_millis(100));
            postgres.sql("select").is_ok()
        };
        ensure!((0..600).any(answers), "PostgreSQL never answered");
        Ok(postgres)
    }

    pub fn sql(&self, sql: &str) -> Result<String> {
        output(Command::new(self.programs.join("psql")).args(["-XAtc", sql, &self.url]))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.child), Signal::QUIT);
        let _ = self.child.wait();
    }
}

/// Debian keeps them off the path.
fn programs() -> Result<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let initdb = versions.map(|version| version.path().join("bin/initdb")).filter(|it| it.exists());
    let initdb = initdb.max().map_or_else(|| installed("initdb", "postgresql"), Ok)?;
    Ok(initdb.parent().context("initdb is in no folder")?.into())
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
