//! The admin key in the data folder, which is also the way back in when all keys are lost.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Role, authenticate, issue_key};
use crate::link::KeyId;
use crate::store::{Key, Store, Submitter, Unavailable};
use crate::sys::atomic_file;
use crate::sys::clock::UnixSecs;

#[derive(Debug, thiserror::Error)]
pub enum AdminKeyError {
    #[error("cannot store a new admin key: {0}")]
    Store(#[from] Unavailable),
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
}

/// Leaves a working admin key in the file at `path`, and returns the key's ID if it had to make one.
///
/// The key is committed before the file is written, so a crash in between leaves only a key that
/// no one knows, and the next start makes another.
pub fn ensure_admin_key(
    store: &Store,
    path: &Path,
    now: UnixSecs,
) -> Result<Option<KeyId>, AdminKeyError> {
    let file_error = |error| AdminKeyError::File(path.into(), error);
    let contents = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(file_error)?,
    };
    let contents = String::from_utf8_lossy(&contents);
    if authenticate(store.view().catalog(), contents.trim(), now)
        .is_some_and(|key| key.role == Role::Admin)
    {
        return Ok(None);
    }
    // It has no author, as a start by itself must leave the log in the format that it has.
    let model = Key::new(KeyId(0), "admin".into(), Role::Admin, now);
    let (key, token) = issue_key(store, (Submitter::default, None), model)?;
    atomic_file::replace(path, |file| writeln!(file, "{token}")).map_err(file_error)?;
    Ok(Some(key.id))
}
