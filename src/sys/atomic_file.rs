//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};

/// How the names of temporary files begin. A crash may leave one behind.
pub const TEMPORARY_PREFIX: &str = ".shorthop-";

/// Returns the temporary files in `folder`: those being written, and those that a crash left.
pub fn temporary_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX))
        .map(|entry| entry.path())
}

/// Replaces the file at `path` with what `write` writes, durably and with mode 0600.
///
/// `write` gets a temporary file in the same folder. If it fails, that file is removed and `path`
/// is left as it was.
pub fn replace<T, E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut tempfile::NamedTempFile) -> Result<T, E>,
) -> Result<T, E> {
    let path = path::absolute(path)?;
    let folder = path.parent().ok_or(io::Error::from(io::ErrorKind::InvalidInput))?;
    let mut temporary = tempfile::NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, folder)?;
    let written = write(&mut temporary)?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path).map_err(|failure| failure.error)?;
    File::open(folder)?.sync_all()?;
    Ok(written)
}
