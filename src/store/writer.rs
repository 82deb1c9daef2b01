//! The one thread that writes. It commits all waiting transactions as one group, and between groups
//! takes small steps of compaction and purging. In a cluster it does only those steps.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Select, Sender, bounded};
use parking_lot::{Mutex, RwLock};

use super::checkpointer::Checkpointer;
use super::engine::PURGE_STEP_LINKS;
use super::queues::{Callback, Queues, Submission, Submitter, commit_seconds};
use super::upstream::{SharedEngine, Upstream};
use super::{Committed, Compacted, Outcome, Refusal, Transaction, Unavailable};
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
    upstream: Option<Arc<dyn Upstream>>,
    /// Locked for writing only to stop, which leaves `None`.
    compactions: RwLock<Option<Sender<CompactionWaiter>>>,
    thread: Mutex<Option<JoinHandle<Result<(), Unavailable>>>>,
}

impl Writer {
    pub fn start(engine: SharedEngine, upstream: Option<Arc<dyn Upstream>>) -> io::Result<Self> {
        let queues = Queues::new();
        if upstream.is_none() {
            let queues = Arc::clone(&queues);
            Queues::register_metrics(move || vec![Arc::clone(&queues)]);
        }
        let (compactions, waiting_compactions) = bounded(COMPACTION_WAITERS);
        let completed =
            metrics::counter("compactions_total", "Completed compactions of the log.", &[]);
        let now = Instant::now();
        let state = WriterThread {
            engine,
            upstream: upstream.clone(),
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
        Ok(Self { queues, upstream, compactions, thread: Mutex::new(Some(thread)) })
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
        let refused = match &self.upstream {
            Some(upstream) => upstream.submit(by, transaction, done),
            None => self.queues.push(by, transaction, done),
        };
        drop(running);
        refused.into_iter().for_each(Submission::refuse);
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
    engine: SharedEngine,
    /// Decides the changes in a cluster.
    upstream: Option<Arc<dyn Upstream>>,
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
        let latency = commit_seconds();
        while self.take_compaction_requests() {
            let start = Instant::now();
            if self.commit_group().is_some() {
                latency.observe(start.elapsed());
            }
            if start >= self.next_tick {
                self.tick(start);
            }
            if start >= self.next_compaction && self.engine.lock().wants_compaction() {
                self.begin_compaction();
            }
            if self.engine.lock().is_compacting() {
                let stepped = self.engine.lock().keep_pace();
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
        self.upstream.iter().for_each(|upstream| upstream.stop());
        let mut engine = self.engine.lock();
        let sealed = engine.seal();
        self.checkpointer.stop(&mut engine);
        sealed
    }

    fn wait(&self) {
        let Some(submitted) = self.queues.wakeup_if_empty() else { return };
        let mut any = Select::new();
        any.recv(submitted);
        any.recv(&self.compactions);
        let _ = any.ready_deadline(self.next_tick);
    }

    /// Commits one group. Returns whether any of it succeeded, or `None` if nothing was waiting.
    fn commit_group(&mut self) -> Option<bool> {
        // A group can fill up from one queue, so they take turns to go first.
        self.spends_first = !self.spends_first;
        let (mut answers, mut unwanted) = (Vec::new(), Vec::new());
        let results = self.engine.lock().commit(self.queues.group(self.spends_first).filter_map(
            |submission| {
                if !submission.is_wanted() {
                    unwanted.push(submission.done);
                    return None;
                }
                answers.push(submission.done);
                Some(submission.transaction)
            },
        ));
        unwanted.into_iter().for_each(|done| done(Err(Unavailable::Unwanted)));
        let any = (!results.is_empty()).then(|| results.iter().any(Result::is_ok));
        task::together(|| answers.into_iter().zip(results).for_each(|(done, result)| done(result)));
        any
    }

    /// Commits a transaction of the server's own, and returns whether that worked.
    fn commit(&self, transaction: Transaction) -> bool {
        let Some(upstream) = &self.upstream else {
            return self
                .engine
                .lock()
                .commit(std::iter::once(transaction))
                .iter()
                .all(Result::is_ok);
        };
        let (answer, result) = bounded(1);
        let done = Box::new(move |it| drop(answer.send(it)));
        upstream
            .submit(Submitter::default(), transaction, done)
            .into_iter()
            .for_each(Submission::refuse);
        let is_undecided = |it: &Outcome| matches!(it, Outcome::Refused(Refusal::Undecided(_)));
        matches!(result.recv(), Ok(Ok(Committed::Decided(all))) if !all.iter().any(is_undecided))
    }

    /// The engine is not locked while a database is asked.
    fn tick(&mut self, now: Instant) {
        let purge = self.engine.lock().next_purge(unix_now());
        let more_to_purge = purge.is_some_and(|purge| {
            let is_full = purge.changes.len() == PURGE_STEP_LINKS;
            self.commit(purge) && is_full
        });
        let due = self.engine.lock().due_notes(unix_now());
        let is_released =
            self.upstream.as_ref().filter(|_| !due.is_empty()).is_none_or(|upstream| {
                let notes = self.engine.lock().note_heads(&due);
                upstream.delete_notes(&notes)
            });
        let mut engine = self.engine.lock();
        let more_to_drop = is_released && engine.drop_notes(&due, unix_now());
        self.next_tick = if more_to_purge || more_to_drop { now } else { now + TICK };
        engine.shared().free_old_views();
        if now >= self.next_sweep {
            self.next_sweep = now + RECEIPT_SWEEP;
            engine.shared().forget_old_receipts(unix_now());
        }
        self.checkpointer.tick(&mut engine);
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
        self.bytes_before = self.engine.lock().shared().status().log_bytes;
        let begun = self.engine.lock().begin_compaction(unix_now());
        self.after_compaction_step(begun);
    }

    fn after_compaction_step(&mut self, step: Result<(), Unavailable>) {
        if self.engine.lock().is_compacting() {
            return;
        }
        let (bytes_before, bytes_after) =
            (self.bytes_before, self.engine.lock().shared().status().log_bytes);
        match &step {
            Ok(()) => {
                self.completed.increment();
                self.compaction_retry = COMPACTION_RETRY;
                tracing::info!(bytes_before, bytes_after, "compacted the log");
            }
            Err(_) if self.engine.lock().compaction_lacked_room() => {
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
