//! Several nodes as one shortener, with PostgreSQL as their journal. See `docs/cluster.md`.
//!
//! ```text
//! changes ─► writer: decide on trial ─► shorthop.write ─► follow ─► local log and table
//! misses ──► waiting room: one poll for all ──────────────┘
//! other parts' codes ─► peers            clicks and rollups ◄─► reporter ◄─► shorthop.figure
//! ```
//!
//! A redirect that hits touches none of this.

mod address;
mod commit;
mod error;
mod figures;
mod follow;
mod hop;
mod identity;
mod join;
mod lookup;
mod peers;
mod progress;
mod rebuild;
mod reporter;
mod rows;
mod schema;
mod session;
mod slot;
mod tls;
mod wire;

use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwap;
use ring::hmac;

pub use self::address::Address;
pub use self::error::Error;
pub use self::hop::Visitor;
pub use self::join::join;
pub use self::lookup::Order;
use self::peers::Peers;
pub use self::peers::{MISDIRECTED, Passed, PeerUrl};
use self::progress::Progress;
pub use self::reporter::Reporter;
use self::session::Session;
pub use self::slot::{Shard, slot_of_path};

pub struct Settings {
    pub database: Address,
    pub shard: Shard,
    pub peers: Vec<PeerUrl>,
}

/// This node's view of its cluster.
pub struct Cluster {
    /// This incarnation of the node, under which its clicks are reported.
    node: i64,
    held: Range<u16>,
    progress: Arc<Progress>,
    peers: Arc<Peers>,
    /// Reads for the API, and the reporter's writes. Neither can delay a change, or the other.
    reads: Arc<Session>,
    reports: Arc<Session>,
    hop_key: Arc<ArcSwap<hmac::Key>>,
}

impl Cluster {
    pub fn holds(&self, slot: u16) -> bool {
        self.held.contains(&slot)
    }

    pub fn holds_all(&self) -> bool {
        self.held == Shard::WHOLE.slots()
    }

    /// False while it is known that waiting for a catch-up would be in vain.
    pub fn is_following(&self) -> bool {
        self.progress.is_following()
    }

    /// Runs `job`, which must be quick, once this node has every change that was acknowledged
    /// before the call, or when that takes too long. Never blocks.
    pub fn after_catch_up(&self, job: impl FnOnce() + Send + 'static) {
        self.progress.after_catch_up(Box::new(job));
    }
}
