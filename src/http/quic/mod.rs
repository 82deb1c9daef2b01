//! A worker's QUIC connections: `quinn-proto`, driven by the worker's rounds.
//!
//! A connection is forgotten as soon as it has closed. Should its client send more, the answer is a
//! stateless reset, which says the same as a repeated close would.

mod admission;
mod config;
mod connection;
mod sockets;

use std::collections::BTreeSet;
use std::mem;
use std::rc::Rc;
use std::time::Instant;

use h3::error::Code;
use quinn_proto::{ConnectionHandle, DatagramEvent, EndpointEvent};

use super::context::{Context, HandshakeQueue};
use super::holding::{Eviction, Holding};
use super::mailbox::ReplyPart;
use super::{ClientId, Service};
pub use admission::UNVALIDATED_HANDSHAKES_MAX;
use admission::{Turn, Waiting};
pub use config::QuicConfig;
use connection::Connection;
use sockets::Outlet;
pub use sockets::{Datagram, DatagramSockets};

/// Clients are told to send at most 1,472 bytes. A far larger datagram would be held whole.
const DATAGRAM_MAX_BYTES: usize = 2048;

pub(super) struct Quic {
    endpoint: quinn_proto::Endpoint,
    outlet: Outlet,
    /// By the endpoint's handles, which are small numbers.
    slots: Vec<Option<Box<Connection>>>,
    /// The connections that need a step.
    changed: Vec<usize>,
    timers: BTreeSet<(Instant, usize)>,
    waiting: HandshakeQueue<Turn>,
    /// How many connections, with those that wait to begin, have yet to show that their addresses are their own.
    unvalidated: usize,
    pub held_bytes: usize,
}

impl Quic {
    pub fn new(config: &QuicConfig, sockets: Rc<dyn DatagramSockets>) -> Self {
        Self {
            endpoint: config.endpoint(),
            outlet: Outlet { sockets, buffer: Vec::new() },
            slots: Vec::new(),
            changed: Vec::new(),
            timers: BTreeSet::new(),
            waiting: HandshakeQueue::new(),
            unvalidated: 0,
            held_bytes: 0,
        }
    }

    pub fn begin_round(&mut self) {
        self.waiting.begin_round();
    }

    pub fn open_connections(&self) -> usize {
        self.endpoint.open_connections()
    }

    /// Queues the connection for a step, and returns it.
    fn mark_changed(&mut self, id: usize) -> Option<&mut Connection> {
        let connection = self.slots.get_mut(id)?.as_deref_mut()?;
        if !mem::replace(&mut connection.needs_step, true) {
            self.changed.push(id);
        }
        Some(connection)
    }

    pub fn receive<S>(&mut self, datagram: Datagram<'_>, context: &Context<S>) {
        let Datagram { socket, remote, local_ip, ecn, bytes } = datagram;
        if bytes.len() > DATAGRAM_MAX_BYTES {
            return;
        }
        let (now, buffer) = (self.outlet.sockets.now(), &mut self.outlet.buffer);
        match self.endpoint.handle(now, remote, local_ip, ecn, bytes.into(), buffer) {
            Some(DatagramEvent::ConnectionEvent(ConnectionHandle(id), event)) => {
                let Some(Some(connection)) = self.slots.get_mut(id) else { return };
                let was_waiting = !connection.held.is_empty();
                connection.receive(event, bytes.len(), context.now.steady_millis);
                if connection.held.is_empty() || was_waiting {
                    self.mark_changed(id);
                } else {
                    self.waiting.push(ClientId::of_peer(&connection.peer), Turn::Next(id), false);
                }
            }
            Some(DatagramEvent::NewConnection(incoming)) => {
                self.admit(Waiting { incoming, socket }, context);
            }
            Some(DatagramEvent::Response(transmit)) => self.outlet.send(socket, &transmit),
            None => {}
        }
    }

    pub fn deliver<S: Service>(
        &mut self,
        id: usize,
        serial: u64,
        part: ReplyPart,
        context: &mut Context<S>,
    ) {
        if let Some(Connection { http3, peer, .. }) = self.mark_changed(id) {
            http3.exchanges.deliver(serial, part, peer, context);
        }
    }

    /// Fires the timers that are due and steps every changed connection. Handshakes come last.
    #[inline(never)]
    pub fn run<S: Service>(&mut self, context: &mut Context<S>) {
        let now = self.outlet.sockets.now();
        while let Some(&(deadline, id)) = self.timers.first()
            && deadline <= now
        {
            self.timers.pop_first();
            if let Some(connection) = self.mark_changed(id) {
                connection.timer = None;
                connection.quic().handle_timeout(now);
            }
        }
        let mut changed = mem::take(&mut self.changed);
        changed.drain(..).for_each(|id| self.step(id, context));
        self.changed = changed;
        while let Some(turn) = self.waiting.pop(|_| true) {
            match turn {
                Turn::First(waiting) => {
                    if let Some(id) = self.accept(*waiting, context) {
                        self.step(id, context);
                    }
                }
                Turn::Next(id) => {
                    self.slots[id].iter_mut().for_each(|it| it.take_turn());
                    self.step(id, context);
                }
            }
        }
        if !self.waiting.is_empty() {
            context.mailbox.request_round();
        }
        if let Some(&(deadline, _)) = self.timers.first() {
            self.outlet.sockets.wake_at(deadline);
        }
    }

    fn step<S: Service>(&mut self, id: usize, context: &mut Context<S>) {
        let Some(connection) = &mut self.slots[id] else { return };
        let (handle, was_validated) = (ConnectionHandle(id), connection.peer.is_validated());
        connection.needs_step = false;
        let may_transmit = connection.advance(context);
        let mut quic = connection.quic();
        while let Some(event) = quic.poll_endpoint_events() {
            // The endpoint hears of the end below, once.
            if !event.is_drained()
                && let Some(answer) = self.endpoint.handle_event(handle, event)
            {
                quic.handle_event(answer);
            }
        }
        drop(quic);
        if may_transmit {
            connection.transmit(self.outlet.sockets.now(), &mut self.outlet);
        }
        let is_closed = connection.quic().is_closed();
        let timer = connection.quic().poll_timeout().filter(|_| !is_closed);
        if timer != connection.timer {
            if let Some(old) = mem::replace(&mut connection.timer, timer) {
                self.timers.remove(&(old, id));
            }
            self.timers.extend(timer.map(|timer| (timer, id)));
        }
        self.unvalidated -=
            usize::from(!was_validated && (is_closed || connection.peer.is_validated()));
        self.held_bytes -= connection.counted_bytes;
        connection.counted_bytes = if is_closed { 0 } else { connection.held_bytes() };
        self.held_bytes += connection.counted_bytes;
        if is_closed {
            self.slots[id] = None;
            self.endpoint.handle_event(handle, EndpointEvent::drained());
            context.metrics.connection_closed();
        }
    }

    /// Checks the deadlines of every `stride`th connection from `first`. Returns how many had passed.
    pub fn sweep<S>(&mut self, first: usize, stride: usize, context: &Context<S>) -> usize {
        let (now_millis, mut timed_out) = (context.now.steady_millis, 0);
        for id in (first..self.slots.len()).step_by(stride) {
            let Some(connection) = &mut self.slots[id] else { continue };
            let is_due =
                connection.deadline_millis(context.draining).is_some_and(|it| it <= now_millis);
            if is_due {
                connection.time_out(now_millis, context.draining);
                timed_out += 1;
            }
            if connection.keep_alive(now_millis, context.draining) || is_due {
                self.mark_changed(id);
            }
        }
        timed_out
    }

    /// Gives every connection a step, in which it learns that the worker is draining.
    pub fn drain(&mut self) {
        for turn in self.waiting.take_all() {
            match turn {
                Turn::First(waiting) => self.endpoint.ignore(waiting.incoming),
                Turn::Next(id) => self.slots[id].iter_mut().for_each(|it| it.take_turn()),
            }
        }
        for id in 0..self.slots.len() {
            self.mark_changed(id);
        }
    }

    pub fn reset_all(&mut self) {
        for id in 0..self.slots.len() {
            if let Some(connection) = self.mark_changed(id) {
                connection.close(Code::H3_REQUEST_CANCELLED);
            }
        }
    }

    pub fn holding(&self, id: usize, now_millis: u64) -> Option<Holding> {
        Some(self.slots[id].as_ref()?.holding(now_millis))
    }

    /// One more than the highest ID that a connection may have.
    pub fn id_end(&self) -> usize {
        self.slots.len()
    }

    /// The memory is free once [`Self::run`] has been called.
    pub fn evict<S: Service>(&mut self, id: usize, context: &mut Context<S>) -> Option<Eviction> {
        Some(self.mark_changed(id)?.evict(context))
    }
}
