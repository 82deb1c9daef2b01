//! A request, borrowed from the bytes that it arrived in, and its owned copy.

/// The methods that routes tell apart.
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
    pub fn from_name(name: &str) -> Self {
        match name {
            "GET" => Self::Get,
            "HEAD" => Self::Head,
            "POST" => Self::Post,
            "PUT" => Self::Put,
            "PATCH" => Self::Patch,
            "DELETE" => Self::Delete,
            "OPTIONS" => Self::Options,
            _ => Self::Other,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
            Self::Options => "OPTIONS",
            Self::Other => "OTHER",
        }
    }
}

/// A request whose framing has been checked. The fields that a redirect needs are picked out
/// while parsing; any other header is searched for on demand.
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
    /// The request line and the header lines, as sent.
    pub head: &'a [u8],
    /// The whole body, without its chunk framing.
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    /// The values of every header of this name, in order. Names ignore case.
    pub fn headers(&self, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        let head = self.head;
        memchr::memchr_iter(b'\n', head).filter_map(move |line_break| {
            let (found, rest) = head[line_break + 1..].split_at_checked(name.len())?;
            let rest = rest.strip_prefix(b":")?;
            found
                .eq_ignore_ascii_case(name.as_bytes())
                .then(|| rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())].trim_ascii())
        })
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
            head: self.head.to_vec(),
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
    pub head: Vec<u8>,
    pub body: Vec<u8>,
}

impl OwnedRequest {
    pub fn as_request(&self) -> Request<'_> {
        let request = Request {
            method: self.method,
            path: &self.path,
            query: self.query.as_deref(),
            host: &self.host,
            user_agent: b"",
            referer: b"",
            prefetch: self.prefetch,
            head: &self.head,
            body: &self.body,
        };
        Request {
            user_agent: request.header("user-agent").unwrap_or_default(),
            referer: request.header("referer").unwrap_or_default(),
            ..request
        }
    }
}
