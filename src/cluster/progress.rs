//! How far behind the node is, and the room in which requests wait for it to catch up.
//!
//! All who wait share one poll of the database, begun after they arrived.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex};

use super::Error;
use crate::store::OpenError;
use crate::sys::metrics;

const WAITING_MAX: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

pub struct Progress {
    following: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
    waiting: Sender<Job>,
    wake: Sender<()>,
    /// Ready when someone waits for a poll.
    pub wanted: Receiver<()>,
}

struct State {
    /// When the latest poll that reached the journal's end began.
    current_as_of: Option<Instant>,
    records_behind: u64,
    database_up: bool,
}

impl Progress {
    pub fn start() -> Result<Arc<Self>, Error> {
        let ((waiting, arrivals), (wake, wanted)) = (bounded(WAITING_MAX), bounded(1));
        let state = State { current_as_of: None, records_behind: 0, database_up: false };
        let (following, state, changed) = (false.into(), Mutex::new(state), Condvar::new());
        let progress = Arc::new(Self { following, state, changed, waiting, wake, wanted });
        progress.register_metrics();
        let (room, thread) = (progress.clone(), std::thread::Builder::new());
        let started = thread.name("cluster-waiting".into()).spawn(move || room.serve(&arrivals));
        started.map_err(OpenError::Thread)?;
        Ok(progress)
    }

    pub fn is_following(&self) -> bool {
        self.following.load(Relaxed)
    }

    pub fn after_catch_up(&self, job: Job) {
        if !self.is_following() {
            return job();
        }
        if let Err(full) = self.waiting.try_send(job) {
            full.into_inner()();
        }
    }

    /// Notes a poll that began at `began` and left so many records unread.
    pub fn polled(&self, began: Instant, records_behind: u64) {
        let mut state = self.state.lock();
        (state.records_behind, state.database_up) = (records_behind, true);
        if records_behind == 0 {
            state.current_as_of = Some(began);
            self.following.store(true, Relaxed);
            self.changed.notify_all();
        }
    }

    /// Notes that no catch-up is to be expected for now.
    pub fn stalled(&self, database_up: bool) {
        let mut state = self.state.lock();
        state.database_up = database_up;
        self.following.store(false, Relaxed);
        self.changed.notify_all();
    }

    fn serve(&self, arrivals: &Receiver<Job>) {
        while let Ok(first) = arrivals.recv() {
            let jobs: Vec<_> =
                [first].into_iter().chain(arrivals.try_iter().take(WAITING_MAX)).collect();
            let arrived = Some(Instant::now());
            let _ = self.wake.try_send(());
            let mut state = self.state.lock();
            let behind = |state: &mut State| self.is_following() && state.current_as_of < arrived;
            if self.changed.wait_while_for(&mut state, behind, PATIENCE).timed_out() {
                // Nobody waits again until a poll has come back.
                self.following.store(false, Relaxed);
            }
            drop(state);
            jobs.into_iter().for_each(|job| job());
        }
    }

    fn register_metrics(self: &Arc<Self>) {
        let started = Instant::now();
        let sample = |name, help, read: fn(&State, Instant) -> f64| {
            let progress = self.clone();
            metrics::sampled(name, help, &[], move || read(&progress.state.lock(), started));
        };
        sample(
            "cluster_database_up",
            "1, or 0 since the database failed to answer.",
            |state, _| state.database_up.into(),
        );
        sample(
            "cluster_lag_records",
            "How far the journal was ahead at the last poll.",
            |state, _| state.records_behind as f64,
        );
        sample(
            "cluster_lag_seconds",
            "Time since this node last had every change.",
            |state, start| state.current_as_of.unwrap_or(start).elapsed().as_secs_f64(),
        );
        let waiting = self.waiting.clone();
        metrics::queue("cluster-waiting", WAITING_MAX, move || waiting.len());
    }
}
