//! A copy of the indexes on the disk, so that a start replays only the log's tail.
//!
//! The log stays the only truth. A checkpoint names the exact prefix of the log that it stands for,
//! and every block of it is verified before use. On any doubt, the log is replayed instead.

mod compare;
mod file;
mod head;
mod resume;
mod save;

pub use self::compare::CheckpointState;
pub(super) use self::compare::compare;
pub use self::file::FILE_NAME;
pub(super) use self::resume::{SavedCheckpoint, resume};
pub use self::save::PendingCheckpoint;
use super::disk::{Disk, TEMPORARY_SUFFIX};

/// Deletes the checkpoint, if there is one. One that stays by mistake is judged at the next start.
pub(super) fn remove(disk: &dyn Disk) {
    remove_if_present(disk, FILE_NAME);
}

/// Deletes what a crash left of a checkpoint that was being written.
pub(super) fn remove_unfinished(disk: &dyn Disk) {
    remove_if_present(disk, &format!("{FILE_NAME}{TEMPORARY_SUFFIX}"));
}

fn remove_if_present(disk: &dyn Disk, name: &str) {
    if disk.open(name).is_ok() {
        let _ = disk.remove(name);
    }
}
