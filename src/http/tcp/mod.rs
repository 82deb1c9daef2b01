//! One TCP connection's state, and the steps that it asks of the driver.

mod deferred;
mod http2;
mod input;
mod opening;
mod proxy_header;
mod timeouts;
mod tls;

use std::mem;

use super::context::Context;
use super::h1::{ReplyFraming, ReplyWriter};
use super::h2::Http2;
use super::mailbox::{ConnectionId, RequestId};
use super::streams::PIECE_BYTES;
use super::{ClientId, Peer, Service};
use crate::limits::HEAD_MAX_BYTES;
use crate::sys::clock::Time;
use deferred::DeferredRequest;
use input::Upload;
pub use tls::{TlsConfig, TlsSession};

/// With this much output waiting, no further request is handled until the client reads.
const BACKLOG_MAX_BYTES: usize = 64 * 1024;
/// Encryption adds less than this fraction to a large output.
const TLS_OVERHEAD_DIVISOR: usize = 256;

/// What the driver should do with a connection from now on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketAction {
    Read,
    /// Stop reading. Bytes already on their way are still taken.
    Pause,
    /// Shut down the sending side and go on reading. Closing with input unread would send a
    /// reset, which can destroy the last reply before the client has seen it (RFC 9112 9.6).
    Linger,
    /// Close, then call [`Engine::release`](super::Engine::release).
    Close,
    /// Like `Close`, but with a TCP reset, which drops whatever is unsent.
    Reset,
}

/// What the connection does once a step's output has been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterSend {
    /// It waits for the client, so the driver need not wake up just to report the send.
    Wait,
    Continue,
    Close,
}

/// The engine's instructions to the driver for one connection.
#[derive(Debug)]
pub struct Step {
    pub connection: usize,
    /// Bytes to send. The driver gets no more until it returns these to `Engine::sent`.
    pub output: Option<Vec<u8>>,
    pub after_send: AfterSend,
    pub action: SocketAction,
}

enum Phase {
    /// Waiting for enough bytes to hold a PROXY header, or to show that there is none.
    AwaitingProxyHeader,
    /// Waiting in the [`HandshakeQueue`]. The input is still encrypted.
    AwaitingTurn,
    /// Waiting for a head, or for the rest of one.
    Ready,
    Uploading(Box<Upload>),
    Deferred(Box<DeferredRequest>),
    Http2(Box<Http2>),
    /// The last reply is on its way out. Input is dropped.
    Closing {
        linger: bool,
    },
    /// The sending side is shut, and the client is given time to notice.
    Lingering,
    /// The next step gives the driver this final action.
    Ending(SocketAction),
    /// The final step has been given, and the driver will release the connection.
    Closed,
}

pub(super) struct Connection {
    id: usize,
    pub peer: Peer,
    /// The sender of the latest request that the service was asked about.
    client: Option<ClientId>,
    phase: Phase,
    tls: Option<Box<TlsSession>>,
    /// Input that waits to be handled. A request that is handled on arrival is never copied here.
    input: Vec<u8>,
    output: Vec<u8>,
    /// The capacity of the buffer that the driver is sending, or 0.
    sending_bytes: usize,
    /// When the present wait for the client began.
    wait_start_millis: u64,
    /// When bytes last went out or, while lingering, came in.
    last_io_millis: u64,
    has_had_request: bool,
    /// Whether the server has sent its first TLS message.
    has_answered_hello: bool,
    /// The client will send no more. What it did send is still answered.
    pub input_ended: bool,
    /// Whether the connection is in the engine's queue of changed connections.
    pub needs_step: bool,
    /// How much of the engine's total of held bytes is this connection's.
    pub counted_bytes: usize,
}

impl Connection {
    pub fn new(id: usize, peer: Peer, tls: Option<Box<TlsSession>>, now: Time) -> Self {
        Self {
            id,
            peer,
            client: None,
            phase: Phase::Ready,
            tls,
            input: Vec::new(),
            output: Vec::new(),
            sending_bytes: 0,
            wait_start_millis: now.steady_millis,
            last_io_millis: now.steady_millis,
            has_had_request: false,
            has_answered_hello: false,
            input_ended: false,
            needs_step: false,
            counted_bytes: 0,
        }
    }

    /// The memory that its TLS session, unfinished requests and unsent replies take up.
    pub fn held_bytes(&self) -> usize {
        let in_phase = match &self.phase {
            Phase::Uploading(upload) => upload.head.capacity() + upload.body.bytes.capacity(),
            Phase::Http2(http2) => http2.held_bytes(),
            Phase::Ending(_) | Phase::Closed => return 0,
            _ => 0,
        };
        let in_tls = self.tls.as_ref().map_or(0, |tls| tls.held_bytes());
        in_phase + in_tls + self.input.capacity() + self.output.capacity() + self.sending_bytes
    }

    /// Whom its memory is charged to.
    pub fn client_id(&self) -> ClientId {
        self.client.unwrap_or_else(|| self.peer.address().into())
    }

    pub fn record_progress(&mut self, now: Time) {
        self.last_io_millis = now.steady_millis;
    }

    pub fn sent(&mut self, now: Time) {
        // The pool has no buffer of over a piece, so that much has really been sent.
        if let Phase::Http2(http2) = &mut self.phase
            && self.sending_bytes > PIECE_BYTES
        {
            http2.exchanges.record_progress(now.steady_millis);
        }
        self.sending_bytes = 0;
        // Time spent sending a reply does not count towards the next request's timeout.
        if self.has_had_request {
            self.wait_start_millis = now.steady_millis;
        }
    }

    /// Ends the connection with `action`, or with a reset if a send is in progress.
    pub fn abort(&mut self, action: SocketAction) {
        if !matches!(self.phase, Phase::Closed) {
            self.phase =
                Phase::Ending(if self.is_sending() { SocketAction::Reset } else { action });
        }
    }

    /// Handles the buffered input, and returns what the driver should do next.
    #[inline]
    pub fn step<S: Service>(&mut self, context: &mut Context<S>) -> Option<Step> {
        if !self.input.is_empty() || self.input_ended || self.is_http2() {
            self.advance(context);
        }
        let closing = matches!(self.phase, Phase::Closing { .. });
        let output = match self.phase {
            Phase::Closed => return None,
            Phase::Ending(_) => None,
            _ if self.is_sending() => None,
            _ => self.take_output(closing, context),
        };
        let has_room = !self.is_backed_up();
        if let Phase::Deferred(deferred) = &mut self.phase
            && has_room
        {
            deferred.awaited.return_credits();
        }
        let after_send = match &self.phase {
            Phase::Ready if self.input.is_empty() && !self.input_ended => AfterSend::Wait,
            Phase::Http2(http2) if self.input.is_empty() && http2.exchanges.is_empty() => {
                AfterSend::Wait
            }
            Phase::Closing { linger: false } => AfterSend::Close,
            _ => AfterSend::Continue,
        };
        let action = self.next_action(context.now);
        if matches!(self.phase, Phase::Closed) {
            context.buffers.reclaim(&mut self.input);
            context.buffers.reclaim(&mut self.output);
        }
        Some(Step { connection: self.id, output, after_send, action })
    }

    fn is_sending(&self) -> bool {
        self.sending_bytes > 0
    }

    #[inline]
    fn is_backed_up(&self) -> bool {
        self.output.len() >= BACKLOG_MAX_BYTES
    }

    #[inline]
    fn take_output<S>(&mut self, last: bool, context: &mut Context<S>) -> Option<Vec<u8>> {
        let mut output = mem::take(&mut self.output);
        if let Some(tls) = &mut self.tls
            && (last || !output.is_empty() || tls.has_output())
        {
            let mut wire = context.buffers.take();
            // A buffer that grew by doubling could take twice the memory of a large reply.
            wire.reserve(output.len() + output.len() / TLS_OVERHEAD_DIVISOR);
            tls.encrypt(&output, last, &mut wire);
            context.buffers.reclaim(&mut output);
            output = wire;
            self.has_answered_hello = true;
            if last {
                self.tls = None;
            }
        }
        if output.is_empty() {
            context.buffers.reclaim(&mut output);
            return None;
        }
        self.sending_bytes = output.capacity();
        self.record_progress(context.now);
        Some(output)
    }

    #[inline]
    fn next_action(&mut self, now: Time) -> SocketAction {
        let (phase, action) = match self.phase {
            Phase::Ending(action) => (Phase::Closed, action),
            // A read that is started now would only have to be cancelled.
            Phase::Closing { linger: false } if self.is_sending() => return SocketAction::Pause,
            Phase::Closing { linger: true } if !self.is_sending() && !self.input_ended => {
                self.wait_start_millis = now.steady_millis;
                self.record_progress(now);
                (Phase::Lingering, SocketAction::Linger)
            }
            Phase::Closing { .. } if !self.is_sending() => (Phase::Closed, SocketAction::Close),
            Phase::Lingering if self.input_ended => (Phase::Closed, SocketAction::Close),
            _ => return if self.wants_input() { SocketAction::Read } else { SocketAction::Pause },
        };
        self.phase = phase;
        action
    }

    #[inline]
    fn wants_input(&self) -> bool {
        let tls_has_output = self.tls.as_ref().is_some_and(|tls| tls.has_output());
        let is_full = self.is_backed_up() || self.input.len() >= HEAD_MAX_BYTES || tls_has_output;
        // While closing, read on: a rejected client may write everything before it reads.
        !self.input_ended && (!is_full || matches!(self.phase, Phase::Closing { .. }))
    }

    /// A writer for a reply that is sent at once, so its request ID is never used.
    fn reply<'a, S>(
        &'a mut self,
        framing: ReplyFraming,
        context: &'a mut Context<S>,
    ) -> ReplyWriter<'a> {
        let id = RequestId { connection: ConnectionId::Tcp(self.id), serial: 0 };
        let (output, http3_port) = (context.buffers.fill(&mut self.output), self.peer.http3_port());
        let Context { date, mailbox, .. } = context;
        ReplyWriter { output, date, framing, http3_port, mailbox, id }
    }

    /// Enters the phase that follows a complete reply.
    #[inline]
    fn finish_reply<S>(&mut self, framing: ReplyFraming, context: &Context<S>) {
        self.wait_start_millis = context.now.steady_millis;
        // A client that did not ask for the close may have more requests under way.
        let closing = Phase::Closing { linger: context.draining };
        self.phase = if framing.close { closing } else { Phase::Ready };
    }
}
