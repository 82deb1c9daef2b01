//! The threads that do whatever a worker must not wait for.
//!
//! Each lane has its own threads and its own bounded queue, so that a flood of one kind of work,
//! such as password guesses, delays no other kind. Within a lane, tenants get equal time.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::sys::fair_queue::{FairQueue, Tenant};
use crate::sys::metrics;
use crate::sys::scheduler::{Priority, lower_priority};
use crate::sys::task::{self, Suspended};

/// Request bodies that may wait in one lane.
const QUEUE_MAX_BYTES: usize = 64 << 20;
/// How long work runs before it looks whether it should give way, or end.
const TIME_SLICE: Duration = Duration::from_millis(1);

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
    /// An export, which may take minutes and goes at its client's pace.
    Long,
    /// An admin's backup or compaction, which no export must hold up.
    Maintenance,
    /// Hashes a new password.
    Password,
    /// Checks a visitor's password.
    Guess,
    /// Checks a password against an imported hash that takes far more time or memory than ours.
    Costly,
    /// A visitor's preview or report.
    Pages,
    /// Waits for the sign-on provider.
    SignOn,
    /// Waits for the process that reads an uploaded file.
    Upload,
}

impl Lane {
    const ALL: [Self; 13] = [
        Self::Read,
        Self::Database,
        Self::Change,
        Self::Loop,
        Self::Slow,
        Self::Long,
        Self::Maintenance,
        Self::Password,
        Self::Guess,
        Self::Costly,
        Self::Pages,
        Self::SignOn,
        Self::Upload,
    ];

    /// Whether the calling thread belongs to this lane.
    pub fn is_current(self) -> bool {
        CURRENT_LANE.get() == Some(self)
    }

    /// Whether its jobs compute. Such lanes give way to the workers, whose cores they share.
    fn is_heavy(self) -> bool {
        !matches!(self, Self::Read | Self::Database | Self::Change)
    }

    pub fn threads(self) -> usize {
        self.shared_threads() + self.spare_threads()
    }

    /// How many threads any tenant may take.
    fn shared_threads(self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        match self {
            Self::Read => (cores / 4).clamp(1, 4),
            Self::Database | Self::Change => 8,
            Self::Loop | Self::Costly | Self::Pages | Self::SignOn | Self::Upload => 1,
            Self::Slow => cores.clamp(2, 8),
            Self::Long | Self::Maintenance => 3,
            Self::Password | Self::Guess => (cores / 4).clamp(1, 2),
        }
    }

    /// How many more threads are kept for tenants that have none.
    fn spare_threads(self) -> usize {
        match self {
            Self::Loop | Self::Costly => 0,
            Self::Read
            | Self::Maintenance
            | Self::Password
            | Self::Guess
            | Self::Pages
            | Self::Upload => 1,
            Self::Slow | Self::SignOn => 2,
            Self::Database | Self::Change => 4,
            Self::Long => 13,
        }
    }

    fn queue_max_jobs(self) -> usize {
        match self {
            Self::Read | Self::Database | Self::Change | Self::Loop => 4096,
            Self::Slow
            | Self::Password
            | Self::Guess
            | Self::Costly
            | Self::Pages
            | Self::SignOn => 128,
            Self::Long | Self::Maintenance | Self::Upload => 8,
        }
    }

    /// Whether a stop waits for the lane's running jobs. It does not for those that may be blocked
    /// for seconds in a step that changes nothing.
    fn is_joined(self) -> bool {
        !matches!(self, Self::Long | Self::Maintenance | Self::Costly | Self::SignOn | Self::Upload)
    }
}

/// A lane's queue is full and the tenant is its heaviest user, or the pool has stopped.
#[derive(Debug)]
pub struct LaneFull;

thread_local! {
    /// The lane that this thread belongs to.
    static CURRENT_LANE: Cell<Option<Lane>> = const { Cell::new(None) };
    /// When the time slice of this thread's job ends.
    static SLICE_END: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Whether the calling job has used up a time slice. If so, other threads get the core first, and
/// then its next slice begins.
pub(super) fn slice_is_over() -> bool {
    let is_over = SLICE_END.get().is_none_or(|end| Instant::now() >= end);
    if is_over {
        // Otherwise a thread that waits for this core may get it only at the kernel's next tick.
        std::thread::yield_now();
        SLICE_END.set(Some(Instant::now() + TIME_SLICE));
    }
    is_over
}

/// Called with `Ok` on a thread of its lane, or with `Err` on whichever thread refuses it.
type Job = Box<dyn FnOnce(Result<(), LaneFull>) + Send>;

struct Backlog {
    jobs: FairQueue<Job>,
    busy_threads: usize,
    closed: bool,
}

struct Queue {
    backlog: Mutex<Backlog>,
    ready: Condvar,
    shared_threads: usize,
}

impl Queue {
    fn new(lane: Lane) -> Self {
        let jobs = FairQueue::new(lane.queue_max_jobs(), QUEUE_MAX_BYTES);
        let backlog = Mutex::new(Backlog { jobs, busy_threads: 0, closed: false });
        Self { backlog, ready: Condvar::new(), shared_threads: lane.shared_threads() }
    }

    fn has_only_spares(&self, backlog: &Backlog) -> bool {
        backlog.busy_threads >= self.shared_threads
    }

    /// Unlocks the backlog, and wakes a thread if there is a job that one may start.
    fn release(&self, backlog: MutexGuard<'_, Backlog>) {
        let can_start = backlog.jobs.next(self.has_only_spares(&backlog)).is_some();
        drop(backlog);
        if can_start {
            self.ready.notify_one();
        }
    }

    /// Adds a job with `push`, and then tells the jobs that this returns that they are refused.
    fn push(&self, push: impl FnOnce(&mut FairQueue<Job>) -> Vec<Job>) {
        let mut backlog = self.backlog.lock();
        let refused = push(&mut backlog.jobs);
        self.release(backlog);
        refused.into_iter().for_each(|job| job(Err(LaneFull)));
    }

    fn work(&self, lane: Lane) {
        CURRENT_LANE.set(Some(lane));
        if lane.is_heavy() {
            lower_priority(Priority::Low);
        }
        let mut backlog = self.backlog.lock();
        loop {
            let idle_only = self.has_only_spares(&backlog);
            let Some((tenant, job)) = backlog.jobs.start(idle_only) else {
                if backlog.closed {
                    return;
                }
                self.ready.wait(&mut backlog);
                continue;
            };
            backlog.busy_threads += 1;
            self.release(backlog);
            let start = Instant::now();
            SLICE_END.set(Some(start + TIME_SLICE));
            job(Ok(()));
            let micros = start.elapsed().as_micros() as u64;
            backlog = self.backlog.lock();
            backlog.busy_threads -= 1;
            backlog.jobs.finish(tenant, micros + 1);
        }
    }
}

pub struct Pool {
    queues: [Arc<Queue>; Lane::ALL.len()],
    /// The threads that a stop waits for.
    threads: Mutex<Vec<JoinHandle<()>>>,
    stopping: AtomicBool,
}

impl Pool {
    pub fn start() -> io::Result<Self> {
        let queues = Lane::ALL.map(|lane| Arc::new(Queue::new(lane)));
        let pool = Self { queues, threads: Mutex::default(), stopping: AtomicBool::new(false) };
        for lane in Lane::ALL {
            let name = format!("api-{lane:?}").to_lowercase();
            let queue = pool.queue(lane);
            metrics::queue(&name, lane.queue_max_jobs(), move || queue.backlog.lock().jobs.len());
            for _ in 0..lane.threads() {
                let (queue, thread) = (pool.queue(lane), std::thread::Builder::new());
                let thread = thread.name(name.clone()).spawn(move || queue.work(lane))?;
                pool.threads.lock().extend(lane.is_joined().then_some(thread));
            }
        }
        Ok(pool)
    }

    fn queue(&self, lane: Lane) -> Arc<Queue> {
        Arc::clone(&self.queues[lane as usize])
    }

    /// Moves the calling task, which holds `bytes` while it waits, to a thread of `lane`.
    pub async fn enter(&self, lane: Lane, tenant: Tenant, bytes: usize) -> Result<(), LaneFull> {
        if lane.is_current() {
            return Ok(());
        }
        let queue = self.queue(lane);
        task::suspend(move |task| queue.push(|jobs| jobs.push(tenant, resumer(task), bytes))).await
    }

    /// Whether another tenant's job waits in the calling thread's lane.
    pub(super) fn others_wait(&self, tenant: Tenant) -> bool {
        let queue = CURRENT_LANE.get().map(|lane| &self.queues[lane as usize]);
        queue.is_some_and(|queue| queue.backlog.lock().jobs.has_other_than(tenant))
    }

    /// Gives up the calling task's thread until it is the tenant's turn in this lane again.
    pub(super) async fn requeue(&self, tenant: Tenant, bytes: usize) -> Result<(), LaneFull> {
        let Some(queue) = CURRENT_LANE.get().map(|lane| self.queue(lane)) else { return Ok(()) };
        task::suspend(move |task| queue.push(|jobs| jobs.push_front(tenant, resumer(task), bytes)))
            .await
    }

    /// Queues the rest of a call whose change is committed, even if the quick lane is full. The
    /// writer's queue bounds how many of these there can be.
    pub fn resume_after_commit(&self, tenant: Tenant, job: impl FnOnce() + Send + 'static) {
        let queue = &self.queues[Lane::Read as usize];
        let mut backlog = queue.backlog.lock();
        if backlog.closed {
            drop(backlog);
            return job();
        }
        backlog.jobs.admit(tenant, Box::new(|_| job()));
        queue.release(backlog);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    /// Refuses the jobs that wait. Those that run end at their next step.
    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        for queue in &self.queues {
            queue.backlog.lock().closed = true;
            queue.push(FairQueue::close);
            queue.ready.notify_all();
        }
        for thread in self.threads.lock().drain(..) {
            // A panic there has been reported by the panic hook.
            let _ = thread.join();
        }
    }
}

fn resumer(task: Suspended<Result<(), LaneFull>>) -> Job {
    Box::new(|entered| task.resume(entered))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crossbeam::channel::{Receiver, unbounded};

    const ANN: Tenant = Tenant::Owner(1);
    const BOB: Tenant = Tenant::Owner(2);

    /// Queues a job that holds its thread until `gate` opens. The channel says whether it got one.
    fn hold(
        pool: &Pool,
        lane: Lane,
        (tenant, bytes): (Tenant, usize),
        gate: &Receiver<()>,
    ) -> Receiver<bool> {
        let (gate, (report, entered)) = (gate.clone(), unbounded());
        let job: Job = Box::new(move |entered| {
            let _ = report.send(entered.is_ok());
            let _ = entered.map(|()| gate.recv());
        });
        pool.queue(lane).push(|jobs| jobs.push(tenant, job, bytes));
        entered
    }

    /// Queues jobs until one is refused, and returns how many were taken.
    fn fill(pool: &Pool, lane: Lane, tenant: Tenant, gate: &Receiver<()>) -> usize {
        let is_taken = |_: &usize| hold(pool, lane, (tenant, 0), gate).try_recv() != Ok(false);
        (0..10_000).take_while(is_taken).count()
    }

    #[test]
    fn a_full_lane_refuses_work_and_delays_no_other_lane() {
        let pool = Pool::start().unwrap();
        let (release, gate) = unbounded();
        assert!((8..=11).contains(&fill(&pool, Lane::Long, ANN, &gate)));
        assert_eq!(hold(&pool, Lane::Slow, (ANN, QUEUE_MAX_BYTES + 1), &gate).recv(), Ok(false));
        assert_eq!(hold(&pool, Lane::Read, (ANN, 0), &gate).recv(), Ok(true));
        drop(release);
        pool.stop();
    }

    #[test]
    fn a_tenant_that_fills_a_lane_leaves_a_place_and_a_thread_for_another() {
        let pool = Pool::start().unwrap();
        let (release, gate) = unbounded();
        for lane in Lane::ALL.into_iter().filter(|lane| lane.spare_threads() > 0) {
            fill(&pool, lane, ANN, &gate);
            assert_eq!(hold(&pool, lane, (BOB, 0), &gate).recv(), Ok(true), "{lane:?}");
        }
        drop(release);
        pool.stop();
    }

    #[test]
    fn requeued_work_lets_another_tenant_use_its_thread() {
        let pool = Arc::new(Pool::start().unwrap());
        let (log, order) = unbounded();
        let (ours, our_log) = (Arc::clone(&pool), log.clone());
        task::spawn(async move {
            ours.enter(Lane::Loop, ANN, 0).await.unwrap();
            our_log.send("ann begins").unwrap();
            while !ours.others_wait(ANN) {
                std::thread::yield_now();
            }
            ours.requeue(ANN, 0).await.unwrap();
            our_log.send("ann ends").unwrap();
        });
        assert_eq!(order.recv(), Ok("ann begins"));
        let job: Job = Box::new(move |_| log.send("bob").unwrap());
        pool.queue(Lane::Loop).push(|jobs| jobs.push(BOB, job, 0));
        assert_eq!(order.iter().collect::<Vec<_>>(), ["bob", "ann ends"]);
        pool.stop();
    }
}
