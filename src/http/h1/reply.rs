//! Writes a reply straight into a connection's output, allocating nothing.

use std::num::NonZeroU16;

use crate::http::context::DateLine;
use crate::http::header_value::{escape_controls, write_alt_svc};
use crate::http::mailbox::{Mailbox, RequestId};
use crate::http::{Handled, Reply, ReplyHead, Responder, reason};

/// What every reply starts with, whatever its status.
pub(in crate::http) const STATUS_LINE_START: &[u8] = b"HTTP/1.1 ";

/// How a reply must be framed. The request and the connection decide this, not the service.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::http) struct ReplyFraming {
    /// The request was `HEAD`.
    pub head_only: bool,
    /// The client uses HTTP/1.0, which has no chunks and closes by default.
    pub is_http10: bool,
    /// The connection closes after this reply.
    pub close: bool,
}

/// Answers a request on an HTTP/1.1 connection.
pub(in crate::http) struct ReplyWriter<'a> {
    pub output: &'a mut Vec<u8>,
    pub date: &'a DateLine,
    pub framing: ReplyFraming,
    pub http3_port: Option<NonZeroU16>,
    pub mailbox: &'a Mailbox,
    pub id: RequestId,
}

impl<'a> Reply for ReplyWriter<'a> {
    type Head = HeadWriter<'a>;

    #[inline]
    fn status(self, status: u16) -> HeadWriter<'a> {
        if status == 302 {
            self.output.extend_from_slice(b"HTTP/1.1 302 Found\r\n");
        } else {
            write_status_line(self.output, status);
        }
        self.output.extend_from_slice(self.date.as_bytes());
        if self.framing.close {
            self.output.extend_from_slice(b"Connection: close\r\n");
        } else if self.framing.is_http10 {
            self.output.extend_from_slice(b"Connection: keep-alive\r\n");
        }
        let head = HeadWriter { output: self.output, framing: self.framing, status };
        match self.http3_port {
            Some(port) => head.header_with("Alt-Svc", |output| write_alt_svc(output, port)),
            None => head,
        }
    }

    fn defer(self) -> (Responder, Handled) {
        (Responder(Some(self.mailbox.sender_for(self.id))), Handled(None))
    }
}

pub(in crate::http) struct HeadWriter<'a> {
    output: &'a mut Vec<u8>,
    framing: ReplyFraming,
    status: u16,
}

impl ReplyHead for HeadWriter<'_> {
    #[inline(always)]
    fn header_with(self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        self.output.extend_from_slice(name.as_bytes());
        self.output.extend_from_slice(b": ");
        let start = self.output.len();
        write(self.output);
        escape_controls(self.output, start);
        self.output.extend_from_slice(b"\r\n");
        self
    }

    #[inline]
    fn no_store(self) -> Self {
        self.output.extend_from_slice(b"Cache-Control: no-store\r\n");
        self
    }

    /// It is inlined so that `empty` becomes one test of the status and one copy.
    #[inline(always)]
    fn finish(self, body: &[u8]) -> Handled {
        if matches!(self.status, 204 | 304) {
            // RFC 9110 8.6: these two have neither a body nor a length.
            self.output.extend_from_slice(b"\r\n");
        } else if body.is_empty() {
            self.output.extend_from_slice(b"Content-Length: 0\r\n\r\n");
        } else {
            write_body(self.output, body, self.framing.head_only);
        }
        Handled(Some(self.status))
    }
}

impl HeadWriter<'_> {
    /// Ends the head of a reply whose body follows in chunks.
    pub fn start_stream(self) {
        if !self.framing.is_http10 {
            self.output.extend_from_slice(b"Transfer-Encoding: chunked\r\n");
        }
        self.output.extend_from_slice(b"\r\n");
    }
}

fn write_body(output: &mut Vec<u8>, body: &[u8], head_only: bool) {
    output.extend_from_slice(b"Content-Length: ");
    output.extend_from_slice(itoa::Buffer::new().format(body.len()).as_bytes());
    output.extend_from_slice(b"\r\n\r\n");
    output.extend_from_slice(if head_only { &[] } else { body });
}

fn write_status_line(output: &mut Vec<u8>, status: u16) {
    output.extend_from_slice(STATUS_LINE_START);
    output.extend_from_slice(itoa::Buffer::new().format(status).as_bytes());
    output.push(b' ');
    output.extend_from_slice(reason(status).as_bytes());
    output.extend_from_slice(b"\r\n");
}
