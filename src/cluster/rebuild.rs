//! Builds a new log beside the live one, which goes on serving, and then swaps the two.
//!
//! The name of the new log's folder says how far the swap has come, so that a start can finish it:
//! `rebuild` (not begun), `rebuilt` (moving the old log out), `rebuilt-in` (moving the new one in).

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::databases::{Database, Databases};
use super::poll::poll_page;
use super::{Error, Result};
use crate::store::disk::{Disk, Folder};
use crate::store::log::segment;
use crate::store::upstream::SharedEngine;
use crate::store::{OpenError, StoreEngine, StoreOptions};
use crate::sys::clock::unix_now;

const BUILDING: &str = "rebuild";
const BUILT: &str = "rebuilt";
const MOVING_IN: &str = "rebuilt-in";
const MOVED_OUT: &str = "former-log";

/// What becomes of the log that is replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum OldLog {
    /// Keep it, as it may hold the only copy of acknowledged links.
    Keep,
    Delete,
}

pub struct Rebuild {
    data: PathBuf,
    options: StoreOptions,
    old_log: OldLog,
    phase: RebuildPhase,
}

enum RebuildPhase {
    NotStarted,
    Building(SharedEngine),
    Swapping,
}

impl Rebuild {
    pub fn new(data: &Path, options: StoreOptions, old_log: OldLog) -> Self {
        Self { data: data.into(), options, old_log, phase: RebuildPhase::NotStarted }
    }

    /// Applies a page of each followed database to the new log. Returns how many records are left.
    pub fn step(&mut self, databases: &Databases) -> Result<u64> {
        match &mut self.phase {
            RebuildPhase::NotStarted => {
                let path = self.data.join(BUILDING);
                remove_folder(&path).map_err(OpenError::io(&path))?;
                let folder = Arc::new(Folder::create_and_lock(&path)?);
                let engine = StoreEngine::open_without_setup(folder, self.options.clone())?;
                self.phase = RebuildPhase::Building(Arc::new(engine.into()));
                self.step(databases)
            }
            RebuildPhase::Building(engine) => {
                let poll = |database: &Database| poll_page(databases, database, engine);
                // The first one's page may bring further databases.
                let result = poll(&databases.first).and_then(|behind| {
                    databases
                        .layout()
                        .followed()
                        .skip(1)
                        .try_fold(behind, |sum, it| Ok(sum + poll(it)?))
                });
                if result == Err(Error::Rewound) {
                    self.phase = RebuildPhase::NotStarted;
                }
                result
            }
            RebuildPhase::Swapping => Ok(0),
        }
    }

    pub fn has_other_secrets_than(&self, live: &StoreEngine) -> bool {
        matches!(&self.phase, RebuildPhase::Building(new) if new.lock().secrets() != live.secrets())
    }

    /// Replaces the live log with the new one. It can be called again after a failure.
    pub fn swap_into(&mut self, live: &mut StoreEngine, disk: &Arc<dyn Disk>) -> Result<()> {
        let data = &self.data;
        if let RebuildPhase::Building(engine) = &mut self.phase {
            engine.lock().seal()?;
            rename(&data.join(BUILDING), &data.join(BUILT)).map_err(OpenError::io(data))?;
            self.phase = RebuildPhase::Swapping;
        }
        finish_swap(data, self.old_log)?;
        Ok(live.reopen(disk.clone())?)
    }
}

/// Finishes a swap, if one was begun.
pub fn finish_swap(data: &Path, old_log: OldLog) -> Result<(), OpenError> {
    let [built, moving_in, moved_out] = [BUILT, MOVING_IN, MOVED_OUT].map(|name| data.join(name));
    let finish = || {
        if built.exists() {
            fs::create_dir_all(&moved_out)?;
            move_segments(data, &moved_out)?;
            rename(&built, &moving_in)?;
        }
        if moving_in.exists() {
            move_segments(&moving_in, data)?;
            remove_folder(&moving_in)?;
        }
        if old_log == OldLog::Keep && moved_out.exists() {
            let names = (unix_now()..).map(|time| data.join(format!("{MOVED_OUT}-{time}")));
            let kept_in = names.take(1000).find(|name| !name.exists()).unwrap_or_default();
            rename(&moved_out, &kept_in)?;
            tracing::warn!(kept_in = %kept_in.display(), "the former log is kept, for export");
        }
        remove_folder(&moved_out)?;
        remove_folder(&data.join(BUILDING))
    };
    finish().map_err(OpenError::io(data))
}

fn move_segments(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if name.to_str().and_then(segment::number_of).is_some() {
            fs::rename(from.join(&name), to.join(&name))?;
        }
    }
    [to, from].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    File::open(to.parent().unwrap_or(to))?.sync_all()
}

fn remove_folder(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_dir_all(path) } else { Ok(()) }
}
