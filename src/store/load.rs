//! Finds a folder's log and makes its index: from the checkpoint if that can be trusted, or else by a
//! replay of the whole log.

use std::sync::Arc;

use super::checkpoint::{self, CheckpointState, SavedCheckpoint};
use super::disk::Disk;
use super::index::Index;
use super::index::replay::rebuild;
use super::log::recover::{RecoveredLog, missing, recover};
use super::{OpenError, Snapshot, StoreOptions};

pub struct Loaded {
    pub found: RecoveredLog,
    pub index: Index,
    pub checkpoint: Option<SavedCheckpoint>,
}

/// What a folder holds, found without writing to it.
pub struct Inspection {
    pub snapshot: Snapshot,
    pub sealed: bool,
    pub torn_bytes: usize,
    pub checkpoint: CheckpointState,
}

/// Returns `None` if the folder has no log. It deletes a checkpoint that it does not use.
pub fn load(disk: &Arc<dyn Disk>, options: &StoreOptions) -> Result<Option<Loaded>, OpenError> {
    let resumed = if options.rebuild { Ok(None) } else { checkpoint::resume(disk, options) };
    let disk = &**disk;
    let resumed = resumed.unwrap_or_else(|cause| {
        tracing::warn!(%cause, "the checkpoint is not used, so the whole log is replayed");
        None
    });
    let (found, mut index, checkpoint) = match resumed {
        Some((found, index, checkpoint)) => (found, index, Some(checkpoint)),
        None => {
            let Some(found) = recover(disk)? else { return Ok(None) };
            let index = rebuild(&found.segments, options)?;
            (found, index, None)
        }
    };
    check_start(disk, &index)?;
    checkpoint::remove_unfinished(disk);
    if checkpoint.is_none() {
        checkpoint::remove(disk);
    }
    index.receipt_room = options.receipt_room;
    Ok(Some(Loaded { found, index, checkpoint }))
}

/// Verifies the whole log, and the checkpoint against it. `None` if the folder has no log.
pub fn inspect(disk: &dyn Disk, options: &StoreOptions) -> Result<Option<Inspection>, OpenError> {
    let Some(found) = recover(disk)? else { return Ok(None) };
    let (checkpoint, index) = checkpoint::compare(disk, &found.segments)?;
    let index = index.map_or_else(|| rebuild(&found.segments, options), Ok)?;
    check_start(disk, &index)?;
    Ok(Some(Inspection {
        snapshot: Snapshot::new(&index, found.tail.last_batch.end),
        sealed: found.tail.sealed,
        torn_bytes: found.tail.torn.len(),
        checkpoint,
    }))
}

fn check_start(disk: &dyn Disk, index: &Index) -> Result<(), OpenError> {
    let is_whole = index.segments.oldest().header.number <= index.log_start;
    if is_whole { Ok(()) } else { Err(missing(disk, index.log_start)) }
}
