//! Links, keys and domains: the log that holds them, the indexes over it, and its one writer.
//!
//! `docs/format.md` has the bytes, and `docs/durability.md` the promises.

mod catalog;
mod change;
mod codes;
mod compact;
mod decide;
pub mod disk;
mod error;
pub mod header;
mod index;
mod ledger;
pub mod log;
mod receipt;
pub mod record;
mod shared;
mod snapshot;
mod stage;
pub mod upstream;
mod view;
mod writer;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::bounded;

pub use self::catalog::{Catalog, Domain, DomainSettings, Key, Role};
pub use self::change::*;
pub use self::codes::{CODE_SPACE, Permutation, random_counter};
pub use self::compact::Compacted;
use self::disk::{Disk, Folder};
pub use self::error::OpenError;
pub use self::ledger::{Inspection, Ledger};

pub use self::receipt::{ErrorKind, Idempotency, Receipt, ReceiptRow};
pub use self::record::{FORMAT_VERSION, LinkRef};
pub use self::shared::{DiskState, Shared, Status};
pub use self::snapshot::Snapshot;
pub use self::view::{Hint, Reader, View};
use self::writer::Writer;
use crate::link::{DomainId, Host, Link, LinkId};
use crate::sys::clock::UnixSecs;
use crate::sys::metrics;

#[derive(Clone, Debug)]
pub struct Options {
    /// The host of the base URL, which names the default domain. `None` leaves that as it is.
    pub default_host: Option<Host>,
    pub purge_expired_after: Option<Duration>,
    /// The size past which a new segment file is begun.
    pub segment_bytes: usize,
    /// Compaction starts by itself once the log's garbage passes both this and its live bytes.
    pub compact_min_garbage_bytes: u64,
    /// Each shard of the table has two to this power slots. 18 fills one huge page.
    pub shard_bits: u32,
}

impl Options {
    pub fn new(default_host: Host) -> Self {
        Self { default_host: Some(default_host), ..Self::default() }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            default_host: None,
            purge_expired_after: None,
            segment_bytes: 64 << 20,
            compact_min_garbage_bytes: 16 << 20,
            shard_bits: 18,
        }
    }
}

/// A handle on an open store, cheap to clone. A worker uses only [`Store::reader`], once, and
/// [`Store::submit`]; the other methods may wait for a lock or the disk.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writer: Arc<Writer>,
    disk: Arc<dyn Disk>,
}

impl Store {
    /// Makes the folder if it is absent, locks it, rebuilds the table and starts the writer.
    pub fn open(folder: &Path, options: Options) -> Result<Self, OpenError> {
        Self::open_on(Arc::new(Folder::create_and_lock(folder)?), options)
    }

    /// As [`Store::open`], for a folder that is already locked.
    pub fn open_on(disk: Arc<dyn Disk>, options: Options) -> Result<Self, OpenError> {
        Self::start(Ledger::open(disk.clone(), options)?, disk, None)
    }

    /// Starts the writer on an open ledger. With an `upstream`, that decides every change.
    pub fn start(
        ledger: Ledger,
        disk: Arc<dyn Disk>,
        upstream: Option<Box<dyn upstream::Upstream>>,
    ) -> Result<Self, OpenError> {
        let shared = ledger.shared().clone();
        let writer = Arc::new(Writer::start(ledger, upstream).map_err(OpenError::Thread)?);
        register_metrics(&shared, &writer);
        Ok(Self { shared, writer, disk })
    }

    /// Commits what is waiting, seals the log and ends the writer. Reading goes on working.
    pub fn close(&self) {
        self.writer.stop();
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// A worker's own way to the current view.
    pub fn reader(&self) -> Reader {
        Reader::new(self.view())
    }

    /// The current view. Do not keep it for long, as it keeps replaced files and shards alive.
    pub fn view(&self) -> Arc<View> {
        self.shared.view()
    }

    /// Queues a transaction, and never blocks. `done` runs once, on any thread, and must be quick.
    /// By then the changes are on disk and every reader sees them, or it gets an error.
    pub fn submit(
        &self,
        transaction: Transaction,
        done: impl FnOnce(Result<Committed, Unavailable>) + Send + 'static,
    ) {
        self.writer.submit(transaction, Box::new(done));
    }

    /// Submits, and waits for the result.
    pub fn commit(&self, transaction: Transaction) -> Result<Committed, Unavailable> {
        let (sender, result) = bounded(1);
        self.submit(transaction, move |committed| drop(sender.send(committed)));
        result.recv().unwrap_or(Err(Unavailable::Stopping))
    }

    /// Commits one change.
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

    pub fn link(&self, id: LinkId) -> Option<Link> {
        self.shared.with_link(id, |link| link.to_link())
    }

    pub fn contains(&self, id: LinkId) -> bool {
        self.shared.contains(id)
    }

    /// Visits the links with an ID below `before`, last added first, until `visit` breaks. It
    /// takes constant time to start, and holds no lock while visiting.
    pub fn scan(&self, before: Option<LinkId>, visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>) {
        self.scan_for(None, before, visit);
    }

    /// As [`Store::scan`], but with an `owner` it passes over most links of others.
    pub fn scan_for(
        &self,
        owner: Option<&str>,
        before: Option<LinkId>,
        visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) {
        self.shared.scan(owner, before.unwrap_or(LinkId::MAX), visit);
    }

    /// Everything as of one moment. It copies a pointer for each thousand links.
    pub fn snapshot(&self) -> Snapshot {
        self.shared.snapshot()
    }

    /// The receipt for an idempotency key, if it is still honoured.
    pub fn receipt(&self, key: [u8; 16], now: UnixSecs) -> Option<Receipt> {
        self.shared.receipt(key, now)
    }

    /// This store's secret for keying hashes, such as an [`Idempotency`]'s.
    pub fn hash_secret(&self) -> [u8; 32] {
        self.shared.hash_secret()
    }

    pub fn links_in(&self, domain: DomainId) -> u64 {
        self.shared.links_in(domain)
    }

    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// Calls `watcher` for each link deleted from now on, on the writer's thread: it must be
    /// quick, and must not call the store.
    pub fn on_delete(&self, watcher: impl Fn(LinkId) + Send + Sync + 'static) {
        self.shared.on_delete(Box::new(watcher));
    }
}

fn register_metrics(shared: &Arc<Shared>, writer: &Writer) {
    type Sample = fn(Status) -> u64;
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
    writer.register_metrics();
}
