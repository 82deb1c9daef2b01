//! The process's share of the machine: its memory and its open files.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the limit on open files to its maximum. The usual soft limit of 1024 exists for
/// `select`, which nothing here calls. Each file of the log takes one.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// Returns the machine's memory, or the least limit of the process's cgroups if that is less.
pub fn memory_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let installed = (info.totalram as u64).saturating_mul(info.mem_unit.into());
    cgroup_limits(Path::new("/sys/fs/cgroup"), &cgroups).fold(installed, u64::min)
}

/// `cgroups` has a line for each hierarchy: its number, its controllers and the process's path in it.
fn cgroup_limits<'a>(root: &'a Path, cgroups: &'a str) -> impl Iterator<Item = u64> + 'a {
    let files = cgroups.lines().filter_map(move |line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let names: &[_] = match controllers {
            "" => &["memory.max", "memory.high"],
            "memory" => &["memory.limit_in_bytes"],
            _ => return None,
        };
        let folders = Path::new(path).ancestors().map(move |it| root.join(controllers).join(it));
        Some(folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))))
    });
    files.flatten().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_found_in_a_cgroup_and_above_it_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("system.slice/shorthop.service/memory.max", "max\n"),
            ("system.slice/shorthop.service/memory.high", "300\n"),
            ("system.slice/memory.max", "200\n"),
            ("other.slice/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "100\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let limits = |cgroups| cgroup_limits(root.path(), cgroups).collect::<Vec<_>>();
        assert_eq!(limits("0::/system.slice/shorthop.service\n"), [300, 200]);
        assert_eq!(limits("5:cpu:/other.slice\n4:memory:/container/abc\n"), [100]);
    }
}
