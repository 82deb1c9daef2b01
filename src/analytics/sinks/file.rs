//! Appends events to a file as lines of JSON, at least once.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;

use super::row::json_lines;
use super::{ClickRow, ClickSink};
use crate::analytics::{Error, Result};

/// The file sink. Clones share the open file.
#[derive(Clone)]
pub struct EventsFile {
    path: PathBuf,
    file: Arc<ArcSwap<File>>,
}

impl EventsFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), file: Arc::new(ArcSwap::from_pointee(open(path)?)) })
    }

    /// Opens the path again, after the file was rotated away. It does not wait for a write.
    pub fn reopen(&self) -> Result<()> {
        open(&self.path).map(|file| self.file.store(Arc::new(file)))
    }
}

fn open(path: &Path) -> Result<File> {
    let opened = File::options().read(true).append(true).create(true).mode(0o640).open(path);
    opened.map_err(|cause| Error::Invalid(format!("--events-file {}: {cause}", path.display())))
}

/// Appends all the lines or none, and syncs them, as the spool then lets go of them.
fn append(mut file: &File, lines: &[u8]) -> io::Result<()> {
    let before = file.metadata()?;
    if !before.is_file() {
        return file.write_all(lines);
    }
    // A crash may have left half a line.
    let mut last = [b'\n'];
    file.read_at(&mut last, before.len().saturating_sub(1))?;
    let lines = [if last == [b'\n'] { &b""[..] } else { b"\n" }, lines].concat();
    file.write_all(&lines).and_then(|()| file.sync_data()).inspect_err(|_| {
        file.set_len(before.len()).ok();
    })
}

impl ClickSink for EventsFile {
    fn name(&self) -> &'static str {
        "file"
    }

    fn send(&mut self, _: &str, rows: &[ClickRow<'_>]) -> anyhow::Result<()> {
        append(&self.file.load_full(), &json_lines(rows))
            .with_context(|| self.path.display().to_string())
    }
}
