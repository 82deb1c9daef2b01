//! The file `stopped`, which says how far the log had come at its latest clean stop.
//!
//! A seal reveals damage before it, but not damage that destroys the seal too. This file does, as it
//! lies outside the log. A log only grows, so the file is never wrong, even when it is old.

use std::io;

use crate::store::OpenError;
use crate::store::disk::{Disk, read_whole, write_whole};
use crate::store::header::FileFormat;

pub const FILE_NAME: &str = "stopped";
const FORMAT: FileFormat<2> = FileFormat { magic: *b"SHOP-END", version: 1 };

/// Records that every batch before `sequence` is durable.
pub fn write(disk: &dyn Disk, salt: u64, sequence: u64) -> io::Result<()> {
    write_whole(disk, FILE_NAME, |file| file.write_at(&FORMAT.encode([salt, sequence]), 0))?;
    disk.sync_folder()
}

/// Returns the sequence number that the log with this salt is known to have reached, or 0.
pub fn reached(disk: &dyn Disk, salt: u64) -> Result<u64, OpenError> {
    let bytes = read_whole(disk, FILE_NAME).unwrap_or_default();
    match FORMAT.decode(&bytes, &disk.path().join(FILE_NAME)) {
        Ok((_, [of_salt, sequence])) if of_salt == salt => Ok(sequence),
        Err(newer @ OpenError::Newer { .. }) => Err(newer),
        _ => Ok(0),
    }
}
