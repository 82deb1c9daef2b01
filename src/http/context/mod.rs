//! What all the connections of a worker share, whatever their version of HTTP.

mod buffers;
mod counters;
mod date;
mod handshakes;
mod outstanding;

use std::sync::Arc;

use super::awaited::AwaitedReply;
use super::mailbox::RequestId;
use super::{ClientId, Mailbox, Peer, ReplyLog, Request, RequestError, Response, Service};
use crate::sys::clock::Time;
use crate::sys::metrics::{self, Counter, WorkerMetrics};
use buffers::BufferPool;
pub(super) use buffers::append_within;
use counters::StreamCounters;
pub(super) use date::DateLine;
pub use handshakes::HANDSHAKES_PER_ROUND;
pub(super) use handshakes::HandshakeQueue;
pub use outstanding::DEFERRED_BUDGET_BYTES;
use outstanding::OutstandingRequests;

/// A request with a head up to this size and no body is never refused for lack of memory. So a plain
/// redirect is served even if others at its address have used up their share.
pub(super) const SMALL_HEAD_MAX_BYTES: usize = 8 * 1024;

pub(super) struct Context<S> {
    pub service: S,
    pub log: Option<Box<dyn ReplyLog>>,
    pub buffers: BufferPool,
    pub mailbox: Mailbox,
    pub metrics: Arc<WorkerMetrics>,
    pub now: Time,
    pub date: DateLine,
    /// The serial number of the latest deferred request.
    pub serial: u64,
    pub outstanding: OutstandingRequests,
    /// Counts the requests that `outstanding` had no room for.
    refused: Counter,
    /// The IDs of TCP connections.
    pub handshakes: HandshakeQueue<usize>,
    pub counters: StreamCounters,
    /// Whether the worker holds more than half of its budget.
    pub is_short_of_memory: bool,
    pub draining: bool,
}

impl<S: Service> Context<S> {
    pub fn new(
        service: S,
        mailbox: Mailbox,
        metrics: Arc<WorkerMetrics>,
        log: Option<Box<dyn ReplyLog>>,
    ) -> Self {
        let refused_help = "Requests refused because too much memory was held by those that wait.";
        Self {
            service,
            log,
            buffers: BufferPool::default(),
            mailbox,
            metrics,
            now: Time::default(),
            date: DateLine::of(Time::default()),
            serial: 0,
            outstanding: OutstandingRequests::default(),
            refused: metrics::counter("requests_shed_total", refused_help, &[]),
            handshakes: HandshakeQueue::new(),
            counters: StreamCounters::new(),
            is_short_of_memory: false,
            draining: false,
        }
    }

    pub fn begin_round(&mut self, now: Time) {
        if now.unix_secs() != self.now.unix_secs() {
            self.date = DateLine::of(now);
        }
        self.now = now;
        self.handshakes.begin_round();
        self.service.begin_round(now);
    }

    #[inline]
    pub fn record_reply(&mut self, status: u16, request: Option<&Request<'_>>, peer: &Peer) {
        self.metrics.replied(status);
        if let Some(log) = &mut self.log {
            log.record(self.now, status, request, peer);
        }
    }

    /// Returns whether another thread may hold a request of this size. A refusal is counted.
    pub fn admit(&mut self, client: ClientId, bytes: usize) -> bool {
        let has_room = self.outstanding.has_room(client, bytes);
        self.refused.add((!has_room).into());
        has_room
    }

    /// Notes that the service has deferred a request.
    pub fn defer(
        &mut self,
        id: RequestId,
        client: ClientId,
        head_bytes: usize,
        body_bytes: usize,
    ) -> AwaitedReply {
        self.serial = id.serial;
        // The connection keeps the head too, for the access log.
        self.outstanding.add(id, client, 2 * head_bytes + body_bytes);
        AwaitedReply::new(id.serial, self.mailbox.take_abandoned())
    }

    /// Returns the reply to a request that the service is not given.
    pub fn rejection(
        &mut self,
        error: RequestError,
        head: Option<&Request<'_>>,
        peer: &Peer,
    ) -> Response {
        head.filter(|_| error.status == 413)
            .and_then(|head| self.service.too_large(head, peer, error.detail))
            .unwrap_or_else(|| Response::problem(error.status, error.detail))
    }
}
