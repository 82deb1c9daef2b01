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
    let path = disk.path().join(FILE_NAME);
    let found = match read_whole(disk, FILE_NAME) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        read => read.map_err(OpenError::io(&path)).and_then(|bytes| FORMAT.decode(&bytes, &path)),
    };
    match found {
        Ok((_, [of_salt, sequence])) => Ok(if of_salt == salt { sequence } else { 0 }),
        Err(newer @ OpenError::Newer { .. }) => Err(newer),
        Err(_) => {
            let file = path.display();
            tracing::warn!(%file, "this file is unreadable, so a loss of the log's end would go unnoticed");
            Ok(0)
        }
    }
}
