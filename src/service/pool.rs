//! The threads that do whatever a worker must not wait for.
//!
//! Each lane has its own threads and its own bounded queue, so that a flood of one kind of work,
//! such as password guesses, delays no other kind.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex};

use crate::sys::metrics;
use crate::sys::task::{self, Suspended};

/// Request bodies that may wait in one lane.
const QUEUE_MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Quick work that waits for no commit and no database: reads, and the start and end of a create.
    Read,
    /// Waits for a look-up in the cluster's database.
    Database,
    /// Waits for a commit.
    Change,
    /// A change that needs a loop check. Those run one at a time, and may scan all links.
    Loop,
    /// Computes for up to some seconds: a batch, a search, statistics, a QR code.
    Slow,
    /// May take minutes, or go at a client's pace: an export, a backup, a compaction.
    Long,
    /// Hashes a new password.
    Password,
    /// Checks a visitor's password.
    Guess,
}

impl Lane {
    const ALL: [Self; 8] = [
        Self::Read,
        Self::Database,
        Self::Change,
        Self::Loop,
        Self::Slow,
        Self::Long,
        Self::Password,
        Self::Guess,
    ];

    /// Whether the calling thread belongs to this lane.
    pub fn is_current(self) -> bool {
        CURRENT_LANE.get() == Some(self)
    }

    fn threads(self, cores: usize) -> usize {
        match self {
            Self::Read => (cores / 4).clamp(1, 4),
            Self::Database | Self::Change => 8,
            Self::Loop => 1,
            Self::Slow => cores.clamp(2, 8),
            Self::Long => 3,
            Self::Password | Self::Guess => (cores / 4).clamp(1, 2),
        }
    }

    fn queue_max_jobs(self) -> usize {
        match self {
            Self::Read | Self::Database | Self::Change | Self::Loop => 4096,
            Self::Slow | Self::Password | Self::Guess => 128,
            Self::Long => 8,
        }
    }

    /// The threads' nice value. Lanes that compute give way to the workers, whose cores they share.
    fn niceness(self) -> i32 {
        if matches!(self, Self::Read | Self::Database | Self::Change) { 0 } else { 3 }
    }
}

/// A lane's queue is full, or the pool has stopped.
#[derive(Debug)]
pub struct LaneFull;

thread_local! {
    /// The lane that this thread belongs to.
    static CURRENT_LANE: Cell<Option<Lane>> = const { Cell::new(None) };
}

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Backlog {
    jobs: VecDeque<(Job, usize)>,
    bytes: usize,
    closed: bool,
}

#[derive(Default)]
struct Queue {
    backlog: Mutex<Backlog>,
    ready: Condvar,
}

impl Queue {
    fn next(&self) -> Option<Job> {
        let mut backlog = self.backlog.lock();
        self.ready.wait_while(&mut backlog, |backlog| backlog.jobs.is_empty() && !backlog.closed);
        let (job, bytes) = backlog.jobs.pop_front()?;
        backlog.bytes -= bytes;
        Some(job)
    }

    fn work(&self, lane: Lane) {
        CURRENT_LANE.set(Some(lane));
        // On Linux this sets the calling thread alone. Where it is forbidden, the work still runs.
        let _ = rustix::process::nice(lane.niceness());
        while let Some(job) = self.next() {
            job();
        }
    }
}

pub struct Pool {
    queues: [Arc<Queue>; Lane::ALL.len()],
    threads: Mutex<Vec<(Lane, JoinHandle<()>)>>,
}

impl Pool {
    pub fn start() -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let pool = Self { queues: Default::default(), threads: Mutex::default() };
        for lane in Lane::ALL {
            let name = format!("api-{lane:?}").to_lowercase();
            let queue = Arc::clone(&pool.queues[lane as usize]);
            metrics::queue(&name, lane.queue_max_jobs(), move || queue.backlog.lock().jobs.len());
            for _ in 0..lane.threads(cores) {
                let queue = Arc::clone(&pool.queues[lane as usize]);
                let thread = std::thread::Builder::new().name(name.clone());
                pool.threads.lock().push((lane, thread.spawn(move || queue.work(lane))?));
            }
        }
        Ok(pool)
    }

    /// Moves the calling task, which holds `bytes` while it waits, to a thread of `lane`.
    pub async fn enter(self: &Arc<Self>, lane: Lane, bytes: usize) -> Result<(), LaneFull> {
        if lane.is_current() {
            return Ok(());
        }
        let pool = Arc::clone(self);
        let queue = move |task: Suspended<_>| {
            if let Err(task) = pool.run(lane, bytes, task, |task| task.resume(Ok(()))) {
                task.resume(Err(LaneFull));
            }
        };
        task::suspend(queue).await
    }

    /// Queues `job(input)`, which holds `bytes` meanwhile. A full lane gives the input back.
    fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        bytes: usize,
        input: T,
        job: impl FnOnce(T) + Send + 'static,
    ) -> Result<(), T> {
        let queue = &self.queues[lane as usize];
        let mut backlog = queue.backlog.lock();
        let full =
            backlog.jobs.len() >= lane.queue_max_jobs() || backlog.bytes + bytes > QUEUE_MAX_BYTES;
        if full || backlog.closed {
            return Err(input);
        }
        backlog.bytes += bytes;
        backlog.jobs.push_back((Box::new(move || job(input)), bytes));
        drop(backlog);
        queue.ready.notify_one();
        Ok(())
    }

    /// Queues the rest of a call whose change is committed, even if the quick lane is full. The
    /// writer's queue bounds how many of these there can be.
    pub fn resume_after_commit(&self, job: impl FnOnce() + Send + 'static) {
        let queue = &self.queues[Lane::Read as usize];
        let mut backlog = queue.backlog.lock();
        if backlog.closed {
            drop(backlog);
            return job();
        }
        backlog.jobs.push_back((Box::new(job), 0));
        drop(backlog);
        queue.ready.notify_one();
    }

    /// Drops the jobs that have not begun, and waits for the others, except for the long ones.
    pub fn stop(&self) {
        for queue in &self.queues {
            let closed = Backlog { closed: true, ..Backlog::default() };
            let abandoned = std::mem::replace(&mut *queue.backlog.lock(), closed);
            drop(abandoned);
            queue.ready.notify_all();
        }
        for (_, thread) in self.threads.lock().drain(..).filter(|(lane, _)| *lane != Lane::Long) {
            // A panic there has been reported by the panic hook.
            let _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crossbeam::channel::unbounded;

    #[test]
    fn a_full_lane_refuses_work_and_delays_no_other_lane() {
        let pool = Pool::start().unwrap();
        let (release, gate) = unbounded::<()>();
        let wait =
            |_: &usize| pool.run(Lane::Long, 0, gate.clone(), |gate| _ = gate.recv()).is_ok();
        assert!((8..=11).contains(&(0..100).take_while(wait).count()));
        assert!(pool.run(Lane::Slow, QUEUE_MAX_BYTES + 1, (), drop).is_err());

        let (done, finished) = unbounded();
        pool.run(Lane::Read, 0, done, |done| done.send(()).unwrap()).unwrap();
        finished.recv().unwrap();
        drop(release);
        pool.stop();
    }
}
