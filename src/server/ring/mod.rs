//! The driver for Linux 6.1 and later: io_uring used directly, and entered once a round.
//!
//! It uses what monoio lacks: multishot accept and receive, and buffers that the kernel picks on
//! arrival. It avoids direct descriptors, whose peer address takes a further trip through the ring.

mod acceptors;
mod buffers;
mod queue;

use std::os::fd::{AsFd, BorrowedFd};

use rustix::io::Errno;
use rustix::net::Shutdown;

use super::worker::Worker;
use super::{Listener, socket};
use crate::http::SocketAction::{self, Close, Linger, Pause, Read, Reset};
use crate::http::Step;
use crate::http::{Peer, Service};
use acceptors::RingAcceptor;
use buffers::BUFFER_BYTES;
pub(super) use queue::RingQueue;
use queue::{Completion, Op};

/// Serves on `queue`, and returns when the worker has drained.
pub(super) fn serve<S: Service>(queue: RingQueue, worker: Worker<S>, listeners: Vec<Listener>) {
    let acceptor = |listener| RingAcceptor { listener: Some(listener), waiting: None };
    let acceptors = listeners.into_iter().map(acceptor).collect();
    let mut driver = RingDriver { queue, worker, acceptors, connections: Vec::new() };
    driver.run();
    driver.worker.finish();
}

/// Which kind of receive to submit next for a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReceiveMode {
    /// A single receive. Many connections close after one request, and would have to cancel more.
    First,
    Multishot,
    /// One receive a round. The client has filled a buffer, and a multishot could use them all up.
    Bulk,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receiving {
    No,
    Once,
    Multishot,
    Cancelled,
}

/// The driver's state for a connection.
struct RingConnection {
    action: SocketAction,
    mode: ReceiveMode,
    receiving: Receiving,
    sending: bool,
}

impl RingConnection {
    const NEW: Self =
        Self { action: Pause, mode: ReceiveMode::First, receiving: Receiving::No, sending: false };

    fn is_closing(&self) -> bool {
        matches!(self.action, Close | Reset)
    }
}

struct RingDriver<S> {
    queue: RingQueue,
    worker: Worker<S>,
    acceptors: Vec<RingAcceptor>,
    /// By connection ID.
    connections: Vec<Option<RingConnection>>,
}

impl<S: Service> RingDriver<S> {
    fn run(&mut self) {
        let mut completions = Vec::new();
        self.queue.start_timer();
        self.poll_wakeup();
        (0..self.worker.quic_descriptors().count()).for_each(|index| self.poll_quic(index));
        while self.acceptors.iter().any(|acceptor| acceptor.listener.is_some())
            || !self.worker.has_drained()
        {
            self.arm_acceptors();
            self.queue.wait(&mut completions);
            self.worker.begin_round();
            self.worker.engine.receive(self.queue.arrivals());
            completions.drain(..).for_each(|(index, completion)| self.complete(index, completion));
            self.worker.run_housekeeping();
            if self.worker.is_draining() {
                self.close_acceptors();
            }
            while let Some(step) = self.worker.engine.next_step() {
                self.apply_step(step);
            }
        }
    }

    fn poll_wakeup(&mut self) {
        self.queue.poll(Op::Wake, 0, self.worker.control.wake_fd.as_fd());
    }

    fn poll_quic(&mut self, index: usize) {
        if let Some(descriptor) = self.worker.quic_descriptors().nth(index) {
            self.queue.poll(Op::PollQuic, index, descriptor);
        }
    }

    fn complete(&mut self, index: usize, completion: Completion) {
        match completion {
            Completion::Received(result, more) => self.received(index, result, more),
            Completion::Sent(result) => self.sent(index, result),
            Completion::SentPart => self.sent_part(index),
            Completion::Accepted(result, more) => self.accepted(index, result, more),
            Completion::ListenerReady => self.accept_waiting(index),
            Completion::QuicReady => {
                if self.worker.read_quic(index) {
                    self.poll_quic(index);
                }
            }
            Completion::Timer => self.queue.start_timer(),
            Completion::Wake => {
                self.worker.control.clear_wakeup();
                self.poll_wakeup();
            }
        }
    }

    fn received(&mut self, id: usize, result: Result<usize, Errno>, more: bool) {
        let connection = find(&mut self.connections, id);
        if !more {
            connection.receiving = Receiving::No;
        }
        // Otherwise a step is coming from the engine, and it may not want another receive.
        let mut update_now = connection.is_closing();
        match result {
            Ok(0) => self.worker.engine.input_ended(id),
            Ok(BUFFER_BYTES) => connection.mode = ReceiveMode::Bulk,
            Ok(_) if connection.mode == ReceiveMode::First => {
                connection.mode = ReceiveMode::Multishot
            }
            Ok(_) => {}
            Err(Errno::NOBUFS | Errno::CANCELED | Errno::INTR | Errno::AGAIN) => update_now = true,
            Err(_) => self.worker.engine.failed(id),
        }
        if update_now {
            self.update_operations(id);
        }
    }

    fn sent(&mut self, id: usize, result: Result<Vec<u8>, Errno>) {
        let connection = find(&mut self.connections, id);
        connection.sending = false;
        match result {
            _ if connection.is_closing() => self.update_operations(id),
            Ok(output) => self.worker.engine.sent(id, output),
            Err(_) => self.worker.engine.failed(id),
        }
    }

    fn sent_part(&mut self, id: usize) {
        let connection = find(&mut self.connections, id);
        if connection.is_closing() {
            self.queue.forget_output(id);
            self.sent(id, Err(Errno::CANCELED));
        } else {
            self.queue.send_rest(id, socket_of(&self.worker, id));
            self.worker.engine.sent_part(id);
        }
    }

    #[inline]
    fn apply_step(&mut self, Step { connection: id, output, after_send, action }: Step) {
        let connection = find(&mut self.connections, id);
        let socket = socket_of(&self.worker, id);
        connection.action = action;
        if let Some(output) = output {
            connection.sending = true;
            self.queue.send(id, socket, output, after_send);
        }
        match action {
            Linger => socket::shut_down(socket, Shutdown::Write),
            // This also fails a send that is waiting.
            Reset => socket::reset(socket),
            _ => {}
        }
        self.update_operations(id);
    }

    /// Starts or cancels the receive, or closes the socket, as the connection's action requires.
    #[inline]
    fn update_operations(&mut self, id: usize) {
        let connection = find(&mut self.connections, id);
        let reads = matches!(connection.action, Read | Linger);
        let multishot = connection.mode == ReceiveMode::Multishot;
        let cancel = match connection.receiving {
            Receiving::No if reads => {
                self.queue.receive(id, socket_of(&self.worker, id), multishot);
                connection.receiving =
                    if multishot { Receiving::Multishot } else { Receiving::Once };
                false
            }
            Receiving::No if connection.is_closing() && !connection.sending => {
                return self.close(id);
            }
            Receiving::Multishot => !(reads && multishot),
            Receiving::Once | Receiving::Cancelled => connection.is_closing(),
            Receiving::No => false,
        };
        if cancel {
            connection.receiving = Receiving::Cancelled;
            self.queue.cancel(Op::Receive, id);
        }
    }

    fn close(&mut self, id: usize) {
        self.connections[id] = None;
        if let Some(socket) = self.worker.engine.release(id).and_then(Peer::into_socket) {
            self.queue.close(socket);
        }
    }
}

#[inline]
fn find(connections: &mut [Option<RingConnection>], id: usize) -> &mut RingConnection {
    connections[id].as_mut().expect("a connection outlives its operations and its steps")
}

/// A connection's socket, which its [`Peer`] in the engine owns.
#[inline]
fn socket_of<S: Service>(worker: &Worker<S>, id: usize) -> BorrowedFd<'_> {
    worker.engine.peer(id).and_then(Peer::socket).expect("the ring gives every peer its socket")
}
