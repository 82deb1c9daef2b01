//! A passed visit as HTTP/1.1 bytes, and the peer's reply as a response.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::hop;
use crate::http::{Method, Request, Response};

/// These concern one connection, are written anew, or are none of the peer's business.
const NOT_PASSED: [&str; 11] = [
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
    hop::HEADER,
];
/// All that a reply to a visit can have, besides its date and framing.
const PASSED_BACK: [&str; 6] = [
    "Location",
    "Cache-Control",
    "Content-Type",
    "Content-Security-Policy",
    "Retry-After",
    "Allow",
];
const REPLY_MAX_BYTES: usize = 256 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Message {
    bytes: Vec<u8>,
    head_only: bool,
}

impl Message {
    pub fn new(request: &Request<'_>, hop_header: &str) -> Self {
        let Request { method, path, query, body, .. } = *request;
        // An HTTP/1.0 client may name no host. Any that is no domain means the default.
        let host = if request.host.is_empty() { "none.invalid" } else { request.host };
        let (mark, query) = query.map_or(("", ""), |query| ("?", query));
        let start = format!("{} {path}{mark}{query} HTTP/1.1\r\nHost: {host}\r\n", method.as_str());
        let mut bytes = format!("{start}{}: {hop_header}\r\n", hop::HEADER).into_bytes();
        for (name, value) in request.headers.iter() {
            if !NOT_PASSED.iter().any(|own| own.eq_ignore_ascii_case(name)) {
                bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
            }
        }
        if !body.is_empty() {
            bytes.extend(format!("Content-Length: {}\r\n", body.len()).bytes());
        }
        bytes.extend_from_slice(b"\r\n");
        bytes.extend_from_slice(body);
        Self { bytes, head_only: method == Method::Head }
    }

    /// Gives the reply, and whether the connection can take another request.
    pub async fn exchange(&self, stream: &mut Box<dyn Stream>) -> io::Result<(Response, bool)> {
        stream.write_all(&self.bytes).await?;
        stream.flush().await?;
        let mut input = Vec::with_capacity(2048);
        while input.len() < REPLY_MAX_BYTES && stream.read_buf(&mut input).await? > 0 {
            if let Some(reply) = self.parse_reply(&input)? {
                return Ok(reply);
            }
        }
        Err(io::Error::other("its reply is cut short, or too long"))
    }

    fn parse_reply(&self, input: &[u8]) -> io::Result<Option<(Response, bool)>> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head_bytes) = head.parse(input).map_err(io::Error::other)?
        else {
            return Ok(None);
        };
        let header = |name: &str| {
            let found = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.map(|header| String::from_utf8_lossy(header.value))
        };
        let length = header("content-length").and_then(|length| length.parse().ok());
        let length: usize = (length.filter(|length| *length < REPLY_MAX_BYTES))
            .ok_or_else(|| io::Error::other("its reply has no usable Content-Length"))?;
        let body = match input.get(head_bytes..head_bytes + length) {
            // Only its length will be sent.
            _ if self.head_only => vec![0; length],
            Some(body) => body.to_vec(),
            None => return Ok(None),
        };
        let passed = |name| Some((name, header(name)?.into_owned().into()));
        let response = Response {
            status: head.code.unwrap_or_default(),
            headers: PASSED_BACK.into_iter().filter_map(passed).collect(),
            body: body.into(),
        };
        Ok(Some((response, header("connection").is_none_or(|value| value != "close"))))
    }
}
