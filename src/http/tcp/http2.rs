//! A connection whose TLS handshake has agreed on HTTP/2.

use super::{BACKLOG_MAX_BYTES, Connection, Phase};
use crate::http::Service;
use crate::http::context::Context;
use crate::http::h2::Http2;
use crate::http::mailbox::ConnectionId;
use crate::http::streams::Exchanges;

impl Connection {
    /// Whether the input is HTTP/2. That protocol starts with the first input, so that a visitor's
    /// settings and redirect share one write.
    #[inline]
    pub(super) fn speaks_http2(&self) -> bool {
        match self.phase {
            Phase::Http2(_) => true,
            Phase::Ready if self.has_had_request || self.input.is_empty() => false,
            Phase::Ready => self.tls.as_ref().is_some_and(|tls| tls.has_agreed_on_http2()),
            _ => false,
        }
    }

    pub fn is_http2(&self) -> bool {
        matches!(self.phase, Phase::Http2(_))
    }

    #[inline(never)]
    pub(super) fn advance_http2<S: Service>(&mut self, context: &mut Context<S>) {
        if !self.is_http2() {
            let exchanges = Exchanges::new(ConnectionId::Tcp(self.id), self.wait_start_millis);
            self.phase = Phase::Http2(Box::new(Http2::new(exchanges)));
            context.counters.http2_connections.increment();
        }
        let Phase::Http2(http2) = &mut self.phase else { unreachable!("it was just started") };
        let buffers = (&mut self.input, context.buffers.fill(&mut self.output));
        let goes_on = http2.advance(buffers, BACKLOG_MAX_BYTES, &self.peer, context);
        self.client = http2.exchanges.client();
        // Streams have their own ends, so a client that ends its input has gone.
        if !goes_on || (self.input_ended && self.input.is_empty()) {
            self.phase = Phase::Closing { linger: !self.input_ended && !http2.is_closed_idle() };
            self.input.clear();
        }
        if self.input.is_empty() {
            context.buffers.reclaim(&mut self.input);
        }
    }
}
