//! Files that appear whole or not at all.

use std::fs::File;
use std::io;
use std::path::{self, Path};

/// How the names of temporary files begin. A crash may leave one behind.
pub const TEMPORARY_PREFIX: &str = ".shorthop-";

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
