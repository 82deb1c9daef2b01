//! Keeps the right operation waiting on each listener.

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::SocketFlags;

use super::RingDriver;
use super::queue::Op;
use crate::http::Service;
use crate::server::Listener;

/// A multishot accept takes the whole queue whether there is room or not, so with less room than
/// this the listener is only watched, and connections are accepted one by one.
const MULTISHOT_MIN_FREE_SLOTS: usize = 512;

pub(super) struct Acceptor {
    /// Gone once the worker has drained it.
    listener: Option<Listener>,
    waiting: Option<Op>,
}

impl Acceptor {
    pub fn new(listener: Listener) -> Self {
        Self { listener: Some(listener), waiting: None }
    }

    pub fn is_closed(&self) -> bool {
        self.listener.is_none()
    }
}

impl<S: Service> RingDriver<S> {
    pub(super) fn accepted(&mut self, index: usize, result: Result<OwnedFd, Errno>, more: bool) {
        let acceptor = &mut self.acceptors[index];
        if !more {
            acceptor.waiting = None;
        }
        match (result, &acceptor.listener) {
            (Ok(socket), Some(listener)) => {
                if let Some(id) = self.worker.admit(&socket, listener) {
                    self.add_connection(id, socket);
                }
            }
            (Ok(_), None) => unreachable!("a door closes only after its accept has ended"),
            (Err(error), _) => self.worker.accept_failed(error),
        }
    }

    pub(super) fn accept_waiting(&mut self, index: usize) {
        self.acceptors[index].waiting = None;
        for nth in 0.. {
            let Some(listener) = &self.acceptors[index].listener else { break };
            let Some((id, socket)) = self.worker.accept(listener, SocketFlags::empty(), nth) else {
                break;
            };
            self.add_connection(id, socket);
        }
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
        let op = if self.worker.free_slots() >= MULTISHOT_MIN_FREE_SLOTS {
            Op::Accept
        } else {
            Op::PollListener
        };
        let wanted = (self.worker.may_accept() && !self.worker.is_draining()).then_some(op);
        for (index, acceptor) in self.acceptors.iter_mut().enumerate() {
            let Some(socket) = acceptor.listener.as_ref().map(|open| open.socket.as_raw_fd())
            else {
                continue;
            };
            match (acceptor.waiting, wanted) {
                (None, Some(Op::Accept)) => self.queue.accept(index, socket),
                (None, Some(op)) => self.queue.poll(op, index, socket),
                (Some(op), _) if Some(op) != wanted => self.queue.cancel(op, index),
                _ => {}
            }
            acceptor.waiting = acceptor.waiting.or(wanted);
        }
    }
}
