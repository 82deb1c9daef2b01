//! A memory cgroup of the harness's own, which bounds a server's heap and page cache together.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

const ADVICE: &str = "run as root, or give --cgroup a folder whose children may limit memory";

pub struct Cgroup(PathBuf);

impl Cgroup {
    /// Nested under `parent` or this process's cgroup, so that their limits still hold.
    pub fn new(parent: Option<&Path>, limit_bytes: u64) -> Result<Self> {
        let parent = parent.map_or_else(own, |parent| Ok(parent.into()))?;
        let path = parent.join(format!("shorthop-compare-{}", std::process::id()));
        fs::create_dir(&path)
            .with_context(|| format!("cannot make {}: {ADVICE}", path.display()))?;
        let cgroup = Self(path);
        let limits = ["memory.max", "memory.limit_in_bytes"].map(|name| cgroup.0.join(name));
        let limit = limits.iter().find(|file| file.exists());
        fs::write(
            limit.with_context(|| format!("no memory controller: {ADVICE}"))?,
            limit_bytes.to_string(),
        )?;
        Ok(cgroup)
    }

    /// `command`, inside the cgroup from its first instruction.
    pub fn confine(&self, command: &Command) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"echo $$ > "$0" && exec "$@""#]).arg(self.0.join("cgroup.procs"));
        shell.arg(command.get_program()).args(command.get_args());
        for (removed, _) in command.get_envs() {
            shell.env_remove(removed);
        }
        shell
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

fn own() -> Result<PathBuf> {
    let listed = fs::read_to_string("/proc/self/cgroup")?;
    let first =
        listed.lines().find_map(|line| Some(format!("memory{}", line.split_once(":memory:")?.1)));
    let second = || listed.lines().find_map(|line| Some(line.strip_prefix("0::/")?.to_owned()));
    Ok(Path::new("/sys/fs/cgroup").join(first.or_else(second).context("no cgroup")?))
}
