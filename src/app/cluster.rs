//! The settings of a cluster, flattened into `serve`'s.

use super::UsageError;
use crate::cluster::{ClusterConfig, DatabaseUrl, PeerUrl, Shard};

#[derive(clap::Args)]
#[group(id = "cluster-settings")]
pub struct ClusterSettings {
    /// Be a node of the cluster whose journal is in this PostgreSQL database
    // Parsed later, as clap's errors quote the value, which can hold a password.
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    /// Hold only part I of N of the cluster's links, counting from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// A node that holds part I; repeatable, and asked in this order
    #[arg(long, value_name = "I=URL")]
    peer: Vec<PeerUrl>,
}

impl ClusterSettings {
    /// `None` for a node on its own.
    pub fn settings(&self) -> Result<Option<ClusterConfig>, UsageError> {
        if self.shard.is_none() && !self.peer.is_empty() {
            return Err(UsageError("--peer needs --shard".into()));
        }
        let Some(text) = &self.cluster else {
            return self
                .shard
                .map_or(Ok(None), |_| Err(UsageError("--shard needs --cluster".into())));
        };
        let database = DatabaseUrl::parse(text)
            .map_err(|cause| UsageError(format!("invalid value for --cluster: {cause}")))?;
        let shard = self.shard.unwrap_or(Shard::WHOLE);
        if let Some(PeerUrl { part, .. }) = self.peer.iter().find(|peer| peer.part >= shard.parts) {
            let last = shard.parts - 1;
            return Err(UsageError(format!(
                "invalid value for --peer: part {part} is not in 0 to {last}"
            )));
        }
        let unserved =
            |part: &u16| *part != shard.index && self.peer.iter().all(|it| it.part != *part);
        if let Some(part) = (0..shard.parts).find(unserved) {
            tracing::warn!(part, "a part has no --peer, so its codes get 503 from this node");
        }
        Ok(Some(ClusterConfig { database, shard, peers: self.peer.clone() }))
    }
}
