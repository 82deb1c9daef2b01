//! The parts of a request's target: host, path and query.

use super::RequestError;
use super::ascii::AsciiSet;
use crate::http::Method;

/// What RFC 3986 allows in a host and port.
const HOST: AsciiSet = AsciiSet::visible_except(br##""#/<>?@\^`{|}"##);
const PATH: AsciiSet = AsciiSet::visible_except(b"?#");
const QUERY: AsciiSet = AsciiSet::visible_except(b"#");

#[inline]
pub(super) fn checked_host(host: &[u8]) -> Result<&str, RequestError> {
    match HOST.split(host) {
        (host, []) => Ok(host),
        _ => Err(RequestError::bad("the host holds a character that no host name may have")),
    }
}

/// Returns the host and the rest of a target that is an absolute URL or `*`. The URL's host
/// overrides the `Host` header (RFC 9112 3.2.2).
#[cold]
pub(super) fn split_absolute_target<'a>(
    method: Method,
    host: &'a str,
    target: &'a str,
) -> Result<(&'a str, &'a str), RequestError> {
    if method == Method::Options && target == "*" {
        return Ok((host, target));
    }
    let unusable = RequestError::bad("the request target is neither a path nor an http(s) URL");
    let (scheme, rest) = target.split_once("://").ok_or(unusable)?;
    let (host, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    if host.is_empty() || !["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web)) {
        return Err(unusable);
    }
    Ok((checked_host(host.as_bytes())?, rest))
}

/// Returns the path and the query. A fragment should never be sent, and is dropped.
#[inline]
pub(super) fn split_target(target: &str) -> (&str, Option<&str>) {
    let end = target.bytes().position(|byte| byte == b'?' || byte == b'#');
    let (path, rest) = target.split_at(end.unwrap_or(target.len()));
    let query = rest.strip_prefix('?').and_then(|query| query.split('#').next());
    (if path.is_empty() { "/" } else { path }, query)
}

/// Returns the ASCII path and query that `bytes` start with, and whatever follows them.
#[inline]
pub(super) fn scan_target(bytes: &[u8]) -> (&str, Option<&str>, &[u8]) {
    match PATH.split(bytes) {
        (path, [b'?', rest @ ..]) => {
            let (query, rest) = QUERY.split(rest);
            (path, Some(query), rest)
        }
        (path, rest) => (path, None, rest),
    }
}
