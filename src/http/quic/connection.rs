//! One QUIC connection, and the HTTP/3 on it.

use std::cell::RefMut;
use std::time::Instant;

use bytes::Bytes;
use h3::error::Code;
use quinn_proto::{ConnectionError, ConnectionEvent, Event};

use super::config::{CONTROL_STREAMS_MAX, FIRST_WINDOW_BYTES, WINDOW_BYTES};
use super::sockets::Outlet;
use crate::http::context::Context;
use crate::http::h3::{Http3, SharedTransport, varint};
use crate::http::holding::{Eviction, Holding, RETIRE_RECEIVED_BYTES};
use crate::http::mailbox::ConnectionId;
use crate::http::peer::Proof;
use crate::http::streams::Exchanges;
use crate::http::timeouts::quiet_millis;
use crate::http::{ClientId, Peer, Service};

/// About how much the crates hold for a connection's keys and state.
const STATE_BYTES: usize = 32 * 1024;
/// Beyond 2.5 times its unread input, the crate lets a stream keep this much of old datagrams alive.
const STREAM_SLACK_BYTES: usize = 32 * 1024;
/// More than a client sends in one flight. It sends the others again.
const HELD_DATAGRAMS_MAX: usize = 32;
/// While the server works on a request, it shows this often that it is there. A client would
/// otherwise give up after its idle time-out, which is 30 s in browsers.
const PING_INTERVAL_MILLIS: u64 = 10_000;
/// Unlike TCP's, the last bytes of a reply stay in the process until they are acknowledged. So while
/// draining, a client that answers no ping is waited for only this long.
const DRAIN_SILENCE_MILLIS: u64 = 1_500;
const DRAIN_PING_INTERVAL_MILLIS: u64 = 250;

pub(super) struct Connection {
    transport: SharedTransport,
    pub http3: Http3,
    /// The address stays that of the handshake.
    pub peer: Peer,
    socket: usize,
    /// Whether the ClientHello has been answered, which gives the keys for requests and replies.
    has_keys: bool,
    /// Set once the connection is to end at its next step.
    closing: Option<Code>,
    received_bytes: usize,
    window_bytes: u32,
    opened_millis: u64,
    last_heard_millis: u64,
    last_ping_millis: u64,
    /// Input of the handshake that waits for its turn.
    pub held: Vec<ConnectionEvent>,
    /// Its entry among the endpoint's timers.
    pub timer: Option<Instant>,
    /// Whether the connection is in the endpoint's queue of changed connections.
    pub needs_step: bool,
    /// How much of the endpoint's total of held bytes is this connection's.
    pub counted_bytes: usize,
}

impl Connection {
    pub fn new(
        id: usize,
        quic: quinn_proto::Connection,
        peer: Peer,
        socket: usize,
        now_millis: u64,
    ) -> Self {
        let transport = SharedTransport::new(quic);
        let exchanges = Exchanges::new(ConnectionId::Quic(id), now_millis);
        Self {
            http3: Http3::new(transport.clone(), exchanges),
            transport,
            peer,
            socket,
            has_keys: false,
            closing: None,
            received_bytes: 0,
            window_bytes: FIRST_WINDOW_BYTES,
            opened_millis: now_millis,
            last_heard_millis: now_millis,
            last_ping_millis: now_millis,
            held: Vec::new(),
            timer: None,
            needs_step: false,
            counted_bytes: 0,
        }
    }

    pub fn quic(&self) -> RefMut<'_, quinn_proto::Connection> {
        RefMut::map(self.transport.inner.borrow_mut(), |transport| &mut transport.quic)
    }

    pub fn receive(&mut self, event: ConnectionEvent, bytes: usize, now_millis: u64) {
        if !self.peer.is_early() {
            self.quic().handle_event(event);
        } else if self.held.len() < HELD_DATAGRAMS_MAX {
            self.held.push(event);
        }
        self.received_bytes += bytes;
        self.last_heard_millis = now_millis;
    }

    pub fn take_turn(&mut self) {
        for event in std::mem::take(&mut self.held) {
            self.quic().handle_event(event);
        }
    }

    /// Handles what has happened. Returns whether there is anything to tell the client.
    pub fn advance<S: Service>(&mut self, context: &mut Context<S>) -> bool {
        loop {
            let event = self.quic().poll();
            match event {
                Some(Event::HandshakeDataReady) => self.has_keys = true,
                Some(Event::Connected) => {
                    (self.has_keys, self.peer.proof) = (true, Proof::Handshake);
                    context.counters.http3_connections.increment();
                }
                Some(Event::ConnectionLost { reason }) => {
                    return matches!(reason, ConnectionError::TransportError(_));
                }
                Some(_) => {}
                None => break,
            }
        }
        if self.closing.is_some() || !self.has_keys {
            return true;
        }
        self.transport.inner.borrow_mut().flush();
        // Rates and rules go by address, so a client that has moved must prove its new one.
        let has_moved = self.quic().remote_address().ip().to_canonical() != self.peer.address();
        self.closing = self.http3.advance(&self.peer, context);
        let is_costly = context.is_short_of_memory && self.received_bytes > RETIRE_RECEIVED_BYTES;
        if (has_moved || is_costly) && self.closing.is_none() {
            self.http3.retire();
            self.closing = self.http3.is_idle().then_some(Code::H3_NO_ERROR);
        }
        if self.window_bytes < WINDOW_BYTES && self.http3.exchanges.is_uploading() {
            self.window_bytes = WINDOW_BYTES;
            self.quic().set_receive_window(WINDOW_BYTES.into());
        }
        true
    }

    /// Sends all that congestion control admits, and then the close if one is due.
    pub fn transmit(&mut self, now: Instant, outlet: &mut Outlet) {
        let (mut quic, segments) = (self.quic(), outlet.sockets.segments_max(self.socket));
        for close in [None].into_iter().chain(self.closing.map(Some)) {
            if let Some(code) = close {
                quic.close(now, varint(code.value()), Bytes::new());
            }
            while let Some(transmit) = quic.poll_transmit(now, segments, &mut outlet.buffer) {
                outlet.send(self.socket, &transmit);
            }
        }
    }

    pub fn held_bytes(&self) -> usize {
        // Input that is out of order waits in the crate, as far as the window allows.
        let streams = CONTROL_STREAMS_MAX as usize + self.http3.streams();
        let waiting_max_bytes = self.window_bytes as usize * 5 / 2 + streams * STREAM_SLACK_BYTES;
        STATE_BYTES + self.received_bytes.min(waiting_max_bytes) + self.http3.held_bytes()
    }

    /// Acts on a deadline that has passed. A stalled stream ends alone.
    pub fn time_out(&mut self, now_millis: u64, draining: bool) {
        let has_vanished = draining && self.vanished_millis().is_some_and(|it| it <= now_millis);
        if self.http3.exchanges.is_empty() || self.peer.is_early() || has_vanished {
            self.close(Code::H3_NO_ERROR);
        } else {
            self.http3.exchanges.reset_stalled(now_millis);
        }
    }

    pub fn deadline_millis(&self, draining: bool) -> Option<u64> {
        let usual = match self.peer.is_early() {
            // Early data does not extend the time that a handshake has.
            true => Some(self.opened_millis + quiet_millis(false, draining)),
            false => self.http3.deadline_millis(draining),
        };
        usual.into_iter().chain(self.vanished_millis().filter(|_| draining)).min()
    }

    /// When a client that is being waited for has been silent for so long that it must have gone.
    fn vanished_millis(&self) -> Option<u64> {
        let since_millis = self.http3.exchanges.stalled_since_millis()?;
        Some(since_millis.max(self.last_heard_millis) + DRAIN_SILENCE_MILLIS)
    }

    /// Queues a ping if the client has long been waiting in silence, and returns whether it did.
    pub fn keep_alive(&mut self, now_millis: u64, draining: bool) -> bool {
        let interval_millis =
            if draining { DRAIN_PING_INTERVAL_MILLIS } else { PING_INTERVAL_MILLIS };
        let is_due = !self.http3.exchanges.is_empty()
            && self.last_heard_millis.max(self.last_ping_millis) + interval_millis <= now_millis;
        if is_due {
            self.last_ping_millis = now_millis;
            self.quic().ping();
        }
        is_due
    }

    /// Has the next step end the connection. If it is idle, the client learns first that any request
    /// on its way may be sent again.
    pub fn close(&mut self, code: Code) {
        if self.http3.is_idle() {
            self.http3.retire();
        }
        self.closing.get_or_insert(code);
    }

    pub fn holding(&self, now_millis: u64) -> Holding {
        let exchanges = &self.http3.exchanges;
        let waits =
            exchanges.stalled_since_millis().into_iter().chain(self.http3.head_since_millis());
        let stalled_millis = waits.min().map_or(0, |since| now_millis.saturating_sub(since));
        Holding {
            client: exchanges.client().unwrap_or_else(|| ClientId::of_peer(&self.peer)),
            bytes: self.counted_bytes,
            stalled_millis: (!exchanges.is_only_streaming(self.counted_bytes))
                .then_some(stalled_millis),
            is_single: exchanges.len() <= 1,
        }
    }

    /// Frees its memory. Uploads get a 503, and unless they held most of it, the connection is closed.
    pub fn evict<S: Service>(&mut self, context: &mut Context<S>) -> Eviction {
        let was_idle = self.http3.is_idle() && !self.peer.is_early();
        if let Some(freed_bytes) =
            self.http3.exchanges.evict_uploads(self.counted_bytes, &self.peer, context)
        {
            return Eviction { freed_bytes, was_idle };
        }
        self.close(if was_idle { Code::H3_NO_ERROR } else { Code::H3_EXCESSIVE_LOAD });
        Eviction { freed_bytes: self.counted_bytes, was_idle }
    }
}
