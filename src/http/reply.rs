//! Writes a reply straight into a connection's output, allocating nothing.

use super::mailbox::{Mailbox, Ticket};
use super::{Responder, Response, reason};

/// `Date: Thu, 01 Jan 1970 00:00:00 GMT` and its line break.
pub(super) type DateLine = [u8; 37];

/// What the request and the connection dictate about a reply, whatever it says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Manner {
    /// The request was `HEAD`.
    pub head_only: bool,
    /// The client speaks HTTP/1.0: it knows no chunks, and expects a close unless told otherwise.
    pub old_client: bool,
    /// The connection closes after this reply.
    pub close: bool,
}

/// Proof that a request was answered or deferred. Only a [`Reply`] makes one.
#[must_use]
#[derive(Debug)]
pub struct Handled(pub(super) Option<u16>);

impl Handled {
    /// The status that was written, or `None` if the answer comes later.
    pub fn status(&self) -> Option<u16> {
        self.0
    }
}

/// The right to answer one request.
pub struct Reply<'a> {
    pub(super) output: &'a mut Vec<u8>,
    pub(super) date: &'a DateLine,
    pub(super) manner: Manner,
    pub(super) mailbox: &'a Mailbox,
    pub(super) ticket: Ticket,
}

impl<'a> Reply<'a> {
    /// Starts the reply. `Date`, `Content-Length` and `Connection` are added for the caller.
    #[inline]
    pub fn status(self, status: u16) -> ReplyHead<'a> {
        if status == 302 {
            self.output.extend_from_slice(b"HTTP/1.1 302 Found\r\n");
        } else {
            write_status_line(self.output, status);
        }
        self.output.extend_from_slice(self.date);
        if self.manner.close {
            self.output.extend_from_slice(b"Connection: close\r\n");
        } else if self.manner.old_client {
            self.output.extend_from_slice(b"Connection: keep-alive\r\n");
        }
        ReplyHead { output: self.output, manner: self.manner, status }
    }

    /// Answers with a prepared response.
    pub fn send(self, response: &Response) -> Handled {
        self.head_of(response).finish(&response.body)
    }

    /// Leaves the answer to whoever gets the [`Responder`].
    pub fn defer(self) -> (Responder, Handled) {
        (Responder::new(self.mailbox.address(self.ticket)), Handled(None))
    }

    pub(super) fn head_of(self, response: &Response) -> ReplyHead<'a> {
        let head = self.status(response.status);
        response.headers.iter().fold(head, |head, (name, value)| head.header(name, &**value))
    }
}

/// A reply whose headers are being written. Control bytes in a value are percent-encoded, so no
/// value can end its line.
#[must_use]
pub struct ReplyHead<'a> {
    output: &'a mut Vec<u8>,
    manner: Manner,
    status: u16,
}

impl ReplyHead<'_> {
    #[inline(always)]
    pub fn header(self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.header_with(name, |output| output.extend_from_slice(value.as_ref()))
    }

    /// A header whose value `write` appends to the buffer, in as many pieces as it likes.
    #[inline(always)]
    pub fn header_with(self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        self.output.extend_from_slice(name.as_bytes());
        self.output.extend_from_slice(b": ");
        let start = self.output.len();
        write(self.output);
        // A fold has no early exit, so it compiles to vector instructions.
        if self.output[start..].iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
            escape_controls(self.output, start);
        }
        self.output.extend_from_slice(b"\r\n");
        self
    }

    /// Header lines fixed in the program's text, each ending in CRLF. They are not checked.
    #[inline]
    pub fn lines(self, lines: &'static str) -> Self {
        debug_assert!(lines.is_empty() || lines.ends_with("\r\n"));
        self.output.extend_from_slice(lines.as_bytes());
        self
    }

    /// Ends a reply that has no body.
    #[inline]
    pub fn empty(self) -> Handled {
        // RFC 9110 8.6: these two say nothing of a length.
        if matches!(self.status, 204 | 304) {
            self.output.extend_from_slice(b"\r\n");
        } else {
            self.output.extend_from_slice(b"Content-Length: 0\r\n\r\n");
        }
        Handled(Some(self.status))
    }

    /// Ends the reply with a body, of which `HEAD` gets only the length.
    pub fn body(self, content_type: &'static str, body: &[u8]) -> Handled {
        self.header("Content-Type", content_type).finish(body)
    }

    /// Ends the reply with a body made of several pieces.
    pub fn body_parts(self, content_type: &'static str, parts: &[&[u8]]) -> Handled {
        self.header("Content-Type", content_type).finish_parts(parts)
    }

    /// Ends the head of a reply whose body follows in pieces of unknown total length.
    pub(super) fn open_ended(self) {
        if !self.manner.old_client {
            self.output.extend_from_slice(b"Transfer-Encoding: chunked\r\n");
        }
        self.output.extend_from_slice(b"\r\n");
    }

    fn finish(self, body: &[u8]) -> Handled {
        self.finish_parts(&[body])
    }

    fn finish_parts(self, parts: &[&[u8]]) -> Handled {
        if matches!(self.status, 204 | 304) {
            return self.empty();
        }
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let this = self.header("Content-Length", itoa::Buffer::new().format(length));
        this.output.extend_from_slice(b"\r\n");
        if !this.manner.head_only {
            this.output.reserve(length);
            parts.iter().for_each(|part| this.output.extend_from_slice(part));
        }
        Handled(Some(this.status))
    }
}

fn write_status_line(output: &mut Vec<u8>, status: u16) {
    output.extend_from_slice(b"HTTP/1.1 ");
    output.extend_from_slice(itoa::Buffer::new().format(status).as_bytes());
    output.push(b' ');
    output.extend_from_slice(reason(status).as_bytes());
    output.extend_from_slice(b"\r\n");
}

#[cold]
fn escape_controls(output: &mut Vec<u8>, start: usize) {
    for byte in output.split_off(start) {
        if byte < b' ' {
            output.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
        } else {
            output.push(byte);
        }
    }
}
