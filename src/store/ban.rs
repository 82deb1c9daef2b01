//! The targets that a link with `ban_target` keeps others from using.
//!
//! They are a record of their own, as every node of a cluster needs them, whichever links it holds.

use sha2::{Digest, Sha256};
use url::{Position, Url};

use crate::link::{Code, DomainId, is_route};

/// So many of a target's parameters are each compared with the bans by themselves.
const SINGLE_PARAMETERS_MAX: usize = 16;

/// It replaces the earlier ban of its link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ban {
    /// A hash of the link's domain and code.
    pub link: u64,
    /// Each is the hash of a page. With none, the ban has ended.
    pub targets: Vec<u64>,
}

impl Ban {
    pub fn new<'a>(domain: DomainId, code: &Code, targets: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut targets: Vec<_> =
            targets.filter_map(|it| covering_hashes(it).into_iter().next()).collect();
        targets.sort_unstable();
        targets.dedup();
        Self { link: hash([&domain.to_le_bytes(), code.as_bytes()]), targets }
    }
}

/// Returns the hashes of the bans that would cover a target: first that of its own page, and then those
/// of that page without its route, with only one of its parameters, or with none.
///
/// The spellings of a page share a hash. It leaves out the scheme, a user name, `www.`, empty segments,
/// `utm_` parameters, the order of the others, and a fragment that is no route.
pub fn covering_hashes(target: &[u8]) -> Vec<u64> {
    let url = str::from_utf8(target).ok().and_then(|text| Url::parse(text).ok());
    let Some(url) = url.filter(Url::has_host) else { return vec![hash([target])] };
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let (host, port) =
        (host.strip_prefix("www.").unwrap_or(host), &url[Position::AfterHost..Position::AfterPort]);
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    let path = Vec::from_iter(path.split('/').filter(|it| !it.is_empty())).join("/");
    let pairs = url.query_pairs().filter(|(name, _)| !name.starts_with("utm_"));
    let mut pairs = Vec::from_iter(pairs.map(|(name, value)| format!("{name}={value}")));
    pairs.sort_unstable();
    pairs.dedup();
    let whole = pairs.join("&");
    let singles = pairs.iter().take(SINGLE_PARAMETERS_MAX).map(String::as_str);
    let mut queries = Vec::from_iter([&*whole].into_iter().chain(singles).chain([""]));
    queries.dedup();
    let route = url.fragment().filter(|it| is_route(it.as_bytes()));
    let page = hash([host, port, "/", &path].map(str::as_bytes)).to_le_bytes();
    let with_route = |route: &str| {
        Vec::from_iter(
            queries.iter().map(|query| hash([&page, query.as_bytes(), b"#", route.as_bytes()])),
        )
    };
    route.into_iter().chain([""]).flat_map(with_route).collect()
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
    fn a_ban_covers_the_spellings_of_its_page_and_no_other() {
        let covers = |banned: &str, url: &str| {
            let [banned, url] = [banned, url].map(|it| it.replace('~', "https://bad.example"));
            covering_hashes(url.as_bytes()).contains(&covering_hashes(banned.as_bytes())[0])
        };
        for (banned, url) in [
            ("~/a", "http://www.BAD.example.//a/"),
            ("~/a", "https://user@b%61d.example:443/a#again"),
            ("~/a", "~/x/../%61?any=1#/route"),
            ("~/a?id=7&utm_source=x", "~/a?x=1&id=%37&"),
            ("~/a?b=2&a=1", "~/a?a=1&b=2&utm_term=y"),
            ("~/#!bad", "~?x#!bad"),
        ] {
            assert!(covers(banned, url), "{url}");
        }
        for (banned, url) in [
            ("~/a", "~/A"),
            ("~/a", "~/a/b"),
            ("~/a", "~:8443/a"),
            ("~/a?id=7", "~/a"),
            ("~/a?id=7", "~/a?id=70"),
            ("~/#!bad", "~/#!good"),
            ("~/#/bad", "~/"),
        ] {
            assert!(!covers(banned, url), "{url}");
        }
    }
}
