//! Parses a request's head, and decides how its body is framed, following RFC 9112.
//!
//! If a prefix of the input is rejected, the whole input is rejected with the same error. So the
//! replies do not depend on how the input was split into packets.

use std::mem::MaybeUninit;

use httparse::Status;

use super::reply::ReplyFraming;
use crate::http::RequestError;
use crate::http::error::{HEAD_TOO_LONG, TARGET_TOO_LONG, TOO_MANY_HEADERS};
use crate::http::known_headers::{KnownHeaders, content_length, eq_lower};
use crate::http::target::{checked_host, scan_target, split_absolute_target, split_target};
use crate::http::{Headers, Method, Request};
use crate::limits::{HEAD_MAX_BYTES, HEADERS_MAX, REQUEST_TARGET_MAX_BYTES};

/// How the end of a body is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::http) enum BodyFraming {
    Length(u64),
    Chunked,
}

/// A whole, valid head.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    pub request: Request<'a>,
    /// The request line and the header lines, as received.
    pub(in crate::http) bytes: &'a [u8],
    pub(in crate::http) body_framing: BodyFraming,
    pub(in crate::http) reply_framing: ReplyFraming,
    pub(in crate::http) expects_continue: bool,
    /// The length of the target, if that is a path.
    pub(in crate::http) path_form_bytes: Option<u16>,
}

impl<'a> Head<'a> {
    /// Updates this head to the one that `input` starts with, if both are a `GET` and differ only
    /// in their path and query. A pipelining client repeats its headers, and comparing them is
    /// several times cheaper than parsing them. The result is what [`parse_head`] would give.
    #[inline]
    pub(in crate::http) fn reuse_for(&mut self, input: &'a [u8]) -> Option<()> {
        const GET: &[u8] = b"GET ";
        let previous = self.bytes.strip_prefix(GET)?;
        let tail = previous.get(self.path_form_bytes?.into()..)?;
        let line = input.strip_prefix(GET).filter(|line| line.starts_with(b"/"))?;
        let (path, query, rest) = scan_target(line);
        let target_bytes = line.len() - rest.len();
        let head_bytes = GET.len() + target_bytes + tail.len();
        if target_bytes > REQUEST_TARGET_MAX_BYTES
            || head_bytes > HEAD_MAX_BYTES
            || !rest.starts_with(tail)
        {
            return None;
        }
        (self.request.path, self.request.query, self.bytes) = (path, query, &input[..head_bytes]);
        self.path_form_bytes = Some(target_bytes as u16);
        Some(())
    }

    pub(in crate::http) fn has_body(&self) -> bool {
        self.body_framing != BodyFraming::Length(0)
    }
}

/// Parses the head that `input` starts with. `None` means that more bytes are needed.
#[inline]
pub fn parse_head(input: &[u8]) -> Result<Option<Head<'_>>, RequestError> {
    let input = &input[..input.len().min(HEAD_MAX_BYTES)];
    let mut headers = [const { MaybeUninit::uninit() }; HEADERS_MAX];
    let mut parsed = httparse::Request::new(&mut []);
    match parsed.parse_with_uninit_headers(input, &mut headers) {
        Ok(Status::Complete(length)) => interpret(&parsed, &input[..length]).map(Some),
        _ if target_is_too_long(input) => Err(TARGET_TOO_LONG),
        Ok(Status::Partial) if input.len() == HEAD_MAX_BYTES => Err(HEAD_TOO_LONG),
        Ok(Status::Partial) => Ok(None),
        Err(error) => Err(malformed(error)),
    }
}

/// Parses a head that was kept as bytes, if it is whole and valid.
pub(in crate::http) fn reparse_head(head: &[u8]) -> Option<Head<'_>> {
    parse_head(head).ok().flatten()
}

/// Whether the target exceeds its limit before the input has any other error.
fn target_is_too_long(input: &[u8]) -> bool {
    let Some(start) = memchr::memchr(b' ', input).map(|space| space + 1) else { return false };
    input.get(..=start + REQUEST_TARGET_MAX_BYTES).is_some_and(|prefix| {
        !prefix[start..].contains(&b' ')
            && httparse::Request::new(&mut []).parse(prefix) == Ok(Status::Partial)
    })
}

fn malformed(error: httparse::Error) -> RequestError {
    RequestError::bad(match error {
        httparse::Error::TooManyHeaders => return TOO_MANY_HEADERS,
        httparse::Error::HeaderName => "a header's name is malformed, or its line is folded",
        httparse::Error::HeaderValue => "a header's value holds a control character",
        httparse::Error::NewLine => "a line of the head does not end in CRLF",
        httparse::Error::Version => "the request line does not end in HTTP/1.1 or HTTP/1.0",
        _ => "the request line is malformed",
    })
}

#[inline]
fn interpret<'a>(
    parsed: &httparse::Request<'_, 'a>,
    head: &'a [u8],
) -> Result<Head<'a>, RequestError> {
    let target = parsed.path.unwrap_or_default();
    if target.len() > REQUEST_TARGET_MAX_BYTES {
        return Err(TARGET_TOO_LONG);
    }
    let method = Method::from_name(parsed.method.unwrap_or_default());
    let is_http10 = parsed.version == Some(0);
    let mut known = KnownHeaders::default();
    for header in parsed.headers.iter() {
        known.record(header.name, header.value)?;
    }
    let host = match known.host {
        Some(host) => checked_host(host)?,
        None if is_http10 => "",
        // RFC 9112 3.2.
        None => return Err(RequestError::bad("an HTTP/1.1 request needs a Host header")),
    };
    let path_form_bytes = target.starts_with('/').then_some(target.len() as u16);
    let (host, target) = if path_form_bytes.is_some() {
        (host, target)
    } else {
        split_absolute_target(method, host, target)?
    };
    let (path, query) = split_target(target);
    let KnownHeaders { user_agent, referer, prefetch, .. } = known;
    let close = known.close || (is_http10 && !known.keep_alive);
    let (headers, body) = (Headers::in_h1_head(head), &[]);
    Ok(Head {
        request: Request {
            method,
            path,
            query,
            host,
            user_agent,
            referer,
            prefetch,
            headers,
            body,
        },
        bytes: head,
        body_framing: known.framing(is_http10)?,
        reply_framing: ReplyFraming { head_only: method == Method::Head, is_http10, close },
        // RFC 9110 10.1.1: an HTTP/1.0 client's expectation is ignored.
        expects_continue: known.expects_continue && !is_http10,
        path_form_bytes,
    })
}

impl KnownHeaders<'_> {
    /// Decides the body's framing by RFC 9112 6.1 and 6.3, strictly wherever they leave a choice.
    #[inline]
    fn framing(&self, is_http10: bool) -> Result<BodyFraming, RequestError> {
        match (self.length, self.coding) {
            (None, None) => Ok(BodyFraming::Length(0)),
            (Some(length), None) => content_length(length).map(BodyFraming::Length),
            (Some(_), Some(_)) => {
                Err(RequestError::bad("the request has both Content-Length and Transfer-Encoding"))
            }
            (None, Some(_)) if is_http10 => {
                Err(RequestError::bad("HTTP/1.0 has no Transfer-Encoding"))
            }
            (None, Some(coding)) if eq_lower(coding, b"chunked") => Ok(BodyFraming::Chunked),
            (None, Some(codings)) => Err(unknown_coding(codings)),
        }
    }
}

fn unknown_coding(codings: &[u8]) -> RequestError {
    let mut chunked =
        codings.rsplit(|&byte| byte == b',').map(|one| eq_lower(one.trim_ascii(), b"chunked"));
    if chunked.next() == Some(true) && !chunked.any(|again| again) {
        RequestError { status: 501, detail: "chunked is the only transfer coding supported" }
    } else {
        RequestError::bad("Transfer-Encoding must end in chunked, and name it once")
    }
}
