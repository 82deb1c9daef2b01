//! The host name in a Referer header.

use super::{DIRECT, OTHER};

const HOST_MAX_BYTES: usize = 253;

/// Returns the host in lower case, `(direct)` for no header, or `(other)` for one without a host.
/// Whatever was sent, a host holds only the characters of host names.
pub fn referrer_host(referer: &[u8]) -> String {
    if referer.is_empty() {
        return DIRECT.to_owned();
    }
    host(&String::from_utf8_lossy(referer)).map_or(OTHER.to_owned(), str::to_ascii_lowercase)
}

/// Returns a URL's host. Browsers send normalised URLs, so a full parser would only cost time.
fn host(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let host_and_port = authority.rsplit('@').next()?;
    if let Some(rest) = host_and_port.strip_prefix('[') {
        let address = rest.split_once(']')?.0;
        return address.parse::<std::net::Ipv6Addr>().is_ok().then_some(address);
    }
    let host = host_and_port.split(':').next()?.trim_end_matches('.');
    let valid = host.len() <= HOST_MAX_BYTES
        && host.starts_with(|first: char| first.is_ascii_alphanumeric())
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    valid.then_some(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_host_name_is_kept() {
        for (referer, expected) in [
            ("", DIRECT),
            ("https://News.Example.com./a?b", "news.example.com"),
            ("http://user:secret@example.com:8080", "example.com"),
            ("https://example.com?mail=a@b.example", "example.com"),
            ("android-app://com.example.mail/", "com.example.mail"),
            ("http://[2001:db8::1]:80/", "2001:db8::1"),
            ("https://\"<i>/", OTHER),
            ("https://a\x1b[31m/", OTHER),
            ("no url", OTHER),
        ] {
            assert_eq!(referrer_host(referer.as_bytes()), expected, "{referer}");
        }
    }
}
