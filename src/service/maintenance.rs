//! Compaction and backup.

use super::{Caller, Error, Lane, Shortener};
use crate::access::Allow;
use crate::backup::Backup;
use crate::store::Compacted;

impl Shortener {
    pub async fn compact(&self, caller: &Caller) -> Result<Compacted, Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Maintenance, caller).await?;
        Ok(self.store.compact()?)
    }

    /// Returns all data as of now, ready to be written out.
    pub async fn backup(&self, caller: &Caller) -> Result<Backup, Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Maintenance, caller).await?;
        Backup::take(&self.store, &self.clicks, self.analytics.as_ref(), caller.now())
            .map_err(Error::unavailable)
    }
}
