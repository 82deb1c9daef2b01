//! Closes connections when memory or descriptors run short, the worst offender's first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::iter;

use super::Engine;
use crate::http::context::DEFERRED_BUDGET_BYTES;
use crate::http::holding::{Eviction, Holding};
use crate::http::mailbox::ConnectionId;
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
    oversized: Option<ConnectionId>,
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
        let waits = self.connections.slots.iter().enumerate().filter_map(|(id, slot)| {
            let connection = slot.as_ref()?;
            let millis = now_millis.saturating_sub(connection.waiting_since_millis()?);
            (millis >= SHED_MIN_WAIT_MILLIS).then(|| (id, connection.client_id(), millis))
        });
        let victims: Vec<_> = worst_first(waits).take(count).collect();
        for &id in &victims {
            if let Some(connection) = self.connections.mark_changed(id) {
                connection.shed();
            }
        }
        self.shedding.for_descriptors.add(victims.len() as u64);
        victims.len()
    }

    #[inline]
    pub(super) fn enforce_budget(&mut self) {
        let held_bytes = self.held_bytes();
        self.context.is_short_of_memory = held_bytes > BUFFER_BUDGET_BYTES / 2;
        if held_bytes > BUFFER_BUDGET_BYTES {
            self.shed_memory();
        }
    }

    /// Frees a quarter of the connections' part of the budget at once, so that the search through
    /// all of them is rare. A connection weighs its bytes times how long it has made no progress.
    #[cold]
    fn shed_memory(&mut self) {
        let held_bytes = self.connection_bytes();
        let elsewhere_bytes =
            self.context.outstanding.held_bytes() + self.context.mailbox.held_bytes();
        let allowed_bytes = BUFFER_BUDGET_BYTES - elsewhere_bytes.min(DEFERRED_BUDGET_BYTES);
        let target_bytes = allowed_bytes / 4 * 3;
        if held_bytes - self.oversized_bytes(target_bytes) <= allowed_bytes {
            return;
        }
        let holdings = self.holdings();
        let oversized = holdings.iter().filter(|(_, it)| it.is_single && it.bytes > target_bytes);
        let spared = oversized.min_by_key(|(_, it)| it.stalled_millis).map(|&(id, _)| id);
        self.shedding.oversized = spared;
        let mut held_bytes = held_bytes - self.oversized_bytes(target_bytes);
        let weights = holdings.iter().filter_map(|(id, it)| {
            Some((*id, it.client, (it.stalled_millis? + STALL_BASE_MILLIS) * it.bytes as u64))
        });
        let mut victims = worst_first(weights).filter(|&id| Some(id) != spared);
        while held_bytes > target_bytes
            && let Some(eviction) = victims.next().and_then(|id| self.evict(id))
        {
            held_bytes = held_bytes.saturating_sub(eviction.freed_bytes);
            // Browsers leave many idle TLS connections behind, and closing those is no cause for alarm.
            self.shedding.for_memory.add((!eviction.was_idle).into());
        }
        self.run_quic();
    }

    /// What the spared connection holds, if that is still more than `fitting_bytes`.
    fn oversized_bytes(&self, fitting_bytes: usize) -> usize {
        let holding = self.shedding.oversized.and_then(|id| self.holding(id));
        holding.filter(|it| it.is_single && it.bytes > fitting_bytes).map_or(0, |it| it.bytes)
    }

    fn holdings(&self) -> Vec<(ConnectionId, Holding)> {
        let tcp = (0..self.connections.slots.len()).map(ConnectionId::Tcp);
        let quic = (0..self.quic.as_ref().map_or(0, |quic| quic.id_end())).map(ConnectionId::Quic);
        tcp.chain(quic).filter_map(|id| Some((id, self.holding(id)?))).collect()
    }

    fn holding(&self, id: ConnectionId) -> Option<Holding> {
        let now_millis = self.context.now.steady_millis;
        match id {
            ConnectionId::Tcp(id) => self.connections.slots[id].as_ref()?.holding(now_millis),
            ConnectionId::Quic(id) => self.quic.as_ref()?.holding(id, now_millis),
        }
    }

    fn evict(&mut self, id: ConnectionId) -> Option<Eviction> {
        match id {
            ConnectionId::Tcp(id) => {
                Some(self.connections.mark_changed(id)?.evict(&mut self.context))
            }
            ConnectionId::Quic(id) => self.quic.as_mut()?.evict(id, &mut self.context),
        }
    }
}

/// Takes connections with their clients and weights. Each that it returns is the heaviest remaining
/// connection of the client whose remaining connections weigh most.
fn worst_first<Id: Ord>(
    weights: impl Iterator<Item = (Id, ClientId, u64)>,
) -> impl Iterator<Item = Id> {
    let mut by_client: HashMap<ClientId, (u64, Vec<_>)> = HashMap::new();
    for (id, client, weight) in weights {
        let (total, connections) = by_client.entry(client).or_default();
        *total += weight;
        connections.push((weight, Reverse(id)));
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
