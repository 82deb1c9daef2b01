//! A `quinn-proto` connection, as the `h3` crate wants to see one.
//!
//! Writing never waits: what flow control does not admit goes to a backlog. So every future of that
//! crate which only sends is ready when it is first polled.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use h3::error::Code;
use h3::quic::{self, ConnectionErrorIncoming, StreamErrorIncoming, WriteBuf};
use quinn_proto::{Connection, Dir, ReadError, StreamId, VarInt, WriteError};

use crate::http::streams::{DECODED_HEAD_MAX_BYTES, PIECE_BYTES, Unsent};

/// The crate buffers a frame until it is whole, however long it claims to be. So a stream gives it no
/// more while it holds this much.
const UNPARSED_MAX_BYTES: usize = DECODED_HEAD_MAX_BYTES + PIECE_BYTES;
/// About how much a piece of input takes in the crate's list, however short it is.
const PIECE_MIN_BYTES: usize = 64;

pub struct Transport {
    pub quic: Connection,
    /// The streams that have more to write, in the order of their turns.
    backlogs: VecDeque<Backlog>,
    /// What all streams have written and the client has not acknowledged, ended streams included.
    pub unsent: Unsent,
    /// Why the crate wants the connection closed.
    pub error: Option<Code>,
}

struct Backlog {
    id: StreamId,
    pieces: VecDeque<Bytes>,
    is_finished: bool,
}

impl Transport {
    fn write(&mut self, id: StreamId, mut piece: Bytes) {
        if let Some(backlog) = self.backlogs.iter_mut().find(|backlog| backlog.id == id) {
            return backlog.pieces.push_back(piece);
        }
        write_some(&mut self.quic, id, &mut piece);
        if !piece.is_empty() {
            self.backlogs.push_back(Backlog { id, pieces: [piece].into(), is_finished: false });
        }
    }

    fn finish(&mut self, id: StreamId) {
        match self.backlogs.iter_mut().find(|backlog| backlog.id == id) {
            Some(backlog) => backlog.is_finished = true,
            None => drop(self.quic.send_stream(id).finish()),
        }
    }

    /// Writes as much of the backlogs as flow control admits, a piece of each in turn.
    pub fn flush(&mut self) {
        let mut blocked = 0;
        while blocked < self.backlogs.len()
            && let Some(mut backlog) = self.backlogs.pop_front()
        {
            let has_moved = write_some(&mut self.quic, backlog.id, &mut backlog.pieces[0]);
            blocked = if has_moved { 0 } else { blocked + 1 };
            backlog.pieces.pop_front_if(|piece| piece.is_empty());
            if !backlog.pieces.is_empty() {
                self.backlogs.push_back(backlog);
            } else if backlog.is_finished {
                let _ = self.quic.send_stream(backlog.id).finish();
            }
        }
    }
}

/// Takes off `piece` what the stream accepts, or all of it if the stream has ended. Returns whether
/// that was anything.
fn write_some(quic: &mut Connection, id: StreamId, piece: &mut Bytes) -> bool {
    match quic.send_stream(id).write_chunks(std::slice::from_mut(piece)) {
        Ok(written) if written.chunks == 0 => return written.bytes > 0,
        Err(WriteError::Blocked) => return false,
        Ok(_) | Err(_) => *piece = Bytes::new(),
    }
    true
}

#[derive(Clone)]
pub struct SharedTransport {
    pub inner: Rc<RefCell<Transport>>,
    /// What has been read from the client's control streams. It stands for the crate's buffers.
    pub control_bytes: Rc<Cell<usize>>,
}

impl SharedTransport {
    pub fn new(quic: Connection) -> Self {
        let transport =
            Transport { quic, backlogs: VecDeque::new(), unsent: Unsent::default(), error: None };
        Self { inner: Rc::new(RefCell::new(transport)), control_bytes: Rc::default() }
    }

    pub fn accept_request(&self) -> Option<QuicStream> {
        let id = self.inner.borrow_mut().quic.streams().accept(Dir::Bi)?;
        Some(self.stream(id, Rc::default()))
    }

    fn stream(&self, id: StreamId, unparsed_bytes: Rc<Cell<usize>>) -> QuicStream {
        QuicStream { transport: self.inner.clone(), id, unparsed_bytes, unsent: Unsent::default() }
    }

    /// Whether the control streams have used up half of what they may ever send.
    pub fn is_worn(&self) -> bool {
        self.control_bytes.get() > UNPARSED_MAX_BYTES / 2
    }
}

impl quic::Connection<Bytes> for SharedTransport {
    type RecvStream = QuicStream;
    type OpenStreams = Self;

    fn poll_accept_recv(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<Result<QuicStream, ConnectionErrorIncoming>> {
        let id = self.inner.borrow_mut().quic.streams().accept(Dir::Uni);
        id.map_or(Poll::Pending, |id| Poll::Ready(Ok(self.stream(id, self.control_bytes.clone()))))
    }

    /// Requests are taken by [`Self::accept_request`] instead.
    fn poll_accept_bidi(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<Result<QuicStream, ConnectionErrorIncoming>> {
        Poll::Pending
    }

    fn opener(&self) -> Self {
        self.clone()
    }
}

impl quic::OpenStreams<Bytes> for SharedTransport {
    type BidiStream = QuicStream;
    type SendStream = QuicStream;

    /// A server opens none.
    fn poll_open_bidi(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<Result<QuicStream, StreamErrorIncoming>> {
        Poll::Pending
    }

    fn poll_open_send(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<Result<QuicStream, StreamErrorIncoming>> {
        let id = self.inner.borrow_mut().quic.streams().open(Dir::Uni);
        id.map_or(Poll::Pending, |id| Poll::Ready(Ok(self.stream(id, Rc::default()))))
    }

    fn close(&mut self, code: Code, _reason: &[u8]) {
        self.inner.borrow_mut().error.get_or_insert(code);
    }
}

/// A handle to one stream. Its clones share their counts.
#[derive(Clone)]
pub struct QuicStream {
    transport: Rc<RefCell<Transport>>,
    pub id: StreamId,
    /// At least as much as the crate has read and still holds.
    pub unparsed_bytes: Rc<Cell<usize>>,
    pub unsent: Unsent,
}

impl QuicStream {
    pub fn is_full(&self) -> bool {
        self.unparsed_bytes.get() >= UNPARSED_MAX_BYTES
    }

    /// Whether the client has asked for no more.
    pub fn is_stopped(&self) -> bool {
        matches!(self.transport.borrow_mut().quic.send_stream(self.id).stopped(), Ok(Some(_)))
    }

    /// Whether the client has acknowledged all of it, and its end.
    pub fn is_delivered(&self) -> bool {
        self.transport.borrow_mut().quic.send_stream(self.id).stopped().is_err()
    }

    /// Lets what was written reach the client, and asks it for no more.
    pub fn end_reply(&mut self) {
        self.transport.borrow_mut().finish(self.id);
        quic::RecvStream::stop_sending(self, Code::H3_NO_ERROR.value());
    }

    /// Ends both directions at once.
    pub fn abort(&mut self, code: Code) {
        quic::RecvStream::stop_sending(self, code.value());
        quic::SendStream::reset(self, code.value());
    }

    fn h3_id(&self) -> quic::StreamId {
        u64::from(self.id).try_into().expect("both crates take any 62 bits")
    }
}

pub fn varint(code: u64) -> VarInt {
    VarInt::from_u64(code).unwrap_or(VarInt::MAX)
}

impl quic::RecvStream for QuicStream {
    type Buf = Bytes;

    fn poll_data(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, StreamErrorIncoming>> {
        if self.is_full() {
            return Poll::Pending;
        }
        let quic = &mut self.transport.borrow_mut().quic;
        let mut stream = quic.recv_stream(self.id);
        let Ok(mut chunks) = stream.read(true) else { return Poll::Ready(Ok(None)) };
        // A copy, because a chunk of one byte would keep its whole datagram alive.
        let mut piece = Vec::new();
        let outcome = loop {
            match chunks.next(PIECE_BYTES - piece.len()) {
                Ok(Some(chunk)) => piece.extend_from_slice(&chunk.bytes),
                Err(ReadError::Reset(code)) => {
                    let error_code = code.into();
                    break Poll::Ready(Err(StreamErrorIncoming::StreamTerminated { error_code }));
                }
                Ok(None) if piece.is_empty() => break Poll::Ready(Ok(None)),
                Err(ReadError::Blocked) if piece.is_empty() => break Poll::Pending,
                Ok(None) | Err(ReadError::Blocked) => break Poll::Ready(Ok(Some(piece))),
            }
            if piece.len() == PIECE_BYTES {
                break Poll::Ready(Ok(Some(piece)));
            }
        };
        // The connection transmits at the end of every step.
        let _ = chunks.finalize();
        outcome.map_ok(|piece| {
            let piece = piece?.into_boxed_slice();
            self.unparsed_bytes.update(|bytes| bytes + piece.len().max(PIECE_MIN_BYTES));
            Some(piece.into())
        })
    }

    fn stop_sending(&mut self, code: u64) {
        let quic = &mut self.transport.borrow_mut().quic;
        let mut stream = quic.recv_stream(self.id);
        // Stopping a stream that the client has reset would give its bytes back to the window twice.
        if stream.received_reset() == Ok(None) {
            let _ = stream.stop(varint(code));
        }
    }

    fn recv_id(&self) -> quic::StreamId {
        self.h3_id()
    }
}

impl quic::SendStream<Bytes> for QuicStream {
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), StreamErrorIncoming>> {
        Poll::Ready(Ok(()))
    }

    fn send_data<T: Into<WriteBuf<Bytes>>>(&mut self, data: T) -> Result<(), StreamErrorIncoming> {
        let (mut frame, mut transport) = (data.into(), self.transport.borrow_mut());
        let piece = transport.unsent.track(frame.copy_to_bytes(frame.remaining()));
        transport.write(self.id, self.unsent.track(piece));
        Ok(())
    }

    fn poll_finish(&mut self, _: &mut Context<'_>) -> Poll<Result<(), StreamErrorIncoming>> {
        self.transport.borrow_mut().finish(self.id);
        Poll::Ready(Ok(()))
    }

    fn reset(&mut self, code: u64) {
        let mut transport = self.transport.borrow_mut();
        transport.backlogs.retain(|backlog| backlog.id != self.id);
        let _ = transport.quic.send_stream(self.id).reset(varint(code));
    }

    fn send_id(&self) -> quic::StreamId {
        self.h3_id()
    }
}
