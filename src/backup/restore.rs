//! Makes a data folder from a backup.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::{BackupError, Manifest, archive};
use crate::store::disk::{self, Disk, Folder};
use crate::store::log::segment;
use crate::store::{OpenError, StoreEngine, StoreOptions};
use crate::sys::clock::UnixSecs;

const STAGING: &str = "restoring";

/// Restores into a folder that holds no log. Nothing appears there until all is verified.
pub fn restore(file: &Path, data: &Path, now: UnixSecs) -> Result<Manifest, BackupError> {
    let folder = Folder::create_and_lock(data)?;
    if !segment::list(&folder)?.is_empty() {
        return Err(BackupError::Occupied(data.into()));
    }
    let staging = Arc::new(folder.fresh_subfolder(STAGING)?);
    let restored = unpack(file, &staging, now).and_then(|manifest| {
        move_into_place(&staging, &folder).map_err(OpenError::io(data))?;
        Ok(manifest)
    });
    // What is left in it is of no use either way.
    let _ = fs::remove_dir_all(staging.path());
    restored
}

fn unpack(file: &Path, staging: &Arc<Folder>, now: UnixSecs) -> Result<Manifest, BackupError> {
    let manifest = archive::read(file, |name, contents| match name.split_once('/') {
        Some((subfolder, name)) => extract(&staging.fresh_subfolder(subfolder)?, name, contents),
        None => extract(staging, name, contents),
    })?;
    if segment::list(staging.as_ref())?.is_empty() {
        let cause = io::Error::other("it holds no log");
        return Err(BackupError::Unreadable { path: file.into(), cause });
    }
    let mut engine = StoreEngine::open(staging.clone(), StoreOptions::default())?;
    engine.advance_counters(now)?;
    engine.seal()?;
    Ok(manifest)
}

fn extract(folder: &Folder, name: &str, contents: &mut dyn Read) -> Result<(), OpenError> {
    let copy = || {
        let mut file = folder.create(name)?;
        disk::copy(contents, file.as_mut())?;
        file.sync()?;
        folder.sync_folder()
    };
    copy().map_err(OpenError::io(folder.path().join(name)))
}

/// Moves the files into place: the log last and in order, so that no server starts on half of them.
fn move_into_place(staging: &Folder, folder: &Folder) -> io::Result<()> {
    let mut names = staging.list()?;
    names.sort_by_key(|name| segment::number_of(name));
    for name in names {
        let to = folder.path().join(&name);
        if to.is_dir() {
            // Analytics of some other log, whose link IDs mean nothing to this one.
            fs::remove_dir_all(&to)?;
        }
        fs::rename(staging.path().join(name), to)?;
        folder.sync_folder()?;
    }
    Ok(())
}
