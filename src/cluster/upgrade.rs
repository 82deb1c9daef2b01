//! Moves the database to the newest format, when a change first needs it and no old node runs.
//!
//! Schema N may hold records up to format N. Until the move, old and new nodes work side by side.

use std::time::{Duration, Instant};

use super::db_client::DbClient;
use super::{Error, Result};
use crate::store::FORMAT_VERSION;

const RECHECK_INTERVAL: Duration = Duration::from_secs(1);
/// An attempt to move holds up every node's polls, so one that failed is not repeated soon.
const FAILED_MOVE_INTERVAL: Duration = Duration::from_secs(60);
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

const VERSION: &str = "select number from shorthop.version";
pub const BLOCKERS: &str = include_str!("upgrade-blockers.sql");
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
    /// The result of [`Self::newest_possible`], and until when it stands.
    newest: Option<(u32, Instant)>,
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

    /// Moves the database to the newest format if it can, and returns the format that it then has.
    /// This is for changes that any format can hold, which must not fail because the move does.
    pub fn newest_possible(&mut self, db: &DbClient) -> Result<u32> {
        if let Some((format, _)) = self.newest.filter(|(_, until)| Instant::now() < *until) {
            return Ok(format);
        }
        let (mut format, mut interval) = (stored_format(db)?, RECHECK_INTERVAL);
        if format < FORMAT_VERSION && self.allows(db, FORMAT_VERSION)? {
            match self.upgrade(db) {
                Ok(()) => format = stored_format(db)?,
                Err(_) => interval = FAILED_MOVE_INTERVAL,
            }
        } else if format >= FORMAT_VERSION {
            // Another node may have made the move since this one was told to wait.
            self.last_check = Some((Instant::now(), true));
        }
        self.newest = Some((format, Instant::now() + interval));
        Ok(format)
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

fn stored_format(db: &DbClient) -> Result<u32> {
    let row = db.query(VERSION, &[], QUERY_TIMEOUT)?.pop().ok_or(Error::Empty)?;
    Ok(row.get::<_, i32>(0) as u32)
}
