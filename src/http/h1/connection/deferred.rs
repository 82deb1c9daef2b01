//! Writes the deferred replies that arrive through the mailbox, and notices when nobody awaits one.

use std::io::Write;
use std::mem;

use crossbeam::channel::Sender;

use super::{Connection, Context, Phase, SocketAction};
use crate::http::h1::head::reparse_head;
use crate::http::h1::reply::{ReplyFraming, STATUS_LINE_START};
use crate::http::mailbox::ReplyPart;
use crate::http::{Abandoned, Reply, ReplyHead, Response, Service};

/// The ticks of waiting, with the socket unread, at which one more byte of the reply goes out early.
const PROBE_TICKS: [u32; STATUS_LINE_START.len()] = [2, 3, 4, 6, 10, 18, 34, 66, 130];

/// A request that another thread is answering.
pub(super) struct DeferredRequest {
    serial: u64,
    /// The request's head, kept for the access log.
    head: Vec<u8>,
    framing: ReplyFraming,
    /// Gives a streaming writer its credits. Dropping it tells the writer that the client has gone.
    credits: Option<Sender<()>>,
    /// How many chunks were written to the output without their credit being returned yet.
    owed_credits: usize,
    /// Set if this is dropped before the reply is complete.
    abandoned: Option<Abandoned>,
    /// How many ticks the request has waited while its socket was not being read.
    unread_ticks: u32,
    /// How much of the status line went out early.
    probed_bytes: usize,
}

impl Drop for DeferredRequest {
    fn drop(&mut self) {
        self.abandoned.iter().for_each(Abandoned::set);
    }
}

impl DeferredRequest {
    pub fn new(
        serial: u64,
        head: Vec<u8>,
        framing: ReplyFraming,
        abandoned: Abandoned,
    ) -> Box<Self> {
        Box::new(Self {
            serial,
            head,
            framing,
            credits: None,
            owed_credits: 0,
            abandoned: Some(abandoned),
            unread_ticks: 0,
            probed_bytes: 0,
        })
    }

    pub fn is_streamed(&self) -> bool {
        self.credits.is_some()
    }

    pub fn return_credits(&mut self) {
        if let Some(credits) = &self.credits {
            for _ in 0..mem::take(&mut self.owed_credits) {
                // A writer that has finished needs none.
                let _ = credits.try_send(());
            }
        }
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
        if deferred.serial != serial || deferred.is_streamed() || !is_unwatched {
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
            Phase::Deferred(deferred) if deferred.serial == serial => deferred,
            _ => return,
        };
        let framing = deferred.framing;
        match part {
            ReplyPart::Whole(response) => self.answer(&response, None, context),
            ReplyPart::Start(response, credits) => self.answer(&response, Some(credits), context),
            ReplyPart::Chunk(chunk) => {
                deferred.owed_credits += 1;
                self.write_chunk(&chunk, framing, context);
            }
            ReplyPart::End => {
                deferred.abandoned = None;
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
        if credits.is_none() || deferred.framing.head_only {
            // After `HEAD`, nobody wants the body of a stream.
            deferred.abandoned.take_if(|_| credits.is_none());
            self.finish_reply(deferred.framing, context);
        } else {
            deferred.credits = credits;
            self.phase = Phase::Deferred(deferred);
        }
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
