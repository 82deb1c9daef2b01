//! One request and its reply, on one stream.

use std::mem;

use http::StatusCode;

use super::reply::{ReplyWriter, send_in_pieces};
use super::{BodyEvent, Head, Link, ResetReason, Stream};
use crate::http::awaited::AwaitedReply;
use crate::http::context::{Context, SMALL_HEAD_MAX_BYTES, append_within};
use crate::http::error::{EVICTED, NO_ROOM, TOO_LARGE};
use crate::http::mailbox::{ReplyPart, RequestId};
use crate::http::timeouts::STALL_MILLIS;
use crate::http::{
    ClientId, Method, Peer, Reply, ReplyHead, Request, RequestError, Response, Service, TOO_EARLY,
};
use crate::limits::HEAD_MAX_BYTES;

/// A streamed reply's writer is paused while this much of it is unsent.
const STREAMED_UNSENT_MAX_BYTES: usize = 512 * 1024;
/// About how much the protocol's crate holds for a stream.
const STREAM_STATE_BYTES: usize = 1024;
/// A client acknowledges what it reads with frames that are at most this fraction of it.
const ACKNOWLEDGEMENT_DIVISOR: usize = 16;
const WRONG_LENGTH: RequestError = RequestError::bad("the body's length is not its Content-Length");
const LONG_TRAILERS: RequestError =
    RequestError { status: 431, detail: "the trailers are longer than 32 KiB" };

enum Stage {
    /// The service has not seen the request.
    New,
    /// It came as early data, and waits for the handshake.
    Held,
    Uploading(Upload),
    Deferred {
        awaited: AwaitedReply,
        was_early: bool,
    },
    /// The protocol has the whole reply.
    Sending,
}

struct Upload {
    body: Vec<u8>,
    limit_bytes: usize,
    client: ClientId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Waiting,
    Moved,
    Finished,
    ResetByClient,
    ResetByServer,
}

pub(super) struct Exchange {
    head: Head,
    stream: Box<dyn Stream>,
    stage: Stage,
    /// Set once this side has reset the stream.
    is_given_up: bool,
    /// Whether a body may be piling up in the protocol's buffers, as nothing reads it.
    pub has_unread_body: bool,
    /// The stream's unsent bytes when they were last looked at.
    unsent_bytes: usize,
    /// When the request began, or its reply did.
    pub began_millis: u64,
    /// When the client last sent or read some of it.
    pub progress_millis: u64,
}

impl Exchange {
    pub fn new(head: Head, stream: Box<dyn Stream>, now_millis: u64) -> Self {
        Self {
            head,
            stream,
            stage: Stage::New,
            is_given_up: false,
            has_unread_body: false,
            unsent_bytes: 0,
            began_millis: now_millis,
            progress_millis: now_millis,
        }
    }

    pub fn advance<S: Service>(
        &mut self,
        link: &mut Link,
        peer: &Peer,
        (may_start, has_room): (bool, bool),
        context: &mut Context<S>,
    ) -> Progress {
        if self.is_given_up {
            return Progress::ResetByServer;
        }
        let unsent_bytes = self.stream.unsent_bytes();
        let is_sent = matches!(self.stage, Stage::Sending) && self.stream.is_sent();
        if !is_sent && self.stream.is_reset() {
            return Progress::ResetByClient;
        }
        let read_bytes =
            mem::replace(&mut self.unsent_bytes, unsent_bytes).saturating_sub(unsent_bytes);
        link.explained.acknowledgement_bytes += read_bytes / ACKNOWLEDGEMENT_DIVISOR;
        if read_bytes > 0 {
            self.progress_millis = context.now.steady_millis;
        }
        let outcome = match &mut self.stage {
            Stage::New if may_start && peer.is_early() => self.start_early(link, peer, context),
            Stage::New | Stage::Held if may_start && !peer.is_early() => {
                self.start(link, peer, context)
            }
            Stage::Uploading(_) => self.read_body(link, peer, context),
            Stage::Deferred { awaited, .. }
                if has_room && unsent_bytes < STREAMED_UNSENT_MAX_BYTES =>
            {
                awaited.return_credits();
                Ok(Progress::Waiting)
            }
            _ if is_sent => Ok(Progress::Finished),
            _ => Ok(Progress::Waiting),
        };
        let progress = outcome.unwrap_or_else(|error| {
            self.reject(error, link, peer, context);
            Progress::Moved
        });
        self.unsent_bytes = self.stream.unsent_bytes();
        match self.stage {
            Stage::New | Stage::Held => self.leave_body_unread(link),
            Stage::Uploading(_) => self.has_unread_body = false,
            _ => {}
        }
        progress
    }

    fn leave_body_unread(&mut self, link: &mut Link) {
        if !self.has_unread_body && !self.stream.has_ended() {
            self.has_unread_body = true;
            link.unread_bodies += 1;
        }
    }

    /// Offers the service a `GET` or `HEAD` without a body. Anything else waits for the handshake.
    fn start_early<S: Service>(
        &mut self,
        link: &mut Link,
        peer: &Peer,
        context: &mut Context<S>,
    ) -> Result<Progress, RequestError> {
        let is_plain = self.head.interpret().is_ok_and(|(request, announced)| {
            matches!(request.method, Method::Get | Method::Head) && announced.length.is_none()
        });
        if !is_plain || self.head.bytes > SMALL_HEAD_MAX_BYTES {
            self.hold(context);
        } else if self.stream.has_ended() {
            self.dispatch(&[], link, peer, context)?;
        } else {
            return Ok(Progress::Waiting);
        }
        Ok(Progress::Moved)
    }

    fn hold<S>(&mut self, context: &Context<S>) {
        context.counters.early_held.increment();
        self.stage = Stage::Held;
    }

    fn start<S: Service>(
        &mut self,
        link: &mut Link,
        peer: &Peer,
        context: &mut Context<S>,
    ) -> Result<Progress, RequestError> {
        if self.stream.has_ended() && self.head.bytes <= SMALL_HEAD_MAX_BYTES {
            return self.dispatch(&[], link, peer, context);
        }
        let (request, announced) = self.head.interpret()?;
        let limit_bytes = context.service.body_limit_bytes(&request, peer);
        let declared_bytes = announced.length.unwrap_or(0);
        if declared_bytes > limit_bytes as u64 {
            return Err(TOO_LARGE);
        }
        let client = *link.client.insert(context.service.client_id(&request, peer));
        admit(client, self.head.bytes, declared_bytes as usize, context)?;
        if announced.expects_continue {
            let mut proceed = http::Response::new(());
            *proceed.status_mut() = StatusCode::CONTINUE;
            self.stream.send_head(proceed, false);
        }
        self.stage = Stage::Uploading(Upload { body: Vec::new(), limit_bytes, client });
        self.progress_millis = context.now.steady_millis;
        Ok(Progress::Moved)
    }

    fn read_body<S: Service>(
        &mut self,
        link: &mut Link,
        peer: &Peer,
        context: &mut Context<S>,
    ) -> Result<Progress, RequestError> {
        let Stage::Uploading(Upload { body, limit_bytes, client }) = &mut self.stage else {
            unreachable!("a body is read only while uploading");
        };
        let mut progress = Progress::Waiting;
        loop {
            match self.stream.poll_body() {
                BodyEvent::Piece(piece) if body.len() + piece.len() > *limit_bytes => {
                    return Err(TOO_LARGE);
                }
                BodyEvent::Piece(piece) if piece.is_empty() => {}
                BodyEvent::Piece(piece) => {
                    append_within(body, &piece, *limit_bytes);
                    // Twice, to allow for the frames around it.
                    link.explained.request_bytes += 2 * piece.len();
                    self.progress_millis = context.now.steady_millis;
                    progress = Progress::Moved;
                }
                BodyEvent::Trailers(bytes) if bytes > HEAD_MAX_BYTES => return Err(LONG_TRAILERS),
                BodyEvent::Trailers(bytes) => link.explained.request_bytes += bytes,
                BodyEvent::Pending => return Ok(progress),
                BodyEvent::Failed => return Ok(Progress::ResetByClient),
                BodyEvent::End => break,
            }
        }
        let body = mem::take(body);
        // Other uploads may have taken the room meanwhile.
        admit(*client, self.head.bytes, body.len(), context)?;
        self.dispatch(&body, link, peer, context)
    }

    /// Hands a whole request to the service.
    fn dispatch<S: Service>(
        &mut self,
        body: &[u8],
        link: &mut Link,
        peer: &Peer,
        context: &mut Context<S>,
    ) -> Result<Progress, RequestError> {
        let (request, announced) = self.head.interpret()?;
        if announced.length.is_some_and(|length| length != body.len() as u64) {
            return Err(WRONG_LENGTH);
        }
        let (request, is_early) = (Request { body, ..request }, peer.is_early());
        let id = RequestId { connection: link.connection, serial: context.serial + 1 };
        let reply = ReplyWriter {
            stream: &mut *self.stream,
            date: &context.date,
            head_only: self.head.is_head(),
            is_early,
            http3_port: peer.http3_port(),
            mailbox: &context.mailbox,
            id,
        };
        let handled = match is_early {
            true => context.service.handle_early(&request, peer, reply),
            false => context.service.handle(&request, peer, reply),
        };
        match handled.status() {
            Some(TOO_EARLY) if is_early => self.hold(context),
            Some(status) => {
                context.counters.early_answered.add(is_early.into());
                context.record_reply(status, Some(&request), peer);
                self.begin_reply(Stage::Sending, context);
            }
            None => {
                let client = match &self.stage {
                    Stage::Uploading(upload) => upload.client,
                    _ => *link.client.insert(context.service.client_id(&request, peer)),
                };
                let awaited = context.defer(id, client, self.head.held_bytes(), body.len());
                self.stage = Stage::Deferred { awaited, was_early: is_early };
            }
        }
        Ok(Progress::Moved)
    }

    fn begin_reply<S>(&mut self, stage: Stage, context: &Context<S>) {
        self.stage = stage;
        (self.began_millis, self.progress_millis) =
            (context.now.steady_millis, context.now.steady_millis);
    }

    /// Starts and logs a reply that is not written by the service itself.
    fn write_head<'a, S: Service>(
        &'a mut self,
        response: &Response,
        link: &Link,
        peer: &Peer,
        context: &'a mut Context<S>,
    ) -> <ReplyWriter<'a> as Reply>::Head {
        let request = context.log.as_ref().and_then(|_| self.head.request());
        context.record_reply(response.status, request.as_ref(), peer);
        let reply = ReplyWriter {
            stream: &mut *self.stream,
            date: &context.date,
            head_only: self.head.is_head(),
            is_early: false,
            http3_port: peer.http3_port(),
            mailbox: &context.mailbox,
            id: RequestId { connection: link.connection, serial: 0 },
        };
        reply.status(response.status).headers_of(response)
    }

    /// Answers with an error. The connection's other streams go on.
    #[cold]
    fn reject<S: Service>(
        &mut self,
        error: RequestError,
        link: &mut Link,
        peer: &Peer,
        context: &mut Context<S>,
    ) {
        self.leave_body_unread(link);
        let response = context.rejection(error, self.head.request().as_ref(), peer);
        let _ = self.write_head(&response, link, peer, context).finish(&response.body);
        self.begin_reply(Stage::Sending, context);
    }

    /// Writes a part of the deferred reply.
    pub fn deliver<S: Service>(
        &mut self,
        part: ReplyPart,
        link: &Link,
        peer: &Peer,
        context: &mut Context<S>,
    ) {
        let Stage::Deferred { mut awaited, was_early } =
            mem::replace(&mut self.stage, Stage::Sending)
        else {
            unreachable!("only a deferred request is delivered to");
        };
        match part {
            ReplyPart::Whole(response) if was_early && response.status == TOO_EARLY => {
                awaited.mark_complete();
                self.hold(context);
            }
            ReplyPart::Whole(response) => {
                awaited.mark_complete();
                context.counters.early_answered.add(was_early.into());
                let _ = self.write_head(&response, link, peer, context).finish(&response.body);
                self.unsent_bytes = self.stream.unsent_bytes();
                self.begin_reply(Stage::Sending, context);
            }
            ReplyPart::Start(response, credits) => {
                self.write_head(&response, link, peer, context).start_stream();
                awaited.start_stream(credits);
                // After `HEAD`, nobody wants the body of a stream.
                let streamed = Stage::Deferred { awaited, was_early };
                self.begin_reply(
                    if self.head.is_head() { Stage::Sending } else { streamed },
                    context,
                );
            }
            ReplyPart::Chunk(chunk) => {
                if self.stream.unsent_bytes() == 0 {
                    self.progress_millis = context.now.steady_millis;
                }
                send_in_pieces(&mut *self.stream, &chunk, false);
                self.unsent_bytes += chunk.len();
                awaited.owe_credit();
                self.stage = Stage::Deferred { awaited, was_early };
            }
            ReplyPart::End => {
                awaited.mark_complete();
                self.stream.send_body(&[], true);
                self.begin_reply(Stage::Sending, context);
            }
            ReplyPart::Abort => self.reset(ResetReason::Failed),
        }
    }

    /// Ends the exchange at its next step.
    pub fn reset(&mut self, reason: ResetReason) {
        self.stream.reset(reason);
        self.is_given_up = true;
    }

    /// Answers an unfinished upload with 503.
    pub fn evict_upload<S: Service>(
        &mut self,
        link: &mut Link,
        peer: &Peer,
        context: &mut Context<S>,
    ) {
        if self.is_uploading() {
            self.reject(EVICTED, link, peer, context);
        }
    }

    pub fn upload_bytes(&self) -> usize {
        if let Stage::Uploading(upload) = &self.stage { upload.body.capacity() } else { 0 }
    }

    pub fn awaited_serial(&self) -> Option<u64> {
        let Stage::Deferred { awaited, .. } = &self.stage else { return None };
        Some(awaited.serial)
    }

    pub fn is_uploading(&self) -> bool {
        matches!(self.stage, Stage::Uploading(_))
    }

    pub fn is_streamed(&self) -> bool {
        matches!(&self.stage, Stage::Deferred { awaited, .. } if awaited.is_streamed())
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub fn held_bytes(&self) -> usize {
        let in_stream = self.stream.unparsed_bytes() + self.stream.unsent_bytes();
        STREAM_STATE_BYTES + self.head.held_bytes() + self.upload_bytes() + in_stream
    }

    pub fn waits_for_client(&self) -> bool {
        matches!(self.stage, Stage::Uploading(_) | Stage::Sending) || self.unsent_bytes > 0
    }

    pub fn deadline_millis(&self) -> Option<u64> {
        self.waits_for_client().then_some(self.progress_millis + STALL_MILLIS)
    }
}

/// Fails if another thread may not hold this request. A small one without a body always passes.
fn admit<S: Service>(
    client: ClientId,
    head_bytes: usize,
    body_bytes: usize,
    context: &mut Context<S>,
) -> Result<(), RequestError> {
    let is_small = body_bytes == 0 && head_bytes <= SMALL_HEAD_MAX_BYTES;
    if is_small || context.admit(client, head_bytes + body_bytes) { Ok(()) } else { Err(NO_ROOM) }
}
