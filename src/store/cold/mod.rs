//! Keeps workers from waiting for the disk.
//!
//! A log that fits in memory is pinned there, and visits read its records in place. Of a larger one,
//! the records in demand are kept in a cache. Any other record is *cold*: its visit waits, as a task,
//! while another thread reads it.

mod cache;
#[cfg(test)]
mod cache_tests;
mod pins;
mod reads;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use self::cache::{RECORD_MAX_BYTES, RecordCache};
use self::pins::Pins;
pub use self::reads::{FetchedRecord, Unreadable};
use self::reads::{RecordReads, Wanted};
use super::StoreOptions;
use super::index::Index;
use super::index::prepare::PreparedRecord;
use super::index::table::TableShard;
use super::log::{Position, RecordAddress, Segments};
use crate::sys::fair_queue::Tenant;
use crate::sys::{machine, metrics, task};

/// How often the pins are adjusted to the log's size.
const ADJUST_INTERVAL: Duration = Duration::from_millis(200);
/// About what the indexes take for each link.
const INDEX_BYTES_PER_LINK: u64 = 48;

/// What a visit needs from the disk.
#[derive(Clone, Copy)]
pub enum Cold<'a> {
    Record(RecordAddress<'a>),
    /// A shard of a table that is still in the checkpoint, just after a start.
    Shard(&'a Arc<TableShard>),
}

pub struct Residency {
    pub(super) cache: Arc<RecordCache>,
    pins: Pins,
    reads: RecordReads,
}

impl Residency {
    /// Pins the log if it fits, and starts the threads. They end when this is dropped. `segments`
    /// returns those of the moment, while there is a store.
    pub(super) fn start(
        options: &StoreOptions,
        segments: impl Fn() -> Option<Arc<Segments>> + Send + Sync + 'static,
    ) -> io::Result<Arc<Self>> {
        let links = segments().map_or(0, |segments| segments.newest().header.codes);
        let spare_bytes = machine::memory_bytes().saturating_sub(links * INDEX_BYTES_PER_LINK);
        let bytes = options.cache_bytes.unwrap_or(spare_bytes / 2);
        let cache = Arc::new(RecordCache::new(bytes));
        let reads = RecordReads::start(&cache, options.may_use_io_uring)?;
        let residency = Arc::new(Self { cache, pins: Pins::new(bytes), reads });

        metrics::gauge("cache_size_bytes", "The memory that records may take.", &[])
            .set(bytes as i64);
        let pinned = metrics::gauge("log_pinned_bytes", "The log's part locked in memory.", &[]);
        let cached = metrics::gauge("record_cache_bytes", "Records in the record cache.", &[]);
        let weak = Arc::downgrade(&residency);
        let adjust = move || {
            let (this, segments) = (weak.upgrade()?, segments()?);
            if this.pins.adjust(&segments) {
                this.cache.clear();
            } else {
                this.cache.grow_for(segments.total_bytes());
            }
            pinned.set(segments.all().iter().map(|it| it.mapping.pinned().len() as i64).sum());
            cached.set(this.cache.used_bytes() as i64);
            Some(())
        };
        adjust();
        std::thread::Builder::new().name("residency".into()).spawn(move || {
            while adjust().is_some() {
                std::thread::sleep(ADJUST_INTERVAL);
            }
        })?;
        Ok(residency)
    }

    pub(super) fn release_pins(&self, segments: &Segments) {
        self.pins.release(segments);
    }

    /// Brings new records into memory as far as those that they replace were there. So a link stays
    /// hot through an edit or a compaction. Call it before `index` leads to them.
    pub(super) fn admit(&self, index: &Index, segments: &Segments, new: &[PreparedRecord]) {
        if self.pins.extend(segments.newest()) {
            return;
        }
        let key = |position: Position| segments.address(position).map(RecordAddress::key);
        let record = |position| key(position).zip(segments.record(position));
        for entry in new {
            match entry {
                PreparedRecord::Code(code) => {
                    for old in index.exact.candidates(code.code_hash).filter_map(key) {
                        record(code.position).inspect(|it| self.cache.carry_over(old, it.0, it.1));
                    }
                }
                // A busy link's count could change again before any read of it had ended.
                PreparedRecord::Spent { at, .. } => {
                    record(*at).inspect(|(key, record)| self.cache.insert(*key, record));
                }
                PreparedRecord::Meta { .. } => {}
            }
        }
    }

    /// Loads a shard, or returns a record from the cache or else from the disk, for a task that holds
    /// `held_bytes`. The task goes on in whichever thread has done that.
    pub async fn fetch(
        self: &Arc<Self>,
        cold: Cold<'_>,
        tenant: Tenant,
        held_bytes: usize,
    ) -> Result<Option<FetchedRecord>, Unreadable> {
        let wanted = match cold {
            Cold::Record(address) => match self.cache.get_owned(address.key()) {
                Some(record) => return Ok(Some((address.key(), record))),
                None => Wanted::Record(Arc::clone(address.segment), address.offset),
            },
            Cold::Shard(shard) => Wanted::Shard(Arc::clone(shard)),
        };
        let this = Arc::clone(self);
        let read = task::suspend(move |task: task::Suspended<_>| {
            this.reads.submit(wanted, (tenant, held_bytes), Box::new(|read| task.resume(read)));
        });
        read.await
    }
}
