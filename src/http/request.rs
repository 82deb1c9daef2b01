//! A request, borrowed from the bytes that it arrived in, and its owned copy.

use super::headers::{Headers, OwnedHeaders};

/// A request's method. Those that no route uses are all `Other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Get,
    Head,
    Post,
    Put,
    Patch,
    Delete,
    Options,
    Other,
}

impl Method {
    const NAMES: [(Self, &str); 7] = [
        (Self::Get, "GET"),
        (Self::Head, "HEAD"),
        (Self::Post, "POST"),
        (Self::Put, "PUT"),
        (Self::Patch, "PATCH"),
        (Self::Delete, "DELETE"),
        (Self::Options, "OPTIONS"),
    ];

    #[inline]
    pub fn from_name(name: &str) -> Self {
        Self::NAMES.iter().find(|known| known.1 == name).map_or(Self::Other, |known| known.0)
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES.iter().find(|known| known.0 == self).map_or("OTHER", |known| known.1)
    }
}

/// A valid request. The headers that every redirect needs have fields of their own, which the
/// parser fills in. Any other header is looked up on demand.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub method: Method,
    /// As sent, still percent-encoded. It starts with `/`, or is the `*` of `OPTIONS *`.
    pub path: &'a str,
    /// What follows the first `?`, as sent.
    pub query: Option<&'a str>,
    /// ASCII, as sent, with its port if it had one. Empty if an HTTP/1.0 client gave none.
    pub host: &'a str,
    /// Empty if absent.
    pub user_agent: &'a [u8],
    /// Empty if absent.
    pub referer: &'a [u8],
    /// Whether a header says that this is a prefetch or a preview rather than a visit.
    pub prefetch: bool,
    pub headers: Headers<'a>,
    /// The whole body, without its chunk framing.
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    /// The values of every header of this name, in order. Names ignore case.
    pub fn headers(&self, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        self.headers.get_all(name)
    }

    /// The value of the first header of this name.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.headers(name).next()
    }

    /// The value of the first header of this name, if it is UTF-8.
    pub fn header_text(&self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.header(name)?).ok()
    }

    /// A copy that can go to another thread.
    pub fn to_owned(&self) -> OwnedRequest {
        OwnedRequest {
            method: self.method,
            path: self.path.to_owned(),
            query: self.query.map(str::to_owned),
            host: self.host.to_owned(),
            prefetch: self.prefetch,
            headers: self.headers.to_owned(),
            body: self.body.to_vec(),
        }
    }
}

/// A [`Request`] that owns its bytes.
#[derive(Clone, Debug)]
pub struct OwnedRequest {
    pub method: Method,
    pub path: String,
    pub query: Option<String>,
    pub host: String,
    pub prefetch: bool,
    pub headers: OwnedHeaders,
    pub body: Vec<u8>,
}

impl OwnedRequest {
    pub fn as_request(&self) -> Request<'_> {
        let headers = self.headers.as_headers();
        let last = |name| headers.get_all(name).next_back().unwrap_or_default();
        Request {
            method: self.method,
            path: &self.path,
            query: self.query.as_deref(),
            host: &self.host,
            user_agent: last("user-agent"),
            referer: last("referer"),
            prefetch: self.prefetch,
            headers,
            body: &self.body,
        }
    }

    /// About how much memory it holds, for queues that are bounded in bytes.
    pub fn held_bytes(&self) -> usize {
        let target = self.host.len() + self.path.len() + self.query.as_ref().map_or(0, String::len);
        self.headers.held_bytes() + target + self.body.len()
    }
}
