//! The driver for any kernel: monoio, over io_uring or epoll. Small tasks wait on the sockets, and
//! one loop gathers their events into rounds for the engine.

mod tasks;

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use monoio::time::TimeDriver;
use monoio::{FusionRuntime, IoUringDriver, LegacyDriver, RuntimeBuilder};
use rustix::net::{Shutdown, SocketFlags};

use super::Listener;
use super::socket::{self, SharedSocket};
use super::worker::Worker;
use crate::http::SocketAction::{Close, Linger, Pause, Reset};
use crate::http::Step;
use crate::http::{Peer, Service};
use tasks::{EventQueue, Handoff, TaskEvent, TaskLink};

/// Every waiting read holds a buffer of its own in monoio, so keep it small.
const READ_BUFFER_BYTES: usize = 4 * 1024;

/// A monoio runtime that is ready to serve.
pub(super) struct MonoioRuntime(FusionRuntime<TimeDriver<IoUringDriver>, TimeDriver<LegacyDriver>>);

impl MonoioRuntime {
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

struct MonoioAcceptor {
    listener: Listener,
    handoff: Rc<Handoff<()>>,
    watched: bool,
}

/// The driver's state for a connection.
struct MonoioConnection {
    link: Rc<TaskLink>,
    socket: SharedSocket,
    /// The read buffer, unless the reading task has it.
    buffer: Option<Vec<u8>>,
}

struct MonoioDriver<S> {
    worker: Worker<S>,
    queue: Rc<EventQueue>,
    wakeup: Rc<Handoff<()>>,
    acceptors: Vec<MonoioAcceptor>,
    quic_watches: Vec<Rc<Handoff<()>>>,
    /// By connection ID.
    connections: Vec<Option<MonoioConnection>>,
    accept_flags: SocketFlags,
}

impl<S: Service> MonoioDriver<S> {
    fn new(worker: Worker<S>, listeners: Vec<Listener>, flags: SocketFlags) -> io::Result<Self> {
        let queue = Rc::new(EventQueue::default());
        monoio::spawn(tasks::tick(Rc::clone(&queue)));
        let wakeup = tasks::watch(&worker.control.wake_fd, &queue, || TaskEvent::Wake)?;
        wakeup.give(());
        let mut acceptors = Vec::new();
        for (index, listener) in listeners.into_iter().enumerate() {
            let handoff =
                tasks::watch(&listener.socket, &queue, move || TaskEvent::ListenerReady(index))?;
            acceptors.push(MonoioAcceptor { listener, handoff, watched: false });
        }
        let mut quic_watches = Vec::new();
        for (index, descriptor) in worker.quic_descriptors().enumerate() {
            quic_watches
                .push(tasks::watch(descriptor, &queue, move || TaskEvent::QuicReady(index))?);
            quic_watches[index].give(());
        }
        let connections = Vec::new();
        Ok(Self {
            worker,
            queue,
            wakeup,
            acceptors,
            quic_watches,
            connections,
            accept_flags: flags,
        })
    }

    async fn run(&mut self) {
        let mut events = Vec::new();
        while !self.worker.has_drained() {
            self.arm_acceptors();
            self.queue.collect(&mut events).await;
            self.worker.begin_round();
            self.worker.engine.receive(events.iter().filter_map(|event| match event {
                TaskEvent::Read(link, Ok(length), buffer) if !link.reader.is_closed() => {
                    Some((link.id, &buffer[..*length]))
                }
                _ => None,
            }));
            events.drain(..).for_each(|event| self.handle_event(event));
            self.worker.run_housekeeping();
            if self.worker.is_draining() {
                self.close_acceptors();
            }
            while let Some(step) = self.worker.engine.next_step() {
                self.apply_step(step);
            }
        }
        self.quic_watches.iter().chain([&self.wakeup]).for_each(|watch| watch.close());
    }

    fn handle_event(&mut self, event: TaskEvent) {
        let engine = &mut self.worker.engine;
        match event {
            // The connection is closed, and its ID may belong to another by now.
            TaskEvent::Read(link, ..) | TaskEvent::WrotePart(link) | TaskEvent::Wrote(link, _)
                if link.reader.is_closed() => {}
            TaskEvent::Read(link, Err(_), _) | TaskEvent::Wrote(link, Err(_)) => {
                engine.failed(link.id)
            }
            TaskEvent::Read(link, Ok(0), _) => engine.input_ended(link.id),
            TaskEvent::Read(link, Ok(_), buffer) => {
                if let Some(connection) = &mut self.connections[link.id] {
                    connection.buffer = Some(buffer);
                }
            }
            TaskEvent::WrotePart(link) => engine.sent_part(link.id),
            TaskEvent::Wrote(link, Ok(output)) => engine.sent(link.id, output),
            TaskEvent::ListenerReady(index) => self.accept_waiting(index),
            TaskEvent::QuicReady(index) => {
                if self.worker.read_quic(index) {
                    self.quic_watches[index].give(());
                }
            }
            TaskEvent::Wake => {
                self.worker.control.clear_wakeup();
                self.wakeup.give(());
            }
            TaskEvent::Timer => {}
        }
    }

    fn apply_step(&mut self, Step { connection: id, output, action, .. }: Step) {
        let Some(connection) = &mut self.connections[id] else { return };
        if let Some(output) = output {
            connection.link.writer.give(output);
        }
        match action {
            Linger => socket::shut_down(&connection.socket, Shutdown::Write),
            Close if connection.buffer.is_none() => {
                socket::shut_down(&connection.socket, Shutdown::Read)
            }
            Reset => socket::reset(&connection.socket),
            _ => {}
        }
        if matches!(action, Close | Reset) {
            connection.link.reader.close();
            connection.link.writer.close();
            self.connections[id] = None;
            self.worker.engine.release(id);
        } else if let Some(buffer) = connection.buffer.take_if(|_| action != Pause) {
            connection.link.reader.give(buffer);
        }
    }

    fn arm_acceptors(&mut self) {
        if self.worker.may_accept() {
            for acceptor in self.acceptors.iter_mut().filter(|acceptor| !acceptor.watched) {
                acceptor.watched = true;
                acceptor.handoff.give(());
            }
        }
    }

    fn close_acceptors(&mut self) {
        (0..self.acceptors.len()).for_each(|index| self.accept_waiting(index));
        self.acceptors.drain(..).for_each(|acceptor| acceptor.handoff.close());
    }

    fn accept_waiting(&mut self, index: usize) {
        let Some(MonoioAcceptor { listener, watched, .. }) = self.acceptors.get_mut(index) else {
            return;
        };
        *watched = false;
        self.worker.accept_waiting(listener, self.accept_flags, |worker, socket, address| {
            let Some(Ok(address)) = address.map(SocketAddr::try_from) else { return };
            let Ok((socket, reading, writing)) = SharedSocket::split(socket) else { return };
            let peer = Peer::new(address.ip(), listener.kind());
            let Some(id) = worker.admit(listener, peer) else { return };
            let link = Rc::new(TaskLink { id, ..TaskLink::default() });
            monoio::spawn(tasks::read(reading, Rc::clone(&link), Rc::clone(&self.queue)));
            monoio::spawn(tasks::write(writing, Rc::clone(&link), Rc::clone(&self.queue)));
            let buffer = Some(Vec::with_capacity(READ_BUFFER_BYTES));
            self.connections.resize_with(self.connections.len().max(id + 1), || None);
            self.connections[id] = Some(MonoioConnection { link, socket, buffer });
        });
    }
}
