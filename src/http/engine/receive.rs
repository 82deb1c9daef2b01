//! The fast path: requests are handled in the buffer that received them, without a copy.
//!
//! A redirect waits for two dependent cache misses. To overlap those waits, the requests of a round
//! are parsed in groups, and the service is told of a whole group before it handles any of them.
//! Parsing ahead assumes that each earlier request is answered at once. If one is deferred instead,
//! the bytes behind it are buffered for the connection's next step.

use super::Engine;
use crate::http::h1::{Head, parse_head};
use crate::http::{HINTS_MAX, Service};

/// Some received bytes, with their parsed head if they are one whole request without a body.
#[derive(Clone, Copy)]
struct Received<'a> {
    connection: usize,
    bytes: &'a [u8],
    head: Option<Head<'a>>,
}

impl<S: Service> Engine<S> {
    /// Takes what the sockets received, in order. A connection may appear more than once.
    pub fn receive<'a>(&mut self, arrivals: impl IntoIterator<Item = (usize, &'a [u8])>) {
        let mut group = [const { None }; HINTS_MAX];
        let mut count = 0;
        for (connection, mut rest) in arrivals {
            let slot = self.connections.slots[connection].as_ref();
            let may_parse = slot.is_some_and(|connection| connection.is_between_requests());
            let mut previous = None;
            while !rest.is_empty() {
                // An item is large, so it is built in place rather than moved.
                match previous {
                    Some(previous) => group.copy_within(previous..=previous, count),
                    None => group[count] = None,
                }
                let item =
                    group[count].get_or_insert(Received { connection, bytes: rest, head: None });
                if may_parse && item.head.as_mut().and_then(|head| head.reuse_for(rest)).is_none() {
                    item.head = bodiless_head(rest);
                }
                item.bytes = item.head.as_ref().map_or(rest, |head| head.bytes);
                rest = &rest[item.bytes.len()..];
                previous = Some(count);
                count += 1;
                if count == HINTS_MAX {
                    self.handle_group(&group);
                    count = 0;
                }
            }
        }
        if count > 0 {
            self.handle_group(&group[..count]);
        }
    }

    fn handle_group(&mut self, group: &[Option<Received<'_>>]) {
        // Give all the hints together: a prefetch that misses the TLB stalls the code after it.
        for Head { request, .. } in group.iter().flatten().filter_map(|item| item.head.as_ref()) {
            self.context.service.hint(request);
        }
        self.context.service.hinted();
        for item in group.iter().flatten() {
            let Some(connection) = self.connections.mark_changed(item.connection) else {
                continue;
            };
            match &item.head {
                Some(head) if connection.is_between_requests() => {
                    connection.dispatch(head, &mut self.context);
                }
                _ => connection.buffer_input(item.bytes, &mut self.context),
            }
        }
    }
}

/// The head that `bytes` starts with, if it is whole and valid and announces no body.
#[inline]
fn bodiless_head(bytes: &[u8]) -> Option<Head<'_>> {
    match bytes {
        [b'\r' | b'\n', ..] => None,
        _ => parse_head(bytes).ok()?.filter(|head| !head.has_body()),
    }
}
