//! The file `clicks.reserve`, which holds disk space while the server runs. It is emptied at a
//! stop, so that the last flush and the log's seal have room on a disk that has filled up.
//!
//! It is made only once there is a clicks file, and so also shows that the folder had one.

use std::io;
use std::sync::Arc;

use crate::store::disk::{Disk, File};

pub const FILE_NAME: &str = "clicks.reserve";
const MIN_BYTES: u64 = 128 << 10;
/// Twice what a rewrite of the clicks file usually takes.
const BYTES_PER_CLICKED_LINK: u64 = 8;

pub struct Reserve {
    disk: Arc<dyn Disk>,
    file: Option<Box<dyn File>>,
    bytes: u64,
}

impl Reserve {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, file: None, bytes: 0 }
    }

    /// Holds enough space to write the totals of this many links, if the disk can spare it.
    pub fn cover(&mut self, clicked_links: u64) -> io::Result<()> {
        let wanted =
            (clicked_links * BYTES_PER_CLICKED_LINK).next_multiple_of(MIN_BYTES) + MIN_BYTES;
        let file = match &mut self.file {
            Some(file) => file,
            // The space that a killed server held must not be given up.
            unopened => {
                unopened.insert(self.disk.open(FILE_NAME).or_else(|_| self.disk.create(FILE_NAME))?)
            }
        };
        let growth = wanted.saturating_sub(self.bytes);
        if growth > 0 && self.disk.free_bytes().is_none_or(|free| free >= 2 * growth) {
            file.allocate(wanted)?;
            self.bytes = wanted;
        }
        Ok(())
    }

    /// Gives the space back.
    pub fn release(self) -> io::Result<()> {
        self.disk.open(FILE_NAME)?.truncate(0)
    }
}
