//! HTTP/3: the `h3` crate, polled over one QUIC connection.

mod stream;
mod transport;

use std::pin::Pin;
use std::task::Poll;

use bytes::Bytes;
use h3::error::{Code, ConnectionError, StreamError};
use h3::proto::frame::Frame;
use h3::server::Connection;

use super::context::Context;
use super::streams::{DECODED_HEAD_MAX_BYTES, Exchanges, Head, with_no_waker};
use super::timeouts::HEAD_MILLIS;
use super::{Peer, Service};
use stream::{Frames, Http3Stream, at_once, frames_of};
use transport::QuicStream;
pub(super) use transport::{SharedTransport, varint};

/// About how much a stream takes before its head is whole.
const OPENING_BYTES: usize = 512;
/// The distance between the IDs of a client's requests (RFC 9000 2.1).
const STREAM_ID_STEP: u64 = 4;

type Started = Result<Connection<SharedTransport, Bytes>, ConnectionError>;

enum Protocol {
    /// It opens its control streams once the client's limits are known.
    Starting(Pin<Box<dyn Future<Output = Started>>>),
    Open(Box<Connection<SharedTransport, Bytes>>),
}

/// A stream whose head has not arrived whole.
struct Opening {
    quic: QuicStream,
    frames: Frames,
    since_millis: u64,
}

pub(super) struct Http3 {
    pub exchanges: Exchanges,
    transport: SharedTransport,
    protocol: Protocol,
    openings: Vec<Opening>,
    next_stream_id: u64,
    /// The client has been told that no further request will be handled.
    is_retiring: bool,
}

impl Http3 {
    pub fn new(transport: SharedTransport, exchanges: Exchanges) -> Self {
        let ours = transport.clone();
        let start = async move {
            let mut builder = h3::server::builder();
            builder.max_field_section_size(DECODED_HEAD_MAX_BYTES as u64).send_grease(false);
            builder.build(ours).await
        };
        Self {
            exchanges,
            transport,
            protocol: Protocol::Starting(Box::pin(start)),
            openings: Vec::new(),
            next_stream_id: 0,
            is_retiring: false,
        }
    }

    /// Handles what has arrived. Returns the code to close the connection with, if it is to end.
    pub fn advance<S: Service>(&mut self, peer: &Peer, context: &mut Context<S>) -> Option<Code> {
        if let Protocol::Starting(start) = &mut self.protocol {
            match with_no_waker(|waker| start.as_mut().poll(waker)) {
                Poll::Ready(Ok(connection)) => self.protocol = Protocol::Open(Box::new(connection)),
                Poll::Ready(Err(_)) => return Some(Code::H3_CLOSED_CRITICAL_STREAM),
                Poll::Pending => return None,
            }
        }
        self.poll_control();
        self.accept_streams(context.now.steady_millis);
        self.read_heads(peer, context);
        while self.exchanges.advance(peer, true, context) {}
        // An error that a request has caused takes effect here.
        self.poll_control();
        if self.exchanges.is_flooded() {
            context.counters.floods.increment();
            return Some(Code::H3_EXCESSIVE_LOAD);
        }
        if self.transport.is_worn() || (context.draining && self.exchanges.has_had_request()) {
            self.retire();
        }
        let error = self.transport.inner.borrow().error;
        error.or((self.is_retiring && self.is_idle()).then_some(Code::H3_NO_ERROR))
    }

    fn poll_control(&mut self) {
        if let Protocol::Open(connection) = &mut self.protocol {
            // It finds no request, and leaves any error in the transport.
            let _ = with_no_waker(|waker| connection.poll_accept_request_stream(waker));
        }
    }

    fn accept_streams(&mut self, now_millis: u64) {
        while let Some(mut quic) = self.transport.accept_request() {
            if self.is_retiring {
                quic.abort(Code::H3_REQUEST_REJECTED);
                self.exchanges.count_reset();
            } else {
                self.next_stream_id = u64::from(quic.id) + STREAM_ID_STEP;
                self.openings.push(Opening {
                    frames: frames_of(&quic),
                    quic,
                    since_millis: now_millis,
                });
            }
        }
    }

    fn read_heads<S: Service>(&mut self, peer: &Peer, context: &mut Context<S>) {
        let Protocol::Open(connection) = &self.protocol else { return };
        let now_millis = context.now.steady_millis;
        for Opening { mut quic, mut frames, since_millis } in std::mem::take(&mut self.openings) {
            let Poll::Ready(frame) = with_no_waker(|waker| frames.poll_next(waker)) else {
                if quic.is_full() || since_millis + HEAD_MILLIS <= now_millis {
                    quic.abort(Code::H3_EXCESSIVE_LOAD);
                    self.exchanges.count_reset();
                } else {
                    self.openings.push(Opening { quic, frames, since_millis });
                }
                continue;
            };
            let head_bytes = if let Ok(Some(Frame::Headers(it))) = &frame { it.len() } else { 0 };
            let resolver = connection.create_resolver(frames_of(&quic));
            let resolved = resolver.accept_with_frame(frame).map(|it| at_once(it.resolve()));
            match resolved {
                Ok(Some(Ok((request, reply)))) => {
                    let stream = Box::new(Http3Stream::new(quic, frames, reply, head_bytes));
                    self.exchanges.add(Head::new(request.into_parts().0), stream, now_millis);
                    continue;
                }
                // The crate has written a 431.
                Ok(Some(Err(StreamError::HeaderTooBig { .. }))) => {
                    quic.end_reply();
                    context.record_reply(431, None, peer);
                }
                _ => quic.abort(Code::H3_MESSAGE_ERROR),
            }
            self.exchanges.count_reset();
        }
    }

    /// Tells the client that the requests so far will be answered, and that others need a new
    /// connection. This one ends when it is idle.
    pub fn retire(&mut self) {
        if let Protocol::Open(connection) = &mut self.protocol
            && !self.is_retiring
            && let Ok(id) = h3::quic::StreamId::try_from(self.next_stream_id)
        {
            at_once(connection.inner.shutdown(&mut None, id));
        }
        self.is_retiring = true;
    }

    /// How many requests are under way.
    pub fn streams(&self) -> usize {
        self.exchanges.len() + self.openings.len()
    }

    pub fn is_idle(&self) -> bool {
        self.streams() == 0
    }

    /// When the oldest unfinished head began.
    pub fn head_since_millis(&self) -> Option<u64> {
        self.openings.first().map(|opening| opening.since_millis)
    }

    pub fn deadline_millis(&self, draining: bool) -> Option<u64> {
        let of_head = self.head_since_millis().map(|since| since + HEAD_MILLIS);
        let of_exchanges = self.exchanges.deadline_millis(self.head_since_millis(), draining);
        of_head.into_iter().chain(of_exchanges).min()
    }

    pub fn held_bytes(&self) -> usize {
        let heads = self.openings.iter().map(|it| OPENING_BYTES + it.quic.unparsed_bytes.get());
        let all_unsent = self.transport.inner.borrow().unsent.bytes();
        heads.sum::<usize>()
            + self.transport.control_bytes.get()
            + all_unsent.saturating_sub(self.exchanges.unsent_bytes())
            + self.exchanges.held_bytes()
    }
}
