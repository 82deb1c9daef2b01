//! A stream of the `h2` crate, as an exchange uses it.

use std::task::Poll;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};

use crate::http::streams::{BodyEvent, ResetReason, Stream, Unsent, with_no_waker};

pub(super) struct Http2Stream {
    request: RecvStream,
    head: SendResponse<Bytes>,
    /// `None` until the final head is sent.
    body: Option<SendStream<Bytes>>,
    unsent: Unsent,
}

impl Http2Stream {
    pub fn new(request: RecvStream, head: SendResponse<Bytes>) -> Self {
        Self { request, head, body: None, unsent: Unsent::default() }
    }
}

impl Stream for Http2Stream {
    fn has_ended(&mut self) -> bool {
        self.request.is_end_stream()
    }

    fn poll_body(&mut self) -> BodyEvent {
        match with_no_waker(|waker| self.request.poll_data(waker)) {
            Poll::Ready(Some(Ok(piece))) => {
                let _ = self.request.flow_control().release_capacity(piece.len());
                BodyEvent::Piece(piece)
            }
            Poll::Ready(Some(Err(_))) => BodyEvent::Failed,
            Poll::Ready(None) => match with_no_waker(|waker| self.request.poll_trailers(waker)) {
                Poll::Ready(Ok(Some(fields))) => BodyEvent::Trailers(
                    fields.iter().map(|(name, value)| name.as_str().len() + value.len()).sum(),
                ),
                _ => BodyEvent::End,
            },
            Poll::Pending => BodyEvent::Pending,
        }
    }

    fn send_head(&mut self, head: http::Response<()>, is_last: bool) {
        if head.status().is_informational() {
            let _ = self.head.send_informational(head);
        } else {
            self.body = self.head.send_response(head, is_last).ok();
            if self.body.is_none() {
                self.reset(ResetReason::Failed);
            }
        }
    }

    fn send_body(&mut self, piece: &[u8], is_last: bool) {
        if let Some(body) = &mut self.body {
            let _ = body.send_data(self.unsent.track(Bytes::copy_from_slice(piece)), is_last);
        }
    }

    fn unsent_bytes(&self) -> usize {
        self.unsent.bytes()
    }

    fn is_reset(&mut self) -> bool {
        with_no_waker(|waker| match &mut self.body {
            Some(body) => body.poll_reset(waker).is_ready(),
            None => self.head.poll_reset(waker).is_ready(),
        })
    }

    fn reset(&mut self, reason: ResetReason) {
        self.head.send_reset(match reason {
            ResetReason::Refused => Reason::REFUSED_STREAM,
            ResetReason::Stalled => Reason::CANCEL,
            ResetReason::Failed => Reason::INTERNAL_ERROR,
        });
    }
}
