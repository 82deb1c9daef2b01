//! Hosts that no link may lead to, with their subdomains.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache, Guard};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use url::Host;

use crate::link::{self, host_of};

/// DNS cannot resolve a longer name, so none needs to be on the list.
const NAME_MAX_BYTES: usize = 255;
/// What a hosts file says of the machine itself.
const LOCAL_NAMES: [&str; 4] = ["localhost", "localhost.localdomain", "local", "broadcasthost"];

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
        let bytes =
            std::fs::read(path).map_err(|error| BlocklistError::Read(path.into(), error))?;
        Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)
    }

    pub fn parse(text: &str) -> Result<Self, BlocklistError> {
        let mut list = Self::default();
        for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
            let entry = line.split('#').next().unwrap_or_default().trim_matches(is_blank);
            if list.add_line(entry).is_none() {
                return Err(BlocklistError::Line {
                    line: index + 1,
                    text: entry.chars().take(100).collect(),
                });
            }
        }
        Ok(list)
    }

    /// A line has one host or, as in a hosts file, an address and then the names that it stands for.
    fn add_line(&mut self, line: &str) -> Option<()> {
        let words = Vec::from_iter(line.split(is_blank).filter(|word| !word.is_empty()));
        let is_address =
            |word: &str| word.split('%').next().is_some_and(|it| it.parse::<IpAddr>().is_ok());
        let is_local = |name: &str| {
            LOCAL_NAMES.contains(&name) || name.starts_with("ip6-") || name == "0.0.0.0"
        };
        match words[..] {
            [] => Some(()),
            // As it is left by a spreadsheet, or by a list in a program.
            [host] => self.add(host.trim_end_matches([',', ';']).trim_matches(['"', '\''])),
            [address, ref names @ ..]
                if is_address(address)
                    && !names.iter().any(|it| is_address(it) && !is_local(it)) =>
            {
                names.iter().filter(|name| !is_local(name)).try_for_each(|name| self.add(name))
            }
            _ => None,
        }
    }

    /// Takes only what a target's host can be, since anything else would silently block nothing.
    fn add(&mut self, entry: &str) -> Option<()> {
        let host = match entry.parse::<IpAddr>() {
            Ok(address) => address.to_string(),
            Err(_) => link::Host::parse(entry.trim_start_matches("*.").trim_matches('.'))
                .ok()?
                .to_string(),
        };
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => self.addresses.insert(address.to_canonical()),
            Err(_) => self.names.insert(host.into_bytes().into()),
        };
        Some(())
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

fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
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
    fn lists_are_read_as_people_save_and_publish_them() {
        for text in [
            "# my list\rads.example\rtrack.example\r",
            "\u{feff}ads.example,\r\n\"track.example\"\r\n",
            "127.0.0.1 localhost\nfe80::1%lo0 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0\tads.example track.example # two",
        ] {
            let list = Blocklist::parse(text).unwrap();
            assert!(
                list.blocks(b"http://ads.example") && list.blocks(b"http://track.example"),
                "{text}"
            );
            assert_eq!(list.host_count(), 2, "{text}");
        }
    }

    #[test]
    fn a_line_that_would_block_nothing_is_named() {
        for line in [
            "https://b.example/",
            "*b.example",
            "a.example b.example",
            "a.example,b.example",
            "192.0.2.1 192.0.2.2",
            "b\0",
        ] {
            let error = Blocklist::parse(&format!("a.example\r\n{line}")).unwrap_err();
            assert!(error.to_string().starts_with("line 2 "), "{line}");
        }
    }
}
