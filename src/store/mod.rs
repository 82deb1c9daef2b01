//! Links, keys and domains: the log that holds them, the indexes over it, and its one writer.
//!
//! `docs/format.md` has the bytes, and `docs/durability.md` the promises.

mod ban;
mod catalog;
mod change;
pub mod checkpoint;
mod checkpointer;
mod codes;
mod cold;
mod compact;
mod decide;
pub mod disk;
mod dry_run;
mod engine;
mod error;
pub mod header;
mod index;
mod key;
mod load;
pub mod log;
mod lookup;
mod notes;
mod numerals;
mod options;
mod overlay;
mod queues;
mod read_ahead;
mod receipt;
pub mod record;
mod room;
mod shared;
mod site;
mod snapshot;
pub mod upstream;
mod view;
mod writer;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use crossbeam::channel::bounded;

pub use self::ban::Ban;
pub use self::catalog::{Catalog, Domain, DomainSettings};
pub use self::change::*;
pub use self::codes::{CODE_SPACE, Permutation, random_counter};
pub use self::cold::{Cold, FetchedRecord, Residency, Unreadable};
pub use self::compact::Compacted;
use self::disk::{Disk, Folder};
pub use self::dry_run::DryRun;
pub use self::engine::StoreEngine;
pub use self::error::OpenError;
pub use self::index::Departure;
pub use self::key::{Key, Person, Role, Session};
pub use self::load::{Inspection, inspect};
pub use self::log::damage::unless_damaged;
pub use self::lookup::{FetchedRecords, Lookup, RecordBuffer};
pub use self::notes::feed::{self, Author};
pub use self::notes::{Note, NoteKey, Retention, Topic};
pub use self::options::StoreOptions;
pub use self::queues::Submitter;
pub use self::receipt::{Account, ErrorKind, Idempotency, Receipt, ReceiptRow, ReceiptUsage};
pub use self::record::{FORMAT_VERSION, LinkRef, LinkSettings};
pub use self::shared::{DiskState, Shared, StoreStatus};
pub use self::site::{DomainFile, DomainFiles, DomainPatterns, FileType};
pub use self::snapshot::Snapshot;
pub use self::view::{Hint, Reader, View};
use self::writer::Writer;
use crate::sys::clock::UnixSecs;
use crate::sys::metrics;

/// A handle on an open store, cheap to clone. The methods for reading are those of [`Shared`].
/// A worker uses only [`Shared::reader`], [`Store::residency`] and [`Store::submit`]. The rest may block.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writer: Arc<Writer>,
    residency: Arc<Residency>,
    disk: Arc<dyn Disk>,
    options: Arc<StoreOptions>,
}

impl Store {
    /// Makes the folder if it is absent, locks it, makes the indexes and starts the writer.
    pub fn open(folder: &Path, options: StoreOptions) -> Result<Self, OpenError> {
        Self::open_on(Arc::new(Folder::create_and_lock(folder)?), options)
    }

    /// As [`Store::open`], for a folder that is already locked.
    pub fn open_on(disk: Arc<dyn Disk>, options: StoreOptions) -> Result<Self, OpenError> {
        Self::start(Arc::new(StoreEngine::open(disk.clone(), options)?.into()), disk, None)
    }

    /// Starts the writer thread. In a cluster, `upstream` decides every change.
    pub fn start(
        engine: upstream::SharedEngine,
        disk: Arc<dyn Disk>,
        upstream: Option<Arc<dyn upstream::Upstream>>,
    ) -> Result<Self, OpenError> {
        // Held until the cache is attached, so that a cluster appends nothing meanwhile.
        let locked = engine.lock();
        let (shared, options) = (locked.shared().clone(), Arc::new(locked.options().clone()));
        let weak = Arc::downgrade(&shared);
        let segments = move || Some(Arc::clone(&weak.upgrade()?.view().segments));
        let residency = Residency::start(&options, segments).map_err(OpenError::Thread)?;
        shared.set_residency(&residency);
        let view = shared.view();
        let segments = Arc::clone(&view.segments);
        // Visitors need the tables more than the disk is needed for this.
        log::verify::in_background(&segments, move || view.load_tables())
            .map_err(OpenError::Thread)?;
        drop(locked);
        let writer = Arc::new(Writer::start(engine, upstream).map_err(OpenError::Thread)?);
        register_metrics(&shared);
        Ok(Self { shared, writer, residency, disk, options })
    }

    /// Whether the log has checkpoints. Its indexes are then slow to load, and it is slow to close.
    pub fn is_large(&self) -> bool {
        self.view().segments.total_bytes() >= self.options.checkpoint_min_log_bytes
    }

    pub fn retention(&self, topic: Topic) -> Retention {
        topic.retention(&self.options)
    }

    /// Commits what is waiting, seals the log, writes a checkpoint and ends the writer. Reading goes
    /// on working. An error means that there is no seal, but loses no change.
    pub fn close(&self) -> Result<(), Unavailable> {
        self.writer.stop()
    }

    /// Gives up the log's locked pages, which takes a second for ten gigabytes. Visits go on meanwhile,
    /// as they would not if that were left to the end of the process.
    pub fn release_memory(&self) {
        self.residency.release_pins(&self.view().segments);
    }

    /// Returns what gives visits their records without blocking.
    pub fn residency(&self) -> &Arc<Residency> {
        &self.residency
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// Queues a transaction, and never blocks. `done` runs once, on any thread, and must be quick.
    /// By then the changes are on disk and every reader sees them, or it gets an error.
    pub fn submit(
        &self,
        by: Submitter,
        transaction: Transaction,
        done: impl FnOnce(Result<Committed, Unavailable>) + Send + 'static,
    ) {
        self.writer.submit(by, transaction, Box::new(done));
    }

    /// Submits a transaction of the server's own, and waits for the result.
    pub fn commit(&self, transaction: Transaction) -> Result<Committed, Unavailable> {
        self.commit_for(Submitter::default(), transaction)
    }

    /// Submits, and waits for the result.
    pub fn commit_for(
        &self,
        by: Submitter,
        transaction: Transaction,
    ) -> Result<Committed, Unavailable> {
        let (sender, result) = bounded(1);
        self.submit(by, transaction, move |committed| drop(sender.send(committed)));
        result.recv().unwrap_or(Err(Unavailable::Stopping))
    }

    pub fn change(&self, change: Change, now: UnixSecs) -> Result<Outcome, Unavailable> {
        match self.commit(Transaction::new(vec![change], now))? {
            Committed::Decided(mut outcomes) => outcomes.pop().ok_or(Unavailable::Stopping),
            Committed::Replayed(_) => unreachable!("the transaction has no idempotency key"),
        }
    }

    /// Rewrites the log without its garbage, and returns when that is done.
    pub fn compact(&self) -> Result<Compacted, Unavailable> {
        self.writer.compact()
    }
}

impl Deref for Store {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

fn register_metrics(shared: &Arc<Shared>) {
    type Sample = fn(StoreStatus) -> u64;
    let samples: [(&str, &str, Sample); 4] = [
        ("links", "Links in the store.", |status| status.links),
        ("log_bytes", "Size of the log on disk.", |status| status.log_bytes),
        ("log_live_bytes", "What compaction would keep of the log.", |status| status.live_bytes),
        ("store_writable", "1, or 0 since the disk refused a change.", |status| {
            (status.disk == DiskState::Writable).into()
        }),
    ];
    for (name, help, sample) in samples {
        let shared = Arc::downgrade(shared);
        metrics::sampled(name, help, &[], move || {
            shared.upgrade().map_or(0.0, |shared| sample(shared.status()) as f64)
        });
    }
    for topic in Topic::ALL {
        let (shared, labels) = (Arc::downgrade(shared), [("kind", topic.name())]);
        let help = "The room that history, the feed or reports take.";
        metrics::sampled("history_bytes", help, &labels, move || {
            shared.upgrade().map_or(0.0, |shared| shared.note_bytes(topic) as f64)
        });
    }
}
