//! Several nodes as one shortener, with PostgreSQL as their journal. See `docs/cluster.md`.
//!
//! The *journal* is a database's ordered list of records. A cluster has one database or several, each
//! with its own slots (`slot_map`, `databases`). A node has a thread for each (`lanes`), which stores
//! changes in its journal (`route`, `commit`) and copies that into the local log (`follower`), which
//! serves the redirects. A visit that misses the local table waits for a poll (`catch_up`), or goes to
//! another shard (`peers`). Clicks and rollups are shared apart from the journal (`reporter`, `counts`).

mod across;
pub mod admin;
mod backfill;
mod catch_up;
mod certificate;
mod commit;
mod conninfo;
mod counts;
mod crowds;
mod database_url;
mod databases;
mod db_client;
mod error;
mod follower;
mod health;
mod hop;
mod join;
mod journal;
mod lanes;
mod lookup;
mod members;
mod node;
mod node_id;
mod notes;
mod passfile;
mod peer_client;
mod peers;
mod poll;
mod products;
mod progress;
mod proposal;
mod rebuild;
mod reporter;
mod room;
mod route;
mod rows;
mod scan_client;
mod schema;
mod shared;
mod slot;
mod slot_map;
mod tls;
mod turns;
mod upgrade;

pub use self::database_url::DatabaseUrl;
pub use self::error::Error;
use self::error::Result;
pub use self::hop::ForwardedFor;
pub use self::join::{ClusterConfig, join};
pub use self::lookup::ScanOrder;
pub use self::node::Cluster;
pub use self::peer_client::{MAY_DECLINE_HEADER, MISDIRECTED};
pub use self::peers::{ForwardResult, PeerUrl};
pub use self::reporter::Reporter;
pub use self::shared::{FileCursor, SharedTables};
pub use self::slot::{Shard, slot_of_path};
pub use self::slot_map::databases_of;
