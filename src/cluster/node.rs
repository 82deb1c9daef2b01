//! What the rest of the server holds of its cluster.

use std::ops::Range;
use std::sync::Arc;

use super::Result;
use super::catch_up::CatchUp;
use super::databases::Databases;
use super::health::{FOLLOWING_LAG_MAX, Health};
use super::hop::{ForwardedFor, HopSigner};
use super::peer_client::{FOLLOWING_HEADER, FURTHER_DATABASES_HEADER};
use super::peers::{ForwardResult, Peers};
use super::products::ServedProducts;
use super::slot::{Shard, slot_of_code};
use crate::access::BucketKey;
use crate::http::{OwnedRequest, Request};
use crate::link::DomainId;

/// This node's handle on its cluster.
pub struct Cluster {
    /// The ID under which this node reports its clicks.
    pub(super) node_id: i64,
    pub(super) slots: Range<u16>,
    pub(super) databases: Arc<Databases>,
    pub(super) catch_up: CatchUp,
    pub(super) health: Arc<Health>,
    pub(super) peers: Arc<Peers>,
    pub(super) hop_signer: Arc<HopSigner>,
    pub products: Arc<ServedProducts>,
    pub(super) database: super::DatabaseUrl,
}

impl Cluster {
    pub fn holds_slot(&self, slot: u16) -> bool {
        self.slots.contains(&slot)
    }

    pub fn holds_all(&self) -> bool {
        self.slots == Shard::WHOLE.slots()
    }

    pub fn holds_code(&self, domain: DomainId, code: &[u8]) -> bool {
        self.holds_all() || self.holds_slot(slot_of_code(domain, code))
    }

    /// Returns false while polls of the first database fail or hang, so that waiting for one is useless.
    pub fn is_following(&self) -> bool {
        self.databases.first.progress.is_following()
    }

    /// Whether commits may come in another order than their IDs. That begins with the first step of adding
    /// a database.
    pub fn is_divided(&self) -> bool {
        self.databases.deals_ids(&self.databases.layout())
    }

    /// Whether nodes of version 0.1.0 run, which keep the cluster from recording history.
    pub fn has_old_nodes(&self) -> bool {
        self.hop_signer.has_old_nodes()
    }

    /// Returns false while this node does not follow the journal and another could serve better.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.health.is_ready()
    }

    /// Fails, with the cause, while this node may have missed the revocation of a key.
    pub fn check_keys(&self) -> Result<()> {
        self.health.check_keys()
    }

    /// Returns the headers that tell peers which databases this node is up to date with.
    pub fn following_headers(&self) -> Vec<(&'static str, String)> {
        if !self.health.is_current() {
            return Vec::new();
        }
        let layout = self.databases.layout();
        let current = layout.followed().skip(1).filter(|it| {
            it.progress.lag().caught_up_at.is_some_and(|at| at.elapsed() < FOLLOWING_LAG_MAX)
        });
        let further = Vec::from_iter(current.map(|it| it.number.to_string())).join(",");
        let further = (!further.is_empty()).then_some((FURTHER_DATABASES_HEADER, further));
        [(FOLLOWING_HEADER, self.hop_signer.cluster_name())].into_iter().chain(further).collect()
    }

    /// Runs `job` once this node has every change that was acknowledged before the call, or after a
    /// timeout. Never blocks. `job` runs on a shared thread, so it must be quick.
    /// `bytes` is the memory that it holds meanwhile.
    pub fn after_catch_up(
        &self,
        client: BucketKey,
        bytes: usize,
        job: impl FnOnce() + Send + 'static,
    ) {
        self.catch_up.enqueue(client, bytes, Box::new(job));
    }

    /// Returns the original visitor, if a node of this cluster forwarded the request.
    #[inline]
    pub fn forwarded_for(&self, request: &Request<'_>) -> Option<ForwardedFor> {
        self.hop_signer.verify(request)
    }

    /// Forwards a visit to a peer that holds `slot`, and calls `done` with the result. Never blocks.
    /// `done` runs on the cluster's network thread, so it must be quick.
    pub fn forward(
        &self,
        slot: u16,
        visit: OwnedRequest,
        visitor: ForwardedFor,
        done: impl FnOnce(ForwardResult) + Send + 'static,
    ) {
        self.peers.forward(slot, visit, visitor, done);
    }
}
