//! Accepts connections: keeps a multishot accept or a poll waiting on each listener.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::SocketFlags;

use super::queue::Op;
use super::{RingConnection, RingDriver};
use crate::http::{Peer, Service};
use crate::server::worker::Worker;
use crate::server::{Listener, socket};

/// A multishot accept takes every queued connection. So with fewer free slots than this, the
/// listener is polled instead, and connections are accepted one by one.
const MULTISHOT_MIN_FREE_SLOTS: usize = 512;

pub(super) struct RingAcceptor {
    /// `None` once draining has closed it.
    pub listener: Option<Listener>,
    pub waiting: Option<Op>,
}

impl<S: Service> RingDriver<S> {
    pub(super) fn accepted(&mut self, index: usize, result: Result<OwnedFd, Errno>, more: bool) {
        let acceptor = &mut self.acceptors[index];
        if !more {
            acceptor.waiting = None;
        }
        match (result, &acceptor.listener) {
            (Ok(socket), Some(listener)) => {
                admit(&mut self.worker, &mut self.connections, listener, socket)
            }
            (Ok(_), None) => unreachable!("a listener closes only after its accept has ended"),
            (Err(error), _) => self.worker.accept_failed(error),
        }
    }

    pub(super) fn accept_waiting(&mut self, index: usize) {
        self.acceptors[index].waiting = None;
        let Some(listener) = &self.acceptors[index].listener else { return };
        self.worker.accept_waiting(listener, SocketFlags::empty(), |worker, socket, _| {
            admit(worker, &mut self.connections, listener, socket);
        });
    }

    /// While draining, closes each listener once nothing waits on it.
    pub(super) fn close_acceptors(&mut self) {
        for index in 0..self.acceptors.len() {
            if self.acceptors[index].waiting.is_none() {
                self.accept_waiting(index);
                self.acceptors[index].listener = None;
            }
        }
    }

    pub(super) fn arm_acceptors(&mut self) {
        let has_room = self.worker.free_slots() >= MULTISHOT_MIN_FREE_SLOTS;
        let op = if has_room { Op::Accept } else { Op::PollListener };
        let wanted = (self.worker.may_accept() && !self.worker.is_draining()).then_some(op);
        for (index, acceptor) in self.acceptors.iter_mut().enumerate() {
            let Some(Listener { socket, .. }) = &acceptor.listener else { continue };
            match (acceptor.waiting, wanted) {
                (None, Some(Op::Accept)) => self.queue.accept(index, socket.as_fd()),
                (None, Some(op)) => self.queue.poll(op, index, socket.as_fd()),
                (Some(op), _) if Some(op) != wanted => self.queue.cancel(op, index),
                _ => {}
            }
            acceptor.waiting = acceptor.waiting.or(wanted);
        }
    }
}

fn admit<S: Service>(
    worker: &mut Worker<S>,
    connections: &mut Vec<Option<RingConnection>>,
    listener: &Listener,
    socket: OwnedFd,
) {
    let peer = Peer::lazy(socket, socket::peer_address, listener.kind());
    if let Some(id) = worker.admit(listener, peer) {
        connections.resize_with(connections.len().max(id + 1), || None);
        connections[id] = Some(RingConnection::NEW);
    }
}
