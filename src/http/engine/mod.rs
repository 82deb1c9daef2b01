//! The engine, which holds all the connections of one worker.
//!
//! In each round, the driver calls [`Engine::begin_round`], reports what happened on the sockets (a
//! stream's bytes before its end), calls [`Engine::deliver_deferred`], and then takes every step.

mod housekeeping;
mod receive;
mod shedding;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::context::Context;
use super::mailbox::{ConnectionId, RequestId};
use super::quic::{Datagram, DatagramSockets, Quic, QuicConfig};
use super::tcp::{Connection, SocketAction, Step, TlsSession};
use super::{Mailbox, Peer, ReplyLog, Service};
use crate::sys::clock::Time;
use crate::sys::metrics::WorkerMetrics;
use housekeeping::Housekeeping;
pub use shedding::BUFFER_BUDGET_BYTES;
use shedding::Shedding;

/// A TCP connection's ID is a small number, which is reused after [`Engine::release`].
pub struct Engine<S> {
    context: Context<S>,
    connections: Connections,
    quic: Option<Box<Quic>>,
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
        Self {
            context: Context::new(service, mailbox, metrics, log),
            connections: Connections::default(),
            quic: None,
            housekeeping: Housekeeping::new(),
            shedding: Shedding::new(),
        }
    }

    /// Serves HTTP/3 too. The engine sends on `sockets` itself, when the round's steps are taken.
    pub fn enable_quic(&mut self, config: &QuicConfig, sockets: Rc<dyn DatagramSockets>) {
        self.quic = Some(Box::new(Quic::new(config, sockets)));
    }

    pub fn begin_round(&mut self, now: Time) {
        self.context.begin_round(now);
        if let Some(quic) = &mut self.quic {
            quic.begin_round();
        }
    }

    pub fn receive_datagram(&mut self, datagram: Datagram<'_>) {
        if let Some(quic) = &mut self.quic {
            quic.receive(datagram, &self.context);
        }
    }

    pub fn quic_connections(&self) -> usize {
        self.quic.as_ref().map_or(0, |quic| quic.open_connections())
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

    /// How many TCP connections have not been released.
    pub fn open_connections(&self) -> usize {
        self.connections.slots.len() - self.connections.vacant.len()
    }

    /// The memory held for clients: by their connections, and by their requests and replies on the
    /// way to and from other threads.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        let Context { outstanding, mailbox, .. } = &self.context;
        self.connection_bytes() + outstanding.held_bytes() + mailbox.held_bytes()
    }

    #[inline]
    fn connection_bytes(&self) -> usize {
        self.connections.held_bytes + self.quic.as_ref().map_or(0, |quic| quic.held_bytes)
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
            let RequestId { connection, serial } = request_id;
            match (connection, &mut self.quic) {
                (ConnectionId::Tcp(id), _) => {
                    if let Some(connection) = self.connections.mark_changed(id) {
                        connection.deliver(serial, part, &mut self.context);
                    }
                }
                (ConnectionId::Quic(id), Some(quic)) => {
                    quic.deliver(id, serial, part, &mut self.context)
                }
                (ConnectionId::Quic(_), None) => unreachable!("QUIC is never switched off"),
            }
        }
    }

    /// Returns the driver's next task. Every connection that the driver reported on gets a step.
    #[inline]
    pub fn next_step(&mut self) -> Option<Step> {
        loop {
            if self.connections.changed.is_empty() {
                self.run_quic();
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

    #[inline]
    fn run_quic(&mut self) {
        if let Some(quic) = &mut self.quic {
            quic.run(&mut self.context);
        }
    }

    /// Gives waiting handshakes their turns, once the other connections have had their steps.
    #[cold]
    fn continue_handshakes(&mut self) {
        let Self { context, connections, .. } = self;
        while let Some(id) = context
            .handshakes
            .pop(|&id| connections.slots[id].as_ref().is_some_and(Connection::awaits_turn))
            && let Some(connection) = connections.mark_changed(id)
        {
            connection.take_turn(context);
        }
        if !context.handshakes.is_empty() {
            context.mailbox.request_round();
        }
    }
}
