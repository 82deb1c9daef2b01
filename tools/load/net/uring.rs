//! Sockets over io_uring: one system call sends and receives for all connections.
#![allow(unsafe_code)]

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use io_uring::types::Fd;
use io_uring::{cqueue, opcode, squeue};
use socket2::Socket;

use super::ring::{BUFFER_GROUP, Ring};
use super::{Net, Receiver, closed_by_server, start_connecting};

const RECEIVE: u64 = 0;
const SEND: u64 = 1;
const CANCEL: u64 = 2;

pub struct Uring {
    ring: Ring,
    address: SocketAddr,
    slots: Vec<Slot>,
    /// Kept open until the next submission, so that no queued operation meets a reused descriptor.
    closing: Vec<Socket>,
    /// Why an operation could not be queued.
    failure: Option<io::Error>,
}

#[derive(Default)]
struct Slot {
    socket: Option<Socket>,
    /// Tells this socket's completions from those of earlier ones in the same slot.
    generation: u32,
    outgoing: Vec<u8>,
    /// Not empty exactly while the kernel may read it.
    sending: Vec<u8>,
}

fn tag(slot: usize, generation: u32, operation: u64) -> u64 {
    u64::from(generation) << 32 | (slot as u64) << 2 | operation
}

/// The slot, generation and operation.
fn untag(entry: &cqueue::Entry) -> (usize, u32, u64) {
    let tag = entry.user_data();
    ((tag as u32 >> 2) as usize, (tag >> 32) as u32, tag & 3)
}

impl Uring {
    pub fn new(address: SocketAddr, slots: usize) -> io::Result<Self> {
        let slots = (0..slots).map(|_| Slot::default()).collect();
        Ok(Self { ring: Ring::new()?, address, slots, closing: Vec::new(), failure: None })
    }

    fn push(&mut self, slot: usize, operation: u64, entry: squeue::Entry) {
        let entry = entry.user_data(tag(slot, self.slots[slot].generation, operation));
        // SAFETY: only sends point to memory: a slot's `sending`, which is left alone until they complete.
        if let Err(error) = unsafe { self.ring.push(&entry) } {
            self.failure = Some(error);
        }
    }

    fn start_receiving(&mut self, slot: usize) {
        let Some(socket) = &self.slots[slot].socket else { return };
        let receive = opcode::RecvMulti::new(Fd(socket.as_raw_fd()), BUFFER_GROUP);
        self.push(slot, RECEIVE, receive.build());
    }

    fn cancel(&mut self, slot: usize, operation: u64) {
        let cancel = opcode::AsyncCancel::new(tag(slot, self.slots[slot].generation, operation));
        self.push(slot, CANCEL, cancel.build().flags(squeue::Flags::SKIP_SUCCESS));
    }

    fn completed(&mut self, entry: &cqueue::Entry, receiver: &mut Receiver) {
        let (slot, generation, operation) = untag(entry);
        let (current, result) = (generation == self.slots[slot].generation, entry.result());
        match operation {
            SEND => {
                let Slot { sending, outgoing, .. } = &mut self.slots[slot];
                if current && result >= 0 {
                    outgoing.splice(..0, sending.drain(result as usize..));
                } else if current {
                    receiver(slot, Err(io::Error::from_raw_os_error(-result)));
                }
                sending.clear();
                self.flush(slot);
            }
            RECEIVE if current && !cqueue::more(entry.flags()) => match result {
                0 => receiver(slot, Err(closed_by_server())),
                _ if result > 0 || result == -libc::ENOBUFS => self.start_receiving(slot),
                _ => receiver(slot, Err(io::Error::from_raw_os_error(-result))),
            },
            _ => {}
        }
    }
}

impl Net for Uring {
    fn name(&self) -> &'static str {
        "io_uring"
    }

    fn connect(&mut self, slot: usize) -> io::Result<()> {
        self.slots[slot].socket = Some(start_connecting(self.address)?);
        self.start_receiving(slot);
        Ok(())
    }

    fn outgoing(&mut self, slot: usize) -> &mut Vec<u8> {
        &mut self.slots[slot].outgoing
    }

    fn flush(&mut self, slot: usize) {
        let Slot { socket: Some(socket), outgoing, sending, .. } = &mut self.slots[slot] else {
            return;
        };
        if sending.is_empty() && !outgoing.is_empty() {
            std::mem::swap(sending, outgoing);
            let send =
                opcode::Send::new(Fd(socket.as_raw_fd()), sending.as_ptr(), sending.len() as u32);
            self.push(slot, SEND, send.flags(libc::MSG_NOSIGNAL).build());
        }
    }

    fn close(&mut self, slot: usize) {
        let Some(socket) = self.slots[slot].socket.take() else { return };
        self.closing.push(socket);
        self.cancel(slot, RECEIVE);
        if !self.slots[slot].sending.is_empty() {
            self.cancel(slot, SEND);
        }
        let slot = &mut self.slots[slot];
        slot.generation = slot.generation.wrapping_add(1);
        slot.outgoing.clear();
    }

    fn poll(&mut self, sleep: Duration, receiver: &mut Receiver) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        let completions = self.ring.turn(Some(sleep))?;
        self.closing.clear();
        for _ in 0..completions {
            let entry = self.ring.complete(|entry, bytes| {
                let (slot, generation, _) = untag(entry);
                if generation == self.slots[slot].generation {
                    receiver(slot, Ok(bytes));
                }
            });
            entry.inspect(|entry| self.completed(entry, receiver));
        }
        Ok(())
    }
}

impl Drop for Uring {
    /// The kernel winds a ring down in the background, so buffers that it may still read are never freed.
    fn drop(&mut self) {
        let in_flight = self.slots.iter_mut().filter(|slot| !slot.sending.is_empty());
        in_flight.for_each(|slot| std::mem::forget(std::mem::take(&mut slot.sending)));
    }
}
