//! The HTTP/1.1 engine, which holds all the connections of one worker.
//!
//! In each round, the driver calls [`Engine::begin_round`], reports what happened on the sockets (a
//! stream's bytes before its end), calls [`Engine::deliver_deferred`], and then takes every step.

mod housekeeping;
mod receive;
mod shedding;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use super::buffers::BufferPool;
use super::connection::{Connection, Context};
use super::handshakes::HandshakeQueue;
use super::outstanding::OutstandingRequests;
use super::reply::DateLine;
use super::{SocketAction, Step, TlsSession};
use crate::http::{Mailbox, Peer, ReplyLog, Service};
use crate::sys::clock::Time;
use crate::sys::metrics::{self, WorkerMetrics};
use housekeeping::Housekeeping;
pub use shedding::BUFFER_BUDGET_BYTES;
use shedding::Shedding;

/// A connection's ID is a small number, which is reused after [`Engine::release`].
pub struct Engine<S> {
    context: Context<S>,
    connections: Connections,
    housekeeping: Housekeeping,
    shedding: Shedding,
}

#[derive(Default)]
struct Connections {
    slots: Vec<Option<Connection>>,
    vacant: Vec<usize>,
    /// The connections that need a step, in the order in which they changed.
    changed: VecDeque<usize>,
    held_bytes: usize,
}

impl Connections {
    /// Queues the connection for a step, and returns it.
    #[inline]
    fn mark_changed(&mut self, id: usize) -> Option<&mut Connection> {
        let connection = self.slots.get_mut(id)?.as_mut()?;
        if !connection.needs_step {
            connection.needs_step = true;
            self.changed.push_back(id);
        }
        Some(connection)
    }
}

impl<S: Service> Engine<S> {
    pub fn new(
        service: S,
        mailbox: Mailbox,
        metrics: Arc<WorkerMetrics>,
        log: Option<Box<dyn ReplyLog>>,
    ) -> Self {
        let now = Time::default();
        let refused_help = "Requests refused because too much memory was held by those that wait.";
        let context = Context {
            service,
            log,
            buffers: BufferPool::default(),
            mailbox,
            metrics,
            now,
            date: date_line(now),
            serial: 0,
            outstanding: OutstandingRequests::default(),
            refused: metrics::counter("requests_shed_total", refused_help, &[]),
            handshakes: HandshakeQueue::default(),
            draining: false,
        };
        Self {
            context,
            connections: Connections::default(),
            housekeeping: Housekeeping::new(),
            shedding: Shedding::new(),
        }
    }

    pub fn begin_round(&mut self, now: Time) {
        if now.unix_secs() != self.context.now.unix_secs() {
            self.context.date = date_line(now);
        }
        self.context.now = now;
        self.context.handshakes.begin_round();
        self.context.service.begin_round(now);
    }

    /// Adds a connection, and returns its ID.
    pub fn open(&mut self, peer: Peer, tls: Option<Box<TlsSession>>) -> usize {
        let Connections { slots, vacant, .. } = &mut self.connections;
        let id = vacant.pop().unwrap_or_else(|| {
            slots.push(None);
            slots.len() - 1
        });
        let connection = slots[id].insert(Connection::new(id, peer, tls, self.context.now));
        if self.context.service.may_send_proxy_header(&connection.peer) {
            connection.allow_proxy_header();
        }
        self.connections.mark_changed(id);
        self.context.metrics.connection_opened();
        id
    }

    /// Forgets a connection that the driver is closing, and gives its peer back.
    pub fn release(&mut self, id: usize) -> Option<Peer> {
        let connection = self.connections.slots[id].take()?;
        self.connections.held_bytes -= connection.counted_bytes;
        self.connections.vacant.push(id);
        self.context.metrics.connection_closed();
        Some(connection.peer)
    }

    #[inline]
    pub fn peer(&self, id: usize) -> Option<&Peer> {
        Some(&self.connections.slots[id].as_ref()?.peer)
    }

    /// How many connections have not been released.
    pub fn open_connections(&self) -> usize {
        self.connections.slots.len() - self.connections.vacant.len()
    }

    /// The memory held for clients: by their connections, and by their requests and replies on the
    /// way to and from other threads.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        let Context { outstanding, mailbox, .. } = &self.context;
        self.connections.held_bytes + outstanding.held_bytes() + mailbox.held_bytes()
    }

    /// Reports that the client has shut down its sending side.
    pub fn input_ended(&mut self, id: usize) {
        if let Some(connection) = self.connections.mark_changed(id) {
            connection.input_ended = true;
        }
    }

    /// Reports an error on the socket.
    pub fn failed(&mut self, id: usize) {
        if let Some(connection) = self.connections.mark_changed(id) {
            connection.abort(SocketAction::Close);
        }
    }

    /// Reports that part of a step's output was sent.
    pub fn sent_part(&mut self, id: usize) {
        if let Some(connection) = &mut self.connections.slots[id] {
            connection.record_progress(self.context.now);
        }
    }

    /// Reports that all of a step's output was sent, and returns its buffer to the pool.
    #[inline]
    pub fn sent(&mut self, id: usize, mut output: Vec<u8>) {
        self.context.buffers.reclaim(&mut output);
        if let Some(connection) = self.connections.mark_changed(id) {
            connection.sent(self.context.now);
        }
    }

    /// Writes the replies that other threads have posted.
    pub fn deliver_deferred(&mut self) {
        for _ in 0..self.context.mailbox.take_wakeup() {
            let Some((request_id, part)) = self.context.mailbox.take_part() else { break };
            if part.is_last() {
                self.context.outstanding.remove(request_id);
            }
            if let Some(connection) = self.connections.mark_changed(request_id.connection) {
                connection.deliver(request_id.serial, part, &mut self.context);
            }
        }
    }

    /// Returns the driver's next task. Every connection that the driver reported on gets a step.
    #[inline]
    pub fn next_step(&mut self) -> Option<Step> {
        loop {
            if self.connections.changed.is_empty() {
                self.enforce_budget();
                if !self.context.handshakes.is_empty() {
                    self.continue_handshakes();
                }
            }
            let id = self.connections.changed.pop_front()?;
            let Some(connection) = &mut self.connections.slots[id] else { continue };
            connection.needs_step = false;
            let step = connection.step(&mut self.context);
            self.connections.held_bytes -= connection.counted_bytes;
            connection.counted_bytes = connection.held_bytes();
            self.connections.held_bytes += connection.counted_bytes;
            if step.is_some() {
                return step;
            }
        }
    }

    /// Gives waiting handshakes their turns, once the other connections have had their steps.
    #[cold]
    fn continue_handshakes(&mut self) {
        let Self { context, connections, .. } = self;
        while let Some(id) = context
            .handshakes
            .pop(|id| connections.slots[id].as_ref().is_some_and(Connection::awaits_turn))
            && let Some(connection) = connections.mark_changed(id)
        {
            connection.take_turn(context);
        }
        if !context.handshakes.is_empty() {
            context.mailbox.request_round();
        }
    }
}

fn date_line(now: Time) -> DateLine {
    use std::io::Write;
    const YEAR_9999_SECS: u64 = 253_402_300_799;
    let time = UNIX_EPOCH + Duration::from_secs(now.unix_secs().min(YEAR_9999_SECS));
    let mut line = [0; size_of::<DateLine>()];
    write!(&mut line[..], "Date: {}\r\n", httpdate::HttpDate::from(time))
        .expect("a date has a fixed length");
    line
}
