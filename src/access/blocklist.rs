//! Hosts and URL prefixes that no link may lead to. Both cover a host's subdomains.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache, Guard};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use url::{Host, Position, Url};

use super::prefixes::Prefixes;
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
        "line {line} of the blocklist: {text:?} is not a host or a URL (write one a line, such as example.com or https://example.com/page)"
    )]
    Line { line: usize, text: String },
}

#[derive(Debug, Default)]
pub struct Blocklist {
    /// By the keys that [`any_key`] gives.
    hosts: FxHashSet<Box<[u8]>>,
    prefixes: FxHashMap<Box<[u8]>, Prefixes>,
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
            let entry = without_comment(line).trim_matches(is_blank);
            if list.add_line(entry).is_none() {
                return Err(BlocklistError::Line {
                    line: index + 1,
                    text: entry.chars().take(100).collect(),
                });
            }
        }
        list.prefixes.values_mut().for_each(Prefixes::prepare);
        Ok(list)
    }

    /// Returns a list of one host, or `None` if that is none.
    pub fn of_host(host: &str) -> Option<Self> {
        Some(Self { hosts: FxHashSet::from_iter([key_of(host)?]), ..Self::default() })
    }

    /// A line has one host or URL or, as in a hosts file, an address and then the names that it stands for.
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

    fn add(&mut self, entry: &str) -> Option<()> {
        if !entry.contains('/') {
            self.hosts.insert(key_of(entry)?);
            return Some(());
        }
        // A network would be taken for a path, and would silently block nothing.
        entry.parse::<ipnet::IpNet>().err()?;
        let has_scheme = entry.split('/').next().filter(|first| !first.is_empty())?.ends_with(':');
        let url =
            Url::parse(&if has_scheme { entry.into() } else { format!("https://{entry}") }).ok()?;
        let (host, rest) = (key_of(url.host_str()?)?, &url[Position::BeforePath..]);
        // So would a pattern. A star at the end says no more than that it is a prefix.
        let rest = Some(rest.trim_end_matches('*'))
            .filter(|rest| !rest.split('?').take(1).any(|it| it.contains('*')))?;
        self.prefixes.entry(host).or_default().add(rest.as_bytes());
        Some(())
    }

    pub fn entry_count(&self) -> usize {
        self.hosts.len() + self.prefixes.values().map(Prefixes::len).sum::<usize>()
    }

    /// Whether a browser would take this stored target to a listed host or prefix.
    ///
    /// Allocates only for an unusual spelling, such as `ex%61mple.com`, `0x7f.1` or `/a/../b`.
    #[inline]
    pub fn blocks(&self, target: &[u8]) -> bool {
        (!self.hosts.is_empty() || self.has_prefixes()) && self.has_target(target)
    }

    /// If so, what a link forwards to its target can decide whether that is blocked.
    #[inline]
    pub fn has_prefixes(&self) -> bool {
        !self.prefixes.is_empty()
    }

    fn has_target(&self, target: &[u8]) -> bool {
        let has_prefix = |key: &[u8]| self.prefixes.get(key).is_some_and(|it| it.cover(target));
        host_of(target)
            .is_some_and(|host| any_key(host, |key| self.hosts.contains(key) || has_prefix(key)))
    }
}

/// In a URL, `#` starts the fragment instead.
fn without_comment(line: &str) -> &str {
    let is_in_url =
        |at: usize| line[..at].rsplit(is_blank).next().is_some_and(|word| word.contains('/'));
    line.find('#').map_or(line, |first| {
        let word_end = line[first..].find(is_blank).map_or(line.len(), |at| first + at);
        let from = if is_in_url(first) { word_end } else { first };
        &line[..line[from..].find('#').map_or(line.len(), |at| from + at)]
    })
}

/// Takes only what a target's host can be, since anything else would silently block nothing.
fn key_of(entry: &str) -> Option<Box<[u8]>> {
    let host = match entry.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) => {
            link::Host::parse(entry.trim_start_matches("*.").trim_matches('.')).ok()?.to_string()
        }
    };
    Some(match host.trim_matches(['[', ']']).parse() {
        Ok(address) => address_key(address).into(),
        Err(_) => host.into_bytes().into(),
    })
}

/// It starts with a byte that no name has.
fn address_key(address: IpAddr) -> [u8; 17] {
    let octets = match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    };
    std::array::from_fn(|index| index.checked_sub(1).map_or(0, |index| octets[index]))
}

/// Whether `test` holds for a host's address, or for its name or one of that name's parents.
fn any_key(host: &str, test: impl Fn(&[u8]) -> bool) -> bool {
    if let Ok(address) = host.trim_matches(['[', ']']).parse() {
        return test(&address_key(address));
    }
    let name = host.trim_end_matches('.');
    let last_label = name.rsplit('.').next().unwrap_or_default();
    if !name.contains('%') && !last_label.starts_with(|c: char| c.is_ascii_digit()) {
        return any_name(name, test);
    }
    match Host::parse(host) {
        Ok(Host::Ipv4(address)) => test(&address_key(address.into())),
        Ok(Host::Domain(name)) => any_name(name.trim_end_matches('.'), test),
        _ => false,
    }
}

fn any_name(name: &str, test: impl Fn(&[u8]) -> bool) -> bool {
    let tail = &name.as_bytes()[name.len().saturating_sub(NAME_MAX_BYTES)..];
    let mut buffer = [0; NAME_MAX_BYTES];
    let lower = &mut buffer[..tail.len()];
    lower.copy_from_slice(tail);
    lower.make_ascii_lowercase();
    test(lower) || memchr::memchr_iter(b'.', lower).any(|dot| test(&lower[dot + 1..]))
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
    fn a_prefix_blocks_every_spelling_of_what_lies_under_it_and_no_more() {
        let text = "https://sites.example/~ann/ph\nsites.example/~ann/phish/deep\n\"http://192.0.2.1:81/f?id=7\",\n\
            sites.example/café/*\nhttps://all.example\nhttps://app.example/#/ph # why\napp.example/p#ann";
        let list = Blocklist::parse(text).unwrap();
        for target in [
            "https://sites.example/~ann/ph",
            "http://WWW.sites.example.:8080/%7eann/phish/else#x",
            "https://sites.example/x/%2E%2e/./~ann/ph",
            "https://sites.example//~ann//ph",
            "https://sites.example/caf%c3%a9/menu",
            "http://0xc0.0.2.1/f?id=7&more",
            "https://all.example?x",
            "https://sites.example/caf%c3%a9?x",
            "https://app.example#/phish",
            "https://app.example/p#bob",
        ] {
            assert!(list.blocks(target.as_bytes()), "{target}");
        }
        for target in [
            "https://sites.example",
            "https://sites.example/~ann/p",
            "https://sites.example/~ann/pi",
            "https://sites.example/~ann/ph/../../~bob",
            "https://sites.example/#/~ann/ph",
            "https://other.example/~ann/ph",
            "https://sites.example/caf%c3%a9s",
            "https://app.example/",
            "https://app.example/#/other",
            "http://192.0.2.1/f?id=8",
        ] {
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
            assert_eq!(list.entry_count(), 2, "{text}");
        }
    }

    #[test]
    fn a_line_that_would_block_nothing_is_named() {
        for line in [
            "192.0.2.0/24",
            "b.example/*/x",
            "/only/a/path",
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
