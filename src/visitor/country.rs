//! A visitor's country, from a proxy's header or from a MaxMind-format file.

use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use maxminddb::{LookupResult, PathElement::Key, Reader};
use rustc_hash::FxHashMap;

use super::UNKNOWN;

const CACHE_MAX_RECORDS: usize = 100_000;
/// A database in which none of this many networks has a country is of another kind.
const NETWORKS_SAMPLED: usize = 100_000;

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

    /// Returns the ISO 3166 code, if it is known.
    pub fn code(self) -> Option<[u8; 2]> {
        self.0.checked_sub(1).map(|number| [number / 26, number % 26].map(|it| b'A' + it as u8))
    }

    /// Returns the ISO 3166 code, or `(unknown)`.
    pub fn name(self) -> &'static str {
        static CODES: LazyLock<Vec<String>> = LazyLock::new(|| {
            ('A'..='Z').flat_map(|a| ('A'..='Z').map(move |b| format!("{a}{b}"))).collect()
        });
        CODES.get(usize::from(self.0).wrapping_sub(1)).map_or(UNKNOWN, String::as_str)
    }
}

/// Where a server learns its visitors' countries.
#[derive(Clone, Default)]
pub struct Countries {
    /// The header in which a trusted proxy names it, in lower case. It comes first.
    pub header: Option<String>,
    pub geoip: Option<Geoip>,
}

impl Countries {
    pub fn are_known(&self) -> bool {
        self.header.is_some() || self.geoip.is_some()
    }
}

/// A MaxMind-format file, read whole so that an updater may overwrite it. Clones share it.
#[derive(Clone)]
pub struct Geoip(Arc<Reader<Vec<u8>>>);

impl Geoip {
    pub fn open(path: &Path) -> Result<Self, String> {
        let reader = Reader::open_readfile(path).map_err(|cause| {
            let path = path.display();
            format!("--geoip: cannot read {path} as a MaxMind database: {cause}")
        })?;
        let networks = reader.networks(Default::default()).into_iter().flatten();
        if !networks.take(NETWORKS_SAMPLED).flatten().any(|it| country_in(&it).is_some()) {
            let (path, kind) = (path.display(), &reader.metadata().database_type);
            return Err(format!(
                "--geoip: {path} is of the type {kind:?} and has no countries; give a country or city database"
            ));
        }
        Ok(Self(Arc::new(reader)))
    }

    pub fn country(&self, address: IpAddr) -> Option<Country> {
        country_in(&self.0.lookup(address).ok()?)
    }
}

/// As [`Geoip`], for a thread that looks up every click.
pub struct GeoipCache {
    geoip: Geoip,
    /// Countries by the offset of their record, which many networks share.
    cache: FxHashMap<usize, Country>,
}

impl GeoipCache {
    pub fn new(geoip: Geoip) -> Self {
        Self { geoip, cache: FxHashMap::default() }
    }

    pub fn country(&mut self, address: IpAddr) -> Option<Country> {
        let found = self.geoip.0.lookup(address).ok()?;
        if self.cache.len() >= CACHE_MAX_RECORDS {
            self.cache.clear();
        }
        Some(
            *self
                .cache
                .entry(found.offset()?)
                .or_insert_with(|| country_in(&found).unwrap_or_default()),
        )
    }
}

fn country_in(record: &LookupResult<'_, Vec<u8>>) -> Option<Country> {
    // MaxMind's and DB-IP's layout, then the flat ones of other publishers.
    let paths = [&[Key("country"), Key("iso_code")][..], &[Key("country_code")], &[Key("country")]];
    let code = paths.iter().find_map(|path| record.decode_path::<&str>(path).ok()?)?;
    Country::from_code(code.as_bytes().try_into().ok()?)
}
