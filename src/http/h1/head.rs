//! Reads a request's head, and decides its framing as RFC 9112 has it.
//!
//! Whatever a prefix of the input is refused for, the whole is refused for too. That is what
//! makes the replies independent of how the input was split.

use std::mem::MaybeUninit;

use httparse::{Header, Status};

use super::reply::Manner;
use super::target::{checked_host, other_form, scan_target, split_target};
use crate::http::{Headers, Method, Request};
use crate::limits::{HEAD_MAX_BYTES, HEADERS_MAX, REQUEST_TARGET_MAX_BYTES};

/// Why input is answered with an error and a close.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    pub detail: &'static str,
}

impl Refusal {
    pub(super) const fn bad(detail: &'static str) -> Self {
        Self { status: 400, detail }
    }
}

const TARGET_TOO_LONG: Refusal =
    Refusal { status: 414, detail: "the request target is longer than 8 KiB" };
const HEAD_TOO_LONG: Refusal =
    Refusal { status: 431, detail: "the request head is longer than 32 KiB" };
const TOO_MANY_HEADERS: Refusal =
    Refusal { status: 431, detail: "the request has more than 100 headers" };

/// How the end of a body is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    Length(u64),
    Chunked,
}

/// A whole, valid head.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    pub request: Request<'a>,
    /// The request line and the header lines, as received.
    pub(super) bytes: &'a [u8],
    pub(super) framing: Framing,
    pub(super) manner: Manner,
    pub(super) expects_continue: bool,
    /// The length of the target, if that is a path.
    pub(super) path_form_bytes: Option<u16>,
}

impl<'a> Head<'a> {
    /// Becomes the head that `input` starts with, if both are a `GET` of a path and differ in
    /// nothing else. A pipelining client sends the same headers each time, and comparing them is
    /// several times cheaper than parsing them. The result is what [`parse_head`] would give.
    #[inline]
    pub(super) fn repeat_in(&mut self, input: &'a [u8]) -> Option<()> {
        const GET: &[u8] = b"GET ";
        let model = self.bytes.strip_prefix(GET)?;
        let tail = model.get(self.path_form_bytes?.into()..)?;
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

    pub(super) fn has_body(&self) -> bool {
        self.framing != Framing::Length(0)
    }
}

/// Parses the head that `input` starts with. `None` means that more bytes are needed.
#[inline]
pub fn parse_head(input: &[u8]) -> Result<Option<Head<'_>>, Refusal> {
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

/// Whether the target passes its limit before anything else is wrong.
fn target_is_too_long(input: &[u8]) -> bool {
    let Some(start) = memchr::memchr(b' ', input).map(|space| space + 1) else { return false };
    input.get(..=start + REQUEST_TARGET_MAX_BYTES).is_some_and(|prefix| {
        !prefix[start..].contains(&b' ')
            && httparse::Request::new(&mut []).parse(prefix) == Ok(Status::Partial)
    })
}

fn malformed(error: httparse::Error) -> Refusal {
    Refusal::bad(match error {
        httparse::Error::TooManyHeaders => return TOO_MANY_HEADERS,
        httparse::Error::HeaderName => "a header's name is malformed, or its line is folded",
        httparse::Error::HeaderValue => "a header's value holds a control character",
        httparse::Error::NewLine => "a line of the head does not end in CRLF",
        httparse::Error::Version => "the request line does not end in HTTP/1.1 or HTTP/1.0",
        _ => "the request line is malformed",
    })
}

#[inline]
fn interpret<'a>(parsed: &httparse::Request<'_, 'a>, head: &'a [u8]) -> Result<Head<'a>, Refusal> {
    let target = parsed.path.unwrap_or_default();
    if target.len() > REQUEST_TARGET_MAX_BYTES {
        return Err(TARGET_TOO_LONG);
    }
    let method = Method::from_name(parsed.method.unwrap_or_default());
    let old_client = parsed.version == Some(0);
    let mut fields = Fields::default();
    for header in parsed.headers.iter() {
        fields.note(header)?;
    }
    let host = match fields.host {
        Some(host) => checked_host(host)?,
        None if old_client => "",
        // RFC 9112 3.2.
        None => return Err(Refusal::bad("an HTTP/1.1 request needs a Host header")),
    };
    let path_form_bytes = target.starts_with('/').then_some(target.len() as u16);
    let (host, target) =
        if path_form_bytes.is_some() { (host, target) } else { other_form(method, host, target)? };
    let (path, query) = split_target(target);
    let Fields { user_agent, referer, prefetch, .. } = fields;
    let close = fields.close || (old_client && !fields.keep_alive);
    Ok(Head {
        request: Request {
            method,
            path,
            query,
            host,
            user_agent,
            referer,
            prefetch,
            headers: Headers::in_h1_head(head),
            body: b"",
        },
        bytes: head,
        framing: fields.framing(old_client)?,
        manner: Manner { head_only: method == Method::Head, old_client, close },
        // RFC 9110 10.1.1: an HTTP/1.0 client's expectation is ignored.
        expects_continue: fields.expects_continue && !old_client,
        path_form_bytes,
    })
}

/// The headers that the engine or a redirect acts on.
#[derive(Default)]
struct Fields<'a> {
    host: Option<&'a [u8]>,
    length: Option<&'a [u8]>,
    coding: Option<&'a [u8]>,
    user_agent: &'a [u8],
    referer: &'a [u8],
    prefetch: bool,
    close: bool,
    keep_alive: bool,
    expects_continue: bool,
}

impl<'a> Fields<'a> {
    #[inline]
    fn note(&mut self, &Header { name, value }: &Header<'a>) -> Result<(), Refusal> {
        let once = |field: &mut Option<&'a [u8]>, detail| match field.replace(value) {
            None => Ok(()),
            Some(_) => Err(Refusal::bad(detail)),
        };
        let name = name.as_bytes();
        match name.len() {
            4 if is(name, b"host") => once(&mut self.host, "Host is repeated")?,
            6 if is(name, b"expect") => self.note_expectation(value)?,
            7 if is(name, b"referer") => self.referer = value,
            10 if is(name, b"user-agent") => self.user_agent = value,
            10 if is(name, b"connection") => self.note_connection(value),
            14 if is(name, b"content-length") => {
                once(&mut self.length, "Content-Length is repeated")?;
            }
            17 if is(name, b"transfer-encoding") => {
                once(&mut self.coding, "Transfer-Encoding is repeated")?;
            }
            5 if is(name, b"x-moz") => self.note_purpose(value),
            7 if is(name, b"purpose") => self.note_purpose(value),
            9 if is(name, b"x-purpose") => self.note_purpose(value),
            11 if is(name, b"sec-purpose") => self.note_purpose(value),
            _ => {}
        }
        Ok(())
    }

    fn note_connection(&mut self, value: &[u8]) {
        if is(value, b"keep-alive") {
            self.keep_alive = true;
            return;
        }
        for option in value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
            self.close |= is(option, b"close");
            self.keep_alive |= is(option, b"keep-alive");
        }
    }

    fn note_expectation(&mut self, value: &[u8]) -> Result<(), Refusal> {
        self.expects_continue = is(value, b"100-continue");
        let unknown = Refusal { status: 417, detail: "Expect can only be 100-continue" };
        if self.expects_continue { Ok(()) } else { Err(unknown) }
    }

    fn note_purpose(&mut self, value: &[u8]) {
        let purposes = value.split(|byte| b",;".contains(byte)).map(<[u8]>::trim_ascii);
        for purpose in purposes {
            self.prefetch |= is(purpose, b"prefetch") || is(purpose, b"preview");
        }
    }

    /// RFC 9112 6.1 and 6.3, taking the strict choice wherever they leave one.
    #[inline]
    fn framing(&self, old_client: bool) -> Result<Framing, Refusal> {
        match (self.length, self.coding) {
            (None, None) => Ok(Framing::Length(0)),
            (Some(length), None) => content_length(length).map(Framing::Length),
            (Some(_), Some(_)) => {
                Err(Refusal::bad("the request has both Content-Length and Transfer-Encoding"))
            }
            (None, Some(_)) if old_client => Err(Refusal::bad("HTTP/1.0 has no Transfer-Encoding")),
            (None, Some(coding)) if is(coding, b"chunked") => Ok(Framing::Chunked),
            (None, Some(codings)) => Err(unknown_coding(codings)),
        }
    }
}

/// Compares with a lower-case name. There is no early exit, so that it compiles to a few vector
/// instructions.
#[inline]
fn is<const N: usize>(text: &[u8], lower: &[u8; N]) -> bool {
    let difference = |sum, (a, b): (&u8, &u8)| sum | (a.to_ascii_lowercase() ^ b);
    text.len() == N && text.iter().zip(lower).fold(0, difference) == 0
}

fn unknown_coding(codings: &[u8]) -> Refusal {
    let mut chunked =
        codings.rsplit(|&byte| byte == b',').map(|one| is(one.trim_ascii(), b"chunked"));
    if chunked.next() == Some(true) && !chunked.any(|again| again) {
        Refusal { status: 501, detail: "chunked is the only transfer coding supported" }
    } else {
        Refusal::bad("Transfer-Encoding must end in chunked, and name it once")
    }
}

/// A length too large for 64 bits saturates, and is then refused as too large.
fn content_length(digits: &[u8]) -> Result<u64, Refusal> {
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(Refusal::bad("Content-Length is not one decimal number"));
    }
    let shift_in =
        |sum: u64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
    Ok(digits.iter().fold(0, shift_in))
}
