//! Writes a reply to a request's stream.

use std::num::NonZeroU16;

use http::header::{CACHE_CONTROL, CONTENT_LENGTH, DATE};
use http::{HeaderName, HeaderValue, StatusCode};

use super::{PIECE_BYTES, Stream};
use crate::http::context::DateLine;
use crate::http::header_value::{escape_controls, escape_each, write_alt_svc};
use crate::http::mailbox::{Mailbox, RequestId};
use crate::http::{Handled, Reply, ReplyHead, Responder, TOO_EARLY};

pub(super) struct ReplyWriter<'a> {
    pub stream: &'a mut dyn Stream,
    pub date: &'a DateLine,
    /// The request was `HEAD`.
    pub head_only: bool,
    /// The request is early data, so [`TOO_EARLY`] is not sent.
    pub is_early: bool,
    pub http3_port: Option<NonZeroU16>,
    pub mailbox: &'a Mailbox,
    pub id: RequestId,
}

impl<'a> Reply for ReplyWriter<'a> {
    type Head = HeadWriter<'a>;

    fn status(self, status: u16) -> HeadWriter<'a> {
        let mut head = http::Response::new(());
        *head.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let date = HeaderValue::from_bytes(self.date.value()).expect("a date is visible ASCII");
        head.headers_mut().insert(DATE, date);
        let http3_port = self.http3_port;
        let writer = HeadWriter { reply: self, head };
        match http3_port {
            Some(port) => writer.header_with("Alt-Svc", |value| write_alt_svc(value, port)),
            None => writer,
        }
    }

    fn defer(self) -> (Responder, Handled) {
        (Responder(Some(self.mailbox.sender_for(self.id))), Handled(None))
    }
}

pub(super) struct HeadWriter<'a> {
    reply: ReplyWriter<'a>,
    head: http::Response<()>,
}

impl ReplyHead for HeadWriter<'_> {
    fn header_with(mut self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut value = Vec::new();
        write(&mut value);
        self.append(name, value);
        self
    }

    fn no_store(mut self) -> Self {
        self.head.headers_mut().append(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        self
    }

    fn finish(self, body: &[u8]) -> Handled {
        let Self { reply, mut head } = self;
        let status = head.status().as_u16();
        if status == TOO_EARLY && reply.is_early {
            return Handled(Some(status));
        }
        // RFC 9110 8.6: these two have neither a body nor a length.
        let has_body = !matches!(status, 204 | 304);
        if has_body {
            head.headers_mut().insert(CONTENT_LENGTH, body.len().into());
        }
        let body = if has_body && !reply.head_only { body } else { &[] };
        reply.stream.send_head(head, body.is_empty());
        send_in_pieces(reply.stream, body, true);
        Handled(Some(status))
    }
}

impl HeadWriter<'_> {
    fn append(&mut self, name: &'static str, mut value: Vec<u8>) {
        escape_controls(&mut value, 0);
        // HTTP/1.1 lets this last control byte pass, but `HeaderValue` does not.
        if value.contains(&0x7f) {
            escape_each(&mut value, 0);
        }
        // These versions make space around a value an error, where HTTP/1.1 ignores it.
        let value = HeaderValue::from_bytes(value.trim_ascii()).expect("no control byte is left");
        let name = HeaderName::try_from(name).expect("the program's own names are valid");
        self.head.headers_mut().append(name, value);
    }

    /// Ends the head of a reply whose body follows in chunks.
    pub fn start_stream(self) {
        self.reply.stream.send_head(self.head, self.reply.head_only);
    }
}

pub(super) fn send_in_pieces(stream: &mut dyn Stream, body: &[u8], is_last: bool) {
    let mut pieces = body.chunks(PIECE_BYTES).peekable();
    while let Some(piece) = pieces.next() {
        stream.send_body(piece, is_last && pieces.peek().is_none());
    }
}
