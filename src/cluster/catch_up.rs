//! Tracks how far the node is behind the journal, and queues the requests that wait for it to catch
//! up. All queued requests share one poll of the database, which begins after they arrived.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex};

use super::Result;
use crate::store::OpenError;
use crate::sys::metrics;

const QUEUE_MAX: usize = 4096;
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

type AfterCatchUp = Box<dyn FnOnce() + Send>;

pub struct CatchUp {
    following: AtomicBool,
    lag: Mutex<Lag>,
    changed: Condvar,
    queue: Sender<AfterCatchUp>,
    request_poll: Sender<()>,
    /// Has a message when a queued request waits for a poll.
    pub poll_requests: Receiver<()>,
}

#[derive(Default)]
struct Lag {
    /// When the latest poll that reached the journal's end began.
    caught_up_at: Option<Instant>,
    records_behind: u64,
    database_up: bool,
}

impl CatchUp {
    pub fn start() -> Result<Arc<Self>> {
        let ((queue, queued), (request_poll, poll_requests)) = (bounded(QUEUE_MAX), bounded(1));
        let (following, lag, changed) = Default::default();
        let this = Arc::new(Self { following, lag, changed, queue, request_poll, poll_requests });
        this.register_metrics();
        let (shared, name) = (this.clone(), "cluster-waiting".into());
        let started = std::thread::Builder::new().name(name).spawn(move || shared.run(&queued));
        started.map_err(OpenError::Thread)?;
        Ok(this)
    }

    pub fn is_following(&self) -> bool {
        self.following.load(Relaxed)
    }

    /// Queues `callback`, or runs it at once if the queue is full or the node is not following.
    pub fn enqueue(&self, callback: AfterCatchUp) {
        if !self.is_following() {
            return callback();
        }
        if let Err(full) = self.queue.try_send(callback) {
            full.into_inner()();
        }
    }

    /// Records a successful poll, which left `records_behind` records unread.
    pub fn record_poll(&self, began: Instant, records_behind: u64) {
        let mut lag = self.lag.lock();
        (lag.records_behind, lag.database_up) = (records_behind, true);
        if records_behind == 0 {
            lag.caught_up_at = Some(began);
            self.following.store(true, Relaxed);
            self.changed.notify_all();
        }
    }

    /// Records a failure to follow the journal, and releases the queued requests.
    pub fn record_failure(&self, database_up: bool) {
        let mut lag = self.lag.lock();
        lag.database_up = database_up;
        self.following.store(false, Relaxed);
        self.changed.notify_all();
    }

    fn run(&self, queued: &Receiver<AfterCatchUp>) {
        while let Ok(first) = queued.recv() {
            let callbacks: Vec<_> =
                [first].into_iter().chain(queued.try_iter().take(QUEUE_MAX)).collect();
            let arrived = Some(Instant::now());
            let _ = self.request_poll.try_send(());
            let mut lag = self.lag.lock();
            let behind = |lag: &mut Lag| self.is_following() && lag.caught_up_at < arrived;
            if self.changed.wait_while_for(&mut lag, behind, CATCH_UP_TIMEOUT).timed_out() {
                // Nobody waits again until a poll has come back.
                self.following.store(false, Relaxed);
            }
            drop(lag);
            callbacks.into_iter().for_each(|callback| callback());
        }
    }

    fn register_metrics(self: &Arc<Self>) {
        let started = Instant::now();
        let sample = |name, help, read: fn(&Lag, Instant) -> f64| {
            let catch_up = self.clone();
            metrics::sampled(name, help, &[], move || read(&catch_up.lag.lock(), started));
        };
        let help = "1, or 0 since the database failed to answer.";
        sample("cluster_database_up", help, |lag, _| lag.database_up.into());
        let help = "How far the journal was ahead at the last poll.";
        sample("cluster_lag_records", help, |lag, _| lag.records_behind as f64);
        let help = "Time since this node last had every change.";
        sample("cluster_lag_seconds", help, |lag, start| {
            lag.caught_up_at.unwrap_or(start).elapsed().as_secs_f64()
        });
        let queue = self.queue.clone();
        metrics::queue("cluster-waiting", QUEUE_MAX, move || queue.len());
    }
}
