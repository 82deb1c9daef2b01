//! The driver for Linux 6.1 and later: a bare io_uring, entered once a round.
//!
//! It uses what monoio has no access to: multishot accept and receive, and buffers that the kernel
//! picks on arrival. Descriptors are ordinary ones, as a direct descriptor cannot be asked for
//! its peer's address without a further trip through the ring.

mod buffers;
mod doors;
mod queue;

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::Shutdown;

use super::Listener;
use super::socket::Socket;
use super::worker::Worker;
use crate::http::Service;
use crate::http::h1::{Order, Step};
use buffers::BUFFER_BYTES;
use doors::Door;
use queue::{Event, Op, Queue};

/// A ring that is ready to serve.
pub(super) struct Ring(Queue);

impl Ring {
    pub fn new() -> std::io::Result<Self> {
        Queue::new().map(Self)
    }

    /// Returns when the worker has drained.
    pub fn serve<S: Service>(self, worker: Worker<S>, listeners: Vec<Listener>) {
        let doors = listeners.into_iter().map(Door::new).collect();
        let mut driver = RingDriver { queue: self.0, worker, doors, lines: Vec::new() };
        driver.run();
        driver.worker.finish();
    }
}

/// How a connection's bytes are asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    /// Once, since many connections close after one request and would have to cancel.
    First,
    /// With one multishot receive.
    Steady,
    /// A buffer a round, since it has filled one and could take them all.
    Bulk,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receiving {
    No,
    Once,
    Repeatedly,
    Cancelled,
}

/// The ring's side of a connection.
struct Line {
    socket: OwnedFd,
    order: Order,
    pace: Pace,
    receiving: Receiving,
    sending: bool,
}

impl Line {
    fn is_closing(&self) -> bool {
        matches!(self.order, Order::Close | Order::Reset)
    }
}

struct RingDriver<S> {
    queue: Queue,
    worker: Worker<S>,
    doors: Vec<Door>,
    /// By the engine's number for the connection.
    lines: Vec<Option<Line>>,
}

impl<S: Service> RingDriver<S> {
    fn run(&mut self) {
        let mut events = Vec::new();
        self.queue.start_timer();
        self.watch_bell();
        while !self.doors.iter().all(Door::is_closed)
            || !self.worker.is_draining()
            || self.worker.engine.open_connections() > 0
        {
            self.tend_doors();
            self.queue.wait(&mut events);
            self.worker.begin_round();
            self.worker.engine.receive(self.queue.arrivals());
            events.drain(..).for_each(|event| self.note(event));
            self.worker.attend();
            if self.worker.is_draining() {
                self.close_doors();
            }
            while let Some(step) = self.worker.engine.next_step() {
                self.carry_out(step);
            }
        }
    }

    fn watch_bell(&mut self) {
        self.queue.watch(Op::Bell, 0, self.worker.post.bell.as_raw_fd());
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Received { connection, result, more } => self.received(connection, result, more),
            Event::Sent { connection, result } => self.sent(connection, result),
            Event::SentPart { connection } => self.sent_part(connection),
            Event::Accepted { listener, result, more } => self.accepted(listener, result, more),
            Event::Knocked { listener } => self.knocked(listener),
            Event::Timer => self.queue.start_timer(),
            Event::Bell => {
                self.worker.post.silence();
                self.watch_bell();
            }
        }
    }

    fn adopt(&mut self, id: usize, socket: OwnedFd) {
        if self.lines.len() <= id {
            self.lines.resize_with(id + 1, || None);
        }
        let (order, pace, receiving) = (Order::Pause, Pace::First, Receiving::No);
        self.lines[id] = Some(Line { socket, order, pace, receiving, sending: false });
    }

    fn received(&mut self, id: usize, result: Result<usize, Errno>, more: bool) {
        let line = line(&mut self.lines, id);
        if !more {
            line.receiving = Receiving::No;
        }
        // In the other cases the engine has a step coming, which may not want another receive.
        let mut pursue = line.is_closing();
        match result {
            Ok(0) => self.worker.engine.input_ended(id),
            Ok(BUFFER_BYTES) => line.pace = Pace::Bulk,
            Ok(_) if line.pace == Pace::First => line.pace = Pace::Steady,
            Ok(_) => {}
            Err(Errno::NOBUFS | Errno::CANCELED | Errno::INTR | Errno::AGAIN) => pursue = true,
            Err(_) => self.worker.engine.failed(id),
        }
        if pursue {
            self.pursue(id);
        }
    }

    fn sent(&mut self, id: usize, result: Result<Vec<u8>, Errno>) {
        let line = line(&mut self.lines, id);
        line.sending = false;
        match result {
            _ if line.is_closing() => self.pursue(id),
            Ok(output) => self.worker.engine.sent(id, output),
            Err(_) => self.worker.engine.failed(id),
        }
    }

    fn sent_part(&mut self, id: usize) {
        let line = line(&mut self.lines, id);
        if line.is_closing() {
            self.queue.forget_output(id);
            self.sent(id, Err(Errno::CANCELED));
        } else {
            self.queue.send_rest(id, line.socket.as_raw_fd());
            self.worker.engine.progressed(id);
        }
    }

    #[inline]
    fn carry_out(&mut self, Step { connection: id, output, sequel, order }: Step) {
        let line = line(&mut self.lines, id);
        let socket = Socket(line.socket.as_raw_fd());
        line.order = order;
        if let Some(output) = output {
            line.sending = true;
            self.queue.send(id, socket.0, output, sequel);
        }
        match order {
            Order::Linger => socket.shut(Shutdown::Write),
            // This also fails a send that is waiting.
            Order::Reset => socket.reset(),
            _ => {}
        }
        self.pursue(id);
    }

    /// Brings a connection's operations into line with its order.
    #[inline]
    fn pursue(&mut self, id: usize) {
        let line = line(&mut self.lines, id);
        let reads = matches!(line.order, Order::Read | Order::Linger);
        let steady = line.pace == Pace::Steady;
        let cancel = match line.receiving {
            Receiving::No if reads => {
                self.queue.receive(id, line.socket.as_raw_fd(), steady);
                line.receiving = if steady { Receiving::Repeatedly } else { Receiving::Once };
                false
            }
            Receiving::No if line.is_closing() && !line.sending => return self.close(id),
            Receiving::Repeatedly => !(reads && steady),
            Receiving::Once | Receiving::Cancelled => line.is_closing(),
            Receiving::No => false,
        };
        if cancel {
            line.receiving = Receiving::Cancelled;
            self.queue.cancel(Op::Receive, id);
        }
    }

    fn close(&mut self, id: usize) {
        self.worker.engine.release(id);
        if let Some(line) = self.lines[id].take() {
            self.queue.close(line.socket);
        }
    }
}

#[inline]
fn line(lines: &mut [Option<Line>], id: usize) -> &mut Line {
    lines[id].as_mut().expect("a line outlives its operations and its steps")
}
