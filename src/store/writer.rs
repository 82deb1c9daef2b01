//! The one thread that writes. It commits all waiting transactions as one group, and between groups
//! takes small steps of compaction and purging.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Select, Sender, bounded};
use parking_lot::{Mutex, RwLock};

use super::checkpointer::Checkpointer;
use super::engine::PURGE_STEP_LINKS;
use super::queues::{Callback, Queues, Submitter};
use super::upstream::{Results, Upstream};
use super::{Compacted, StoreEngine, Transaction, Unavailable};
use crate::sys::clock::unix_now;
use crate::sys::{metrics, task};

const COMPACTION_WAITERS: usize = 16;
const TICK: Duration = Duration::from_millis(500);
const RECEIPT_SWEEP: Duration = Duration::from_secs(600);
/// The wait doubles with each failure, as an attempt may leave a small segment behind.
const COMPACTION_RETRY: Duration = Duration::from_secs(30);
const COMPACTION_RETRY_MAX: Duration = Duration::from_secs(3600);

type CompactionWaiter = Sender<Result<Compacted, Unavailable>>;

pub struct Writer {
    queues: Arc<Queues>,
    /// Locked for writing only to stop, which leaves `None`.
    compactions: RwLock<Option<Sender<CompactionWaiter>>>,
    thread: Mutex<Option<JoinHandle<Result<(), Unavailable>>>>,
}

impl Writer {
    pub fn start(engine: StoreEngine, upstream: Option<Box<dyn Upstream>>) -> io::Result<Self> {
        let queues = Queues::new();
        let (compactions, waiting_compactions) = bounded(COMPACTION_WAITERS);
        let completed =
            metrics::counter("compactions_total", "Completed compactions of the log.", &[]);
        let now = Instant::now();
        let state = WriterThread {
            engine,
            upstream,
            queues: Arc::clone(&queues),
            compactions: waiting_compactions,
            waiters: Vec::new(),
            bytes_before: 0,
            next_tick: now,
            next_sweep: now,
            next_compaction: now,
            compaction_retry: COMPACTION_RETRY,
            spends_first: false,
            completed,
            checkpointer: Checkpointer::new(),
        };
        let thread = std::thread::Builder::new().name("writer".into()).spawn(|| state.run())?;
        let compactions = RwLock::new(Some(compactions));
        Ok(Self { queues, compactions, thread: Mutex::new(Some(thread)) })
    }

    pub fn compact(&self) -> Result<Compacted, Unavailable> {
        let (waiter, result) = bounded(1);
        let compactions = self.compactions.read().as_ref().map(|sender| sender.try_send(waiter));
        compactions.ok_or(Unavailable::Stopping)?.map_err(|_| Unavailable::Busy)?;
        result.recv().unwrap_or(Err(Unavailable::Stopping))
    }

    /// Returns whether the log was sealed, to the first caller.
    pub fn stop(&self) -> Result<(), Unavailable> {
        drop(self.compactions.write().take());
        let mut thread = self.thread.lock();
        // A callback may drop the last handle on the writer thread, which cannot join itself.
        if let Some(thread) =
            thread.take().filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            return thread.join().unwrap_or(Err(Unavailable::Stopping));
        }
        Ok(())
    }

    pub fn submit(&self, by: Submitter, transaction: Transaction, done: Callback) {
        let running = self.compactions.read();
        if running.is_none() {
            drop(running);
            return done(Err(Unavailable::Stopping));
        }
        let refused = self.queues.push(by, transaction, done);
        drop(running);
        refused.into_iter().for_each(|refused| (refused.done)(Err(Unavailable::Busy)));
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
    queues: Arc<Queues>,
    compactions: Receiver<CompactionWaiter>,
    waiters: Vec<CompactionWaiter>,
    bytes_before: u64,
    next_tick: Instant,
    next_sweep: Instant,
    next_compaction: Instant,
    compaction_retry: Duration,
    spends_first: bool,
    completed: metrics::Counter,
    checkpointer: Checkpointer,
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
        while !self.queues.is_empty() {
            self.queues.group(false).for_each(|rest| (rest.done)(Err(Unavailable::Stopping)));
        }
        let sealed = self.engine.seal();
        self.checkpointer.stop(&mut self.engine);
        sealed
    }

    fn wait(&self) {
        let Some(submitted) = self.queues.wakeup_if_empty() else { return };
        let mut any = Select::new();
        any.recv(submitted);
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
        let queues = Arc::clone(&self.queues);
        let (mut answers, mut unwanted) = (Vec::new(), Vec::new());
        let results = self.commit(queues.group(self.spends_first).filter_map(|submission| {
            if !submission.is_wanted() {
                unwanted.push(submission.done);
                return None;
            }
            answers.push(submission.done);
            Some(submission.transaction)
        }));
        unwanted.into_iter().for_each(|done| done(Err(Unavailable::Unwanted)));
        let any = (!results.is_empty()).then(|| results.iter().any(Result::is_ok));
        task::together(|| answers.into_iter().zip(results).for_each(|(done, result)| done(result)));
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
        let more_to_drop = self.engine.drop_due_notes(unix_now(), |notes| {
            self.upstream.as_mut().is_none_or(|upstream| upstream.delete_notes(notes))
        });
        self.next_tick = if more_to_purge || more_to_drop { now } else { now + TICK };
        self.engine.shared().free_old_views();
        if now >= self.next_sweep {
            self.next_sweep = now + RECEIPT_SWEEP;
            self.engine.shared().forget_old_receipts(unix_now());
        }
        self.checkpointer.tick(&mut self.engine);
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
