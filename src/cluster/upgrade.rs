//! Moves the database to the newest format, when a change first needs it and no old node runs.
//!
//! Schema N may hold records up to format N. Until the move, old and new nodes work side by side.

use std::time::{Duration, Instant};

use super::Result;
use super::db_client::DbClient;
use crate::store::FORMAT_VERSION;

const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

const BLOCKERS: &str = include_str!("upgrade-blockers.sql");
pub const UPGRADE: &str = include_str!("schema-2.sql");

/// Returns whether a node of version 0.1.0 has been heard from in the last 20 seconds.
pub fn has_old_nodes(db: &DbClient) -> Result<bool> {
    Ok(db.query(BLOCKERS, &[&2], QUERY_TIMEOUT)?.iter().any(|blocker| blocker.get(1)))
}

/// Decides whether changes may use a format after the first.
#[derive(Default)]
pub struct FormatGate {
    /// When the database was last asked, and whether the answer was yes.
    last_check: Option<(Instant, bool)>,
}

impl FormatGate {
    /// Returns whether the database has `format`, or can move to it now. This is cheap enough for
    /// every commit: it makes at most one query a second, and none for format 1.
    pub fn allows(&mut self, db: &DbClient, format: u32) -> Result<bool> {
        match self.last_check {
            _ if format <= 1 => Ok(true),
            Some((at, allowed)) if at.elapsed() < RECHECK_INTERVAL => Ok(allowed),
            _ => self.check(db),
        }
    }

    /// Moves the database to the newest format, unless a fresh check finds a reason to wait.
    pub fn upgrade(&mut self, db: &DbClient) -> Result<()> {
        if self.check(db)? {
            db.query(UPGRADE, &[], QUERY_TIMEOUT)
                .inspect_err(|error| tracing::warn!(%error, "cannot upgrade the database"))?;
            tracing::info!("the cluster's database now has format {FORMAT_VERSION}");
        }
        Ok(())
    }

    fn check(&mut self, db: &DbClient) -> Result<bool> {
        let blockers = db.query(BLOCKERS, &[&(FORMAT_VERSION as i32)], QUERY_TIMEOUT)?;
        let was_blocked = matches!(self.last_check, Some((_, false)));
        self.last_check = Some((Instant::now(), blockers.is_empty()));
        if let Some(blocker) = blockers.first().filter(|_| !was_blocked) {
            let reason: &str = blocker.get(0);
            tracing::info!(reason, "the cluster cannot move to format {FORMAT_VERSION} yet");
        }
        Ok(blockers.is_empty())
    }
}
