//! Bounds what waits for one thing, such as a peer, and shares that room among clients.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::access::BucketKey;
use crate::sys::metrics;

const ROOM_BYTES: usize = 32 << 20;
/// The least that a request counts for, which bounds their number too.
const PLACE_MIN_BYTES: usize = 8 << 10;
pub const PLACES_MAX: usize = ROOM_BYTES / PLACE_MIN_BYTES;

/// A client gets another place only if it then leaves as much free as it held before. So one client
/// can fill half of the room, two can fill three quarters, and a newcomer still finds a place.
pub struct WaitingRoom {
    usage: Mutex<Usage>,
    waiting_bytes: metrics::Gauge,
    turned_away: metrics::Counter,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    by_client: HashMap<BucketKey, usize>,
}

/// One request's part of a [`WaitingRoom`], until it is dropped.
pub struct Place {
    room: Arc<WaitingRoom>,
    client: BucketKey,
    bytes: usize,
}

impl WaitingRoom {
    /// `waits_for` labels its metrics.
    pub fn new(waits_for: &str) -> Arc<Self> {
        let labels = [("for", waits_for)];
        let help = "Memory of the requests that wait for a peer or for a poll.";
        let waiting_bytes = metrics::gauge("cluster_waiting_bytes", help, &labels);
        let help = "Requests that could not wait, as their client had used up its share.";
        let turned_away = metrics::counter("cluster_turned_away_total", help, &labels);
        Arc::new(Self { usage: Mutex::default(), waiting_bytes, turned_away })
    }

    /// Returns a place for a request that holds `bytes`, unless its client has used up its share.
    pub fn reserve(self: &Arc<Self>, client: BucketKey, bytes: usize) -> Option<Place> {
        let (bytes, mut usage) = (bytes.max(PLACE_MIN_BYTES), self.usage.lock());
        let held = usage.by_client.get(&client).copied().unwrap_or(0);
        if usage.bytes + bytes + held > ROOM_BYTES {
            self.turned_away.increment();
            return None;
        }
        usage.bytes += bytes;
        usage.by_client.insert(client, held + bytes);
        self.waiting_bytes.add(bytes as i64);
        Some(Place { room: self.clone(), client, bytes })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut usage = self.room.usage.lock();
        usage.bytes -= self.bytes;
        let held = usage.by_client.get_mut(&self.client).expect("a client with a place is listed");
        *held -= self.bytes;
        if *held == 0 {
            usage.by_client.remove(&self.client);
        }
        self.room.waiting_bytes.add(-(self.bytes as i64));
    }
}
