//! The secret by which a server recognises the QUIC connections and tokens of its earlier runs.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::sys::{atomic_file, random};

const FILE: &str = "quic-key";

/// Reads the secret in the data folder, or makes one. It protects no traffic, so it never changes.
pub fn quic_secret(data: &Path) -> [u8; 32] {
    let path = data.join(FILE);
    let kept = fs::read(&path).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
    // A file system can fill a damaged file with zeros, which anyone could guess.
    kept.filter(|secret| secret != &[0; 32]).unwrap_or_else(|| {
        let secret = random::bytes();
        if let Err(error) = atomic_file::replace(&path, |file| file.write_all(&secret)) {
            tracing::warn!(%error, "cannot save {FILE}: after a crash, QUIC clients must time out");
        }
        secret
    })
}
