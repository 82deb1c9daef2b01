//! The one thread that writes. It commits all waiting transactions as one group, and between groups
//! takes small steps of compaction and purging.

use std::io;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Select, Sender, bounded};
use parking_lot::{Mutex, RwLock};

use super::engine::PURGE_STEP_LINKS;
use super::upstream::{Results, Upstream};
use super::{Committed, Compacted, StoreEngine, Transaction, Unavailable};
use crate::sys::clock::unix_now;
use crate::sys::metrics;

/// The capacity of each queue.
const QUEUE_TRANSACTIONS: usize = 4096;
/// The most that a group takes from each queue, so that neither can starve the other.
const GROUP_TRANSACTIONS: usize = 512;
const COMPACTION_WAITERS: usize = 16;
const TICK: Duration = Duration::from_millis(500);
const RECEIPT_SWEEP: Duration = Duration::from_secs(600);
/// The wait doubles with each failure, as an attempt may leave a small segment behind.
const COMPACTION_RETRY: Duration = Duration::from_secs(30);
const COMPACTION_RETRY_MAX: Duration = Duration::from_secs(3600);

type Callback = Box<dyn FnOnce(Result<Committed, Unavailable>) + Send>;
type Submission = (Transaction, Callback);
type CompactionWaiter = Sender<Result<Compacted, Unavailable>>;

struct Senders {
    changes: Sender<Submission>,
    spends: Sender<Submission>,
    compactions: Sender<CompactionWaiter>,
}

pub struct Writer {
    /// Locked for writing only to stop.
    senders: RwLock<Option<Senders>>,
    thread: Mutex<Option<JoinHandle<Result<(), Unavailable>>>>,
}

impl Writer {
    pub fn start(engine: StoreEngine, upstream: Option<Box<dyn Upstream>>) -> io::Result<Self> {
        let (changes, waiting_changes) = bounded(QUEUE_TRANSACTIONS);
        let (spends, waiting_spends) = bounded(QUEUE_TRANSACTIONS);
        let (compactions, waiting_compactions) = bounded(COMPACTION_WAITERS);
        for (name, queue) in
            [("changes", waiting_changes.clone()), ("spends", waiting_spends.clone())]
        {
            metrics::queue(name, QUEUE_TRANSACTIONS, move || queue.len());
        }
        let completed =
            metrics::counter("compactions_total", "Completed compactions of the log.", &[]);
        let now = Instant::now();
        let state = WriterThread {
            engine,
            upstream,
            changes: waiting_changes,
            spends: waiting_spends,
            compactions: waiting_compactions,
            waiters: Vec::new(),
            bytes_before: 0,
            next_tick: now,
            next_sweep: now,
            next_compaction: now,
            compaction_retry: COMPACTION_RETRY,
            spends_first: false,
            completed,
        };
        let thread = std::thread::Builder::new().name("writer".into()).spawn(|| state.run())?;
        let senders = RwLock::new(Some(Senders { changes, spends, compactions }));
        Ok(Self { senders, thread: Mutex::new(Some(thread)) })
    }

    pub fn compact(&self) -> Result<Compacted, Unavailable> {
        let (waiter, result) = bounded(1);
        let compactions =
            self.senders.read().as_ref().map(|senders| senders.compactions.try_send(waiter));
        compactions.ok_or(Unavailable::Stopping)?.map_err(|_| Unavailable::Busy)?;
        result.recv().unwrap_or(Err(Unavailable::Stopping))
    }

    /// Returns whether the log was sealed, to the first caller.
    pub fn stop(&self) -> Result<(), Unavailable> {
        drop(self.senders.write().take());
        let mut thread = self.thread.lock();
        // A callback may drop the last handle on the writer thread, which cannot join itself.
        if let Some(thread) =
            thread.take().filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            return thread.join().unwrap_or(Err(Unavailable::Stopping));
        }
        Ok(())
    }

    pub fn submit(&self, transaction: Transaction, done: Callback) {
        let senders = self.senders.read();
        let (done, cause) = match &*senders {
            Some(senders) => {
                let queue = if transaction.is_spend() { &senders.spends } else { &senders.changes };
                let Err(full) = queue.try_send((transaction, done)) else { return };
                (full.into_inner().1, Unavailable::Busy)
            }
            None => (done, Unavailable::Stopping),
        };
        drop(senders);
        done(Err(cause));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Err(cause) = self.stop() {
            tracing::warn!(%cause, "the log was not sealed; no acknowledged change is lost");
        }
    }
}

struct WriterThread {
    engine: StoreEngine,
    /// Decides the changes in a cluster.
    upstream: Option<Box<dyn Upstream>>,
    changes: Receiver<Submission>,
    spends: Receiver<Submission>,
    compactions: Receiver<CompactionWaiter>,
    waiters: Vec<CompactionWaiter>,
    bytes_before: u64,
    next_tick: Instant,
    next_sweep: Instant,
    next_compaction: Instant,
    compaction_retry: Duration,
    spends_first: bool,
    completed: metrics::Counter,
}

impl WriterThread {
    fn run(mut self) -> Result<(), Unavailable> {
        let latency = metrics::histogram(
            "commit_seconds",
            "Time to decide, append, sync and publish a group of changes.",
        );
        while self.take_compaction_requests() {
            let start = Instant::now();
            if self.commit_group().is_some() {
                latency.observe(start.elapsed());
            }
            if let Some(upstream) = &mut self.upstream {
                upstream.follow(&mut self.engine);
            }
            if start >= self.next_tick {
                self.tick(start);
            }
            if start >= self.next_compaction && self.engine.wants_compaction() {
                self.begin_compaction();
            }
            if self.engine.is_compacting() {
                let stepped = self.engine.keep_pace();
                self.after_compaction_step(stepped);
            } else if self.waiters.is_empty() {
                self.wait();
            } else {
                // A cluster's rebuild has replaced the log that was being compacted.
                self.begin_compaction();
            }
        }
        // Commits the rest, but stops at a failure: a database may take seconds to fail each group.
        while self.commit_group() == Some(true) {}
        for (_, done) in self.changes.try_iter().chain(self.spends.try_iter()) {
            done(Err(Unavailable::Stopping));
        }
        self.engine.seal()
    }

    fn wait(&self) {
        let mut any = Select::new();
        any.recv(&self.changes);
        any.recv(&self.spends);
        any.recv(&self.compactions);
        let mut deadline = self.next_tick;
        if let Some((due, sooner)) = self.upstream.as_ref().map(|upstream| upstream.next_follow()) {
            deadline = deadline.min(due);
            any.recv(sooner);
        }
        let _ = any.ready_deadline(deadline);
    }

    /// Commits one group. Returns whether any of it succeeded, or `None` if nothing was waiting.
    fn commit_group(&mut self) -> Option<bool> {
        // A group can fill up from one queue, so they take turns to go first.
        self.spends_first = !self.spends_first;
        let mut queues = [self.changes.clone(), self.spends.clone()];
        queues.rotate_left(self.spends_first.into());
        let mut answers = Vec::new();
        let jobs = queues.iter().flat_map(|queue| queue.try_iter().take(GROUP_TRANSACTIONS));
        let results = self.commit(jobs.map(|(transaction, done)| {
            answers.push(done);
            transaction
        }));
        let any = (!results.is_empty()).then(|| results.iter().any(Result::is_ok));
        answers.into_iter().zip(results).for_each(|(done, result)| done(result));
        any
    }

    fn commit(&mut self, mut waiting: impl Iterator<Item = Transaction>) -> Results {
        match &mut self.upstream {
            Some(upstream) => upstream.commit(&mut self.engine, &mut waiting),
            None => self.engine.commit(waiting),
        }
    }

    fn tick(&mut self, now: Instant) {
        let more_to_purge = self.engine.next_purge(unix_now()).is_some_and(|purge| {
            let is_full = purge.changes.len() == PURGE_STEP_LINKS;
            self.commit(std::iter::once(purge)).iter().all(Result::is_ok) && is_full
        });
        self.next_tick = if more_to_purge { now } else { now + TICK };
        self.engine.shared().free_old_views();
        if now >= self.next_sweep {
            self.next_sweep = now + RECEIPT_SWEEP;
            self.engine.shared().forget_old_receipts(unix_now());
        }
    }

    /// Starts a compaction if one is requested. Returns false once the store is closing.
    fn take_compaction_requests(&mut self) -> bool {
        match self.compactions.try_recv() {
            Ok(waiter) => {
                // A running compaction starts again, or it would miss what was deleted since.
                self.waiters.push(waiter);
                self.begin_compaction();
                true
            }
            Err(error) => error.is_empty(),
        }
    }

    fn begin_compaction(&mut self) {
        self.bytes_before = self.engine.shared().status().log_bytes;
        let begun = self.engine.begin_compaction(unix_now());
        self.after_compaction_step(begun);
    }

    fn after_compaction_step(&mut self, step: Result<(), Unavailable>) {
        if self.engine.is_compacting() {
            return;
        }
        let (bytes_before, bytes_after) =
            (self.bytes_before, self.engine.shared().status().log_bytes);
        match &step {
            Ok(()) => {
                self.completed.increment();
                self.compaction_retry = COMPACTION_RETRY;
                tracing::info!(bytes_before, bytes_after, "compacted the log");
            }
            Err(_) if self.engine.compaction_lacked_room() => {
                tracing::warn!("compaction waits for room on the disk");
            }
            Err(cause) => {
                tracing::warn!(%cause, "compaction stopped");
                self.next_compaction = Instant::now() + self.compaction_retry;
                self.compaction_retry = COMPACTION_RETRY_MAX.min(2 * self.compaction_retry);
            }
        }
        for waiter in self.waiters.drain(..) {
            let _ = waiter.send(step.clone().map(|()| Compacted { bytes_before, bytes_after }));
        }
    }
}
