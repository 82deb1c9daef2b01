//! One authority's files in the data folder. A file that cannot be written is held in memory until
//! it can, because the authority limits how often it issues the same certificate.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::de::DeserializeOwned;

use crate::server::certificates::Certificate;
use crate::sys::atomic_file;
use crate::sys::metrics::{self, Gauge};

pub const ACCOUNT_FILE: &str = "account.json";
pub const STATE_FILE: &str = "state.json";
/// After a host's name: its private key and its chain.
pub const CERTIFICATE_SUFFIX: &str = ".pem";
/// After a host's name: its back-off and its time of renewal.
pub const HOST_STATE_SUFFIX: &str = ".due";

/// How long one kind of file work may hold up the schedule.
pub const TIME_SLICE: Duration = Duration::from_millis(300);
const RETRY_DELAY: Duration = Duration::from_secs(5);
const FAILURES_PER_SAVE_MAX: usize = 8;

pub struct AuthorityFolder {
    /// Made from the directory's URL, so that a staging certificate is never taken for a real one.
    pub name: String,
    path: PathBuf,
    unsaved: BTreeMap<String, UnsavedFile>,
    unsaved_count: Gauge,
}

struct UnsavedFile {
    bytes: Vec<u8>,
    failed_at: Option<Instant>,
}

impl AuthorityFolder {
    pub fn open(parent: &Path, directory: &url::Url) -> anyhow::Result<Self> {
        let place = &directory[url::Position::BeforeHost..url::Position::AfterPath];
        let name = place.replace(|letter| !is_name_letter(letter), "-");
        let path = parent.join(&name);
        (DirBuilder::new().recursive(true).mode(0o700).create(&path))
            .with_context(|| format!("cannot make {}", path.display()))?;
        // What a crash left half written may hold a private key.
        atomic_file::temporary_files(&path).for_each(|leftover| drop(fs::remove_file(leftover)));
        let help = "Certificates and other ACME files that wait to be written.";
        let unsaved_count = metrics::gauge("acme_unsaved_files", help, &[]);
        Ok(Self { name, path, unsaved: BTreeMap::new(), unsaved_count })
    }

    /// Returns the names of the files on the disk.
    pub fn list(&self) -> io::Result<impl Iterator<Item = String>> {
        let names = fs::read_dir(&self.path)?.flatten().map(|entry| entry.file_name());
        Ok(names.filter_map(|name| name.into_string().ok()).filter(|name| is_file_name(name)))
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        if let Some(file) = self.unsaved.get(name) {
            return Some(file.bytes.clone());
        }
        let read = fs::read(self.path.join(name));
        if let Some(error) = read.as_ref().err().filter(|it| it.kind() != ErrorKind::NotFound) {
            tracing::warn!(file = name, %error, "cannot read an ACME file");
        }
        read.ok()
    }

    /// Returns the default for a file that is missing or damaged.
    pub fn read_json<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        self.read(name).and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    /// Parses what the file `name` holds, or is to hold.
    pub fn parse_certificate(&self, name: &str, pem: &[u8]) -> anyhow::Result<Certificate> {
        let path = self.path.join(name);
        Ok(Certificate::parse((pem, &path), (pem, &path))?)
    }

    /// Replaces a file for readers at once, and on the disk at the next [`save`](Self::save).
    pub fn write(&mut self, name: &str, bytes: Vec<u8>) {
        self.unsaved.insert(name.into(), UnsavedFile { bytes, failed_at: None });
    }

    pub fn delete(&mut self, name: &str) -> io::Result<()> {
        self.unsaved.remove(name);
        match fs::remove_file(self.path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            deleted => deleted,
        }
    }

    /// Writes waiting files to the disk, for one time slice.
    pub fn save(&mut self) {
        let (began, mut failures, mut saved) = (Instant::now(), 0, Vec::new());
        // In reverse, a certificate comes before the state that says it was issued.
        for (name, file) in self.unsaved.iter_mut().rev() {
            if failures == FAILURES_PER_SAVE_MAX || began.elapsed() > TIME_SLICE {
                break;
            }
            if file.failed_at.is_some_and(|at| began < at + RETRY_DELAY) {
                continue;
            }
            match atomic_file::replace(&self.path.join(name), |to| to.write_all(&file.bytes)) {
                Ok(()) => saved.push(name.clone()),
                Err(error) => {
                    failures += 1;
                    if file.failed_at.replace(began).is_none() {
                        let message = "cannot save an ACME file, so it is kept in memory for now";
                        tracing::error!(file = name, %error, "{message}");
                    }
                }
            }
        }
        for name in saved {
            self.unsaved.remove(&name);
        }
        self.unsaved_count.set(self.unsaved.len() as i64);
    }
}

/// Whether `name` is one that we could have written, and so stays inside the folder.
pub fn is_file_name(name: &str) -> bool {
    name.chars().all(is_name_letter)
        && !name.starts_with('.')
        && (host_of_file(name).is_some() || [ACCOUNT_FILE, STATE_FILE].contains(&name))
}

pub fn host_of_file(name: &str) -> Option<&str> {
    name.strip_suffix(CERTIFICATE_SUFFIX).or(name.strip_suffix(HOST_STATE_SUFFIX))
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '.' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_from_the_database_cannot_leave_the_folder() {
        assert!(["a.example.pem", "a.example.due", ACCOUNT_FILE].into_iter().all(is_file_name));
        assert!(!["../a.pem", "/a.pem", "..", ".shorthop-a.pem", ""].into_iter().any(is_file_name));
    }
}
