//! What the threads of all databases share, and the way in for changes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::databases::Databases;
use super::health::Health;
use super::hop::HopSigner;
use super::rebuild::OldLog;
use super::route::divide;
use super::turns::Turns;
use crate::store::disk::Disk;
use crate::store::upstream::{Callback, SharedEngine, Submission};
use crate::store::{Shared, StoreOptions, Submitter, Transaction};
use crate::sys::metrics;

pub struct Journal {
    pub databases: Arc<Databases>,
    pub engine: SharedEngine,
    pub store: Arc<Shared>,
    pub disk: Arc<dyn Disk>,
    pub options: StoreOptions,
    pub health: Arc<Health>,
    pub hop_signer: Arc<HopSigner>,
    pub turns: Turns,
    /// Set while the log must be replaced, to what then becomes of it. The first database's thread does
    /// that, and the others wait.
    pub rebuild: Mutex<Option<OldLog>>,
    pub rewinds: metrics::Counter,
    pub is_stopping: AtomicBool,
}

impl Journal {
    pub fn is_rebuilding(&self) -> bool {
        self.rebuild.lock().is_some()
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// Queues each change for the database that is to decide it. Returns what is refused for lack of room.
    #[must_use]
    pub fn submit(
        &self,
        by: Submitter,
        transaction: Transaction,
        done: Callback,
    ) -> Vec<Submission> {
        let layout = self.databases.layout();
        let parts = match layout.all.len() {
            1 => vec![(Some(0), transaction, done)],
            _ => divide(transaction, done, &layout, &self.store),
        };
        let Submitter { tenant, held_bytes, is_wanted } = by;
        let (is_wanted, held_bytes) =
            (is_wanted.map(Mutex::new).map(Arc::new), held_bytes / parts.len());
        let mut refused = Vec::new();
        for (database, transaction, done) in parts {
            let is_wanted = is_wanted.clone().map(|ask| Box::new(move || ask.lock()()) as _);
            let queues = database.map_or(&self.turns.queues, |number| &layout.all[number].queues);
            refused.extend(queues.push(
                Submitter { tenant, held_bytes, is_wanted },
                transaction,
                done,
            ));
            if database.is_none() {
                self.turns.wake_holder(&layout);
            }
        }
        refused
    }
}
