//! The backup file: a tar archive of the version, the data files, and a manifest with their checksums.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::BackupError;
use crate::analytics::{Analytics, ROLLUPS_FILE};
use crate::clicks::{self, Clicks};
use crate::store::log::{SegmentHeader, batch, segment};
use crate::store::{FORMAT_VERSION, OpenError, Snapshot, Store};
use crate::sys::clock::UnixSecs;

const VERSION_FILE: &str = "shorthop-backup-version";
const MANIFEST_FILE: &str = "manifest.json";
const SMALL_FILE_MAX_BYTES: u64 = 16 << 20;

/// The manifest of a backup: what it holds, and the checksums of its files.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub made_at: UnixSecs,
    pub links: u64,
    /// Whether there were rollups that could not be copied.
    pub stats_left_out: bool,
    /// The xxh3-128 of each data file.
    checksums: BTreeMap<String, String>,
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let made_at = jiff::Timestamp::from_second(self.made_at as i64).unwrap_or_default();
        write!(f, "{} link{} as of {made_at}", self.links, if self.links == 1 { "" } else { "s" })?;
        if self.stats_left_out {
            f.write_str(", without stats (the server's log says why)")
        } else {
            Ok(())
        }
    }
}

/// A running server's data as of one moment, ready to be written at the reader's pace.
pub struct Backup {
    made_at: UnixSecs,
    snapshot: Snapshot,
    clicks: Vec<u8>,
    rollups: Option<File>,
    stats_left_out: bool,
}

impl Backup {
    pub fn take(
        store: &Store,
        clicks: &Clicks,
        analytics: Option<&Analytics>,
        now: UnixSecs,
    ) -> Result<Self, BackupError> {
        let (snapshot, clicks) = (store.snapshot(), clicks.to_file());
        let folder = store.disk().path();
        let rollups = match analytics {
            // Links matter more than stats, and a full disk is when a backup is wanted most.
            Some(analytics) => copy_rollups(analytics, folder)
                .inspect_err(|cause| tracing::warn!(%cause, "the backup has no stats"))
                .ok(),
            // With analytics off nothing writes them, and they may be wanted again.
            None => File::open(folder.join(ROLLUPS_FILE))
                .inspect_err(|cause| {
                    if cause.kind() != io::ErrorKind::NotFound {
                        tracing::warn!(%cause, "the backup has no stats");
                    }
                })
                .ok(),
        };
        // Damage since the server started must be reported now, not on the day of the restore.
        for (name, bytes) in snapshot.files() {
            check_segment(bytes, &folder.join(name))?;
        }
        let stats_left_out = analytics.is_some() && rollups.is_none();
        Ok(Self { made_at: now, snapshot, clicks, rollups, stats_left_out })
    }

    pub fn write(self, out: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(out);
        let mut add = |name: &str, bytes: u64, contents: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes);
            header.set_mode(0o600);
            header.set_mtime(self.made_at);
            let mut contents = Hashing::new(contents);
            archive.append_data(&mut header, name, &mut contents)?;
            io::Result::Ok((name.to_owned(), contents.checksum()))
        };
        // A program that cannot read the log must refuse the backup.
        let version = format!("{}\n", self.snapshot.format());
        add(VERSION_FILE, version.len() as u64, &mut version.as_bytes())?;
        let files =
            self.snapshot.files().chain([(clicks::format::FILE_NAME.into(), &self.clicks[..])]);
        let mut checksums: BTreeMap<_, _> = files
            .map(|(name, mut bytes)| add(&name, bytes.len() as u64, &mut bytes))
            .collect::<io::Result<_>>()?;
        if let Some(mut rollups) = self.rollups {
            checksums.extend([add(ROLLUPS_FILE, rollups.metadata()?.len(), &mut rollups)?]);
        }
        let manifest = serde_json::to_vec_pretty(&Manifest {
            made_at: self.made_at,
            links: self.snapshot.len(),
            stats_left_out: self.stats_left_out,
            checksums,
        })?;
        add(MANIFEST_FILE, manifest.len() as u64, &mut &manifest[..])?;
        archive.finish()
    }
}

fn check_segment(bytes: &[u8], path: &Path) -> Result<(), OpenError> {
    SegmentHeader::decode(bytes, path)?;
    let intact = batch::batches(bytes, segment::HEADER_BYTES)
        .take_while(|(_, place)| batch::is_intact(&bytes[place.clone()]));
    let offset = intact.last().map_or(segment::HEADER_BYTES, |(_, place)| place.end);
    let damaged = OpenError::Damaged { path: path.into(), offset, cause: batch::BAD_CHECKSUM };
    if offset == bytes.len() { Ok(()) } else { Err(damaged) }
}

/// Copies the rollups. The copy is already unlinked, so it is gone when the backup ends.
fn copy_rollups(analytics: &Analytics, folder: &Path) -> Result<File, BackupError> {
    // Copies take turns in one folder, so each clears away what a crash left of the last.
    static SCRATCH: Mutex<()> = Mutex::new(());
    let (_turn, scratch) = (SCRATCH.lock(), folder.join("backup.tmp"));
    let _ = fs::remove_dir_all(&scratch);
    fs::create_dir(&scratch).map_err(OpenError::io(&scratch))?;
    let path = scratch.join("rollups");
    let copied = analytics.backup(&path).map(|()| File::open(&path));
    let _ = fs::remove_dir_all(&scratch);
    Ok(copied?.map_err(OpenError::io(path))?)
}

/// Checks that a backup file is whole.
pub fn verify(path: &Path) -> Result<Manifest, BackupError> {
    read(path, |_, _| Ok(()))
}

/// Passes each data file to `take`. Checksums are verified last, so trust nothing on an error.
pub(super) fn read(
    path: &Path,
    mut take: impl FnMut(&str, &mut dyn Read) -> Result<(), OpenError>,
) -> Result<Manifest, BackupError> {
    let unreadable = |cause| BackupError::Unreadable { path: path.into(), cause };
    let invalid = |cause: &str| unreadable(io::Error::other(cause));
    let mut archive =
        tar::Archive::new(BufReader::new(File::open(path).map_err(OpenError::io(path))?));
    let mut entries = archive.entries().map_err(unreadable)?;
    match entries.next().and_then(|entry| version_in(entry.ok()?)) {
        None => return Err(invalid("it does not start as one does")),
        Some(found) if found > FORMAT_VERSION => {
            return Err(OpenError::Newer { path: path.into(), found }.into());
        }
        Some(_) => {}
    }
    let mut checksums = BTreeMap::new();
    for entry in entries {
        let entry = entry.map_err(|_| invalid("it is damaged or cut short"))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if name == MANIFEST_FILE {
            let parsed = serde_json::from_reader(BufReader::new(entry.take(SMALL_FILE_MAX_BYTES)));
            let manifest: Manifest = parsed.map_err(|_| invalid("its manifest is damaged"))?;
            return if manifest.checksums == checksums {
                Ok(manifest)
            } else {
                Err(invalid("it is damaged: a file in it fails its checksum"))
            };
        }
        // Only these names, so that no archive can write outside the folder.
        if segment::number_of(&name).is_none()
            && name != clicks::format::FILE_NAME
            && name != ROLLUPS_FILE
        {
            return Err(invalid(&format!("it holds the unknown file {name:?}")));
        }
        let mut contents = Hashing::new(entry);
        take(&name, &mut contents)?;
        io::copy(&mut contents, &mut io::sink()).map_err(unreadable)?;
        checksums.insert(name, contents.checksum());
    }
    Err(invalid("it is cut short"))
}

fn version_in(entry: tar::Entry<'_, impl Read>) -> Option<u32> {
    if *entry.path_bytes() != *VERSION_FILE.as_bytes() {
        return None;
    }
    io::read_to_string(entry.take(SMALL_FILE_MAX_BYTES)).ok()?.trim().parse().ok()
}

struct Hashing<R> {
    inner: R,
    hasher: Xxh3,
}

impl<R> Hashing<R> {
    fn new(inner: R) -> Self {
        Self { inner, hasher: Xxh3::new() }
    }

    fn checksum(&self) -> String {
        format!("{:032x}", self.hasher.digest128())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}
