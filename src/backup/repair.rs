//! Writes a new log from what can be saved of a damaged one, and keeps the original.
//!
//! The new segments are numbered from beyond the old ones, with a gap, so no server starts on a
//! mixture of the two. An interrupted repair is finished by running it again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use parking_lot::Mutex;

use super::check::check_locked;
use super::{BackupError, CheckReport, Loss, salvage};
use crate::clicks::file::ClicksFile;
use crate::link::{DomainId, Host};
use crate::store::checkpoint::{self, CheckpointState};
use crate::store::disk::{Disk, Folder};
use crate::store::log::recover::recover;
use crate::store::log::{Batch, Log, Segment, segment};
use crate::store::record::Meta;
use crate::store::{Domain, OpenError, StoreEngine, StoreOptions};
use crate::sys::clock::UnixSecs;

const STAGING: &str = "repairing";
/// The staging folder gets this name, plus its first segment's number, once the log is complete.
const READY_PREFIX: &str = "repaired-";
const BATCH_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct RepairReport {
    /// Where the damaged log is kept. `None` if the log was intact.
    pub original: Option<PathBuf>,
    pub losses: Vec<Loss>,
    /// Placeholder names of the domains whose links were saved but whose own records were not.
    pub nameless_domains: Vec<Host>,
    pub removed_checkpoint: bool,
    pub rewrote_clicks: bool,
    /// The clicks file was missing, and an empty one was made.
    pub replaced_clicks: bool,
    pub after: CheckReport,
}

pub fn repair(data: &Path, now: UnixSecs) -> Result<RepairReport, BackupError> {
    let folder = Arc::new(Folder::lock(data)?);
    swap_in(&folder).map_err(OpenError::io(data))?;
    let (mut original, mut losses, mut nameless_domains) = (None, Vec::new(), Vec::new());
    let mut after = match check_locked(&folder) {
        Err(BackupError::Folder(OpenError::Damaged { .. })) => {
            let first = segment::list(folder.as_ref())?.last().map_or(1, |last| last + 2);
            let staging = Arc::new(folder.fresh_subfolder(STAGING)?);
            losses = copy_intact_records(&folder, &staging, first).inspect_err(|_| {
                // Half a copy is of no use, and a refused folder must stay as it was.
                let _ = fs::remove_dir_all(staging.path());
            })?;
            nameless_domains = finish_log(staging, now)?;
            original = Some(keep_original(&folder, now)?);
            let swap = || {
                folder.rename(STAGING, &format!("{READY_PREFIX}{first}"))?;
                folder.sync_folder()?;
                swap_in(&folder)
            };
            swap().map_err(OpenError::io(data))?;
            check_locked(&folder)?
        }
        checked => checked?,
    };
    let removed_checkpoint = matches!(after.checkpoint, CheckpointState::Faulty(_));
    if removed_checkpoint {
        folder.remove(checkpoint::FILE_NAME).map_err(OpenError::io(data))?;
        after.checkpoint = CheckpointState::Absent;
    }
    let (rewrote_clicks, replaced_clicks) = (after.damaged_clicks_bytes > 0, after.clicks_missing);
    if rewrote_clicks || replaced_clicks {
        let (mut file, totals) = ClicksFile::open(folder.clone(), |_| true)?;
        file.flush(&Mutex::new(totals)).map_err(OpenError::io(data))?;
        after = check_locked(&folder)?;
    }
    Ok(RepairReport {
        original,
        losses,
        nameless_domains,
        removed_checkpoint,
        rewrote_clicks,
        replaced_clicks,
        after,
    })
}

fn copy_intact_records(
    folder: &Folder,
    staging: &Arc<Folder>,
    first: u64,
) -> Result<Vec<Loss>, BackupError> {
    let numbers = segment::list(folder)?.into_iter();
    let formats =
        numbers.filter_map(|number| Some(Segment::open(folder, number).ok()?.header.format));
    Log::create(staging.as_ref(), first, formats.max().unwrap_or(1))?;
    let created =
        recover(staging.as_ref())?.ok_or_else(|| BackupError::NoData(staging.path().into()))?;
    let mut log = Log::resume(staging.clone(), created, StoreOptions::default().segment_bytes)?;
    let mut batch = Batch::of([Meta::LogStart(first)]);
    let mut records = 0;
    let losses = salvage(folder, |record| {
        if batch.bytes().len() >= BATCH_BYTES {
            log.append(&mut std::mem::take(&mut batch), records)?;
        }
        batch.out().extend_from_slice(record);
        records += 1;
        Ok(())
    })?;
    log.append(&mut batch, records)?;
    Ok(losses)
}

/// Names each domain whose record was lost, and skips the codes and IDs that may be in use.
fn finish_log(staging: Arc<Folder>, now: UnixSecs) -> Result<Vec<Host>, BackupError> {
    let mut engine = StoreEngine::open(staging, StoreOptions::default())?;
    let snapshot = engine.shared().snapshot();
    let catalog = snapshot.catalog();
    // The default domain gets its name from the base URL at the next start.
    let is_nameless =
        |id: &DomainId| catalog.domain(*id).is_none() && *id != catalog.default_domain();
    let nameless: BTreeSet<DomainId> =
        snapshot.links().map(|link| link.domain()).filter(is_nameless).collect();
    let placeholder = |id| {
        let host = Host::parse(&format!("lost-{id}.invalid")).expect("that is a host name");
        Domain::new(id, host)
    };
    let domains: Vec<Domain> = nameless.into_iter().map(placeholder).collect();
    engine.append(Batch::of(domains.iter().cloned().map(Meta::Domain)))?;
    engine.advance_counters(now)?;
    engine.seal()?;
    Ok(domains.into_iter().map(|domain| domain.host).collect())
}

/// Keeps the damaged segments in a new subfolder, as hard links, which take no space.
fn keep_original(folder: &Folder, now: UnixSecs) -> Result<PathBuf, OpenError> {
    let mut names = (now..).map(|number| format!("damaged-{number}"));
    let name = names.find(|name| !folder.path().join(name).exists()).unwrap_or_default();
    let kept = folder.fresh_subfolder(&name)?;
    for name in segment::list(folder)?.into_iter().map(segment::file_name) {
        let (from, to) = (folder.path().join(&name), kept.path().join(&name));
        let copy = |_| fs::copy(&from, &to).and_then(|_| fs::File::open(&to)?.sync_all());
        fs::hard_link(&from, &to).or_else(copy).map_err(OpenError::io(&to))?;
    }
    kept.sync_folder().map_err(OpenError::io(kept.path()))?;
    Ok(kept.path().into())
}

/// Puts a finished new log, if there is one, in place of the old. Safe to repeat.
fn swap_in(folder: &Folder) -> io::Result<()> {
    let names = folder.list()?;
    let ready = names
        .iter()
        .find_map(|name| Some((name, name.strip_prefix(READY_PREFIX)?.parse::<u64>().ok()?)));
    let Some((ready, first)) = ready else { return Ok(()) };
    let ready = folder.path().join(ready);
    for entry in fs::read_dir(&ready)? {
        let name = entry?.file_name();
        fs::rename(ready.join(&name), folder.path().join(name))?;
    }
    folder.sync_folder()?;
    for old in
        names.iter().filter(|name| segment::number_of(name).is_some_and(|number| number < first))
    {
        folder.remove(old)?;
    }
    folder.sync_folder()?;
    fs::remove_dir(ready)
}

impl fmt::Display for RepairReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.original.as_deref().map(Path::display) {
            Some(path) => writeln!(f, "Repaired the log. The damaged original is kept in {path}.")?,
            None => writeln!(f, "The log needed no repair.")?,
        }
        if !self.losses.is_empty() {
            writeln!(f, "Could not save:")?;
            self.losses.iter().try_for_each(|loss| writeln!(f, "  {loss}"))?;
            writeln!(
                f,
                "A change that was there is undone: a new link is gone, and an edited or deleted link, or a revoked key, is back as it was before."
            )?;
        } else if self.original.is_some() {
            writeln!(f, "Every record was saved.")?;
        }
        for host in &self.nameless_domains {
            writeln!(
                f,
                "A domain lost its name, and is now {host}. Add its real host to that domain's other_hosts."
            )?;
        }
        if self.removed_checkpoint {
            writeln!(f, "Deleted the faulty checkpoint, so the next start replays the whole log.")?;
        }
        if self.rewrote_clicks {
            writeln!(
                f,
                "Rewrote the damaged clicks file, so some totals may be too low. The original is kept as clicks.damaged."
            )?;
        }
        if self.replaced_clicks {
            writeln!(f, "The clicks file was missing, so totals start again from zero.")?;
        }
        self.after.fmt(f)
    }
}
