//! Queues the requests that wait for the node to catch up. All of them share one poll of each database
//! that it follows, which begins after they arrived.

use std::sync::Arc;
use std::time::Instant;

use crossbeam::channel::{Receiver, Sender, bounded};

use super::Result;
use super::databases::{Database, Databases, Layout};
use super::room::{PLACES_MAX, Place, WaitingRoom};
use crate::access::BucketKey;
use crate::store::OpenError;
use crate::sys::metrics;

type AfterCatchUp = Box<dyn FnOnce() + Send>;

pub struct CatchUp {
    databases: Arc<Databases>,
    room: Arc<WaitingRoom>,
    queue: Sender<(AfterCatchUp, Place)>,
}

impl CatchUp {
    pub fn start(databases: Arc<Databases>) -> Result<Self> {
        let (queue, queued) = bounded(PLACES_MAX);
        let this = Self { databases: databases.clone(), room: WaitingRoom::new("poll"), queue };
        this.register_metrics();
        let thread = std::thread::Builder::new().name("cluster-waiting".into());
        thread.spawn(move || run(&databases, &queued)).map_err(OpenError::Thread)?;
        Ok(this)
    }

    /// Queues `callback`, which holds `bytes`. Runs it at once if the node is not following, or if
    /// the client has used up its share of the queue.
    pub fn enqueue(&self, client: BucketKey, bytes: usize, callback: AfterCatchUp) {
        let place =
            self.databases.first.progress.is_following().then(|| self.room.reserve(client, bytes));
        let Some(place) = place.flatten() else { return callback() };
        self.queue
            .send((callback, place))
            .expect("the thread never ends, and has a slot for each place");
    }

    fn register_metrics(&self) {
        let sample = |name, help, read: fn(&Layout) -> f64| {
            let databases = self.databases.clone();
            metrics::sampled(name, help, &[], move || read(&databases.layout()));
        };
        sample("cluster_databases", "How many databases the cluster has.", |it| {
            it.all.len() as f64
        });
        let help = "1, or 0 since a database failed to answer.";
        sample("cluster_database_up", help, |layout| {
            let is_up = |it: &Database| {
                if layout.follows(it) { it.progress.lag().database_up } else { it.is_up() }
            };
            layout.all.iter().all(|database| is_up(database)).into()
        });
        let help = "How far the journal was ahead at the last poll.";
        sample("cluster_lag_records", help, |layout| {
            layout.followed().map(|it| it.progress.lag().records_behind as f64).sum()
        });
        let help = "Time since this node last had every change.";
        sample("cluster_lag_seconds", help, |layout| {
            layout.followed().map(|it| it.progress.staleness().as_secs_f64()).fold(0.0, f64::max)
        });
        let queue = self.queue.clone();
        metrics::queue("cluster-waiting", PLACES_MAX, move || queue.len());
    }
}

fn run(databases: &Databases, queued: &Receiver<(AfterCatchUp, Place)>) {
    while let Ok(first) = queued.recv() {
        let callbacks: Vec<_> =
            [first].into_iter().chain(queued.try_iter().take(PLACES_MAX)).collect();
        let arrived = Instant::now();
        databases.layout().followed().for_each(|database| database.progress.request_poll());
        // Its poll may bring further databases.
        databases.first.progress.wait(arrived);
        databases.layout().followed().for_each(|database| _ = database.progress.wait(arrived));
        callbacks.into_iter().for_each(|(callback, _place)| callback());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crossbeam::channel::unbounded;

    use super::*;
    use crate::cluster::db_client::start_runtime;
    use crate::cluster::{DatabaseUrl, Shard};

    #[test]
    fn one_client_cannot_fill_the_queue_for_others() {
        // No server has its socket in this folder, and the queue needs none.
        let folder = tempfile::tempdir().unwrap();
        let url = DatabaseUrl::parse(&format!("host={} user=u", folder.path().display())).unwrap();
        let databases =
            Databases::connect(start_runtime().unwrap(), &url, Shard::WHOLE.slots()).unwrap();
        let catch_up = CatchUp::start(databases.clone()).unwrap();
        let (ran, has_run) = unbounded();
        let (release, gate) = unbounded::<()>();
        let waits = |client, bytes| {
            let ran = ran.clone();
            catch_up.enqueue(BucketKey::id(client), bytes, Box::new(move || _ = ran.send(())));
            has_run.try_recv().is_err()
        };
        // Holds up the queue's thread, so that nothing leaves the queue.
        let (started, has_started) = unbounded();
        databases.first.progress.record_poll(Instant::now() + Duration::from_secs(3600), 0);
        let hold_up = move || _ = (started.send(()), gate.recv());
        catch_up.enqueue(BucketKey::id(0), 0, Box::new(hold_up));
        has_started.recv().unwrap();

        assert_eq!((0..5000).filter(|_| waits(1, 100)).count(), PLACES_MAX / 2);
        assert_eq!((0..5000).filter(|_| waits(2, 1 << 20)).count(), 8);
        assert!(waits(3, 100));
        drop(release);
    }
}
