//! Time-outs, draining, and making room when memory or descriptors run short.

use std::cmp::Reverse;

use super::Engine;
use crate::http::Service;
use crate::http::h1::SocketAction;
use crate::sys::metrics::{self, Counter, Gauge};

/// The most that one worker holds for unfinished requests and unread replies.
pub const BUFFER_BUDGET_BYTES: usize = 64 * 1024 * 1024;
/// Each tick checks a quarter of the connections' deadlines, so that no request needs a timer.
const TICKS_PER_SWEEP: usize = 4;
/// A connection is closed for its descriptor only after it has waited this long.
const SHED_MIN_WAIT_MILLIS: u64 = 1_000;

pub(super) struct Housekeeping {
    ticks: usize,
    timed_out: Counter,
    shed_for_memory: Counter,
    shed_for_descriptors: Counter,
    held: Gauge,
    reported_bytes: usize,
}

impl Housekeeping {
    pub fn new() -> Self {
        let shed = |lacking| {
            let help = "Connections closed early to make room for others.";
            metrics::counter("connections_shed_total", help, &[("lacking", lacking)])
        };
        let timed_out_help = "Connections closed because the client was idle or too slow.";
        let held_help = "Memory held for unfinished requests and unread replies.";
        Self {
            ticks: 0,
            timed_out: metrics::counter("connections_timed_out_total", timed_out_help, &[]),
            shed_for_memory: shed("memory"),
            shed_for_descriptors: shed("descriptors"),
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
        for id in (self.housekeeping.ticks % stride..self.connections.slots.len()).step_by(stride) {
            let slot = self.connections.slots[id].as_ref();
            let deadline = slot.and_then(|connection| connection.deadline_millis(draining));
            if deadline.is_some_and(|deadline| deadline <= now.steady_millis)
                && let Some(connection) = self.connections.mark_changed(id)
            {
                connection.close_silently();
                self.housekeeping.timed_out.increment();
            }
        }
        self.probe_clients();
        self.housekeeping
            .held
            .add(self.held_bytes() as i64 - self.housekeeping.reported_bytes as i64);
        self.housekeeping.reported_bytes = self.connections.held_bytes;
    }

    fn probe_clients(&mut self) {
        let outstanding: Vec<_> =
            self.context.outstanding.iter().map(|(&serial, &id)| (serial, id)).collect();
        for (serial, id) in outstanding {
            let slot = self.connections.slots[id].as_mut();
            if slot.is_some_and(|connection| connection.probe(serial, &mut self.context)) {
                self.connections.mark_changed(id);
            }
        }
    }

    /// Starts a graceful stop: each reply closes its connection, and idle ones are closed soon.
    pub fn drain(&mut self) {
        self.context.draining = true;
    }

    pub fn reset_all(&mut self) {
        for id in 0..self.connections.slots.len() {
            if let Some(connection) = self.connections.mark_changed(id) {
                connection.abort(SocketAction::Reset);
            }
        }
    }

    /// Closes up to `count` connections to free their descriptors, and returns how many it closed.
    pub fn shed(&mut self, count: usize) -> usize {
        let now_millis = self.context.now.steady_millis;
        let mut victims = self.longest_waiting();
        victims.retain(|&(wait_start_millis, ..)| {
            wait_start_millis + SHED_MIN_WAIT_MILLIS <= now_millis
        });
        victims.truncate(count);
        for &(.., id) in &victims {
            if let Some(connection) = self.connections.mark_changed(id) {
                connection.close_silently();
            }
        }
        self.housekeeping.shed_for_descriptors.add(victims.len() as u64);
        victims.len()
    }

    #[inline]
    pub(super) fn enforce_budget(&mut self) {
        if self.connections.held_bytes > BUFFER_BUDGET_BYTES {
            self.evict_oldest();
        }
    }

    /// Frees a quarter of the budget at once, so that the search through all connections is rare.
    #[cold]
    fn evict_oldest(&mut self) {
        let mut victims = self.longest_waiting();
        victims.retain(|&(_, Reverse(bytes), _)| bytes > 0);
        let mut held_bytes: usize = victims.iter().map(|&(_, Reverse(bytes), _)| bytes).sum();
        // The newest is spared, so a single reply larger than the budget can still be sent.
        victims.pop();
        for (_, Reverse(bytes), id) in victims {
            if held_bytes <= BUFFER_BUDGET_BYTES / 4 * 3 {
                break;
            }
            if let Some(connection) = self.connections.mark_changed(id) {
                connection.evict(&mut self.context);
                self.housekeeping.shed_for_memory.increment();
                held_bytes -= bytes;
            }
        }
    }

    /// The connections that wait for their client, longest first, as (since, bytes held, ID).
    fn longest_waiting(&self) -> Vec<(u64, Reverse<usize>, usize)> {
        let waiting = self.connections.slots.iter().enumerate().filter_map(|(id, slot)| {
            let connection = slot.as_ref()?;
            Some((connection.waiting_since_millis()?, Reverse(connection.counted_bytes), id))
        });
        let mut waiting: Vec<_> = waiting.collect();
        waiting.sort_unstable();
        waiting
    }
}
