//! Time-outs, probes and draining.

use super::Engine;
use crate::http::Service;
use crate::http::mailbox::{ConnectionId, RequestId};
use crate::http::tcp::{Connection, SocketAction};
use crate::sys::metrics::{self, Counter, Gauge};

/// Each tick checks a quarter of the connections' deadlines, so that no request needs a timer.
const TICKS_PER_SWEEP: usize = 4;

pub(super) struct Housekeeping {
    ticks: usize,
    timed_out: Counter,
    held: Gauge,
    reported_bytes: usize,
}

impl Housekeeping {
    pub fn new() -> Self {
        let timed_out_help =
            "Connections and streams closed because the client was idle or too slow.";
        let held_help = "Memory held for TLS sessions, unanswered requests and unread replies.";
        Self {
            ticks: 0,
            timed_out: metrics::counter("connections_timed_out_total", timed_out_help, &[]),
            held: metrics::gauge("connection_buffer_bytes", held_help, &[]),
            reported_bytes: 0,
        }
    }
}

impl<S: Service> Engine<S> {
    /// Ticks the service and closes timed-out connections. Call it four times a second, in a round.
    pub fn tick(&mut self) {
        let (now, draining) = (self.context.now, self.context.draining);
        self.context.service.tick(now);
        self.housekeeping.ticks += 1;
        let stride = if draining { 1 } else { TICKS_PER_SWEEP };
        let first = self.housekeeping.ticks % stride;
        for id in (first..self.connections.slots.len()).step_by(stride) {
            let slot = self.connections.slots[id].as_ref();
            let deadline = slot.and_then(|connection| connection.deadline_millis(draining));
            if deadline.is_some_and(|deadline| deadline <= now.steady_millis)
                && let Some(connection) = self.connections.mark_changed(id)
            {
                connection.time_out(now.steady_millis);
                self.housekeeping.timed_out.increment();
            }
        }
        if let Some(quic) = &mut self.quic {
            self.housekeeping.timed_out.add(quic.sweep(first, stride, &self.context) as u64);
        }
        self.probe_clients();
        let held_bytes = self.held_bytes();
        self.housekeeping.held.add(held_bytes as i64 - self.housekeeping.reported_bytes as i64);
        self.housekeeping.reported_bytes = held_bytes;
    }

    fn probe_clients(&mut self) {
        for RequestId { connection, serial } in self.context.outstanding.ids() {
            let ConnectionId::Tcp(id) = connection else { continue };
            let slot = self.connections.slots[id].as_mut();
            if slot.is_some_and(|connection| connection.probe(serial, &mut self.context)) {
                self.connections.mark_changed(id);
            }
        }
    }

    /// Starts a graceful stop: each reply closes its connection, and idle ones are closed soon.
    pub fn drain(&mut self) {
        self.context.draining = true;
        for id in 0..self.connections.slots.len() {
            if self.connections.slots[id].as_ref().is_some_and(Connection::is_http2) {
                self.connections.mark_changed(id);
            }
        }
        self.quic.iter_mut().for_each(|quic| quic.drain());
    }

    pub fn reset_all(&mut self) {
        for id in 0..self.connections.slots.len() {
            if let Some(connection) = self.connections.mark_changed(id) {
                connection.abort(SocketAction::Reset);
            }
        }
        self.quic.iter_mut().for_each(|quic| quic.reset_all());
    }
}
