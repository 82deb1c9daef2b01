//! The interface between a worker and the application.

use super::{ClientId, Handled, Peer, Reply, ReplyHead, Request, Response};
use crate::limits::BODY_MAX_BYTES;
use crate::sys::clock::Time;

/// The most calls of [`Service::hint`] before each [`Service::hinted`].
pub const HINTS_MAX: usize = 32;
/// See [`Service::handle_early`].
pub const TOO_EARLY: u16 = 425;

/// The application. Each worker has its own value, and no method may block. A round is one wake-up
/// of the worker, and starts with `begin_round`.
pub trait Service {
    fn begin_round(&mut self, _now: Time) {}

    /// Whether a new connection may start with a PROXY header, whose address then replaces the peer's.
    fn may_send_proxy_header(&mut self, _peer: &Peer) -> bool {
        false
    }

    /// Returns whom to charge for the memory that a request holds. It is not called for a small
    /// request without a body that is answered at once.
    fn client_id(&mut self, _head: &Request<'_>, peer: &Peer) -> ClientId {
        peer.address().into()
    }

    /// Returns the largest body to accept for this request, of which only the head has been read.
    fn body_limit_bytes(&mut self, _head: &Request<'_>, _peer: &Peer) -> usize {
        BODY_MAX_BYTES
    }

    /// Returns the reply to a body over that limit, or `None` for a plain 413 with this `detail`.
    fn too_large(&mut self, _head: &Request<'_>, _peer: &Peer, _detail: &str) -> Option<Response> {
        None
    }

    /// Announces a request that will probably be handled soon, so that the service can prefetch its
    /// data. A request may be handled without a hint, and a hinted one may never be handled.
    fn hint(&mut self, _request: &Request<'_>) {}

    /// Ends a group of hints. Its requests are handled next.
    fn hinted(&mut self) {}

    /// Answers a request, now or by [`Reply::defer`]. An HTTP/1.1 connection's next request is not
    /// handled until this one has its answer.
    fn handle(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled;

    /// Like `handle`, for a `GET` or `HEAD` that came as early data. The status [`TOO_EARLY`], now or
    /// later, is not sent: the request then goes to `handle` once the handshake has ended.
    fn handle_early(&mut self, _request: &Request<'_>, _peer: &Peer, reply: impl Reply) -> Handled {
        reply.status(TOO_EARLY).empty()
    }

    /// Called four times a second, busy or idle, and once more before the worker ends.
    fn tick(&mut self, _now: Time) {}
}

/// One worker's end of the access log.
pub trait ReplyLog {
    /// Called once for every final reply. `request` is `None` if the input was not a valid request,
    /// and it may lack its body.
    fn record(&mut self, now: Time, status: u16, request: Option<&Request<'_>>, peer: &Peer);
}
