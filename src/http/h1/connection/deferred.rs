//! Writes the deferred replies that arrive through the mailbox.

use std::io::Write;
use std::mem;

use crossbeam::channel::Sender;

use super::{Connection, Context, Phase, SocketAction};
use crate::http::h1::head::reparse_head;
use crate::http::h1::reply::ReplyFraming;
use crate::http::mailbox::ReplyPart;
use crate::http::{Reply, ReplyHead, Response, Service};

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
}

impl DeferredRequest {
    pub fn new(serial: u64, head: Vec<u8>, framing: ReplyFraming) -> Box<Self> {
        Box::new(Self { serial, head, framing, credits: None, owed_credits: 0 })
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
        let request = reparse_head(&deferred.head).map(|head| head.request);
        context.record_reply(response.status, request.as_ref(), &self.peer);
        context.buffers.reclaim(&mut deferred.head);

        // Without chunks, only a close can end a body of unknown length.
        deferred.framing.close |=
            context.draining || (credits.is_some() && deferred.framing.is_http10);
        let reply = self.reply(deferred.framing, context);
        if credits.is_some() {
            reply.status(response.status).headers_of(response).start_stream();
        } else {
            let _ = reply.send(response);
        }
        if credits.is_none() || deferred.framing.head_only {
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
