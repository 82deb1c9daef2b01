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
const MULTISHOT_MIN_ROOM: usize = 512;

pub(super) struct Door {
    /// Gone once the worker has drained it.
    listener: Option<Listener>,
    waiting: Option<Op>,
}

impl Door {
    pub fn new(listener: Listener) -> Self {
        Self { listener: Some(listener), waiting: None }
    }

    pub fn is_closed(&self) -> bool {
        self.listener.is_none()
    }
}

impl<S: Service> RingDriver<S> {
    pub(super) fn accepted(&mut self, index: usize, result: Result<OwnedFd, Errno>, more: bool) {
        let door = &mut self.doors[index];
        if !more {
            door.waiting = None;
        }
        match (result, &door.listener) {
            (Ok(socket), Some(listener)) => {
                if let Some(id) = self.worker.admit(&socket, listener) {
                    self.adopt(id, socket);
                }
            }
            (Ok(_), None) => unreachable!("a door closes only after its accept has ended"),
            (Err(error), _) => self.worker.accept_failed(error),
        }
    }

    pub(super) fn knocked(&mut self, index: usize) {
        self.doors[index].waiting = None;
        for nth in 0.. {
            let Some(listener) = &self.doors[index].listener else { break };
            let Some((id, socket)) = self.worker.accept(listener, SocketFlags::empty(), nth) else {
                break;
            };
            self.adopt(id, socket);
        }
    }

    /// While draining, closes each listener once nothing waits on it.
    pub(super) fn close_doors(&mut self) {
        for index in 0..self.doors.len() {
            if self.doors[index].waiting.is_none() {
                self.knocked(index);
                self.doors[index].listener = None;
            }
        }
    }

    pub(super) fn tend_doors(&mut self) {
        let op = if self.worker.room() >= MULTISHOT_MIN_ROOM { Op::Accept } else { Op::Knock };
        let wanted = (self.worker.may_accept() && !self.worker.is_draining()).then_some(op);
        for (index, door) in self.doors.iter_mut().enumerate() {
            let Some(socket) = door.listener.as_ref().map(|open| open.socket.as_raw_fd()) else {
                continue;
            };
            match (door.waiting, wanted) {
                (None, Some(Op::Accept)) => self.queue.accept(index, socket),
                (None, Some(op)) => self.queue.watch(op, index, socket),
                (Some(op), _) if Some(op) != wanted => self.queue.cancel(op, index),
                _ => {}
            }
            door.waiting = door.waiting.or(wanted);
        }
    }
}
