//! Several nodes as one shortener, with PostgreSQL as their journal. See `docs/cluster.md`.
//!
//! The *journal* is the database's ordered list of records. Each node's writer thread stores changes
//! in it (`commit`) and copies it into the local log (`follower`), which serves the redirects. A visit
//! that misses the local table waits for a poll (`catch_up`), or goes to another shard (`peers`).
//! Clicks and rollups are shared apart from the journal (`reporter`, `counts`).

mod backfill;
mod catch_up;
mod certificate;
mod commit;
mod conninfo;
mod counts;
mod crowds;
mod database_url;
mod db_client;
mod error;
mod follower;
mod health;
mod hop;
mod join;
mod lookup;
mod node;
mod node_id;
mod notes;
mod passfile;
mod peer_client;
mod peers;
mod poll;
mod products;
mod rebuild;
mod reporter;
mod room;
mod rows;
mod scan_client;
mod schema;
mod shared;
mod slot;
mod tls;
mod upgrade;

pub use self::database_url::DatabaseUrl;
pub use self::error::Error;
use self::error::Result;
pub use self::hop::ForwardedFor;
pub use self::join::{ClusterConfig, join};
pub use self::lookup::ScanOrder;
pub use self::node::Cluster;
pub use self::peer_client::{FOLLOWING_HEADER, MAY_DECLINE_HEADER, MISDIRECTED};
pub use self::peers::{ForwardResult, PeerUrl};
pub use self::reporter::Reporter;
pub use self::shared::{FileCursor, SharedTables};
pub use self::slot::{Shard, slot_of_path};
