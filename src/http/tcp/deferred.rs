//! Writes the deferred replies that arrive through the mailbox, and notices when nobody awaits one.

use std::io::Write;
use std::mem;

use crossbeam::channel::Sender;

use super::{Connection, Phase, SocketAction};
use crate::http::awaited::AwaitedReply;
use crate::http::context::Context;
use crate::http::h1::{ReplyFraming, STATUS_LINE_START, reparse_head};
use crate::http::mailbox::ReplyPart;
use crate::http::{Reply, ReplyHead, Response, Service};

/// The ticks of waiting, with the socket unread, at which one more byte of the reply goes out early.
const PROBE_TICKS: [u32; STATUS_LINE_START.len()] = [2, 3, 4, 6, 10, 18, 34, 66, 130];

/// A request that another thread is answering.
pub(super) struct DeferredRequest {
    pub awaited: AwaitedReply,
    /// The request's head, kept for the access log.
    head: Vec<u8>,
    framing: ReplyFraming,
    /// How many ticks the request has waited while its socket was not being read.
    unread_ticks: u32,
    /// How much of the status line went out early.
    probed_bytes: usize,
}

impl DeferredRequest {
    pub fn new(awaited: AwaitedReply, head: Vec<u8>, framing: ReplyFraming) -> Box<Self> {
        Box::new(Self { awaited, head, framing, unread_ticks: 0, probed_bytes: 0 })
    }
}

impl Connection {
    /// Checks that the client of a deferred request is still there. Call it at each tick. It returns
    /// whether the connection needs a step.
    ///
    /// A client that has closed its socket looks like one that has only shut down its sending side,
    /// until something is written. So the reply's first bytes are sent early, one at a time. A closed
    /// socket answers one with a reset, and sending the next then fails, on any driver.
    pub fn probe<S>(&mut self, serial: u64, context: &mut Context<S>) -> bool {
        // A read or a send that is under way would report the reset itself.
        let is_unwatched = !self.wants_input() && !self.is_sending();
        let Phase::Deferred(deferred) = &mut self.phase else { return false };
        if deferred.awaited.serial != serial || deferred.awaited.is_streamed() || !is_unwatched {
            return false;
        }
        deferred.unread_ticks = deferred.unread_ticks.saturating_add(1);
        let is_due = PROBE_TICKS.get(deferred.probed_bytes) == Some(&deferred.unread_ticks);
        if is_due {
            context.buffers.fill(&mut self.output).push(STATUS_LINE_START[deferred.probed_bytes]);
            deferred.probed_bytes += 1;
        }
        is_due
    }

    /// Writes a part of the deferred reply. A part of any other request's reply is dropped.
    pub fn deliver<S: Service>(&mut self, serial: u64, part: ReplyPart, context: &mut Context<S>) {
        let deferred = match &mut self.phase {
            Phase::Deferred(deferred) if deferred.awaited.serial == serial => deferred,
            Phase::Http2(http2) => {
                return http2.exchanges.deliver(serial, part, &self.peer, context);
            }
            _ => return,
        };
        let framing = deferred.framing;
        match part {
            ReplyPart::Whole(response) => self.answer(&response, None, context),
            ReplyPart::Start(response, credits) => self.answer(&response, Some(credits), context),
            ReplyPart::Chunk(chunk) => {
                deferred.awaited.owe_credit();
                self.write_chunk(&chunk, framing, context);
            }
            ReplyPart::End => {
                deferred.awaited.mark_complete();
                self.write_chunk(b"", framing, context);
                self.finish_reply(framing, context);
            }
            ReplyPart::Abort => self.abort(SocketAction::Reset),
        }
    }

    /// Writes a whole response or, if there are `credits`, the head of a streamed one.
    fn answer<S: Service>(
        &mut self,
        response: &Response,
        credits: Option<Sender<()>>,
        context: &mut Context<S>,
    ) {
        let Phase::Deferred(mut deferred) = mem::replace(&mut self.phase, Phase::Ready) else {
            unreachable!("only a deferred request is answered");
        };
        let head = context.log.as_ref().and_then(|_| reparse_head(&deferred.head));
        let request = head.map(|head| head.request);
        context.record_reply(response.status, request.as_ref(), &self.peer);
        context.buffers.reclaim(&mut deferred.head);

        // Without chunks, only a close can end a body of unknown length.
        deferred.framing.close |=
            context.draining || (credits.is_some() && deferred.framing.is_http10);
        let start = self.output.len();
        let reply = self.reply(deferred.framing, context);
        if credits.is_some() {
            reply.status(response.status).headers_of(response).start_stream();
        } else {
            let _ = reply.send(response);
        }
        self.output.drain(start..start + deferred.probed_bytes);
        match credits {
            None => deferred.awaited.mark_complete(),
            // After `HEAD`, nobody wants the body of a stream.
            Some(_) if deferred.framing.head_only => {}
            Some(credits) => {
                deferred.awaited.start_stream(credits);
                self.phase = Phase::Deferred(deferred);
                return;
            }
        }
        self.finish_reply(deferred.framing, context);
    }

    /// An empty chunk ends the body.
    fn write_chunk<S>(&mut self, chunk: &[u8], framing: ReplyFraming, context: &mut Context<S>) {
        let output = context.buffers.fill(&mut self.output);
        if framing.is_http10 {
            output.extend_from_slice(chunk);
        } else {
            write!(output, "{:x}\r\n", chunk.len()).expect("a vector takes any write");
            output.reserve(chunk.len() + 2);
            output.extend_from_slice(chunk);
            output.extend_from_slice(b"\r\n");
        }
    }
}
