//! The connection for queries that read many rows: a shard's scans, and the other nodes' rollups.
//!
//! A connection answers in order, so on the one for look-ups such a query would delay all others,
//! and its timeout would close it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::FairMutex;
use tokio_postgres::Row;

use super::Result;
use super::db_client::{DbClient, Param};

pub const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A client that connects when it is first used, and runs one query at a time.
pub struct ScanClient {
    pub db: Arc<DbClient>,
    turn: FairMutex<()>,
}

impl ScanClient {
    pub fn new(db: Arc<DbClient>) -> Self {
        Self { db, turn: FairMutex::default() }
    }

    /// Runs a statement after those that came before. `timeout` starts with its turn, so a long
    /// queue is not taken for a failed database.
    pub fn query(
        &self,
        sql: &'static str,
        params: &[Param],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        self.db.open();
        self.db.wait_for_first_attempt(FIRST_CONNECT_TIMEOUT);
        let _turn = self.turn.lock();
        self.db.query(sql, params, timeout)
    }
}
