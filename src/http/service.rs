//! What a worker asks of the application.

use super::{Handled, Peer, Reply, Request, Response};
use crate::limits::BODY_MAX_BYTES;
use crate::sys::clock::Time;

/// The most requests that are parsed and hinted before the first of them is handled.
pub const HINTS_MAX: usize = 32;

/// The application, one value per worker. No method may block.
///
/// A round is one wake-up of the worker. It starts with `begin_round`.
pub trait Service {
    fn begin_round(&mut self, _now: Time) {}

    /// The largest body that this request, whose body has not been read yet, may have.
    fn body_limit_bytes(&mut self, _head: &Request<'_>, _peer: &Peer) -> usize {
        BODY_MAX_BYTES
    }

    /// A reply for a body over that limit, in place of a plain 413 with this `detail`.
    fn too_large(&mut self, _head: &Request<'_>, _peer: &Peer, _detail: &str) -> Option<Response> {
        None
    }

    /// A request for this host and path will probably be handled soon: start loading what it
    /// needs. At most [`HINTS_MAX`] calls come before each `hinted`. Hints are advice
    /// only: a request may be handled without one, and a hinted one may never be handled.
    fn hint(&mut self, _host: &str, _path: &str) {}

    /// The group of hints is complete, and its requests are handled next.
    fn hinted(&mut self) {}

    /// Answers a request, now or by [`Reply::defer`]. A connection's next request is not handled
    /// until this one has its answer.
    fn handle(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled;

    /// Called four times a second, busy or idle, and once more before the worker ends.
    fn tick(&mut self, _now: Time) {}
}

/// One worker's end of the access log.
pub trait ReplyLog {
    /// Called once for every final reply. `request` is `None` if the input was not a valid request,
    /// and it may lack its body.
    fn record(&mut self, now: Time, status: u16, request: Option<&Request<'_>>, peer: &Peer);
}
