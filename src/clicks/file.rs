//! Reads and writes the clicks file. A flush appends the changed totals, or rewrites a long file.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::format::{self, Encoder, FILE_NAME, SkippedBytes};
use super::reserve;
use super::totals::ClickTotals;
use crate::link::LinkId;
use crate::store::OpenError;
use crate::store::disk::{self, Disk, File, FileReader, write_whole};

/// A rewrite takes about four bytes for each clicked link.
const BYTES_PER_LINK_BEFORE_REWRITE: u64 = 32;
const CHUNK_BYTES: usize = 100 << 10;
const DAMAGED_FILE_NAME: &str = "clicks.damaged";

pub struct ClicksFile {
    disk: Arc<dyn Disk>,
    /// The file and its length. `None` if the next flush must write it anew.
    open: Option<(Box<dyn File>, u64)>,
    /// Whether the disk may lack totals that are no longer marked as changed.
    needs_write: bool,
    /// A file below this size is never rewritten just to shrink it.
    pub rewrite_min_bytes: u64,
}

impl ClicksFile {
    /// Reads the totals of the links for which `exists` is true. Damage loses clicks but is no
    /// error.
    pub fn open(
        disk: Arc<dyn Disk>,
        exists: impl Fn(LinkId) -> bool,
    ) -> Result<(Self, ClickTotals), OpenError> {
        let mut totals = ClickTotals::default();
        let skipped = read(disk.as_ref(), |id, total| {
            if totals.get(id) > 0 || exists(id) {
                totals.raise(id, total);
            }
        })?;
        if skipped.missing {
            tracing::warn!(
                "the clicks file is missing, so totals start again from zero; no link is affected"
            );
        } else if skipped.damaged_bytes > 0 {
            let kept_in = disk.path().join(DAMAGED_FILE_NAME);
            tracing::warn!(bytes = skipped.damaged_bytes, kept_in = %kept_in.display(), "the clicks file is damaged, so some totals may be too low; no link is affected");
        } else if skipped.torn_bytes > 0 {
            tracing::warn!(
                bytes = skipped.torn_bytes,
                "the clicks file ends in a torn or damaged write, whose clicks are lost"
            );
        }
        let needs_write = skipped != SkippedBytes::default();
        if needs_write
            && !skipped.missing
            && let Err(cause) = copy_damaged(disk.as_ref())
        {
            tracing::warn!(%cause, "cannot keep a copy of the clicks file");
        }
        // What was read may exist only in the page cache, so the first flush rewrites the file.
        Ok((Self { disk, open: None, needs_write, rewrite_min_bytes: 1 << 20 }, totals))
    }

    /// Makes an empty file if there is none.
    pub fn create_if_absent(&mut self) -> io::Result<()> {
        if !self.disk.list()?.iter().any(|name| name == FILE_NAME) {
            self.needs_write = true;
            self.flush(&Mutex::default())?;
        }
        Ok(())
    }

    /// Makes the totals durable. The lock is held for a page at a time, and never while writing.
    pub fn flush(&mut self, totals: &Mutex<ClickTotals>) -> io::Result<()> {
        let changed = totals.lock().take_changed_pages();
        if changed.is_empty() && !self.needs_write {
            return Ok(());
        }
        self.needs_write = true;
        let max_bytes = self
            .rewrite_min_bytes
            .max(totals.lock().clicked_links() * BYTES_PER_LINK_BEFORE_REWRITE);
        let mut changed = changed.into_iter();
        let appended = self.open.take().filter(|(_, length)| *length < max_bytes).map(
            |(mut file, mut length)| {
                let changes = |page, out: &mut Encoder| {
                    totals.lock().take_changed(page, |id, total| out.push(id, total))
                };
                write_chunks(file.as_mut(), &mut length, chunks(&mut changed, changes))?;
                file.sync().map(|()| (file, length))
            },
        );
        // What was not appended is covered by a rewrite, now or at the next flush.
        changed.for_each(|page| totals.lock().take_changed(page, |_, _| {}));
        self.open = Some(appended.unwrap_or_else(|| self.rewrite(totals))?);
        self.needs_write = false;
        Ok(())
    }

    fn rewrite(&self, totals: &Mutex<ClickTotals>) -> io::Result<(Box<dyn File>, u64)> {
        let mut length = 0;
        let file = write_whole(self.disk.as_ref(), FILE_NAME, |file| {
            write_chunks(file, &mut length, whole_file(totals))
        })?;
        self.disk.sync_folder()?;
        Ok((file, length))
    }
}

fn write_chunks(
    file: &mut dyn File,
    length: &mut u64,
    mut chunks: impl Iterator<Item = Vec<u8>>,
) -> io::Result<()> {
    chunks.try_for_each(|chunk| {
        file.write_at(&chunk, *length).map(|()| *length += chunk.len() as u64)
    })
}

/// Encodes pages a chunk at a time, so that a flush needs no memory in proportion to the links.
fn chunks(
    mut pages: impl Iterator<Item = u64>,
    mut encode: impl FnMut(u64, &mut Encoder),
) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut chunk = Encoder::default();
        for page in pages.by_ref() {
            encode(page, &mut chunk);
            if chunk.bytes() >= CHUNK_BYTES {
                break;
            }
        }
        Some(chunk.finish()).filter(|chunk| !chunk.is_empty())
    })
}

/// Returns the bytes of a whole clicks file, a chunk at a time.
pub fn whole_file(totals: &Mutex<ClickTotals>) -> impl Iterator<Item = Vec<u8>> {
    let pages = totals.lock().pages();
    let all =
        |page, out: &mut Encoder| totals.lock().visit_page(page, |id, total| out.push(id, total));
    std::iter::once(format::header()).chain(chunks(pages.into_iter(), all))
}

/// Fails if the folder's clicks file is from a newer version.
pub fn check_version(disk: &dyn Disk) -> Result<(), OpenError> {
    let Ok(file) = FileReader::open(disk, FILE_NAME) else { return Ok(()) };
    let header = io::Read::take(file, format::header().len() as u64);
    format::read(header, &disk.path().join(FILE_NAME), |_, _| {}).map(drop)
}

/// Visits the totals in a folder's clicks file, if it has one.
pub fn read(disk: &dyn Disk, visit: impl FnMut(LinkId, u64)) -> Result<SkippedBytes, OpenError> {
    let path = disk.path().join(FILE_NAME);
    match FileReader::open(disk, FILE_NAME) {
        Ok(file) => format::read(file, &path, visit),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let names = disk.list().map_err(OpenError::io(disk.path()))?;
            let missing = names.iter().any(|name| name == reserve::FILE_NAME);
            Ok(SkippedBytes { missing, ..SkippedBytes::default() })
        }
        Err(error) => Err(OpenError::io(path)(error)),
    }
}

fn copy_damaged(disk: &dyn Disk) -> io::Result<()> {
    let damaged = FileReader::open(disk, FILE_NAME)?;
    write_whole(disk, DAMAGED_FILE_NAME, |file| disk::copy(damaged, file)).map(drop)
}
