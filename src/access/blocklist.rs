//! Hosts that no link may lead to, with their subdomains.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache, Guard};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use url::Host;

use crate::link::host_of;

/// DNS cannot resolve a longer name, so none needs to be on the list.
const NAME_MAX_BYTES: usize = 255;

#[derive(Debug, thiserror::Error)]
pub enum BlocklistError {
    #[error("cannot read the blocklist {}: {}", .0.display(), .1)]
    Read(PathBuf, std::io::Error),
    #[error(
        "line {line} of the blocklist: {text:?} is not a host (write one a line, such as example.com)"
    )]
    Line { line: usize, text: String },
}

#[derive(Debug, Default)]
pub struct Blocklist {
    names: FxHashSet<Box<[u8]>>,
    addresses: FxHashSet<IpAddr>,
}

impl Blocklist {
    pub fn read(path: &Path) -> Result<Self, BlocklistError> {
        let text = std::fs::read_to_string(path);
        Self::parse(&text.map_err(|error| BlocklistError::Read(path.into(), error))?)
    }

    pub fn parse(text: &str) -> Result<Self, BlocklistError> {
        let mut list = Self::default();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let entry = line.split('#').next().unwrap_or_default().trim();
            if !entry.is_empty() && list.add(entry).is_none() {
                return Err(BlocklistError::Line { line: index + 1, text: entry.into() });
            }
        }
        Ok(list)
    }

    fn add(&mut self, entry: &str) -> Option<bool> {
        if let Ok(address) = entry.parse::<IpAddr>() {
            return Some(self.addresses.insert(address.to_canonical()));
        }
        Some(match Host::parse(entry.trim_start_matches("*.").trim_matches('.')).ok()? {
            Host::Domain(name) => self.names.insert(name.into_bytes().into()),
            Host::Ipv4(address) => self.addresses.insert(address.into()),
            Host::Ipv6(address) => self.addresses.insert(address.to_canonical()),
        })
    }

    pub fn host_count(&self) -> usize {
        self.names.len() + self.addresses.len()
    }

    /// Whether a browser would take this stored target to a listed host.
    ///
    /// Allocates only for a host in an unusual spelling, such as `ex%61mple.com` or `0x7f.1`.
    #[inline]
    pub fn blocks(&self, target: &[u8]) -> bool {
        self.host_count() > 0 && host_of(target).is_some_and(|host| self.has_host(host))
    }

    fn has_host(&self, host: &str) -> bool {
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return self.addresses.contains(&address.to_canonical());
        }
        let name = host.trim_end_matches('.');
        let last_label = name.rsplit('.').next().unwrap_or_default();
        if !name.contains('%') && !last_label.starts_with(|c: char| c.is_ascii_digit()) {
            return self.has_name(name);
        }
        match Host::parse(host) {
            Ok(Host::Ipv4(address)) => self.addresses.contains(&address.into()),
            Ok(Host::Domain(name)) => self.has_name(name.trim_end_matches('.')),
            _ => false,
        }
    }

    fn has_name(&self, name: &str) -> bool {
        let tail = &name.as_bytes()[name.len().saturating_sub(NAME_MAX_BYTES)..];
        let mut buffer = [0; NAME_MAX_BYTES];
        let lower = &mut buffer[..tail.len()];
        lower.copy_from_slice(tail);
        lower.make_ascii_lowercase();
        let mut parents = memchr::memchr_iter(b'.', lower).map(|dot| &lower[dot + 1..]);
        self.names.contains(&*lower) || parents.any(|parent| self.names.contains(parent))
    }
}

/// The blocklist in force, which a reload replaces while it is being read.
#[derive(Default)]
pub struct SharedBlocklist {
    current: Arc<ArcSwap<Blocklist>>,
    /// Kept until the next reload, so that no worker has to free it.
    previous: Mutex<Arc<Blocklist>>,
}

/// One thread's copy of the current blocklist, which costs one load to keep up to date.
pub type CachedBlocklist = Cache<Arc<ArcSwap<Blocklist>>, Arc<Blocklist>>;

impl SharedBlocklist {
    pub fn load(&self) -> Guard<Arc<Blocklist>> {
        self.current.load()
    }

    pub fn cache(&self) -> CachedBlocklist {
        Cache::new(Arc::clone(&self.current))
    }

    /// Takes effect at once, for existing links too.
    pub fn replace(&self, blocklist: Blocklist) {
        *self.previous.lock() = self.current.swap(Arc::new(blocklist));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_listed_host_is_blocked() {
        let text = "# spam\nBad.example # why\n\nbücher.example\n192.0.2.1\n2001:db8::1";
        let list = Blocklist::parse(text).unwrap();
        let long = format!("http://{}bad.example", "a.".repeat(200));
        for target in [
            "https://bad.example",
            "HTTP://www.BAD.example.:8080/x",
            "https://b%61d%2Eexample?x",
            "https://@bad.example/",
            "https://xn--bcher-kva.example/",
            "http://0xc0.0.2.1/",
            "http://3221225985/",
            "http://[::ffff:192.0.2.1]/",
            "http://[2001:DB8:0::1]:80/",
            &long,
        ] {
            assert!(list.blocks(target.as_bytes()), "{target}");
        }
        for target in ["https://notbad.example", "https://bad.example.org/bad.example", "tel:1"] {
            assert!(!list.blocks(target.as_bytes()), "{target}");
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        let error = Blocklist::parse("a.example\nhttps://b.example/").unwrap_err();
        assert!(error.to_string().starts_with("line 2 "));
    }
}
