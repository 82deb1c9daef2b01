//! The driver for any kernel: monoio, over io_uring or epoll.
//!
//! Small tasks wait on the sockets. One loop gathers what they report into rounds for the engine.

mod tasks;

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use monoio::io::Splitable;
use monoio::net::{TcpStream, UnixStream};
use monoio::time::TimeDriver;
use monoio::{FusionRuntime, IoUringDriver, LegacyDriver, RuntimeBuilder};
use rustix::net::{Shutdown, SocketFlags};

use super::Listener;
use super::socket::Socket;
use super::worker::Worker;
use crate::http::Service;
use crate::http::h1::{Order, Step};
use tasks::{Event, Gate, Inbox, Line};

/// A waiting read needs a buffer of its own here, so it is small.
const READ_BUFFER_BYTES: usize = 4 * 1024;

/// A monoio runtime that is ready to serve.
pub(super) struct Runtime(FusionRuntime<TimeDriver<IoUringDriver>, TimeDriver<LegacyDriver>>);

impl Runtime {
    pub fn on_uring() -> io::Result<Self> {
        let runtime = RuntimeBuilder::<IoUringDriver>::new().enable_timer().build()?;
        if !monoio::utils::detect_uring() {
            return Err(io::Error::other("this kernel's io_uring lacks operations on sockets"));
        }
        Ok(Self(FusionRuntime::Uring(runtime)))
    }

    pub fn on_epoll() -> io::Result<Self> {
        let runtime = RuntimeBuilder::<LegacyDriver>::new().enable_timer().build()?;
        Ok(Self(FusionRuntime::Legacy(runtime)))
    }

    /// Calls `ready` once nothing more can fail, and returns when the worker has drained.
    pub fn serve<S: Service>(
        mut self,
        worker: Worker<S>,
        listeners: Vec<Listener>,
        ready: impl FnOnce(),
    ) -> io::Result<()> {
        // Older kernels fail an operation on a non-blocking socket, rather than wait.
        let on_uring = matches!(self.0, FusionRuntime::Uring(_));
        let accept_flags = if on_uring { SocketFlags::empty() } else { SocketFlags::NONBLOCK };
        self.0.block_on(async {
            let mut driver = MonoioDriver::new(worker, listeners, accept_flags)?;
            ready();
            driver.run().await;
            driver.worker.finish();
            // The last connections' tasks have yet to run, and close their sockets.
            monoio::time::sleep(Duration::from_millis(1)).await;
            Ok(())
        })
    }
}

struct Door {
    listener: Listener,
    gate: Rc<Gate<()>>,
    watched: bool,
}

/// The driver's side of a connection.
struct Open {
    line: Rc<Line>,
    socket: Socket,
    /// The read buffer, unless the reading task has it.
    buffer: Option<Vec<u8>>,
}

struct MonoioDriver<S> {
    worker: Worker<S>,
    inbox: Rc<Inbox>,
    bell: Rc<Gate<()>>,
    doors: Vec<Door>,
    /// By the engine's number for the connection.
    open: Vec<Option<Open>>,
    accept_flags: SocketFlags,
}

impl<S: Service> MonoioDriver<S> {
    fn new(worker: Worker<S>, listeners: Vec<Listener>, flags: SocketFlags) -> io::Result<Self> {
        let inbox = Rc::new(Inbox::default());
        monoio::spawn(tasks::keep_time(Rc::clone(&inbox)));
        let bell = watch(&worker.post.bell, &inbox, || Event::Bell)?;
        bell.pass(());
        let mut doors = Vec::new();
        for (index, listener) in listeners.into_iter().enumerate() {
            let gate = watch(&listener.socket, &inbox, move || Event::Knocked(index))?;
            doors.push(Door { listener, gate, watched: false });
        }
        Ok(Self { worker, inbox, bell, doors, open: Vec::new(), accept_flags: flags })
    }

    async fn run(&mut self) {
        let mut events = Vec::new();
        while !self.worker.is_draining() || self.worker.engine.open_connections() > 0 {
            self.tend_doors();
            self.inbox.collect(&mut events).await;
            self.worker.begin_round();
            self.worker.engine.receive(events.iter().filter_map(|event| match event {
                Event::Read(line, Ok(length), buffer) if !line.reader.is_closed() => {
                    Some((line.id, &buffer[..*length]))
                }
                _ => None,
            }));
            events.drain(..).for_each(|event| self.note(event));
            self.worker.attend();
            if self.worker.is_draining() {
                self.close_doors();
            }
            while let Some(step) = self.worker.engine.next_step() {
                self.carry_out(step);
            }
        }
        self.bell.close();
    }

    fn note(&mut self, event: Event) {
        let engine = &mut self.worker.engine;
        match event {
            // Its number may belong to another connection by now.
            Event::Read(line, ..) | Event::WrotePart(line) | Event::Wrote(line, _)
                if line.reader.is_closed() => {}
            Event::Read(line, Err(_), _) | Event::Wrote(line, Err(_)) => engine.failed(line.id),
            Event::Read(line, Ok(0), _) => engine.input_ended(line.id),
            Event::Read(line, Ok(_), buffer) => {
                if let Some(open) = &mut self.open[line.id] {
                    open.buffer = Some(buffer);
                }
            }
            Event::WrotePart(line) => engine.progressed(line.id),
            Event::Wrote(line, Ok(output)) => engine.sent(line.id, output),
            Event::Knocked(index) => self.knocked(index),
            Event::Bell => {
                self.worker.post.silence();
                self.bell.pass(());
            }
            Event::Timer => {}
        }
    }

    fn carry_out(&mut self, Step { connection: id, output, order, .. }: Step) {
        let Some(open) = &mut self.open[id] else { return };
        if let Some(output) = output {
            open.line.writer.pass(output);
        }
        match order {
            Order::Linger => open.socket.shut(Shutdown::Write),
            Order::Close if open.buffer.is_none() => open.socket.shut(Shutdown::Read),
            Order::Reset => open.socket.reset(),
            _ => {}
        }
        if matches!(order, Order::Close | Order::Reset) {
            open.line.reader.close();
            open.line.writer.close();
            self.open[id] = None;
            self.worker.engine.release(id);
        } else if let Some(buffer) = open.buffer.take_if(|_| order != Order::Pause) {
            open.line.reader.pass(buffer);
        }
    }

    fn tend_doors(&mut self) {
        if self.worker.may_accept() {
            for door in self.doors.iter_mut().filter(|door| !door.watched) {
                door.watched = true;
                door.gate.pass(());
            }
        }
    }

    fn close_doors(&mut self) {
        (0..self.doors.len()).for_each(|index| self.knocked(index));
        self.doors.drain(..).for_each(|door| door.gate.close());
    }

    fn knocked(&mut self, index: usize) {
        for nth in 0.. {
            let Some(door) = self.doors.get_mut(index) else { break };
            door.watched = false;
            let accepted = self.worker.accept(&door.listener, self.accept_flags, nth);
            let Some((id, socket)) = accepted else { break };
            if self.adopt(id, socket).is_err() {
                self.worker.engine.release(id);
            }
        }
    }

    fn adopt(&mut self, id: usize, descriptor: OwnedFd) -> io::Result<()> {
        if self.open.len() <= id {
            self.open.resize_with(id + 1, || None);
        }
        let socket = Socket(descriptor.as_raw_fd());
        let (reading, writing) = TcpStream::from_std(descriptor.into())?.into_split();
        let line = Rc::new(Line { id, ..Line::default() });
        monoio::spawn(tasks::read(reading, Rc::clone(&line), Rc::clone(&self.inbox)));
        monoio::spawn(tasks::write(writing, Rc::clone(&line), Rc::clone(&self.inbox)));
        let buffer = Some(Vec::with_capacity(READ_BUFFER_BYTES));
        self.open[id] = Some(Open { line, socket, buffer });
        Ok(())
    }
}

fn watch(
    descriptor: impl AsFd,
    inbox: &Rc<Inbox>,
    event: impl Fn() -> Event + 'static,
) -> io::Result<Rc<Gate<()>>> {
    let watched = UnixStream::from_std(descriptor.as_fd().try_clone_to_owned()?.into())?;
    let gate = Rc::new(Gate::default());
    monoio::spawn(tasks::watch(watched, Rc::clone(&gate), Rc::clone(inbox), event));
    Ok(gate)
}
