//! A decoded request head, held to the limits that HTTP/1.1 has.

use http::header::COOKIE;
use http::request::Parts;
use http::uri::PathAndQuery;

use crate::http::error::{HEAD_TOO_LONG, TARGET_TOO_LONG, TOO_MANY_HEADERS};
use crate::http::known_headers::{KnownHeaders, content_length};
use crate::http::target::{checked_host, split_target};
use crate::http::{Method, Request, RequestError};
use crate::limits::{HEAD_MAX_BYTES, HEADERS_MAX, REQUEST_TARGET_MAX_BYTES};

/// The most that a protocol's crate decodes. It is above the limit, so that a head which is a little
/// too long gets the usual reply and log line.
pub const DECODED_HEAD_MAX_BYTES: usize = 2 * HEAD_MAX_BYTES;
/// What HTTP/1.1 would add to the method, target and host: spaces, the version and line breaks.
const REQUEST_LINE_OVERHEAD_BYTES: usize = "  HTTP/1.1\r\nHost: \r\n\r\n".len();
const HEADER_OVERHEAD_BYTES: usize = ": \r\n".len();
/// About how much a header takes in its map.
const ENTRY_BYTES: usize = 128;

pub struct Head {
    parts: Parts,
    /// Its size as HTTP/1.1.
    pub bytes: usize,
}

/// What a head says of its body.
pub struct Announced {
    pub length: Option<u64>,
    pub expects_continue: bool,
}

impl Head {
    pub fn new(parts: Parts) -> Self {
        let host = parts.uri.authority().map_or("", |authority| authority.as_str());
        let line = parts.method.as_str().len() + target_of(&parts).len() + host.len();
        let headers = parts.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        let overhead = REQUEST_LINE_OVERHEAD_BYTES + parts.headers.len() * HEADER_OVERHEAD_BYTES;
        Self { bytes: line + headers.sum::<usize>() + overhead, parts }
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes + self.parts.headers.len() * ENTRY_BYTES
    }

    pub fn is_head(&self) -> bool {
        self.parts.method == http::Method::HEAD
    }

    /// Returns the request without its body.
    pub fn interpret(&self) -> Result<(Request<'_>, Announced), RequestError> {
        let Parts { method, uri, headers, .. } = &self.parts;
        let (method, target) = (Method::from_name(method.as_str()), target_of(&self.parts));
        if target.len() > REQUEST_TARGET_MAX_BYTES {
            return Err(TARGET_TOO_LONG);
        }
        if self.bytes > HEAD_MAX_BYTES {
            return Err(HEAD_TOO_LONG);
        }
        // Browsers send each cookie as a header of its own (RFC 9113 8.2.3).
        let crumbs = headers.get_all(COOKIE).iter().skip(1).count();
        let as_host = usize::from(uri.authority().is_some());
        if headers.len() + as_host - crumbs > HEADERS_MAX {
            return Err(TOO_MANY_HEADERS);
        }
        if !target.starts_with('/') && (method, target) != (Method::Options, "*") {
            return Err(RequestError::bad("the request target is not a path"));
        }
        let mut known = KnownHeaders::default();
        for (name, value) in headers {
            known.record(name.as_str(), value.as_bytes())?;
        }
        if known.coding.is_some() {
            return Err(RequestError::bad("only HTTP/1.1 has Transfer-Encoding"));
        }
        let host = match (uri.authority().map(|it| it.as_str().as_bytes()), known.host) {
            (Some(authority), Some(host)) if !host.eq_ignore_ascii_case(authority) => {
                return Err(RequestError::bad("Host differs from :authority"));
            }
            (Some(host), _) | (None, Some(host)) => checked_host(host)?,
            (None, None) => return Err(RequestError::bad("a request needs an :authority")),
        };
        let (path, query) = split_target(target);
        let KnownHeaders { user_agent, referer, prefetch, expects_continue, .. } = known;
        let (headers, body) = (headers.into(), &[]);
        let request =
            Request { method, path, query, host, user_agent, referer, prefetch, headers, body };
        let length = known.length.map(content_length).transpose()?;
        Ok((request, Announced { length, expects_continue }))
    }

    /// The request without its body, if it is valid.
    pub fn request(&self) -> Option<Request<'_>> {
        self.interpret().ok().map(|(request, _)| request)
    }
}

fn target_of(parts: &Parts) -> &str {
    parts.uri.path_and_query().map_or("", PathAndQuery::as_str)
}
