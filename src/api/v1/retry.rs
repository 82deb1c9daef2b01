//! The `Idempotency-Key` header, which makes a create or a batch safe to send again.

use crate::api::{ApiReply, Call, Route};
use crate::service::Retry;

const HEADER: &str = "Idempotency-Key";

pub(super) fn declare(route: Route) -> Route {
    route.header(HEADER, "Makes a retry with the same body safe for a day")
}

pub(super) fn of(call: &Call) -> Option<Retry<'_>> {
    let (operation, input) = (&call.request.path, &call.request.body);
    Some(Retry { key: call.header(HEADER)?, key_name: HEADER, operation, input })
}

pub(super) fn mark(reply: ApiReply, replayed: bool) -> ApiReply {
    if replayed { reply.header("Idempotent-Replayed", "true") } else { reply }
}
