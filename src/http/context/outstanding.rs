//! The deferred requests that other threads hold, and the memory that each client has in them.
//!
//! A worker cannot free that memory, not even by closing the connection. So it limits what goes in.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::http::ClientId;
use crate::http::mailbox::{ConnectionId, RequestId};

/// The part of a worker's budget that deferred requests may take.
pub const DEFERRED_BUDGET_BYTES: usize = 48 * 1024 * 1024;
/// A client may always have this much, so that others cannot keep it from making a small call. The
/// number of such calls is bounded by the queues that they wait in.
const ASSURED_BYTES: usize = 16 * 1024;
/// About how much a request's task takes.
const OVERHEAD_BYTES: usize = 2 * 1024;

struct Charge {
    connection: ConnectionId,
    client: ClientId,
    bytes: usize,
    /// Its client had used up its share, but the request was too small to be refused.
    is_over_share: bool,
}

/// The requests whose [`Responder`](crate::http::Responder) has not posted its last part yet.
#[derive(Default)]
pub struct OutstandingRequests {
    by_serial: FxHashMap<u64, Charge>,
    bytes_by_client: HashMap<ClientId, usize>,
    bytes: usize,
    /// The part of `bytes` that is within its clients' shares. The rest takes no other client's room.
    shared_bytes: usize,
}

impl OutstandingRequests {
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.bytes
    }

    /// Whether `client` may add a request of this size. It may while it holds less than is free. So
    /// one client gets about half of the budget, the next half of the rest, and so on.
    pub fn has_room(&self, client: ClientId, bytes: usize) -> bool {
        let free_bytes = self.free_bytes();
        let own_bytes = self.bytes_by_client.get(&client).copied().unwrap_or(0);
        (own_bytes < free_bytes && bytes <= free_bytes) || own_bytes + bytes <= ASSURED_BYTES
    }

    fn free_bytes(&self) -> usize {
        DEFERRED_BUDGET_BYTES.saturating_sub(self.shared_bytes)
    }

    pub(super) fn add(&mut self, id: RequestId, client: ClientId, request_bytes: usize) {
        let bytes = OVERHEAD_BYTES + request_bytes;
        let free_bytes = self.free_bytes();
        let own_bytes = self.bytes_by_client.entry(client).or_default();
        let is_over_share = *own_bytes >= free_bytes;
        *own_bytes += bytes;
        self.bytes += bytes;
        self.shared_bytes += if is_over_share { 0 } else { bytes };
        let charge = Charge { connection: id.connection, client, bytes, is_over_share };
        self.by_serial.insert(id.serial, charge);
    }

    pub(in crate::http) fn remove(&mut self, id: RequestId) {
        let Some(charge) = self.by_serial.remove(&id.serial) else { return };
        let Charge { client, bytes, is_over_share, .. } = charge;
        self.bytes -= bytes;
        self.shared_bytes -= if is_over_share { 0 } else { bytes };
        if let Entry::Occupied(mut own_bytes) = self.bytes_by_client.entry(client) {
            *own_bytes.get_mut() -= bytes;
            if *own_bytes.get() == 0 {
                own_bytes.remove();
            }
        }
    }

    /// Their IDs. A connection may have closed, and its ID may belong to another by now.
    pub(in crate::http) fn ids(&self) -> Vec<RequestId> {
        let id =
            |(&serial, charge): (_, &Charge)| RequestId { connection: charge.connection, serial };
        self.by_serial.iter().map(id).collect()
    }
}
