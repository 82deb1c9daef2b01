//! The ID under which a node reports its cumulative clicks.
//!
//! A copied or restored folder holds counts that its original has reported, and a node whose slots
//! changed would report totals without the links that it gave up. Both must count from zero
//! under a new ID. The ID's file also holds its own inode number, which reveals a copy.

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::analytics::ROLLUPS_FILE;
use crate::clicks::format::FILE_NAME as CLICKS_FILE;
use crate::clicks::reserve::FILE_NAME as RESERVE_FILE;
use crate::store::OpenError;
use crate::sys::{atomic_file, random};

const NODE_FILE: &str = "node";
const OLD_COUNTS_FOLDER: &str = "former-counts";

/// Returns the folder's ID. If it has no valid one, sets its counts aside and creates one.
pub fn load_or_create(data: &Path, slots: &Range<u16>) -> Result<i64, OpenError> {
    let path = data.join(NODE_FILE);
    let stored = match fs::read(&path).and_then(|bytes| Ok((bytes, fs::metadata(&path)?))) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        read => Some(read.map_err(OpenError::io(&path))?),
    };
    let id = stored.and_then(|(bytes, file)| {
        let text = String::from_utf8(bytes).ok()?;
        let id = text.split(' ').next()?.parse().ok()?;
        (text == file_text(id, slots, &file)).then_some(id)
    });
    if let Some(id) = id {
        return Ok(id);
    }
    set_counts_aside(data).map_err(OpenError::io(data))?;
    create(data, slots)
}

/// Stores and returns a new ID. The folder must hold no counts that were reported before.
pub fn create(data: &Path, slots: &Range<u16>) -> Result<i64, OpenError> {
    let id = (random::number() >> 1) as i64;
    let path = data.join(NODE_FILE);
    let written = atomic_file::replace(&path, |file| {
        let text = file_text(id, slots, &file.as_file().metadata()?);
        file.write_all(text.as_bytes())
    });
    written.map(|()| id).map_err(OpenError::io(path))
}

fn file_text(id: i64, slots: &Range<u16>, file: &fs::Metadata) -> String {
    let created = file.created().ok().and_then(|created| created.duration_since(UNIX_EPOCH).ok());
    format!("{id} {slots:?} {} {}\n", file.ino(), created.unwrap_or_default().as_nanos())
}

fn set_counts_aside(data: &Path) -> io::Result<()> {
    let rollups = ["", "-wal", "-shm"].map(|suffix| format!("{ROLLUPS_FILE}{suffix}"));
    let files = rollups
        .iter()
        .map(String::as_str)
        .chain([RESERVE_FILE, CLICKS_FILE])
        .map(|name| data.join(name));
    let files: Vec<_> = files.filter(|file| file.exists()).collect();
    let aside = data.join(OLD_COUNTS_FOLDER);
    if files.is_empty() {
        return Ok(());
    }
    if aside.exists() {
        fs::remove_dir_all(&aside)?;
    }
    fs::create_dir(&aside)?;
    for file in files {
        fs::rename(&file, aside.join(file.file_name().unwrap_or_default()))?;
        fs::File::open(file.parent().unwrap_or(data))?.sync_all()?;
    }
    tracing::info!("this folder is a copy, or has other slots now, so its counts begin anew");
    Ok(())
}
