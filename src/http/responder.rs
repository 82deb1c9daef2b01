//! Answers a deferred request from any thread, whole or as a stream.

use std::{io, mem};

use crossbeam::channel::{Receiver, bounded};

use super::Response;
use super::mailbox::{Address, Letter};

const PIECE_BYTES: usize = 64 * 1024;
/// How many pieces a writer may be ahead of the connection's output.
const WINDOW_PIECES: usize = 2;

/// The duty to answer one request. Dropping it answers 503.
pub struct Responder(Option<Address>);

impl Responder {
    pub(super) fn new(address: Address) -> Self {
        Self(Some(address))
    }

    /// Answers, without blocking. If the client has gone, the response is dropped.
    pub fn send(mut self, response: Response) {
        if let Some(address) = self.0.take() {
            address.post(Letter::Whole(response));
        }
    }

    /// Sends the status and headers of `head`, and returns a writer for the body. The writer
    /// blocks, so it must not be used on a worker.
    pub fn stream(mut self, head: Response) -> BodyWriter {
        let (grant, credit) = bounded(WINDOW_PIECES);
        for _ in 0..WINDOW_PIECES {
            grant.try_send(()).expect("the channel holds a whole window");
        }
        let address = self.0.take().expect("only consuming methods take the address");
        address.post(Letter::Start(head, grant));
        BodyWriter { address, credit, piece: Vec::new(), finished: false }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if let Some(address) = self.0.take() {
            let busy = Response::problem(503, "the server is too busy, or is stopping; try again");
            address.post(Letter::Whole(busy));
        }
    }
}

/// The body of a streamed reply. It buffers, blocks while the client is behind, and fails with
/// `BrokenPipe` once the client has gone or if it asked only for the head.
///
/// Dropping it without [`BodyWriter::finish`] breaks the connection, so that the client cannot
/// take part of a body for the whole.
pub struct BodyWriter {
    address: Address,
    credit: Receiver<()>,
    piece: Vec<u8>,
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
        if self.piece.len() == PIECE_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(PIECE_BYTES - self.piece.len());
        self.piece.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.piece.is_empty() {
            let gone = |_| io::Error::new(io::ErrorKind::BrokenPipe, "the client has gone");
            self.credit.recv().map_err(gone)?;
            self.address.post(Letter::Piece(mem::take(&mut self.piece)));
        }
        Ok(())
    }
}

impl Drop for BodyWriter {
    fn drop(&mut self) {
        self.address.post(if self.finished { Letter::End } else { Letter::Abort });
    }
}
