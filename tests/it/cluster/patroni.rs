//! Three PostgreSQL servers with automatic failover: Patroni in quorum mode, on one etcd.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, kill_process};
use serde_json::json;
use tempfile::TempDir;

use super::postgres::{Daemon, open_folder, programs, psql, unprivileged};
use crate::support::{Request, Signal, find_program, free_address, run, wait_for, wait_until};

pub struct Patroni {
    pub addresses: [SocketAddr; 3],
    members: Vec<Option<Member>>,
    programs: PathBuf,
    _etcd: Daemon,
    _folder: TempDir,
}

/// Dropping it is the loss of its machine: Patroni is killed, and then its server.
struct Member {
    patroni: Option<Daemon>,
    api: SocketAddr,
    data: PathBuf,
}

impl Patroni {
    /// `None` if something is not installed.
    pub fn start() -> Option<Self> {
        let (programs, etcd, patroni) =
            (programs()?, find_program("etcd")?, find_program("patroni")?);
        let folder = open_folder();
        let home = folder.path();
        // It or its Python may lie where only root can read. That shows from the second exec on.
        run(unprivileged("env".as_ref(), home).arg(&patroni).arg("--version"))
            .code
            .filter(|code| *code == 0)?;
        let (store, peer) = (free_address(), format!("http://{}", free_address()));
        let mut command = unprivileged(&etcd, home);
        command.args(
            ["--listen-client-urls", "--advertise-client-urls"]
                .map(|flag| format!("{flag}=http://{store}")),
        );
        command.args(
            ["--listen-peer-urls", "--initial-advertise-peer-urls"]
                .map(|flag| format!("{flag}={peer}")),
        );
        let etcd = Daemon::start(
            command.arg(format!("--initial-cluster=default={peer}")),
            home.join("etcd.log"),
            Signal::KILL,
        );
        wait_until("etcd", || is_ok(store, "/health"));

        let addresses = [(); 3].map(|()| free_address());
        let member =
            |address: &SocketAddr| Some(Member::start(&patroni, &programs, home, store, *address));
        let members = addresses.iter().map(member).collect();
        let cluster = Self { addresses, members, programs, _etcd: etcd, _folder: folder };
        let primary = addresses[cluster.primary()];
        let standbys = "select count(*) from pg_stat_replication where sync_state = 'quorum'";
        wait_until("two standbys", || psql(&cluster.programs, primary, standbys).stdout == "2\n");
        let voters =
            || cluster.members.iter().flatten().filter(|it| is_ok(it.api, "/quorum")).count();
        wait_until("Patroni to count on both", || voters() == 2);
        Some(cluster)
    }

    /// Waits until there is one.
    pub fn primary(&self) -> usize {
        let leads =
            |member: &Option<Member>| member.as_ref().is_some_and(|it| is_ok(it.api, "/primary"));
        wait_for("a primary", || self.members.iter().position(leads))
    }

    pub fn kill_primary(&mut self) {
        let primary = self.primary();
        self.members[primary] = None;
    }
}

fn is_ok(address: SocketAddr, path: &str) -> bool {
    Request::new(address, "GET", path).try_send().is_ok_and(|reply| reply.status == 200)
}

impl Member {
    fn start(
        patroni: &Path,
        programs: &Path,
        home: &Path,
        etcd: SocketAddr,
        address: SocketAddr,
    ) -> Self {
        let (name, api) = (format!("db{}", address.port()), free_address());
        let data = home.join(&name);
        let settings = json!({
            "scope": "shorthop",
            "name": name,
            "etcd3": {"host": etcd},
            "restapi": {"listen": api, "connect_address": api},
            "bootstrap": {
                "dcs": {"ttl": 20, "loop_wait": 1, "retry_timeout": 9,
                    "synchronous_mode": "quorum", "synchronous_mode_strict": true},
                "initdb": ["no-sync", {"auth": "trust"}],
            },
            "postgresql": {
                "listen": address, "connect_address": address, "data_dir": data, "bin_dir": programs,
                "pgpass": home.join(format!("{name}.pgpass")),
                "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "standby"}},
                "basebackup": ["no-sync", {"checkpoint": "fast"}],
                "parameters": {"unix_socket_directories": "", "shared_buffers": "16MB", "fsync": "off"},
            },
            "watchdog": {"mode": "off"},
        });
        let file = home.join(format!("{name}.yml"));
        fs::write(&file, settings.to_string()).unwrap();
        let log = home.join(format!("{name}.log"));
        let patroni = Some(Daemon::start(unprivileged(patroni, home).arg(file), log, Signal::KILL));
        Self { patroni, api, data }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.patroni = None;
        let file = fs::read_to_string(self.data.join("postmaster.pid")).unwrap_or_default();
        if let Some(pid) = file.lines().next().and_then(|pid| Pid::from_raw(pid.parse().ok()?)) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}
