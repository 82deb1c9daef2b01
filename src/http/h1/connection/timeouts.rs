//! A connection's timeouts, and how it is closed early.

use std::mem;

use super::{Connection, Context, Phase, SocketAction};
use crate::http::Service;
use crate::http::h1::RequestError;
use crate::limits::{HEAD_TIMEOUT_SECS, IDLE_TIMEOUT_SECS, STALL_TIMEOUT_SECS};

/// A lingering close ends after this much silence, or after the stall time-out in all.
const LINGER_QUIET_MILLIS: u64 = 5_000;
/// While draining, a quiet connection gets this long, in case a request is already on its way.
const DRAIN_QUIET_MILLIS: u64 = 500;
/// A new connection gets longer, as its client would not retry a first request.
const DRAIN_FIRST_REQUEST_MILLIS: u64 = 3_000;
/// A streamed reply holds less than this, unless an earlier reply is still unread.
const STREAM_MAX_BYTES: usize = 1024 * 1024;

impl Connection {
    /// Returns when the connection times out, or `None` while it is waiting for the server.
    pub fn deadline_millis(&self, draining: bool) -> Option<u64> {
        if self.is_sending() {
            return Some(self.last_io_millis + STALL_TIMEOUT_SECS * 1000);
        }
        let allowed_millis = match self.phase {
            Phase::AwaitingProxyHeader | Phase::AwaitingTurn | Phase::Ready => {
                match (self.input.is_empty(), self.has_had_request, draining) {
                    (true, true, true) => DRAIN_QUIET_MILLIS,
                    (true, false, true) => DRAIN_FIRST_REQUEST_MILLIS,
                    (true, true, false) => IDLE_TIMEOUT_SECS * 1000,
                    _ => HEAD_TIMEOUT_SECS * 1000,
                }
            }
            Phase::Uploading(_) => STALL_TIMEOUT_SECS * 1000,
            Phase::Lingering => {
                let quiet_millis = if draining { DRAIN_QUIET_MILLIS } else { LINGER_QUIET_MILLIS };
                let at_most = self.wait_start_millis + STALL_TIMEOUT_SECS * 1000;
                return Some(at_most.min(self.last_io_millis + quiet_millis));
            }
            _ => return None,
        };
        Some(self.wait_start_millis + allowed_millis)
    }

    /// Returns when the client began the unfinished request or reply, or became idle. Unlike the
    /// deadline, this does not move when a few more bytes trickle through.
    pub fn waiting_since_millis(&self) -> Option<u64> {
        match &self.phase {
            Phase::Uploading(upload) => Some(upload.began_millis),
            Phase::Ending(_) | Phase::Closed => None,
            Phase::Deferred(_) if !self.is_sending() || self.is_only_streaming() => None,
            _ => Some(self.wait_start_millis),
        }
    }

    /// Returns how long the client has made no progress, or `None` if the connection must not be
    /// closed for its memory.
    pub fn stalled_millis(&self, now_millis: u64) -> Option<u64> {
        let since_millis = match self.phase {
            _ if self.counted_bytes == 0 || self.is_only_streaming() => return None,
            _ if self.is_sending() => self.last_io_millis,
            Phase::Deferred(_) => now_millis,
            _ => self.wait_start_millis,
        };
        Some(now_millis.saturating_sub(since_millis))
    }

    /// Whether it holds no more than a streamed reply's few chunks. Such a connection is never shed,
    /// as a backup cannot be resumed. There are few of them, because each takes a thread.
    fn is_only_streaming(&self) -> bool {
        matches!(&self.phase, Phase::Deferred(deferred) if deferred.is_streamed())
            && self.counted_bytes <= STREAM_MAX_BYTES
    }

    /// Whether closing it now would interrupt nothing.
    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Ready)
            && self.input.is_empty()
            && !self.is_sending()
            && !self.is_handshaking()
    }

    /// Closes without a reply.
    pub fn close_silently(&mut self) {
        if matches!(self.phase, Phase::Ready) && self.input.is_empty() && !self.is_sending() {
            // Going through `Closing` lets TLS send its `close_notify`.
            self.phase = Phase::Closing { linger: false };
        } else {
            self.abort(SocketAction::Close);
        }
    }

    /// Closes the connection to free its memory. An upload gets a 503, an idle connection is closed
    /// in the usual way, and any other is reset.
    pub fn evict<S: Service>(&mut self, context: &mut Context<S>) {
        let is_sending = self.is_sending();
        let is_idle = self.is_idle();
        match &mut self.phase {
            Phase::Uploading(upload) if !is_sending => {
                let detail =
                    "too many requests are unfinished, and this was among the oldest or largest";
                let head = mem::take(&mut upload.head);
                self.reject(RequestError { status: 503, detail }, &head, context);
            }
            _ if is_idle => self.close_silently(),
            _ => self.abort(SocketAction::Reset),
        }
    }
}
