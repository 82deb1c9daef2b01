//! How far the node is behind one database's journal.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex};

/// How long anyone waits for a poll.
pub const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Progress {
    following: AtomicBool,
    lag: Mutex<Lag>,
    changed: Condvar,
    request_poll: Sender<()>,
    /// Has a message when someone waits for a poll.
    pub poll_requests: Receiver<()>,
    started: Instant,
}

#[derive(Clone, Copy, Default)]
pub struct Lag {
    /// When the latest poll that reached the journal's end began.
    pub caught_up_at: Option<Instant>,
    pub records_behind: u64,
    pub database_up: bool,
}

impl Progress {
    /// Unless it starts as `following`, nobody waits for it until it has caught up once.
    pub fn new(following: bool) -> Self {
        let ((request_poll, poll_requests), (lag, changed)) = (bounded(1), Default::default());
        Self {
            following: following.into(),
            lag,
            changed,
            request_poll,
            poll_requests,
            started: Instant::now(),
        }
    }

    pub fn is_following(&self) -> bool {
        self.following.load(Relaxed)
    }

    pub fn lag(&self) -> Lag {
        *self.lag.lock()
    }

    /// The time since the node last had every change.
    pub fn staleness(&self) -> Duration {
        self.lag().caught_up_at.unwrap_or(self.started).elapsed()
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

    /// Records a failure to follow the journal, and releases those who wait.
    pub fn record_failure(&self, database_up: bool) {
        let mut lag = self.lag.lock();
        lag.database_up = database_up;
        self.following.store(false, Relaxed);
        self.changed.notify_all();
    }

    pub fn request_poll(&self) {
        let _ = self.request_poll.try_send(());
    }

    /// Waits for a poll that begins after `since`, unless the node is not following. Returns whether
    /// there has been one.
    pub fn wait(&self, since: Instant) -> bool {
        let mut lag = self.lag.lock();
        let behind = |lag: &mut Lag| self.is_following() && lag.caught_up_at < Some(since);
        if self.changed.wait_while_until(&mut lag, behind, since + CATCH_UP_TIMEOUT).timed_out() {
            // Nobody waits again until a poll has come back.
            self.following.store(false, Relaxed);
        }
        lag.caught_up_at >= Some(since)
    }
}
