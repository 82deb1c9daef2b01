//! Why a data folder does not open.

use std::io;
use std::path::PathBuf;

use super::Unavailable;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "the data folder {} is locked: it is in use by another shorthop process (stop that one, or give another --data)",
        .0.display()
    )]
    Locked(PathBuf),
    #[error(
        "{} has format version {found}, from a newer shorthop than this one, and was left untouched (upgrade shorthop)",
        path.display()
    )]
    Newer { path: PathBuf, found: u32 },
    #[error(
        "{} has a record at offset {offset} that only a newer shorthop understands, and was left untouched (upgrade shorthop)",
        path.display()
    )]
    NewerRecord { path: PathBuf, offset: usize },
    #[error(
        "{} is damaged at offset {offset}: {cause}. Restore a backup, or save what can be saved with: shorthop repair --data {}",
        path.display(),
        path.parent().unwrap_or(path).display()
    )]
    Damaged { path: PathBuf, offset: usize, cause: &'static str },
    #[error("cannot set up the data folder: {0}")]
    Setup(#[from] Unavailable),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

impl OpenError {
    pub fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}
