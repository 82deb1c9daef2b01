//! Turns a connection's input into calls of the service.

use std::mem;

use super::tls::TlsState;
use super::{Connection, DeferredRequest, Phase, SocketAction};
use crate::http::context::{Context, SMALL_HEAD_MAX_BYTES};
use crate::http::error::NO_ROOM;
use crate::http::h1::{
    BodyFraming, BodyReader, Head, ReplyFraming, ReplyWriter, parse_head, reparse_head,
};
use crate::http::mailbox::{ConnectionId, RequestId};
use crate::http::{Reply, Request, RequestError, Service};

/// A request whose body is still arriving.
pub(super) struct Upload {
    pub head: Vec<u8>,
    pub began_millis: u64,
    pub body: BodyReader,
}

impl Connection {
    /// Whether the next byte from the socket starts a request that may be handled at once.
    #[inline]
    pub fn is_between_requests(&self) -> bool {
        matches!(self.phase, Phase::Ready)
            && self.input.is_empty()
            && self.tls.is_none()
            && !self.is_backed_up()
    }

    /// Keeps received bytes for the next step.
    pub fn buffer_input<S: Service>(&mut self, bytes: &[u8], context: &mut Context<S>) {
        if self.is_handshaking() && matches!(self.phase, Phase::Ready) {
            self.await_turn_if_busy(context);
        }
        match &mut self.phase {
            Phase::AwaitingProxyHeader => self.read_proxy_header(bytes, context),
            Phase::AwaitingTurn => context.buffers.fill(&mut self.input).extend_from_slice(bytes),
            Phase::Ready | Phase::Uploading(_) | Phase::Deferred(_) | Phase::Http2(_) => {
                self.decode(bytes, context)
            }
            Phase::Closing { linger } => *linger = true,
            Phase::Lingering => self.record_progress(context.now),
            Phase::Ending(_) | Phase::Closed => {}
        }
    }

    /// Appends received bytes to the input, decrypted if the connection has TLS.
    pub(super) fn decode<S>(&mut self, bytes: &[u8], context: &mut Context<S>) {
        let starts_wait = match self.phase {
            Phase::Ready => self.input.is_empty() && self.has_had_request,
            Phase::Uploading(_) => true,
            _ => false,
        };
        let input = context.buffers.fill(&mut self.input);
        match self.tls.as_mut().map(|tls| tls.decrypt(bytes, input)) {
            None => input.extend_from_slice(bytes),
            Some(TlsState::Open) => {}
            Some(TlsState::Ended) => self.input_ended = true,
            Some(TlsState::Broken) => {
                input.clear();
                self.phase = Phase::Closing { linger: true };
            }
        }
        if self.input.is_empty() {
            context.buffers.reclaim(&mut self.input);
        } else if starts_wait {
            self.wait_start_millis = context.now.steady_millis;
        }
    }

    /// Hands a whole request to the service.
    #[inline]
    pub fn dispatch<S: Service>(&mut self, head: &Head<'_>, context: &mut Context<S>) {
        if head.bytes.len() > SMALL_HEAD_MAX_BYTES && !self.admit_large_head(head, context) {
            return;
        }
        self.has_had_request = true;
        let mut framing = head.reply_framing;
        framing.close |= context.draining;
        let id = RequestId { connection: ConnectionId::Tcp(self.id), serial: context.serial + 1 };
        let (output, mailbox) = (context.buffers.fill(&mut self.output), &context.mailbox);
        let (date, http3_port) = (&context.date, self.peer.http3_port());
        let reply = ReplyWriter { output, date, framing, http3_port, mailbox, id };
        if let Some(status) = context.service.handle(&head.request, &self.peer, reply).status() {
            context.record_reply(status, Some(&head.request), &self.peer);
            self.finish_reply(framing, context);
        } else {
            self.await_reply(id, head, framing, context);
        }
    }

    #[inline(never)]
    fn await_reply<S: Service>(
        &mut self,
        id: RequestId,
        head: &Head<'_>,
        framing: ReplyFraming,
        context: &mut Context<S>,
    ) {
        if !head.has_body() {
            self.identify_client(head, context);
        }
        let awaited =
            context.defer(id, self.client_id(), head.bytes.len(), head.request.body.len());
        let mut kept = context.buffers.take();
        kept.extend_from_slice(head.bytes);
        self.phase = Phase::Deferred(DeferredRequest::new(awaited, kept, framing));
    }

    fn identify_client<S: Service>(&mut self, head: &Head<'_>, context: &mut Context<S>) {
        self.client = Some(context.service.client_id(&head.request, &self.peer));
    }

    #[cold]
    fn admit_large_head<S: Service>(&mut self, head: &Head<'_>, context: &mut Context<S>) -> bool {
        self.identify_client(head, context);
        self.admit(head.bytes, head.request.body.len(), context)
    }

    /// Returns whether another thread may hold this request. If not, it has been answered with 503.
    fn admit<S: Service>(
        &mut self,
        head: &[u8],
        body_bytes: usize,
        context: &mut Context<S>,
    ) -> bool {
        let has_room = context.admit(self.client_id(), head.len() + body_bytes);
        if !has_room {
            self.reject(NO_ROOM, head, context);
        }
        has_room
    }

    /// Handles buffered input until it runs out or the connection has to wait.
    pub(super) fn advance<S: Service>(&mut self, context: &mut Context<S>) {
        if self.speaks_http2() {
            return self.advance_http2(context);
        }
        let mut input = mem::take(&mut self.input);
        let mut used = 0;
        while used < input.len() {
            let taken = match self.phase {
                Phase::Ready if !self.is_backed_up() => self.read_head(&input[used..], context),
                Phase::Uploading(_) => self.read_body(&input[used..], context),
                Phase::Closing { .. } => {
                    self.phase = Phase::Closing { linger: true };
                    input.len() - used
                }
                _ => 0,
            };
            if taken == 0 {
                break;
            }
            used += taken;
        }
        input.drain(..used);
        if input.is_empty() {
            context.buffers.reclaim(&mut input);
        }
        self.input = input;
        let needs_input = match self.phase {
            Phase::AwaitingProxyHeader | Phase::Ready | Phase::Uploading(_) => true,
            // The waiting input may end a handshake and hold a request, unless it is the first.
            Phase::AwaitingTurn => !self.has_answered_hello,
            _ => false,
        };
        if self.input_ended && needs_input && !self.is_backed_up() {
            let is_flushed = self.output.is_empty() && !self.is_sending();
            let closing = Phase::Closing { linger: false };
            self.phase = if is_flushed { Phase::Ending(SocketAction::Close) } else { closing };
        }
    }

    /// Returns how many bytes it consumed, as does `read_body`.
    fn read_head<S: Service>(&mut self, input: &[u8], context: &mut Context<S>) -> usize {
        match input {
            // RFC 9112 2.2: empty lines before a request are ignored.
            [b'\n', ..] => return 1,
            [b'\r', b'\n', ..] => return 2,
            _ => {}
        }
        match parse_head(input) {
            Ok(None) => 0,
            Ok(Some(head)) => {
                if head.has_body() {
                    self.begin_upload(&head, context);
                } else {
                    self.dispatch(&head, context);
                }
                head.bytes.len()
            }
            Err(error) => {
                self.reject(error, input, context);
                input.len()
            }
        }
    }

    fn begin_upload<S: Service>(&mut self, head: &Head<'_>, context: &mut Context<S>) {
        let limit_bytes = context.service.body_limit_bytes(&head.request, &self.peer);
        let body = match BodyReader::new(head.body_framing, limit_bytes) {
            Ok(body) => body,
            Err(error) => return self.reject(error, head.bytes, context),
        };
        let declared_bytes = match head.body_framing {
            BodyFraming::Length(bytes) => bytes as usize,
            BodyFraming::Chunked => 0,
        };
        self.identify_client(head, context);
        if !self.admit(head.bytes, declared_bytes, context) {
            return;
        }
        if head.expects_continue {
            let output = context.buffers.fill(&mut self.output);
            output.extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        let began_millis = context.now.steady_millis;
        let upload = Upload { head: head.bytes.to_vec(), began_millis, body };
        self.phase = Phase::Uploading(Box::new(upload));
        self.wait_start_millis = began_millis;
    }

    fn read_body<S: Service>(&mut self, input: &[u8], context: &mut Context<S>) -> usize {
        let Phase::Uploading(mut upload) = mem::replace(&mut self.phase, Phase::Ready) else {
            unreachable!("a body is read only while uploading");
        };
        let outcome = upload.body.read(input);
        match outcome {
            Err(error) => self.reject(error, &upload.head, context),
            Ok(_) if upload.body.is_complete() => {
                let head = reparse_head(&upload.head).expect("these bytes were a head before");
                let request = Request { body: &upload.body.bytes, ..head.request };
                // Other uploads may have taken the room meanwhile.
                if self.admit(head.bytes, request.body.len(), context) {
                    self.dispatch(&Head { request, ..head }, context);
                }
            }
            Ok(_) => self.phase = Phase::Uploading(upload),
        }
        outcome.unwrap_or(input.len())
    }

    /// Answers the request at the start of `head` with an error, and closes the connection.
    #[cold]
    pub(super) fn reject<S: Service>(
        &mut self,
        error: RequestError,
        head: &[u8],
        context: &mut Context<S>,
    ) {
        let framing =
            ReplyFraming { head_only: head.starts_with(b"HEAD "), is_http10: false, close: true };
        let request = reparse_head(head).map(|head| head.request);
        let response = context.rejection(error, request.as_ref(), &self.peer);
        let _ = self.reply(framing, context).send(&response);
        context.record_reply(response.status, request.as_ref(), &self.peer);
        self.phase = Phase::Closing { linger: true };
    }
}
