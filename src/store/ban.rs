//! The targets that a link with `ban_target` keeps others from using.
//!
//! They are a record of their own, as every node of a cluster needs them, whichever links it holds.

use sha2::{Digest, Sha256};
use url::{Position, Url};

use crate::link::{Code, DomainId};

/// It replaces the earlier ban of its link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ban {
    /// A hash of the link's domain and code.
    pub link: u64,
    /// Each is a [`banned_hash`]. With none, the ban has ended.
    pub targets: Vec<u64>,
}

impl Ban {
    pub fn new<'a>(domain: DomainId, code: &Code, targets: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut targets: Vec<_> = targets.map(banned_hash).collect();
        targets.sort_unstable();
        targets.dedup();
        Self { link: hash([&domain.to_le_bytes(), code.as_bytes()]), targets }
    }
}

/// Returns a hash that the spellings of one page share. It leaves out the scheme, a user name, the
/// fragment and a last slash, and takes the host and port as a browser does.
pub fn banned_hash(target: &[u8]) -> u64 {
    let url = str::from_utf8(target).ok().and_then(|text| Url::parse(text).ok());
    let Some(url) = url.filter(Url::has_host) else { return hash([target]) };
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let port = &url[Position::AfterHost..Position::AfterPort];
    let path: Vec<u8> =
        percent_encoding::percent_decode_str(url.path().trim_end_matches('/')).collect();
    hash([
        host.as_bytes(),
        port.as_bytes(),
        &path,
        b"?",
        url.query().unwrap_or_default().as_bytes(),
    ])
}

/// With a weaker hash, someone could get a page banned by shortening a bad one that collides with it.
fn hash<const N: usize>(parts: [&[u8]; N]) -> u64 {
    let digest = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_page_share_a_hash_and_other_pages_do_not() {
        let is_same =
            |url: &str| banned_hash(url.as_bytes()) == banned_hash(b"https://bad.example/a");
        for url in [
            "http://BAD.example./a/",
            "https://user@b%61d.example:443/a#again",
            "https://bad.example/x/../%61?",
        ] {
            assert!(is_same(url), "{url}");
        }
        for url in
            ["https://bad.example/A", "https://bad.example/a?b", "https://bad.example:8443/a"]
        {
            assert!(!is_same(url), "{url}");
        }
    }
}
