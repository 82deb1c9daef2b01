//! Requests that share a connection, each on a stream of its own: what HTTP/2 and HTTP/3 have in
//! common.
//!
//! Nothing here is woken. Whenever something has happened to a connection, all its streams are polled.

mod exchange;
mod head;
mod reply;
mod stream;

use std::mem;

use super::context::Context;
use super::holding::STREAMING_MAX_BYTES;
use super::mailbox::{ConnectionId, ReplyPart};
use super::timeouts::{HEAD_MILLIS, quiet_millis};
use super::{ClientId, Peer, Service};
use exchange::{Exchange, Progress};
pub(super) use head::{DECODED_HEAD_MAX_BYTES, Head};
pub(super) use stream::{BodyEvent, PIECE_BYTES, ResetReason, Stream, Unsent, with_no_waker};

/// How many requests a connection may have under way.
pub const STREAMS_MAX: usize = 100;
/// How many more streams a client may reset than it lets finish.
pub const RESETS_MAX: usize = 2 * STREAMS_MAX;
/// With this much of its replies unsent, no further request is handled until the client reads.
const UNSENT_MAX_BYTES: usize = 4 * 1024 * 1024;

/// How much input is accounted for.
#[derive(Default)]
pub(super) struct Explained {
    pub request_bytes: usize,
    /// These come as the client reads the replies, which may be long after they were written.
    pub acknowledgement_bytes: usize,
}

/// What an exchange needs of its connection.
struct Link {
    connection: ConnectionId,
    /// The sender of the latest request that the service was asked about.
    client: Option<ClientId>,
    explained: Explained,
    /// How many bodies have been left unread so far, because their requests wait or were rejected.
    unread_bodies: usize,
}

/// The requests of one connection.
pub(super) struct Exchanges {
    link: Link,
    open: Vec<Exchange>,
    /// The serial numbers of reset requests that other threads still work on.
    orphans: Vec<u64>,
    resets: usize,
    has_had_request: bool,
    /// When the connection opened, or its last exchange ended and its reply had gone out.
    idle_since_millis: u64,
}

impl Exchanges {
    pub fn new(connection: ConnectionId, opened_millis: u64) -> Self {
        Self {
            link: Link {
                connection,
                client: None,
                explained: Explained::default(),
                unread_bodies: 0,
            },
            open: Vec::new(),
            orphans: Vec::new(),
            resets: 0,
            has_had_request: false,
            idle_since_millis: opened_millis,
        }
    }

    /// Takes a request whose head has arrived.
    pub fn add(&mut self, head: Head, mut stream: Box<dyn Stream>, now_millis: u64) {
        self.has_had_request = true;
        self.link.explained.request_bytes += head.bytes;
        // The protocol limits the streams, but a reset one frees its place while its work goes on.
        if self.open.len() + self.orphans.len() >= 2 * STREAMS_MAX {
            stream.reset(ResetReason::Refused);
            self.count_reset();
        } else {
            self.open.reserve_exact(usize::from(self.open.is_empty()));
            self.open.push(Exchange::new(head, stream, now_millis));
        }
    }

    /// Notes a stream that ended without a reply, through its client's doing.
    pub fn count_reset(&mut self) {
        self.resets += 1;
    }

    pub fn is_flooded(&self) -> bool {
        self.resets > RESETS_MAX
    }

    /// Takes every exchange as far as it can go, and returns whether any has moved. Without
    /// `has_room` in the connection's output, nothing that would add to it is started.
    pub fn advance<S: Service>(
        &mut self,
        peer: &Peer,
        has_room: bool,
        context: &mut Context<S>,
    ) -> bool {
        let mut unsent_bytes = self.unsent_bytes();
        let Self { link, open, orphans, resets, idle_since_millis, .. } = self;
        let mut has_moved = false;
        open.retain_mut(|exchange| {
            let may_start = has_room && unsent_bytes < UNSENT_MAX_BYTES;
            unsent_bytes -= exchange.unsent_bytes();
            let progress = exchange.advance(link, peer, (may_start, has_room), context);
            unsent_bytes += exchange.unsent_bytes();
            has_moved |= progress != Progress::Waiting;
            match progress {
                Progress::Waiting | Progress::Moved => return true,
                Progress::Finished => *resets = resets.saturating_sub(1),
                Progress::ResetByClient => *resets += 1,
                Progress::ResetByServer => {}
            }
            orphans.extend(exchange.awaited_serial());
            *idle_since_millis = context.now.steady_millis;
            false
        });
        if open.is_empty() {
            open.shrink_to(1);
        }
        has_moved
    }

    /// Writes a part of a deferred reply. A part that no exchange awaits is dropped.
    pub fn deliver<S: Service>(
        &mut self,
        serial: u64,
        part: ReplyPart,
        peer: &Peer,
        context: &mut Context<S>,
    ) {
        match self.open.iter_mut().find(|it| it.awaited_serial() == Some(serial)) {
            Some(exchange) => exchange.deliver(part, &self.link, peer, context),
            None if part.is_last() => self.orphans.retain(|&orphan| orphan != serial),
            None => {}
        }
    }

    pub fn take_explained(&mut self) -> Explained {
        mem::take(&mut self.link.explained)
    }

    pub fn unread_bodies(&self) -> usize {
        self.link.unread_bodies
    }

    pub fn has_unread_body(&self) -> bool {
        self.open.iter().any(|exchange| exchange.has_unread_body)
    }

    pub fn client(&self) -> Option<ClientId> {
        self.link.client
    }

    pub fn has_had_request(&self) -> bool {
        self.has_had_request
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_uploading(&self) -> bool {
        self.open.iter().any(Exchange::is_uploading)
    }

    /// Whether a connection of this size holds little more than its streamed replies' few chunks.
    pub fn is_only_streaming(&self, held_bytes: usize) -> bool {
        let streamed = self.open.iter().filter(|it| it.is_streamed()).count();
        streamed > 0 && held_bytes <= (streamed + 2) * STREAMING_MAX_BYTES
    }

    pub fn unsent_bytes(&self) -> usize {
        self.open.iter().map(Exchange::unsent_bytes).sum()
    }

    pub fn held_bytes(&self) -> usize {
        let heads_and_bodies: usize = self.open.iter().map(Exchange::held_bytes).sum();
        heads_and_bodies + self.open.capacity() * size_of::<Exchange>()
    }

    /// Returns when a stream stalls or the connection times out, or `None` while all wait for the
    /// server. `head_since_millis` is when an unfinished head began to arrive.
    pub fn deadline_millis(&self, head_since_millis: Option<u64>, draining: bool) -> Option<u64> {
        match head_since_millis {
            _ if !self.is_empty() => self.open.iter().filter_map(Exchange::deadline_millis).min(),
            Some(since) if self.has_had_request => {
                Some(since.max(self.idle_since_millis) + HEAD_MILLIS)
            }
            Some(_) => Some(self.idle_since_millis + HEAD_MILLIS),
            None => Some(self.idle_since_millis + quiet_millis(self.has_had_request, draining)),
        }
    }

    /// Resets the streams whose deadlines have passed.
    pub fn reset_stalled(&mut self, now_millis: u64) {
        for exchange in &mut self.open {
            if exchange.deadline_millis().is_some_and(|deadline| deadline <= now_millis) {
                exchange.reset(ResetReason::Stalled);
            }
        }
    }

    /// Notes that the client has read much, so that streams which waited behind that have not stalled.
    pub fn record_progress(&mut self, now_millis: u64) {
        if self.has_had_request {
            self.idle_since_millis = now_millis;
        }
        self.open.iter_mut().for_each(|exchange| exchange.progress_millis = now_millis);
    }

    /// Returns since when the client has made no progress, or `None` while all wait for the server.
    pub fn stalled_since_millis(&self) -> Option<u64> {
        self.oldest_wait(|exchange| exchange.progress_millis)
    }

    /// Like [`Self::stalled_since_millis`], but it does not move when a few bytes trickle through.
    pub fn waiting_since_millis(&self) -> Option<u64> {
        self.oldest_wait(|exchange| exchange.began_millis)
    }

    fn oldest_wait(&self, since: impl Fn(&Exchange) -> u64) -> Option<u64> {
        let waits = self.open.iter().filter(|exchange| exchange.waits_for_client()).map(since);
        if self.is_empty() { Some(self.idle_since_millis) } else { waits.min() }
    }

    /// Answers unfinished uploads with 503. Returns how many bytes that has freed, if it is most of what
    /// the connection holds.
    pub fn evict_uploads<S: Service>(
        &mut self,
        held_bytes: usize,
        peer: &Peer,
        context: &mut Context<S>,
    ) -> Option<usize> {
        let Self { open, link, .. } = self;
        let freed_bytes: usize = open.iter().map(Exchange::upload_bytes).sum();
        open.iter_mut().for_each(|exchange| exchange.evict_upload(link, peer, context));
        (freed_bytes >= held_bytes / 4 * 3).then_some(freed_bytes)
    }
}
