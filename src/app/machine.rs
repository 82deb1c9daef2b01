//! The cores and descriptors that the process may use.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

/// Returns a core for each worker, from those allowed. More workers than cores share them in turn.
pub fn worker_cores(workers: Option<u16>) -> Vec<Option<usize>> {
    let mask = sched_getaffinity(None).unwrap_or_else(|_| CpuSet::new());
    let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| mask.is_set(core)).collect();
    // This also respects a container's CPU quota, which the mask does not show.
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    let mut cores = allowed.into_iter().cycle();
    (0..workers.map_or(usable, usize::from)).map(|_| cores.next()).collect()
}

/// Raises the limit on open files to its maximum. The usual soft limit of 1024 exists for
/// `select`, which nothing here calls.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
