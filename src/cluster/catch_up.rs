//! Tracks how far the node is behind the journal, and queues the requests that wait for it to catch
//! up. All queued requests share one poll of the database, which begins after they arrived.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, bounded};
use parking_lot::{Condvar, Mutex};

use super::Result;
use super::room::{PLACES_MAX, Place, WaitingRoom};
use crate::access::BucketKey;
use crate::store::OpenError;
use crate::sys::metrics;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

type AfterCatchUp = Box<dyn FnOnce() + Send>;

pub struct CatchUp {
    following: AtomicBool,
    lag: Mutex<Lag>,
    changed: Condvar,
    room: Arc<WaitingRoom>,
    queue: Sender<(AfterCatchUp, Place)>,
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
        let ((queue, queued), (request_poll, poll_requests)) = (bounded(PLACES_MAX), bounded(1));
        let (following, lag, changed) = Default::default();
        let room = WaitingRoom::new("poll");
        let this =
            Arc::new(Self { following, lag, changed, room, queue, request_poll, poll_requests });
        this.register_metrics();
        let (shared, name) = (this.clone(), "cluster-waiting".into());
        let started = std::thread::Builder::new().name(name).spawn(move || shared.run(&queued));
        started.map_err(OpenError::Thread)?;
        Ok(this)
    }

    pub fn is_following(&self) -> bool {
        self.following.load(Relaxed)
    }

    /// Queues `callback`, which holds `bytes`. Runs it at once if the node is not following, or if
    /// the client has used up its share of the queue.
    pub fn enqueue(&self, client: BucketKey, bytes: usize, callback: AfterCatchUp) {
        let place = self.is_following().then(|| self.room.reserve(client, bytes));
        let Some(place) = place.flatten() else { return callback() };
        self.queue
            .send((callback, place))
            .expect("the thread never ends, and has a slot for each place");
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

    fn run(&self, queued: &Receiver<(AfterCatchUp, Place)>) {
        while let Ok(first) = queued.recv() {
            let callbacks: Vec<_> =
                [first].into_iter().chain(queued.try_iter().take(PLACES_MAX)).collect();
            let arrived = Some(Instant::now());
            let _ = self.request_poll.try_send(());
            let mut lag = self.lag.lock();
            let behind = |lag: &mut Lag| self.is_following() && lag.caught_up_at < arrived;
            if self.changed.wait_while_for(&mut lag, behind, CATCH_UP_TIMEOUT).timed_out() {
                // Nobody waits again until a poll has come back.
                self.following.store(false, Relaxed);
            }
            drop(lag);
            callbacks.into_iter().for_each(|(callback, _place)| callback());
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
        metrics::queue("cluster-waiting", PLACES_MAX, move || queue.len());
    }
}

#[cfg(test)]
mod tests {
    use crossbeam::channel::unbounded;

    use super::*;

    #[test]
    fn one_client_cannot_fill_the_queue_for_others() {
        let catch_up = CatchUp::start().unwrap();
        let (ran, has_run) = unbounded();
        let (release, gate) = unbounded::<()>();
        let waits = |client, bytes| {
            let ran = ran.clone();
            catch_up.enqueue(BucketKey::id(client), bytes, Box::new(move || _ = ran.send(())));
            has_run.try_recv().is_err()
        };
        // Holds up the queue's thread, so that nothing leaves the queue.
        let (started, has_started) = unbounded();
        catch_up.record_poll(Instant::now() + Duration::from_secs(3600), 0);
        let hold_up = move || _ = (started.send(()), gate.recv());
        catch_up.enqueue(BucketKey::id(0), 0, Box::new(hold_up));
        has_started.recv().unwrap();

        assert_eq!((0..5000).filter(|_| waits(1, 100)).count(), PLACES_MAX / 2);
        assert_eq!((0..5000).filter(|_| waits(2, 1 << 20)).count(), 8);
        assert!(waits(3, 100));
        drop(release);
    }
}
