//! What comes before a connection's first request: a PROXY header, and its TLS handshake's turns.

use std::mem;

use super::proxy_header::ProxyHeader;
use super::{Connection, Phase};
use crate::http::context::Context;
use crate::http::{RequestError, Service};

impl Connection {
    /// Call it before any input.
    pub fn allow_proxy_header(&mut self) {
        self.phase = Phase::AwaitingProxyHeader;
    }

    /// Collects the first bytes until they tell who the client is, and then passes the rest on.
    pub(super) fn read_proxy_header<S: Service>(&mut self, bytes: &[u8], context: &mut Context<S>) {
        context.buffers.fill(&mut self.input).extend_from_slice(bytes);
        let header_bytes = match ProxyHeader::parse(&self.input) {
            ProxyHeader::Incomplete => return,
            ProxyHeader::Absent => 0,
            ProxyHeader::Whole { bytes, client } => {
                client.into_iter().for_each(|address| self.peer.replace_address(address));
                bytes
            }
            ProxyHeader::Invalid => {
                // TLS has not begun, so the reason goes out in the clear.
                self.tls = None;
                let error = RequestError::bad("the PROXY header is malformed or too long");
                return self.reject(error, b"", context);
            }
        };
        let mut received = mem::take(&mut self.input);
        self.phase = Phase::Ready;
        if header_bytes < received.len() {
            self.buffer_input(&received[header_bytes..], context);
        }
        context.buffers.reclaim(&mut received);
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    /// Joins the queue of handshakes, unless this round has time for one more.
    pub(super) fn await_turn_if_busy<S>(&mut self, context: &mut Context<S>) {
        if !context.handshakes.try_take_turn() {
            context.handshakes.push(self.client_id(), self.id, self.has_answered_hello);
            self.phase = Phase::AwaitingTurn;
        }
    }

    pub fn awaits_turn(&self) -> bool {
        matches!(self.phase, Phase::AwaitingTurn)
    }

    /// Gives TLS the input that has waited.
    pub fn take_turn<S>(&mut self, context: &mut Context<S>) {
        let mut wire = mem::take(&mut self.input);
        self.phase = Phase::Ready;
        self.decode(&wire, context);
        context.buffers.reclaim(&mut wire);
    }
}
