//! Decides which new QUIC connections get a handshake, and when.

use quinn_proto::{ConnectionHandle, Incoming};

use super::Quic;
use super::connection::Connection;
use crate::http::context::Context;
use crate::http::peer::Proof;
use crate::http::{ClientId, ListenerKind, Peer};

/// With this many handshakes from addresses that may be forged, a worker has further clients prove
/// theirs first, which costs them a round trip (RFC 9000 8.1.2).
pub const UNVALIDATED_HANDSHAKES_MAX: usize = 512;
/// How many of one validated client's handshakes may wait for their turns.
const WAITING_EACH_MAX: usize = 256;

/// A connection's first packets, and the index of the socket that they came to.
pub(super) struct Waiting {
    pub incoming: Incoming,
    pub socket: usize,
}

/// A hello can be split or repeated, so any input of a handshake may start its public-key work.
pub(super) enum Turn {
    First(Box<Waiting>),
    /// The connection with this ID has further input.
    Next(usize),
}

impl Quic {
    pub(super) fn admit<S>(&mut self, waiting: Waiting, context: &Context<S>) {
        let client = match waiting.incoming.remote_address_validated() {
            true => waiting.incoming.remote_address().ip().into(),
            false => ClientId::Unvalidated,
        };
        let has_room = match client {
            ClientId::Unvalidated => self.unvalidated < UNVALIDATED_HANDSHAKES_MAX,
            _ => self.waiting.count_of(client) < WAITING_EACH_MAX,
        };
        if has_room && !context.draining {
            self.unvalidated += usize::from(client == ClientId::Unvalidated);
            self.waiting.push(client, Turn::First(Box::new(waiting)), false);
        } else if client == ClientId::Unvalidated && !context.draining {
            context.counters.retries.increment();
            match self.endpoint.retry(waiting.incoming, &mut self.outlet.buffer) {
                Ok(retry) => self.outlet.send(waiting.socket, &retry),
                Err(error) => self.endpoint.ignore(error.into_incoming()),
            }
        } else {
            // The client will send it again, after a stop to the next process. A refusal would make
            // a browser avoid QUIC for minutes.
            self.endpoint.ignore(waiting.incoming);
        }
    }

    /// Starts the handshake, and returns the ID of the new connection.
    pub(super) fn accept<S>(&mut self, waiting: Waiting, context: &Context<S>) -> Option<usize> {
        let Waiting { incoming, socket } = waiting;
        let kind =
            ListenerKind { tls: true, admin: false, http3_port: self.outlet.sockets.port(socket) };
        let mut peer = Peer::new(incoming.remote_address().ip(), kind);
        peer.proof =
            if incoming.remote_address_validated() { Proof::Address } else { Proof::Nothing };
        let now = self.outlet.sockets.now();
        match self.endpoint.accept(incoming, now, &mut self.outlet.buffer, None) {
            Ok((ConnectionHandle(id), quic)) => {
                self.slots.resize_with(self.slots.len().max(id + 1), || None);
                let connection = Connection::new(id, quic, peer, socket, context.now.steady_millis);
                self.slots[id] = Some(Box::new(connection));
                context.metrics.connection_opened();
                Some(id)
            }
            Err(error) => {
                self.unvalidated -= usize::from(!peer.is_validated());
                error.response.inspect(|refusal| self.outlet.send(socket, refusal));
                None
            }
        }
    }
}
