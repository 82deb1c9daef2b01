//! Sockets over epoll, for kernels and containers without io_uring.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use socket2::Socket;

use super::{Net, Receiver, closed_by_server, start_connecting};

const READ_BYTES: usize = 64 * 1024;

pub struct Epoll {
    epoll: OwnedFd,
    address: SocketAddr,
    slots: Vec<Slot>,
    events: Vec<Event>,
    buffer: Vec<u8>,
}

#[derive(Default)]
struct Slot {
    socket: Option<Socket>,
    outgoing: Vec<u8>,
    send_error: Option<io::Error>,
}

impl Epoll {
    pub fn new(address: SocketAddr, slots: usize) -> io::Result<Self> {
        Ok(Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            address,
            slots: (0..slots).map(|_| Slot::default()).collect(),
            events: Vec::with_capacity(slots),
            buffer: vec![0; READ_BYTES],
        })
    }
}

impl Slot {
    fn flush(&mut self) {
        let Some(socket) = self.socket.as_ref().filter(|_| !self.outgoing.is_empty()) else {
            return;
        };
        match socket.send(&self.outgoing) {
            Ok(sent) => drop(self.outgoing.drain(..sent)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => self.send_error = Some(error),
        }
    }

    /// After a hang-up no further event comes, so the socket must then be read to its end.
    fn read(
        &mut self,
        buffer: &mut [u8],
        hung_up: bool,
        mut take: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let Some(socket) = &mut self.socket else { return Ok(()) };
        loop {
            match socket.read(buffer) {
                Ok(0) => return Err(self.send_error.take().unwrap_or_else(closed_by_server)),
                Ok(read) => {
                    take(&buffer[..read]);
                    if read < buffer.len() && !hung_up {
                        return Ok(());
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }
}

impl Net for Epoll {
    fn name(&self) -> &'static str {
        "epoll"
    }

    fn connect(&mut self, slot: usize) -> io::Result<()> {
        let socket = start_connecting(self.address)?;
        let interest = EventFlags::IN | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
        epoll::add(&self.epoll, &socket, EventData::new_u64(slot as u64), interest)?;
        self.slots[slot].socket = Some(socket);
        Ok(())
    }

    fn outgoing(&mut self, slot: usize) -> &mut Vec<u8> {
        &mut self.slots[slot].outgoing
    }

    fn flush(&mut self, slot: usize) {
        self.slots[slot].flush();
    }

    fn close(&mut self, slot: usize) {
        self.slots[slot] = Slot::default();
    }

    fn poll(&mut self, sleep: Duration, receiver: &mut Receiver) -> io::Result<()> {
        let sleep = sleep.try_into().map_err(io::Error::other)?;
        match epoll::wait(&self.epoll, spare_capacity(&mut self.events), Some(&sleep)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        for Event { flags, data, .. } in self.events.drain(..) {
            let number = data.u64() as usize;
            let slot = &mut self.slots[number];
            slot.flush();
            let hung_up = flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
            if (hung_up || flags.contains(EventFlags::IN))
                && let Err(error) =
                    slot.read(&mut self.buffer, hung_up, |bytes| receiver(number, Ok(bytes)))
            {
                receiver(number, Err(error));
            }
        }
        Ok(())
    }
}
