//! A connection's timeouts, and how it is closed early.

use std::mem;

use super::{Connection, Phase, SocketAction};
use crate::http::Service;
use crate::http::context::Context;
use crate::http::error::EVICTED;
use crate::http::holding::{Eviction, Holding, STREAMING_MAX_BYTES};
use crate::http::timeouts::{DRAIN_QUIET_MILLIS, HEAD_MILLIS, STALL_MILLIS, quiet_millis};

/// A lingering close ends after this much silence, or after the stall time-out in all.
const LINGER_QUIET_MILLIS: u64 = 5_000;

impl Connection {
    /// Returns when the connection times out, or `None` while it is waiting for the server.
    pub fn deadline_millis(&self, draining: bool) -> Option<u64> {
        if self.is_sending() {
            return Some(self.last_io_millis + STALL_MILLIS);
        }
        let allowed_millis = match &self.phase {
            Phase::AwaitingProxyHeader | Phase::AwaitingTurn | Phase::Ready => {
                match self.input.is_empty() {
                    true => quiet_millis(self.has_had_request, draining),
                    false => HEAD_MILLIS,
                }
            }
            Phase::Uploading(_) => STALL_MILLIS,
            Phase::Http2(http2) => return http2.deadline_millis(draining),
            Phase::Lingering => {
                let quiet_millis = if draining { DRAIN_QUIET_MILLIS } else { LINGER_QUIET_MILLIS };
                let at_most = self.wait_start_millis + STALL_MILLIS;
                return Some(at_most.min(self.last_io_millis + quiet_millis));
            }
            _ => return None,
        };
        Some(self.wait_start_millis + allowed_millis)
    }

    /// Acts on a deadline that has passed. A stalled stream ends alone.
    pub fn time_out(&mut self, now_millis: u64) {
        let is_sending = self.is_sending();
        match &mut self.phase {
            Phase::Http2(http2) if !is_sending && !http2.exchanges.is_empty() => {
                http2.exchanges.reset_stalled(now_millis);
            }
            _ => self.close_silently(),
        }
    }

    /// Returns when the client began the unfinished request or reply, or became idle. Unlike the
    /// deadline, this does not move when a few more bytes trickle through.
    pub fn waiting_since_millis(&self) -> Option<u64> {
        match &self.phase {
            _ if self.is_only_streaming() => None,
            Phase::Uploading(upload) => Some(upload.began_millis),
            Phase::Ending(_) | Phase::Closed => None,
            Phase::Deferred(_) if !self.is_sending() => None,
            Phase::Http2(http2) => http2.exchanges.waiting_since_millis(),
            _ => Some(self.wait_start_millis),
        }
    }

    /// Returns `None` if it holds no memory.
    pub fn holding(&self, now_millis: u64) -> Option<Holding> {
        let since_millis = match &self.phase {
            _ if self.counted_bytes == 0 => return None,
            _ if self.is_only_streaming() => None,
            _ if self.is_sending() => Some(self.last_io_millis),
            Phase::Deferred(_) => Some(now_millis),
            Phase::Http2(http2) => http2.exchanges.stalled_since_millis().or(Some(now_millis)),
            _ => Some(self.wait_start_millis),
        };
        Some(Holding {
            client: self.client_id(),
            bytes: self.counted_bytes,
            stalled_millis: since_millis.map(|since| now_millis.saturating_sub(since)),
            is_single: !matches!(&self.phase, Phase::Http2(http2) if http2.exchanges.len() > 1),
        })
    }

    fn is_only_streaming(&self) -> bool {
        match &self.phase {
            Phase::Deferred(deferred) => {
                deferred.awaited.is_streamed() && self.counted_bytes <= STREAMING_MAX_BYTES
            }
            Phase::Http2(http2) => http2.exchanges.is_only_streaming(self.counted_bytes),
            _ => false,
        }
    }

    /// Whether closing it now would interrupt nothing.
    fn is_idle(&self) -> bool {
        let has_no_request = match &self.phase {
            Phase::Ready => !self.is_handshaking(),
            Phase::Http2(http2) => http2.exchanges.is_empty(),
            _ => false,
        };
        has_no_request && self.input.is_empty() && !self.is_sending()
    }

    /// Closes it so that its descriptor is free at once.
    pub fn shed(&mut self) {
        if let Phase::Http2(http2) = &mut self.phase {
            http2.give_up_on_replies();
        }
        self.close_silently();
    }

    /// Closes without a reply.
    fn close_silently(&mut self) {
        let is_quiet = self.input.is_empty() && !self.is_sending();
        match &mut self.phase {
            // Going through `Closing` lets TLS send its `close_notify`.
            Phase::Ready if is_quiet => self.phase = Phase::Closing { linger: false },
            Phase::Http2(http2) if is_quiet && http2.exchanges.is_empty() => http2.close(),
            _ => self.abort(SocketAction::Close),
        }
    }

    /// Frees its memory. An upload gets a 503, an idle connection is closed in the usual way, and any
    /// other is reset.
    pub fn evict<S: Service>(&mut self, context: &mut Context<S>) -> Eviction {
        let (is_sending, was_idle) = (self.is_sending(), self.is_idle());
        match &mut self.phase {
            Phase::Uploading(upload) if !is_sending => {
                let head = mem::take(&mut upload.head);
                self.reject(EVICTED, &head, context);
            }
            Phase::Http2(http2) if !was_idle => {
                let can_be_told = !is_sending && http2.exchanges.is_uploading();
                match http2.exchanges.evict_uploads(self.counted_bytes, &self.peer, context) {
                    Some(freed_bytes) => return Eviction { freed_bytes, was_idle },
                    None if can_be_told => http2.evict(),
                    None => self.abort(SocketAction::Reset),
                }
            }
            _ if was_idle => self.close_silently(),
            _ => self.abort(SocketAction::Reset),
        }
        Eviction { freed_bytes: self.counted_bytes, was_idle }
    }
}
