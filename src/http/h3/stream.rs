//! A request's stream in the `h3` crate, as an exchange uses it.

use std::pin::pin;
use std::task::Poll;

use bytes::{Buf, Bytes};
use h3::error::Code;
use h3::frame::FrameStream;
use h3::proto::frame::{Frame, PayloadLen};
use h3::server::RequestStream;
use h3::stream::BufRecvStream;

use super::transport::QuicStream;
use crate::http::streams::{BodyEvent, ResetReason, Stream, with_no_waker};

/// The shortest header of a frame.
const FRAME_HEADER_MIN_BYTES: usize = 2;

pub(super) type Frames = FrameStream<QuicStream, Bytes>;

pub(super) fn frames_of(quic: &QuicStream) -> Frames {
    FrameStream::new(BufRecvStream::new(quic.clone()))
}

/// Runs a future that only sends, and so never waits.
pub(super) fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    match with_no_waker(|waker| pin!(future).poll(waker)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// The body is read as frames, because [`RequestStream`] takes an empty `DATA` frame for the end.
pub(super) struct Http3Stream {
    quic: QuicStream,
    request: Frames,
    reply: RequestStream<QuicStream, Bytes>,
    /// What is left of the present `DATA` frame. The crate panics if it is asked for the next sooner.
    data_bytes: usize,
    has_had_trailers: bool,
    peeked: Option<BodyEvent>,
}

impl Http3Stream {
    /// `request` has given its `HEADERS` frame, which had `head_bytes`.
    pub fn new(
        quic: QuicStream,
        request: Frames,
        reply: RequestStream<QuicStream, Bytes>,
        head_bytes: usize,
    ) -> Self {
        let (data_bytes, peeked) = (0, None);
        let mut stream = Self { quic, request, reply, data_bytes, has_had_trailers: false, peeked };
        stream.count_parsed(head_bytes);
        stream
    }

    fn count_parsed(&mut self, bytes: usize) {
        let is_empty = !self.request.stream.has_remaining();
        self.quic
            .unparsed_bytes
            .update(|held| if is_empty { 0 } else { held.saturating_sub(bytes) });
    }

    fn next_event(&mut self) -> BodyEvent {
        while self.data_bytes == 0 {
            match with_no_waker(|waker| self.request.poll_next(waker)) {
                Poll::Ready(Ok(Some(Frame::Data(PayloadLen(bytes))))) if !self.has_had_trailers => {
                    self.data_bytes = bytes;
                }
                Poll::Ready(Ok(Some(Frame::Headers(block)))) if !self.has_had_trailers => {
                    self.has_had_trailers = true;
                    self.count_parsed(block.len());
                    return BodyEvent::Trailers(block.len());
                }
                Poll::Ready(Ok(None)) => return BodyEvent::End,
                Poll::Pending if !self.quic.is_full() => return BodyEvent::Pending,
                _ => return BodyEvent::Failed,
            }
            self.count_parsed(FRAME_HEADER_MIN_BYTES);
        }
        let piece = with_no_waker(|waker| {
            let data = self.request.poll_data(waker);
            data.map_ok(|data| data.map(|mut data| data.copy_to_bytes(data.remaining())))
        });
        match piece {
            Poll::Ready(Ok(Some(piece))) => {
                self.data_bytes -= piece.len();
                self.count_parsed(piece.len());
                BodyEvent::Piece(piece)
            }
            Poll::Ready(_) => BodyEvent::Failed,
            Poll::Pending => BodyEvent::Pending,
        }
    }

    fn finish_if(&mut self, is_last: bool) {
        if is_last {
            at_once(self.reply.finish());
        }
    }
}

impl Stream for Http3Stream {
    fn has_ended(&mut self) -> bool {
        if matches!(self.peeked, None | Some(BodyEvent::Pending)) {
            self.peeked = Some(self.next_event());
        }
        matches!(self.peeked, Some(BodyEvent::End))
    }

    fn poll_body(&mut self) -> BodyEvent {
        match self.peeked.take() {
            None | Some(BodyEvent::Pending) => self.next_event(),
            Some(event) => event,
        }
    }

    fn send_head(&mut self, head: http::Response<()>, is_last: bool) {
        match at_once(self.reply.send_response(head)) {
            Some(Ok(())) => self.finish_if(is_last),
            // The head is longer than the client said it would take.
            _ => self.reset(ResetReason::Failed),
        }
    }

    fn send_body(&mut self, piece: &[u8], is_last: bool) {
        if !piece.is_empty() {
            at_once(self.reply.send_data(Bytes::copy_from_slice(piece)));
        }
        self.finish_if(is_last);
    }

    fn unsent_bytes(&self) -> usize {
        self.quic.unsent.bytes()
    }

    fn is_sent(&self) -> bool {
        self.quic.is_delivered()
    }

    fn unparsed_bytes(&self) -> usize {
        self.quic.unparsed_bytes.get()
    }

    fn is_reset(&mut self) -> bool {
        self.quic.is_stopped()
    }

    fn reset(&mut self, reason: ResetReason) {
        self.quic.abort(match reason {
            ResetReason::Refused => Code::H3_REQUEST_REJECTED,
            ResetReason::Stalled => Code::H3_REQUEST_CANCELLED,
            ResetReason::Failed => Code::H3_INTERNAL_ERROR,
        });
    }
}

impl Drop for Http3Stream {
    /// QUIC frees a stream only once both its directions have ended.
    fn drop(&mut self) {
        if self.is_sent() {
            self.quic.end_reply();
        } else {
            self.quic.abort(Code::H3_REQUEST_CANCELLED);
        }
    }
}
