//! Tells the kernel which threads can wait, so that workers get their cores at once.
#![allow(unsafe_code)]

use std::io;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

/// From Linux 6.12 on, a thread that wakes takes the core at once from one with a longer time slice.
/// The default is at most 3 ms.
const LONG_SLICE: Duration = Duration::from_millis(4);

/// How much a thread gives way. It never interrupts another thread when it wakes.
#[derive(Clone, Copy)]
pub enum Priority {
    /// It gets half of a core that a worker wants too.
    Equal,
    /// It gets a third. A caller waits for it.
    Low,
    /// It gets a tenth. Nobody waits for it.
    Background,
}

/// Lowers the calling thread's priority, for good. Where that is forbidden, nothing changes.
pub fn lower_priority(priority: Priority) {
    let niceness = match priority {
        Priority::Equal => 0,
        Priority::Low => 3,
        Priority::Background => 10,
    };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_BATCH as u32,
        sched_flags: 0,
        sched_nice: niceness + rustix::process::getpriority_process(None).unwrap_or(0),
        sched_priority: 0,
        sched_runtime: LONG_SLICE.as_nanos() as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the call only reads `attributes`, which states its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

/// Starts a thread with [`Priority::Background`].
pub fn spawn_in_background<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    Builder::new().name(name.into()).spawn(|| {
        lower_priority(Priority::Background);
        work()
    })
}
