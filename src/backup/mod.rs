//! Backup of a running server; restore, check and repair of a stopped one's folder.

mod archive;
mod check;
mod repair;
mod restore;
mod salvage;

use std::io;
use std::path::PathBuf;

pub use self::archive::{Backup, Manifest, verify};
pub use self::check::{CheckReport, check};
pub use self::repair::{RepairReport, repair};
pub use self::restore::restore;
pub use self::salvage::{Loss, salvage};
use crate::store::{OpenError, Unavailable};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Folder(#[from] OpenError),
    #[error("cannot write the data folder: {0}")]
    Write(#[from] Unavailable),
    #[error("{} is not a whole Shorthop backup: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} holds no Shorthop data (give the server's folder with --data)", .0.display())]
    NoData(PathBuf),
    #[error("{} already holds data, and was left untouched (restore into a new folder, or move this one away)", .0.display())]
    Occupied(PathBuf),
    #[error("cannot copy the analytics: {0}")]
    Analytics(#[from] crate::analytics::Error),
}
