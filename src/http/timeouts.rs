//! How long a connection may wait for its client, in any version of HTTP.

use crate::limits::{HEAD_TIMEOUT_SECS, IDLE_TIMEOUT_SECS, STALL_TIMEOUT_SECS};

pub(super) const HEAD_MILLIS: u64 = HEAD_TIMEOUT_SECS * 1000;
pub(super) const STALL_MILLIS: u64 = STALL_TIMEOUT_SECS * 1000;
/// While draining, a quiet connection gets this long, in case a request is already on its way.
pub(super) const DRAIN_QUIET_MILLIS: u64 = 500;
/// A new connection gets longer, as its client would not retry a first request.
const DRAIN_FIRST_REQUEST_MILLIS: u64 = 3_000;

/// How long a connection may stay open while no request has begun.
pub(super) fn quiet_millis(has_had_request: bool, draining: bool) -> u64 {
    match (has_had_request, draining) {
        (true, true) => DRAIN_QUIET_MILLIS,
        (false, true) => DRAIN_FIRST_REQUEST_MILLIS,
        (true, false) => IDLE_TIMEOUT_SECS * 1000,
        (false, false) => HEAD_MILLIS,
    }
}
