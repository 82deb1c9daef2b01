//! What a connection tells of itself when memory runs short.

use super::ClientId;

/// A streamed reply holds less than this. A connection that holds no more is never shed, as a backup
/// cannot be resumed. There are few of them, because each takes a thread.
pub(super) const STREAMING_MAX_BYTES: usize = 1024 * 1024;

/// The crates of HTTP/2 and QUIC can keep old input alive, so a connection is charged for what it has
/// received. When memory is short, one that is charged more than this is asked to make way for a new one.
pub(super) const RETIRE_RECEIVED_BYTES: usize = 128 * 1024;

pub(super) struct Holding {
    pub client: ClientId,
    pub bytes: usize,
    /// How long the client has made no progress, or `None` if the connection must not be shed.
    pub stalled_millis: Option<u64>,
    /// Whether it has no more than one request under way.
    pub is_single: bool,
}

/// What came of asking a connection for its memory.
pub(super) struct Eviction {
    pub freed_bytes: usize,
    /// Whether closing it interrupted nothing.
    pub was_idle: bool,
}
