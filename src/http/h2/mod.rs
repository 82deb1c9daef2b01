//! HTTP/2: the `h2` crate, polled in memory between a connection's input and its output.

mod pipe;
mod stream;

use std::mem;
use std::pin::Pin;
use std::task::Poll;

use bytes::Bytes;
use h2::Reason;
use h2::server::{Builder, Connection, Handshake};

use super::context::Context;
use super::holding::RETIRE_RECEIVED_BYTES;
use super::streams::{
    DECODED_HEAD_MAX_BYTES, Exchanges, Explained, Head, STREAMS_MAX, with_no_waker,
};
use super::{Peer, Service};
use pipe::Pipe;
use stream::Http2Stream;

/// How much of request bodies a client may have in flight.
const WINDOW_BYTES: u32 = 1024 * 1024;
/// About how much the crate holds for a connection: mostly its two buffers.
const STATE_BYTES: usize = 32 * 1024;
/// Each entry of the header table keeps alive the buffer that it was read into. So a connection is
/// charged for all that it has received, up to what a full table and a window can hold.
const PINNED_MAX_BYTES: usize = 2 * 1024 * 1024;
/// A client may send this much more than its requests and replies account for. That bounds every
/// flood of frames that the crate would answer or ignore: settings, pings, priorities and so on.
const UNEXPLAINED_MAX_BYTES: usize = 64 * 1024;
/// A body that is left unread excuses a window of input, but only this often. Halfway there, the client
/// is asked to connect anew.
const UNREAD_BODIES_MAX: usize = 2 * STREAMS_MAX;
/// The frames around one request, such as a priority, a window update or a reset.
const REQUEST_FRAMES_BYTES: usize = 128;
/// More input than this without a request is taken for the start of a head.
const HOUSEKEEPING_MAX_BYTES: usize = 256;

enum Protocol {
    AwaitingPreface(Handshake<Pipe, Bytes>),
    Open(Connection<Pipe, Bytes>),
}

pub(super) struct Http2 {
    pub exchanges: Exchanges,
    protocol: Protocol,
    pipe: Pipe,
    received_bytes: usize,
    /// What has come since a body was left unread. Each of its frames keeps a whole buffer alive.
    beside_unread_bytes: usize,
    excused_bodies: usize,
    /// How much more the client may send without explaining it.
    allowance_bytes: usize,
    /// How much the client may yet send for the replies that it has been given.
    acknowledgements_due_bytes: usize,
    /// The input since the last that was explained, and since when that has looked like a head.
    unexplained_bytes: usize,
    head_since_millis: Option<u64>,
    is_retiring: bool,
    is_evicted: bool,
    /// Set once the connection is to end at its next step.
    closing: Option<Reason>,
}

impl Http2 {
    pub fn new(exchanges: Exchanges) -> Self {
        let pipe = Pipe::default();
        let handshake = Builder::new()
            .max_concurrent_streams(STREAMS_MAX as u32)
            .max_pending_accept_reset_streams(STREAMS_MAX)
            .max_header_list_size(DECODED_HEAD_MAX_BYTES as u32)
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .handshake(pipe.clone());
        Self {
            exchanges,
            protocol: Protocol::AwaitingPreface(handshake),
            pipe,
            received_bytes: 0,
            beside_unread_bytes: 0,
            excused_bodies: 0,
            allowance_bytes: UNEXPLAINED_MAX_BYTES,
            acknowledgements_due_bytes: 0,
            unexplained_bytes: 0,
            head_since_millis: None,
            is_retiring: false,
            is_evicted: false,
            closing: None,
        }
    }

    /// Takes `input`, unless the output is as long as `backlog_max_bytes`, and appends to `output`.
    /// Returns whether the connection goes on.
    pub fn advance<S: Service>(
        &mut self,
        (input, output): (&mut Vec<u8>, &mut Vec<u8>),
        backlog_max_bytes: usize,
        peer: &Peer,
        context: &mut Context<S>,
    ) -> bool {
        let takes_input = output.len() < backlog_max_bytes;
        let swap = |pipe: &Pipe, input: &mut Vec<u8>, output: &mut Vec<u8>| {
            let mut buffers = pipe.0.borrow_mut();
            if takes_input {
                mem::swap(&mut buffers.input, input);
            }
            mem::swap(&mut buffers.output, output);
            mem::take(&mut buffers.read_bytes)
        };
        swap(&self.pipe, input, output);
        let goes_on = self.poll(backlog_max_bytes, peer, context) && {
            self.account_for_input(context);
            self.closing = self.closing.or(self.is_evicted.then_some(Reason::ENHANCE_YOUR_CALM));
            self.closing.is_none() || self.poll(backlog_max_bytes, peer, context)
        };
        let read_bytes = swap(&self.pipe, input, output);
        input.drain(..read_bytes);
        goes_on && self.closing.is_none()
    }

    /// Polls the protocol and the exchanges by turns, until neither has more to do.
    fn poll<S: Service>(
        &mut self,
        backlog_max_bytes: usize,
        peer: &Peer,
        context: &mut Context<S>,
    ) -> bool {
        let connection = loop {
            match &mut self.protocol {
                Protocol::Open(connection) => break connection,
                Protocol::AwaitingPreface(handshake) => {
                    match with_no_waker(|waker| Pin::new(handshake).poll(waker)) {
                        Poll::Ready(Ok(connection)) => self.protocol = Protocol::Open(connection),
                        outcome => return outcome.is_pending(),
                    }
                }
            }
        };
        let is_costly = (context.is_short_of_memory && self.received_bytes > RETIRE_RECEIVED_BYTES)
            || self.excused_bodies > UNREAD_BODIES_MAX / 2;
        if let Some(reason) = self.closing {
            connection.abrupt_shutdown(reason);
        } else if (context.draining || is_costly) && !mem::replace(&mut self.is_retiring, true) {
            connection.graceful_shutdown();
        }
        loop {
            match with_no_waker(|waker| connection.poll_accept(waker)) {
                Poll::Ready(Some(Ok((request, reply)))) => {
                    let (head, body) = request.into_parts();
                    self.allowance_bytes += REQUEST_FRAMES_BYTES;
                    let stream = Box::new(Http2Stream::new(body, reply));
                    self.exchanges.add(Head::new(head), stream, context.now.steady_millis);
                }
                Poll::Ready(Some(Err(error))) => {
                    let is_flood = error.reason() == Some(Reason::ENHANCE_YOUR_CALM);
                    context.counters.floods.add((is_flood && error.is_library()).into());
                    return false;
                }
                Poll::Ready(None) => return false,
                Poll::Pending => {
                    let has_room = self.pipe.0.borrow().output.len() < backlog_max_bytes;
                    if !self.exchanges.advance(peer, has_room, context) {
                        return true;
                    }
                }
            }
        }
    }

    /// Sets this step's input against what the requests explain, and notices a flood.
    fn account_for_input<S>(&mut self, context: &Context<S>) {
        let read_bytes = self.pipe.0.borrow().read_bytes;
        let Explained { request_bytes, acknowledgement_bytes } = self.exchanges.take_explained();
        let explained_bytes = request_bytes + acknowledgement_bytes;
        self.received_bytes += read_bytes;
        self.beside_unread_bytes = if self.exchanges.has_unread_body() {
            self.beside_unread_bytes + read_bytes
        } else {
            0
        };
        let unread_bodies = self.exchanges.unread_bodies().min(UNREAD_BODIES_MAX);
        if mem::replace(&mut self.excused_bodies, unread_bodies) < unread_bodies {
            self.allowance_bytes += WINDOW_BYTES as usize;
        }
        self.acknowledgements_due_bytes += acknowledgement_bytes;
        if explained_bytes > 0 {
            self.unexplained_bytes = 0;
        } else {
            let acknowledged_bytes = read_bytes.min(self.acknowledgements_due_bytes);
            self.acknowledgements_due_bytes -= acknowledged_bytes;
            self.unexplained_bytes += read_bytes - acknowledged_bytes;
        }
        self.head_since_millis = (self.unexplained_bytes > HOUSEKEEPING_MAX_BYTES)
            .then(|| self.head_since_millis.unwrap_or(context.now.steady_millis));
        match (self.allowance_bytes + explained_bytes).checked_sub(read_bytes) {
            Some(left) if !self.exchanges.is_flooded() => {
                self.allowance_bytes = left.min(UNEXPLAINED_MAX_BYTES + WINDOW_BYTES as usize);
            }
            _ => {
                context.counters.floods.increment();
                self.closing = Some(Reason::ENHANCE_YOUR_CALM);
            }
        }
    }

    /// Has the next step tell the client which requests were handled, and end the connection.
    pub fn close(&mut self) {
        self.closing.get_or_insert(Reason::NO_ERROR);
    }

    /// Has a close wait for no acknowledgement.
    pub fn give_up_on_replies(&mut self) {
        self.acknowledgements_due_bytes = 0;
    }

    /// Has the next step send the replies that are written, and then end the connection.
    pub fn evict(&mut self) {
        self.is_evicted = true;
    }

    /// Whether it is being closed while the client is sending nothing. One that is still reading a large
    /// reply sends window updates.
    pub fn is_closed_idle(&self) -> bool {
        self.closing == Some(Reason::NO_ERROR)
            && self.exchanges.is_empty()
            && self.acknowledgements_due_bytes <= HOUSEKEEPING_MAX_BYTES
    }

    pub fn deadline_millis(&self, draining: bool) -> Option<u64> {
        self.exchanges.deadline_millis(self.head_since_millis, draining)
    }

    pub fn held_bytes(&self) -> usize {
        let pinned_bytes = self.received_bytes.min(PINNED_MAX_BYTES + self.beside_unread_bytes);
        STATE_BYTES + pinned_bytes + self.exchanges.held_bytes()
    }
}
