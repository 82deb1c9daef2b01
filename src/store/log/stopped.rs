//! The file `stopped`, which says how far the log had come at its latest clean stop.
//!
//! A seal shows damage before it, but not damage that takes the seal too. This witness lies outside
//! the log. A log only moves on, so the witness stays true, and the log needs it for nothing else.

use std::io;
use std::os::unix::fs::FileExt;

use crate::store::disk::{Disk, write_whole};
use crate::store::header::Format;

pub const FILE_NAME: &str = "stopped";
const FORMAT: Format<2> = Format { magic: *b"SHOP-END", version: 1 };

/// Says that every batch before `sequence` is durable.
pub fn write(disk: &dyn Disk, salt: u64, sequence: u64) -> io::Result<()> {
    write_whole(disk, FILE_NAME, |file| file.write_at(&FORMAT.encode([salt, sequence]), 0))?;
    disk.sync_folder()
}

/// The sequence number that the log with this salt is known to have reached, or 0.
pub fn reached(disk: &dyn Disk, salt: u64) -> u64 {
    let read = || {
        let mut bytes = [0; Format::<2>::BYTES];
        disk.open(FILE_NAME).ok()?.contents().read_exact_at(&mut bytes, 0).ok()?;
        FORMAT.decode(&bytes, disk.path()).ok()
    };
    read().filter(|[of_salt, _]| *of_salt == salt).map_or(0, |[_, sequence]| sequence)
}
