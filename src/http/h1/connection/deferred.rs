//! Writes the answers that come through the mailbox.

use std::io::Write;
use std::mem;

use crossbeam::channel::Sender;

use super::input::recall;
use super::{Connection, Context, Order, Phase};
use crate::http::h1::reply::Manner;
use crate::http::mailbox::Letter;
use crate::http::{Reply, Response, Service};

/// A request that another thread is answering.
pub(super) struct Deferred {
    serial: u64,
    /// Kept to tell the service which request was answered.
    head: Vec<u8>,
    manner: Manner,
    /// Lets a streaming writer go on. Dropping it tells the writer that the client has gone.
    grant: Option<Sender<()>>,
    /// Pieces written to the output whose credit has not been given back.
    owed_pieces: usize,
}

impl Deferred {
    pub fn new(serial: u64, head: Vec<u8>, manner: Manner) -> Self {
        Self { serial, head, manner, grant: None, owed_pieces: 0 }
    }

    pub fn grant_credit(&mut self) {
        if let Some(grant) = &self.grant {
            for _ in 0..mem::take(&mut self.owed_pieces) {
                // A writer that has finished needs none.
                let _ = grant.try_send(());
            }
        }
    }
}

impl Connection {
    /// A letter about any request but the one that is waiting is dropped.
    pub fn deliver<S: Service>(&mut self, serial: u64, letter: Letter, context: &mut Context<S>) {
        let deferred = match &mut self.phase {
            Phase::Deferred(deferred) if deferred.serial == serial => deferred,
            _ => return,
        };
        let manner = deferred.manner;
        match letter {
            Letter::Whole(response) => self.answer(&response, None, context),
            Letter::Start(response, grant) => self.answer(&response, Some(grant), context),
            Letter::Piece(piece) => {
                deferred.owed_pieces += 1;
                self.write_piece(&piece, manner, context);
            }
            Letter::End => {
                self.write_piece(b"", manner, context);
                self.conclude(manner, context);
            }
            Letter::Abort => self.abandon(Order::Reset),
        }
    }

    /// Writes a whole response or, given a `grant`, the head of a streamed one.
    fn answer<S: Service>(
        &mut self,
        response: &Response,
        grant: Option<Sender<()>>,
        context: &mut Context<S>,
    ) {
        let Phase::Deferred(mut deferred) = mem::replace(&mut self.phase, Phase::Ready) else {
            unreachable!("only a deferred request is answered");
        };
        let request = recall(&deferred.head).map(|head| head.request);
        context.note_reply(response.status, request.as_ref(), &self.peer);
        context.buffers.reclaim(&mut deferred.head);

        // Without chunks, only a close can end a body of unknown length.
        deferred.manner.close |=
            context.draining || (grant.is_some() && deferred.manner.old_client);
        let reply = self.reply(deferred.manner, context);
        if grant.is_some() {
            reply.head_of(response).open_ended();
        } else {
            let _ = reply.send(response);
        }
        if grant.is_none() || deferred.manner.head_only {
            self.conclude(deferred.manner, context);
        } else {
            deferred.grant = grant;
            self.phase = Phase::Deferred(deferred);
        }
    }

    /// An empty piece is the last chunk.
    fn write_piece<S>(&mut self, piece: &[u8], manner: Manner, context: &mut Context<S>) {
        let output = context.buffers.fill(&mut self.output);
        if manner.old_client {
            output.extend_from_slice(piece);
        } else {
            write!(output, "{:x}\r\n", piece.len()).expect("a vector takes any write");
            output.reserve(piece.len() + 2);
            output.extend_from_slice(piece);
            output.extend_from_slice(b"\r\n");
        }
    }
}
