//! The node's incarnation: the number under which its cumulative clicks are reported.
//!
//! A copied or restored folder holds counts that its original has reported, and a node with other
//! slots would report totals without the links that it gave up. Both must start again from zero,
//! under a new number. The file that holds the number also holds its own inode, to notice a copy.

use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::analytics::ROLLUPS_FILE;
use crate::clicks::format::FILE_NAME as CLICKS_FILE;
use crate::store::OpenError;
use crate::sys::{atomic_file, random};

const NODE_FILE: &str = "node";
const SET_ASIDE: &str = "former-counts";

/// The folder's number, or a new one with its counts set aside.
pub fn resume(data: &Path, slots: &Range<u16>) -> Result<i64, OpenError> {
    let path = data.join(NODE_FILE);
    let held = fs::read_to_string(&path).ok().zip(fs::metadata(&path).ok());
    let number = held.and_then(|(text, file)| {
        let number = text.split(' ').next()?.parse().ok()?;
        (text == contents(number, slots, &file)).then_some(number)
    });
    match number {
        Some(number) => Ok(number),
        None => {
            set_counts_aside(data).map_err(OpenError::io(data)).and_then(|()| renew(data, slots))
        }
    }
}

/// A new number, for counts that have never been reported.
pub fn renew(data: &Path, slots: &Range<u16>) -> Result<i64, OpenError> {
    let number = (random::number() >> 1) as i64;
    let path = data.join(NODE_FILE);
    let written = atomic_file::replace(&path, |file| {
        let text = contents(number, slots, &file.as_file().metadata()?);
        file.write_all(text.as_bytes())
    });
    written.map(|()| number).map_err(OpenError::io(path))
}

fn contents(number: i64, slots: &Range<u16>, file: &fs::Metadata) -> String {
    let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    format!("{number} {slots:?} {} {}\n", file.ino(), born.unwrap_or_default().as_nanos())
}

fn set_counts_aside(data: &Path) -> io::Result<()> {
    let rollups = ["", "-wal", "-shm"].map(|suffix| format!("{ROLLUPS_FILE}{suffix}"));
    let files = rollups.iter().map(String::as_str).chain([CLICKS_FILE]).map(|name| data.join(name));
    let (files, aside): (Vec<_>, _) =
        (files.filter(|file| file.exists()).collect(), data.join(SET_ASIDE));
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
