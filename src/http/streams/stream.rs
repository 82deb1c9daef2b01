//! What a protocol offers for one request's stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{self, Waker};

use bytes::Bytes;

/// A body goes to the protocol in pieces of this size, which are freed one by one.
pub const PIECE_BYTES: usize = 16 * 1024;

pub enum BodyEvent {
    Piece(Bytes),
    /// Their size. They are ignored.
    Trailers(usize),
    Pending,
    End,
    /// The client has reset the stream, or has broken its framing.
    Failed,
}

#[derive(Clone, Copy)]
pub enum ResetReason {
    /// The request was not handled, and may be sent again.
    Refused,
    Stalled,
    /// The reply cannot be completed.
    Failed,
}

/// Sending never waits or fails. If the client is gone, `is_reset` tells.
pub trait Stream {
    /// Whether the request is known to have no more body.
    fn has_ended(&mut self) -> bool;

    fn poll_body(&mut self) -> BodyEvent;

    /// Sends an informational head or the final one.
    fn send_head(&mut self, head: http::Response<()>, is_last: bool);

    /// Takes at most [`PIECE_BYTES`].
    fn send_body(&mut self, piece: &[u8], is_last: bool);

    /// How much of the reply is still in the protocol's buffers.
    fn unsent_bytes(&self) -> usize;

    /// Whether a complete reply has left those buffers.
    fn is_sent(&self) -> bool {
        self.unsent_bytes() == 0
    }

    /// How much of the request the protocol holds for this stream alone.
    fn unparsed_bytes(&self) -> usize {
        0
    }

    fn is_reset(&mut self) -> bool;

    fn reset(&mut self, reason: ResetReason);
}

/// Counts the bytes that a protocol's crate was given and has not dropped yet.
#[derive(Clone, Default)]
pub struct Unsent(Arc<AtomicUsize>);

impl Unsent {
    pub fn track(&self, bytes: Bytes) -> Bytes {
        self.0.fetch_add(bytes.len(), Ordering::Relaxed);
        Bytes::from_owner(Tracked(bytes, self.clone()))
    }

    pub fn bytes(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

struct Tracked(Bytes, Unsent);

impl AsRef<[u8]> for Tracked {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        (self.1).0.fetch_sub(self.0.len(), Ordering::Relaxed);
    }
}

pub fn with_no_waker<T>(poll: impl FnOnce(&mut task::Context<'_>) -> T) -> T {
    poll(&mut task::Context::from_waker(Waker::noop()))
}
