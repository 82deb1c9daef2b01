//! Verifies a stopped server's folder, and writes nothing.

use std::fmt;
use std::path::Path;

use super::BackupError;
use crate::clicks::totals::ClickTotals;
use crate::store::checkpoint::CheckpointState;
use crate::store::disk::{Disk, Folder};
use crate::store::{StoreOptions, inspect};
use crate::{analytics, clicks};

/// What [`check`] found in a folder with an intact log. Damage to the log is an error instead.
#[derive(Debug)]
pub struct CheckReport {
    pub links: u64,
    pub keys: usize,
    pub domains: usize,
    pub clicks: u64,
    pub stopped_cleanly: bool,
    pub torn_bytes: usize,
    pub damaged_clicks_bytes: usize,
    pub clicks_missing: bool,
    pub analytics_damage: Option<String>,
    pub checkpoint: CheckpointState,
}

impl CheckReport {
    pub fn is_intact(&self) -> bool {
        self.damaged_clicks_bytes == 0
            && !self.clicks_missing
            && self.analytics_damage.is_none()
            && !matches!(self.checkpoint, CheckpointState::Faulty(_))
    }
}

pub fn check(data: &Path) -> Result<CheckReport, BackupError> {
    check_locked(&Folder::lock(data)?)
}

pub(super) fn check_locked(folder: &Folder) -> Result<CheckReport, BackupError> {
    let log = inspect(folder, &StoreOptions::default())?
        .ok_or_else(|| BackupError::NoData(folder.path().into()))?;
    let mut totals = ClickTotals::default();
    let skipped = clicks::file::read(folder, |id, total| {
        if log.snapshot.contains(id) {
            totals.raise(id, total);
        }
    })?;
    let catalog = log.snapshot.catalog();
    let stopped_cleanly = log.sealed && log.torn_bytes == 0;
    let mut clicks = 0;
    for page in totals.pages() {
        totals.visit_page(page, |_, total| clicks += total);
    }
    Ok(CheckReport {
        links: log.snapshot.len(),
        keys: catalog.keys().filter(|key| key.revoked_at.is_none()).count(),
        domains: catalog.domains().count(),
        clicks,
        stopped_cleanly,
        torn_bytes: log.torn_bytes,
        // A crash explains a torn end; nothing else does.
        damaged_clicks_bytes: skipped.damaged_bytes
            + if stopped_cleanly { skipped.torn_bytes } else { 0 },
        clicks_missing: skipped.missing,
        analytics_damage: analytics::check(folder.path()).err().map(|error| error.to_string()),
        checkpoint: log.checkpoint,
    })
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "The log is sound. Links: {}. Keys: {}. Domains: {}. Counted clicks: {}.",
            self.links, self.keys, self.domains, self.clicks
        )?;
        if self.torn_bytes > 0 {
            writeln!(
                f,
                "It ends in a torn write of {} bytes, as a crash leaves one. The next start cuts that off, and keeps a copy.",
                self.torn_bytes
            )?;
        } else if !self.stopped_cleanly {
            writeln!(
                f,
                "The server did not stop cleanly after its last change. That lost nothing."
            )?;
        }
        match &self.checkpoint {
            CheckpointState::Absent => {}
            CheckpointState::Sound => writeln!(f, "The checkpoint agrees with the log.")?,
            CheckpointState::Faulty(cause) => writeln!(
                f,
                "The checkpoint is faulty: {cause}. No link is lost. Start once with --rebuild, or run repair."
            )?,
        }
        if self.damaged_clicks_bytes > 0 {
            writeln!(
                f,
                "The clicks file has {} damaged bytes, so some totals may be too low. No link is affected.",
                self.damaged_clicks_bytes
            )?;
        }
        if self.clicks_missing {
            writeln!(
                f,
                "The clicks file is missing, so totals start again from zero. No link is affected."
            )?;
        }
        self.analytics_damage
            .iter()
            .try_for_each(|damage| writeln!(f, "Analytics: {damage}. No link is affected."))
    }
}
