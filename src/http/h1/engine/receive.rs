//! The fast path: requests are handled where they were received, without being copied.
//!
//! A redirect waits on two dependent reads of cold memory. So the requests of all connections
//! that woke together are parsed in groups, the service is told of the whole group, and only then
//! is each one handled: the waits overlap.
//!
//! Parsing runs ahead on the guess that every request before it is answered at once. Where the
//! guess fails, the connection is no longer between requests when its turn comes, and the bytes
//! are stored for its next step instead.

use super::Engine;
use crate::http::h1::{Head, parse_head};
use crate::http::{HINTS_MAX, Service};

/// Some received bytes, with their meaning if they are one whole request without a body.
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
                // Entries are large, so each is filled in where it lies.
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
        // A prefetch that misses the TLB holds up what follows it, so they must come close together.
        for Head { request, .. } in group.iter().flatten().filter_map(|item| item.head.as_ref()) {
            self.context.service.hint(request.host, request.path);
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

/// The request that `bytes` starts with, if it needs nothing but handling.
#[inline]
fn bodiless_head(bytes: &[u8]) -> Option<Head<'_>> {
    match bytes {
        [b'\r' | b'\n', ..] => None,
        _ => parse_head(bytes).ok()?.filter(|head| !head.has_body()),
    }
}
