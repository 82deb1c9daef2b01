//! Closes connections when memory or descriptors run short, the worst offender's first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::iter;

use super::{Connections, Engine};
use crate::http::h1::connection::Connection;
use crate::http::h1::outstanding::DEFERRED_BUDGET_BYTES;
use crate::http::{ClientId, Service};
use crate::sys::metrics::{self, Counter};

/// The most that one worker holds for its clients.
pub const BUFFER_BUDGET_BYTES: usize = 64 * 1024 * 1024;
/// Added to the time without progress, so that the memory of a busy client weighs something too.
const STALL_BASE_MILLIS: u64 = 250;
/// A connection is closed for its descriptor only after it has waited this long.
const SHED_MIN_WAIT_MILLIS: u64 = 1_000;

pub(super) struct Shedding {
    for_memory: Counter,
    for_descriptors: Counter,
    /// One connection that is left out of the budget while it is too large to fit. So a reply of any
    /// size can be sent, and costs no other client its connection.
    oversized: Option<usize>,
}

impl Shedding {
    pub fn new() -> Self {
        let shed = |lacking| {
            let help = "Connections closed early to make room for others.";
            metrics::counter("connections_shed_total", help, &[("lacking", lacking)])
        };
        Self { for_memory: shed("memory"), for_descriptors: shed("descriptors"), oversized: None }
    }
}

impl<S: Service> Engine<S> {
    /// Closes up to `count` connections to free their descriptors, and returns how many it closed.
    pub fn shed(&mut self, count: usize) -> usize {
        let now_millis = self.context.now.steady_millis;
        let waited_millis = |connection: &Connection| {
            let millis = now_millis.saturating_sub(connection.waiting_since_millis()?);
            (millis >= SHED_MIN_WAIT_MILLIS).then_some(millis)
        };
        let victims: Vec<_> = self.connections.worst_first(waited_millis).take(count).collect();
        for &id in &victims {
            if let Some(connection) = self.connections.mark_changed(id) {
                connection.close_silently();
            }
        }
        self.shedding.for_descriptors.add(victims.len() as u64);
        victims.len()
    }

    #[inline]
    pub(super) fn enforce_budget(&mut self) {
        if self.held_bytes() > BUFFER_BUDGET_BYTES {
            self.shed_memory();
        }
    }

    /// Frees a quarter of the connections' part of the budget at once, so that the search through
    /// all of them is rare. A connection weighs its bytes times how long it has made no progress.
    #[cold]
    fn shed_memory(&mut self) {
        let held_bytes = self.connections.held_bytes;
        let elsewhere_bytes =
            self.context.outstanding.held_bytes() + self.context.mailbox.held_bytes();
        let allowed_bytes = BUFFER_BUDGET_BYTES - elsewhere_bytes.min(DEFERRED_BUDGET_BYTES);
        let target_bytes = allowed_bytes / 4 * 3;
        if held_bytes - self.oversized_bytes(target_bytes) <= allowed_bytes {
            return;
        }
        let now_millis = self.context.now.steady_millis;
        let oversized = self.connections.iter().filter(|(_, it)| it.counted_bytes > target_bytes);
        let liveliest = oversized.min_by_key(|(_, it)| it.stalled_millis(now_millis));
        self.shedding.oversized = liveliest.map(|(id, _)| id);
        let mut held_bytes = held_bytes - self.oversized_bytes(target_bytes);
        let weight = |connection: &Connection| {
            let millis = connection.stalled_millis(now_millis)? + STALL_BASE_MILLIS;
            Some(millis * connection.counted_bytes as u64)
        };
        let spared = self.shedding.oversized;
        let mut victims = self.connections.worst_first(weight).filter(|&id| Some(id) != spared);
        while held_bytes > target_bytes
            && let Some(connection) =
                victims.next().and_then(|id| self.connections.mark_changed(id))
        {
            held_bytes -= connection.counted_bytes;
            // Browsers leave many idle TLS connections behind, and closing those is no cause for alarm.
            self.shedding.for_memory.add((!connection.is_idle()).into());
            connection.evict(&mut self.context);
        }
    }

    /// What the spared connection holds, if that is still more than `fitting_bytes`.
    fn oversized_bytes(&self, fitting_bytes: usize) -> usize {
        let connection = self.shedding.oversized.and_then(|id| self.connections.slots[id].as_ref());
        connection.map(|it| it.counted_bytes).filter(|&bytes| bytes > fitting_bytes).unwrap_or(0)
    }
}

impl Connections {
    fn iter(&self) -> impl Iterator<Item = (usize, &Connection)> {
        self.slots.iter().enumerate().filter_map(|(id, slot)| Some((id, slot.as_ref()?)))
    }

    /// Returns the IDs of the connections that have a weight. Each is the heaviest remaining
    /// connection of the client whose remaining connections weigh most.
    fn worst_first<W: Fn(&Connection) -> Option<u64>>(
        &self,
        weight: W,
    ) -> impl Iterator<Item = usize> + use<W> {
        let mut by_client: HashMap<ClientId, (u64, Vec<_>)> = HashMap::new();
        for (id, connection) in self.iter() {
            if let Some(weight) = weight(connection) {
                let (total, connections) = by_client.entry(connection.client_id()).or_default();
                *total += weight;
                connections.push((weight, Reverse(id)));
            }
        }
        by_client.values_mut().for_each(|(_, connections)| connections.sort_unstable());
        let mut clients: BinaryHeap<_> = by_client.into_values().collect();
        iter::from_fn(move || {
            let (total, mut connections) = clients.pop()?;
            let (weight, Reverse(id)) = connections.pop()?;
            if !connections.is_empty() {
                clients.push((total - weight, connections));
            }
            Some(id)
        })
    }
}
