//! The cores that the process may use.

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
