//! Answers a deferred request from any thread, whole or as a stream.

use std::{io, mem};

use crossbeam::channel::{Receiver, bounded};

use super::mailbox::{ReplyPart, ReplySender};
use super::{Abandoned, Response};

const CHUNK_BYTES: usize = 64 * 1024;
/// How many chunks a writer may post before the connection has room for them.
const WINDOW_CHUNKS: usize = 2;

/// Answers one deferred request, from any thread. Dropping it answers 503.
pub struct Responder(pub(super) Option<ReplySender>);

impl Responder {
    /// Returns a flag that is set once the client has gone, also while its reply is streamed.
    pub fn abandoned(&self) -> Abandoned {
        self.0.as_ref().expect("only consuming methods take the sender").abandoned.clone()
    }

    /// Answers, without blocking. If the client has gone, the response is dropped.
    pub fn send(mut self, response: Response) {
        if let Some(sender) = self.0.take() {
            sender.post(ReplyPart::Whole(response));
        }
    }

    /// Sends the status and headers of `head`, and returns a writer for the body. The writer
    /// blocks, so it must not be used on a worker.
    pub fn stream(mut self, head: Response) -> BodyWriter {
        let (grant, credits) = bounded(WINDOW_CHUNKS);
        for _ in 0..WINDOW_CHUNKS {
            grant.try_send(()).expect("the channel holds a whole window");
        }
        let sender = self.0.take().expect("only consuming methods take the sender");
        sender.post(ReplyPart::Start(head, grant));
        BodyWriter { sender, credits, chunk: Vec::new(), finished: false }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if let Some(sender) = self.0.take() {
            let busy = Response::problem(503, "the server is too busy, or is stopping; try again");
            sender.post(ReplyPart::Whole(busy));
        }
    }
}

/// Writes the body of a streamed reply. It buffers, blocks while the client is behind, and fails
/// with `BrokenPipe` if the client has gone or sent `HEAD`. Dropping it without
/// [`BodyWriter::finish`] resets the connection or stream, so that a part never looks whole.
pub struct BodyWriter {
    sender: ReplySender,
    credits: Receiver<()>,
    chunk: Vec<u8>,
    finished: bool,
}

impl BodyWriter {
    /// Marks the body as complete.
    pub fn finish(mut self) -> io::Result<()> {
        io::Write::flush(&mut self)?;
        self.finished = true;
        Ok(())
    }
}

impl io::Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() == CHUNK_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.chunk.is_empty() {
            let gone = |_| io::Error::new(io::ErrorKind::BrokenPipe, "the client has gone");
            self.credits.recv().map_err(gone)?;
            self.sender.post(ReplyPart::Chunk(mem::take(&mut self.chunk)));
        }
        Ok(())
    }
}

impl Drop for BodyWriter {
    fn drop(&mut self) {
        self.sender.post(if self.finished { ReplyPart::End } else { ReplyPart::Abort });
    }
}
