//! The store's settings.

use std::time::Duration;

use super::ReceiptUsage;
use crate::limits::{RECEIPTS_MAX, RECEIPTS_MAX_BYTES};
use crate::link::Host;

#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// The host of the base URL, which names the default domain. `None` leaves that as it is.
    pub default_host: Option<Host>,
    pub purge_expired_after: Option<Duration>,
    /// How long earlier versions, the feed and the trash are kept. With zero, none is recorded.
    pub history: Duration,
    /// The room for earlier versions. The feed has an eighth as much again.
    pub history_bytes: u64,
    /// The size past which a new segment file is begun.
    pub segment_bytes: usize,
    /// Compaction starts by itself once the log's garbage passes both this and its live bytes.
    pub compact_min_garbage_bytes: u64,
    /// Each shard of the table has 2^`shard_bits` slots. With 18, a shard fills one huge page.
    pub shard_bits: u32,
    /// The room for the receipts of all callers.
    pub receipt_room: ReceiptUsage,
    /// The memory for visitors' records. `None` takes half of what the indexes leave.
    pub cache_bytes: Option<u64>,
    /// Without io_uring, cold records are read by a pool of threads.
    pub may_use_io_uring: bool,
    /// A smaller log has no checkpoint, and is verified and replayed whole at each start.
    pub checkpoint_min_log_bytes: u64,
    /// Whether to replay the whole log even if there is a checkpoint.
    pub rebuild: bool,
}

impl StoreOptions {
    pub fn new(default_host: Host) -> Self {
        Self { default_host: Some(default_host), ..Self::default() }
    }
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            default_host: None,
            purge_expired_after: None,
            history: Duration::from_hours(90 * 24),
            history_bytes: 1 << 30,
            segment_bytes: 64 << 20,
            compact_min_garbage_bytes: 16 << 20,
            shard_bits: 18,
            receipt_room: ReceiptUsage { count: RECEIPTS_MAX, bytes: RECEIPTS_MAX_BYTES },
            cache_bytes: None,
            may_use_io_uring: true,
            checkpoint_min_log_bytes: 256 << 20,
            rebuild: false,
        }
    }
}
