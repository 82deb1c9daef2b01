//! The part of a worker that all drivers share: the clock, accepting connections, and draining.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam::utils::CachePadded;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::net::{SocketAddrAny, SocketFlags, acceptfrom_with};

use super::listeners::Listener;
use super::udp::UdpReceiver;
use crate::http::{Engine, Peer, Service, TlsSession};
use crate::sys::clock::Time;

/// A driver starts a round at least this often.
pub(super) const TICK: Duration = Duration::from_millis(250);
/// A little under [`TICK`], so that a timer that fires slightly early still causes a tick.
const TICK_DUE_MILLIS: u64 = 240;
/// Accepting stops after this many, to give the open connections their turn.
const ACCEPTS_PER_ROUND: usize = 64;
const WARNING_INTERVAL_MILLIS: u64 = 10_000;

/// What a worker shares with the threads that control it.
pub(super) struct WorkerControl {
    /// An eventfd that wakes the worker.
    pub wake_fd: OwnedFd,
    /// Set once, to the time allowed for draining.
    pub drain_timeout: OnceLock<Duration>,
    /// Counts the worker's ticks, to show that it is alive.
    pub ticks: CachePadded<AtomicU64>,
}

impl WorkerControl {
    pub fn new() -> io::Result<Self> {
        let wake_fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { wake_fd, drain_timeout: OnceLock::new(), ticks: CachePadded::default() })
    }

    pub fn wake(&self) {
        // This fails only if the counter is full, and then the worker is awake already.
        let _ = rustix::io::write(&self.wake_fd, &1_u64.to_ne_bytes());
    }

    pub fn clear_wakeup(&self) {
        // This fails only if no wake-up is pending.
        let _ = rustix::io::read(&self.wake_fd, &mut [0_u8; 8]);
    }
}

pub(super) struct Worker<S> {
    pub engine: Engine<S>,
    udp: Option<UdpReceiver>,
    pub control: Arc<WorkerControl>,
    /// This worker's share of the process's descriptors.
    connections_max: usize,
    now_millis: u64,
    next_tick_millis: u64,
    next_shed_millis: u64,
    next_warning_millis: u64,
    /// Accepting failed, and is not tried again before the next tick.
    accept_paused: bool,
    drain_deadline_millis: Option<u64>,
}

impl<S: Service> Worker<S> {
    pub fn new(
        engine: Engine<S>,
        udp: Option<UdpReceiver>,
        control: Arc<WorkerControl>,
        connections_max: usize,
    ) -> Self {
        Self {
            engine,
            udp,
            control,
            connections_max,
            now_millis: 0,
            next_tick_millis: 0,
            next_shed_millis: 0,
            next_warning_millis: 0,
            accept_paused: false,
            drain_deadline_millis: None,
        }
    }

    pub fn begin_round(&mut self) {
        let now = Time::now();
        self.now_millis = now.steady_millis;
        self.engine.begin_round(now);
    }

    /// Handles the drain request, deferred replies, the tick and shedding. Call it before the
    /// round's steps, and after `clear_wakeup` so that no wake-up is lost.
    pub fn run_housekeeping(&mut self) {
        if let Some(timeout) = self.control.drain_timeout.get().filter(|_| !self.is_draining()) {
            self.drain_deadline_millis = Some(self.now_millis + timeout.as_millis() as u64);
            self.engine.drain();
        }
        self.engine.deliver_deferred();
        if self.now_millis >= self.next_tick_millis {
            self.tick();
        }
        if self.free_slots() == 0 {
            self.shed_connections();
        }
    }

    fn tick(&mut self) {
        self.next_tick_millis = self.now_millis + TICK_DUE_MILLIS;
        self.accept_paused = false;
        self.engine.tick();
        self.control.ticks.fetch_add(1, Ordering::Relaxed);
        if self.drain_deadline_millis.is_some_and(|deadline| deadline <= self.now_millis) {
            let connections = self.engine.open_connections() + self.engine.quic_connections();
            tracing::warn!(connections, "breaking connections that did not finish in time");
            self.engine.reset_all();
        }
    }

    /// Gives the service its last tick.
    pub fn finish(mut self) {
        self.begin_round();
        self.engine.tick();
    }

    pub fn is_draining(&self) -> bool {
        self.drain_deadline_millis.is_some()
    }

    /// Whether it has been told to stop, and has no connection left.
    pub fn has_drained(&self) -> bool {
        self.is_draining() && self.engine.open_connections() + self.engine.quic_connections() == 0
    }

    /// What to watch for QUIC. When one is readable, give its index to [`Self::read_quic`].
    pub fn quic_descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.udp.iter().flat_map(UdpReceiver::descriptors)
    }

    /// Returns whether to go on watching the descriptor. A draining worker stops reading as soon as
    /// it can, so that new clients' datagrams wait in the socket for the next process.
    pub fn read_quic(&mut self, index: usize) -> bool {
        let is_wanted = !self.is_draining() || self.engine.quic_connections() > 0;
        if let Some(udp) = self.udp.as_mut().filter(|_| is_wanted) {
            udp.read(index, |datagram| self.engine.receive_datagram(datagram));
        }
        is_wanted
    }

    /// How many more connections it may have.
    pub fn free_slots(&self) -> usize {
        self.connections_max.saturating_sub(self.engine.open_connections())
    }

    /// Whether to accept connections now. If not, new clients wait in the listener's queue.
    pub fn may_accept(&self) -> bool {
        !self.accept_paused && self.free_slots() > 0
    }

    /// Adds a connection to the engine and returns its ID, or `None` if it must be closed.
    pub fn admit(&mut self, listener: &Listener, peer: Peer) -> Option<usize> {
        if self.free_slots() == 0 {
            return None;
        }
        let tls = listener.tls.as_ref().map(TlsSession::new).transpose();
        let tls =
            tls.map_err(|error| self.warn(format_args!("cannot start a TLS session: {error}")));
        Some(self.engine.open(peer, tls.ok()?.map(Box::new)))
    }

    /// Accepts waiting connections, and passes each to `add`. A draining worker empties the queue,
    /// because closing the listener would reset the clients left in it.
    pub fn accept_waiting(
        &mut self,
        listener: &Listener,
        flags: SocketFlags,
        mut add: impl FnMut(&mut Self, OwnedFd, Option<SocketAddrAny>),
    ) {
        let limit = if self.is_draining() { usize::MAX } else { ACCEPTS_PER_ROUND };
        for _ in 0..limit {
            if !self.may_accept() {
                break;
            }
            match acceptfrom_with(&listener.socket, flags | SocketFlags::CLOEXEC) {
                Ok((socket, address)) => add(self, socket, address),
                Err(Errno::AGAIN) => break,
                Err(error) => self.accept_failed(error),
            }
        }
    }

    pub fn accept_failed(&mut self, error: Errno) {
        if matches!(error, Errno::CONNABORTED | Errno::INTR | Errno::AGAIN | Errno::CANCELED) {
            return;
        }
        // The listener stays readable, so trying again at once would spin.
        self.accept_paused = true;
        self.warn(format_args!("cannot accept connections: {error}"));
        if matches!(error, Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) {
            self.shed_connections();
        }
    }

    fn shed_connections(&mut self) {
        if self.now_millis < self.next_shed_millis {
            return;
        }
        let open = self.engine.open_connections();
        self.warn(format_args!(
            "out of descriptors with {open} connections on this worker: closing those that have \
             waited longest (raise the limit on open files)"
        ));
        let wanted = open.div_ceil(8).max(1);
        let found_enough = self.engine.shed(wanted) == wanted;
        // Even if enough were found, wait a moment for their descriptors to be closed.
        self.next_shed_millis = self.now_millis + if found_enough { 5 } else { TICK_DUE_MILLIS };
    }

    fn warn(&mut self, message: std::fmt::Arguments<'_>) {
        if self.now_millis >= self.next_warning_millis {
            self.next_warning_millis = self.now_millis + WARNING_INTERVAL_MILLIS;
            tracing::warn!("{message}");
        }
    }
}
