//! The file `stopped`, which says how far the log had come at its latest clean stop.
//!
//! A seal shows damage before it, but not damage that takes the seal too. This witness lies outside
//! the log. A log only moves on, so the witness stays true, and the log needs it for nothing else.

use std::io;

use crate::store::OpenError;
use crate::store::disk::{Disk, read_whole, write_whole};
use crate::store::header::Format;

pub const FILE_NAME: &str = "stopped";
const FORMAT: Format<2> = Format { magic: *b"SHOP-END", version: 1 };

/// Says that every batch before `sequence` is durable.
pub fn write(disk: &dyn Disk, salt: u64, sequence: u64) -> io::Result<()> {
    write_whole(disk, FILE_NAME, |file| file.write_at(&FORMAT.encode([salt, sequence]), 0))?;
    disk.sync_folder()
}

/// The sequence number that the log with this salt is known to have reached, or 0.
pub fn reached(disk: &dyn Disk, salt: u64) -> Result<u64, OpenError> {
    let bytes = read_whole(disk, FILE_NAME).unwrap_or_default();
    match FORMAT.decode(&bytes, &disk.path().join(FILE_NAME)) {
        Ok((_, [of_salt, sequence])) if of_salt == salt => Ok(sequence),
        Err(newer @ OpenError::Newer { .. }) => Err(newer),
        _ => Ok(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::disk::Folder;

    #[test]
    fn the_first_format_is_read_and_a_later_one_refused() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Folder::lock(folder.path()).unwrap();
        let mut bytes = *include_bytes!("../../../tests/fixtures/format-1/stopped");
        std::fs::write(folder.path().join(FILE_NAME), bytes).unwrap();
        assert_eq!((reached(&disk, 7).unwrap(), reached(&disk, 8).unwrap()), (42, 0));

        (bytes[8], bytes[39]) = (2, !bytes[39]);
        std::fs::write(folder.path().join(FILE_NAME), bytes).unwrap();
        assert!(matches!(reached(&disk, 7), Err(OpenError::Newer { found: 2, .. })));
    }
}
