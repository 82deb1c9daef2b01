//! The metrics that belong to no one part: the process and its disk.

use std::path::Path;

use crate::store::{DiskState, Store};
use crate::sys::clock::unix_now;
use crate::sys::metrics::{self, sampled};

pub fn register_store(store: &Store) {
    for (name, state) in [
        ("writable", DiskState::Writable),
        ("full", DiskState::Full),
        ("failing", DiskState::Failing),
        ("read_only", DiskState::ReadOnly),
    ] {
        let store = store.clone();
        let read = move || f64::from(store.status().disk == state);
        sampled("disk_state", "1 for the state that the log is in.", &[("state", name)], read);
    }
}

pub fn register_process(data: &Path) {
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    metrics::gauge("build_info", "Always 1; the label has the version.", &version).set(1);
    let now = unix_now() as i64;
    metrics::gauge("start_time_seconds", "When the server started, in Unix time.", &[]).set(now);
    sampled("cpu_seconds_total", "CPU time of all threads.", &[], || {
        let used = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
        used.tv_sec as f64 + used.tv_nsec as f64 / 1e9
    });
    sampled("resident_memory_bytes", "Resident memory, with the mapped log.", &[], || {
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages = sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok());
        pages.unwrap_or(f64::NAN) * rustix::param::page_size() as f64
    });

    let space = |name, help, blocks: fn(&rustix::fs::StatVfs) -> u64| {
        let data = data.to_owned();
        sampled(name, help, &[], move || {
            rustix::fs::statvfs(&data)
                .map_or(f64::NAN, |disk| (blocks(&disk) * disk.f_frsize) as f64)
        });
    };
    space("disk_free_bytes", "Room left on the data folder's file system.", |disk| disk.f_bavail);
    space("disk_size_bytes", "The size of the data folder's file system.", |disk| disk.f_blocks);
}
