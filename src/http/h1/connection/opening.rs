//! What comes before a connection's first request: its TLS handshake's turns.

use std::mem;

use super::{Connection, Context, Phase};

impl Connection {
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
