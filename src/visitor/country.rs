//! A visitor's country, from a proxy's header or from a MaxMind-format file.

use std::net::IpAddr;
use std::path::Path;
use std::sync::LazyLock;

use maxminddb::{PathElement::Key, Reader};
use rustc_hash::FxHashMap;

use super::UNKNOWN;

const CACHE_MAX_RECORDS: usize = 100_000;

/// A two-letter country code as a number from 1, or 0 if it is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Country(pub u16);

impl Country {
    pub const COUNT: usize = 1 + 26 * 26;

    /// Returns `None` unless the code is two letters. Proxies send `XX` or `ZZ` if they do not
    /// know.
    pub fn from_code(code: [u8; 2]) -> Option<Self> {
        let code = code.map(|letter| letter.to_ascii_uppercase());
        let known = code.iter().all(u8::is_ascii_uppercase) && !matches!(&code, b"XX" | b"ZZ");
        known.then(|| Self(1 + u16::from(code[0] - b'A') * 26 + u16::from(code[1] - b'A')))
    }

    /// Returns the ISO 3166 code, or `(unknown)`.
    pub fn name(self) -> &'static str {
        static CODES: LazyLock<Vec<String>> = LazyLock::new(|| {
            ('A'..='Z').flat_map(|a| ('A'..='Z').map(move |b| format!("{a}{b}"))).collect()
        });
        CODES.get(usize::from(self.0).wrapping_sub(1)).map_or(UNKNOWN, String::as_str)
    }
}

/// A MaxMind-format file, read whole so that an updater may overwrite it.
pub struct Geoip {
    reader: Reader<Vec<u8>>,
    /// Countries by the offset of their record, which many networks share.
    cache: FxHashMap<usize, Country>,
}

impl Geoip {
    pub fn open(path: &Path) -> Result<Self, String> {
        let reader = Reader::open_readfile(path).map_err(|cause| {
            let path = path.display();
            format!("--geoip: cannot read {path} as a MaxMind database: {cause}")
        })?;
        Ok(Self { reader, cache: FxHashMap::default() })
    }

    pub fn country(&mut self, address: IpAddr) -> Option<Country> {
        let found = self.reader.lookup(address).ok()?;
        if self.cache.len() >= CACHE_MAX_RECORDS {
            self.cache.clear();
        }
        Some(*self.cache.entry(found.offset()?).or_insert_with(|| {
            // MaxMind's and DB-IP's layout, then the flat ones of other publishers.
            let paths =
                [&[Key("country"), Key("iso_code")][..], &[Key("country_code")], &[Key("country")]];
            let code = paths.iter().find_map(|path| found.decode_path::<&str>(path).ok()?);
            code.and_then(|code| Country::from_code(code.as_bytes().try_into().ok()?))
                .unwrap_or_default()
        }))
    }
}
