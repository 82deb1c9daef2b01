//! Decides when to write a checkpoint, and writes it on a thread of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::StoreEngine;
use crate::sys::metrics::{self, Counter, Gauge};
use crate::sys::scheduler::spawn_in_background;

/// A checkpoint is due when the log's tail is this fraction of the log.
const TAIL_FRACTION: u64 = 16;
/// After a checkpoint, the next waits this many times as long as it took.
const PAUSE_FACTOR: u32 = 4;
const RETRY_DELAY: Duration = Duration::from_secs(60);

type Work = Box<dyn FnOnce() -> io::Result<()> + Send>;

pub struct Checkpointer {
    running: Option<Running>,
    earliest: Instant,
    written: Counter,
    failures: Counter,
    tail_bytes: Gauge,
}

struct Running {
    thread: JoinHandle<io::Result<()>>,
    is_cancelled: Arc<AtomicBool>,
    began: Instant,
}

impl Checkpointer {
    pub fn new() -> Self {
        let tail = "The log's part that a start would replay now.";
        let failures = "Checkpoints that could not be written.";
        Self {
            running: None,
            earliest: Instant::now(),
            written: metrics::counter("checkpoints_total", "Checkpoints of the indexes.", &[]),
            failures: metrics::counter("checkpoint_failures_total", failures, &[]),
            tail_bytes: metrics::gauge("log_tail_bytes", tail, &[]),
        }
    }

    /// Notes the end of a checkpoint, or begins one that is due.
    pub fn tick(&mut self, engine: &mut StoreEngine) {
        // A compaction deletes segments that the checkpoint would need.
        if engine.is_compacting() {
            self.running.iter().for_each(|running| running.is_cancelled.store(true, Relaxed));
        }
        if self.running.as_ref().is_some_and(|running| running.thread.is_finished()) {
            self.finish(engine);
        }
        let (tail_bytes, log_bytes) = (engine.tail_bytes(), engine.log_bytes());
        self.tail_bytes.set(tail_bytes as i64);
        let is_due = engine.lacks_checkpoint() && tail_bytes >= log_bytes / TAIL_FRACTION;
        let is_free = self.running.is_none() && !engine.is_compacting();
        if is_due && is_free && Instant::now() >= self.earliest {
            self.begin(engine, |work| spawn_in_background("checkpoint", work));
        }
    }

    /// Leaves a checkpoint of the whole log, if it is large enough to need one.
    pub fn stop(&mut self, engine: &mut StoreEngine) {
        // The running one would lack at least the seal.
        self.running.iter().for_each(|running| running.is_cancelled.store(true, Relaxed));
        self.finish(engine);
        if engine.lacks_checkpoint() {
            self.begin(engine, |work| std::thread::Builder::new().spawn(work));
            self.finish(engine);
        }
    }

    fn begin(
        &mut self,
        engine: &mut StoreEngine,
        spawn: fn(Work) -> io::Result<JoinHandle<io::Result<()>>>,
    ) {
        let (began, is_cancelled) = (Instant::now(), Arc::<AtomicBool>::default());
        let flag = Arc::clone(&is_cancelled);
        let pending = engine.begin_checkpoint().map_err(io::Error::other);
        match pending.and_then(|pending| spawn(Box::new(move || pending.write(&flag)))) {
            Ok(thread) => self.running = Some(Running { thread, is_cancelled, began }),
            Err(error) => self.fail(&error),
        }
    }

    fn finish(&mut self, engine: &mut StoreEngine) {
        let Some(Running { thread, is_cancelled, began }) = self.running.take() else { return };
        match thread.join().expect("a panic ends the process") {
            Ok(()) => {
                engine.checkpoint_written();
                self.written.increment();
                self.earliest = Instant::now() + PAUSE_FACTOR * began.elapsed();
                tracing::info!(millis = began.elapsed().as_millis(), "wrote a checkpoint");
            }
            Err(_) if is_cancelled.load(Relaxed) => {}
            Err(error) => self.fail(&error),
        }
    }

    fn fail(&mut self, error: &io::Error) {
        self.failures.increment();
        self.earliest = Instant::now() + RETRY_DELAY;
        tracing::warn!(%error, "cannot write a checkpoint, so the next start takes longer");
    }
}
